// How far a dataset's index has come.

import { h } from "./dom.js";
import { percent } from "./format.js";
import { badge } from "./widgets.js";

export function buildStatus({ status, progress, error }) {
  if (status === "ready") return badge("good", "Ready");
  if (status === "failed") return h("span", { title: error }, badge("bad", "Failed"), " ", error);
  return h("span", {},
    badge("caution", `Building ${percent(progress)}`), " ",
    h("progress", { value: progress, "aria-label": "Build progress" }));
}
