// Keeping the shared state up to date.

import { send } from "./api.js";
import { state, update } from "./state.js";

export const LIST_DATASETS = { method: "GET", path: "v1/datasets" };
export const LIST_ALIASES = { method: "GET", path: "v1/aliases" };
const IDLE_MS = 1500;
const BUILDING_MS = 500;
let [asked, answered] = [0, 0];

/** Ask the server now. A failure is kept in the state, beside what was known before. */
export async function refresh() {
  const turn = ++asked;
  const news = await Promise.all([send(LIST_DATASETS), send(LIST_ALIASES)]).then(
    ([{ datasets }, { aliases }]) => ({ datasets, aliases, trouble: null }),
    (error) => ({ trouble: error.message }));
  // A slow reply must not undo a later one.
  if (turn < answered) return;
  answered = turn;
  update(news);
}

export async function poll() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  await refresh();
  while (true) {
    const isBuilding = state.datasets?.some(({ status }) => status === "building");
    await new Promise((resolve) => setTimeout(resolve, isBuilding ? BUILDING_MS : IDLE_MS));
    if (!document.hidden) await refresh();
  }
}
