// Changing a dataset's settings: say what will change, ask, apply, and offer to undo it.

import { onDataset, send } from "./api.js";
import { confirmed } from "./dialog.js";
import { h } from "./dom.js";
import { count, indexName, percent } from "./format.js";
import { mayWrite } from "./key.js";
import { announce, withdraw } from "./messages.js";
import { refresh } from "./poll.js";
import { datasetNamed, follow, same, state, update } from "./state.js";
import { button, muted } from "./widgets.js";

const TITLES = {
  k: "k",
  weights: "Weights",
  metric: "Metric",
  p: "Exponent",
  scaler: "Scaler",
  refit: "Refitting",
  pca: "PCA components",
  feature_weights: "Feature weights",
  projections: "Learnt columns",
  tuned: "Tuned",
  index: "Index",
};

export const effortOf = ({ ef_search, effort, target_recall }) =>
  ef_search ? `ef_search ${ef_search}` : effort ? `effort ${effort}` : target_recall && `aims at ${percent(target_recall)} recall`;

function inWords(name, value) {
  if (name === "index") {
    return [indexName(value.kind), value.quantizer, (value.ef_search || value.effort) && effortOf(value)].filter(Boolean).join(", ");
  }
  if (name === "projections") return value?.reduce((sum, { curves }) => sum + curves[0].positions[0].length, 0) ?? "none";
  if (name === "tuned") return value ? "yes" : "no";
  if (name !== "feature_weights") return value ?? "none";
  const zeros = value?.filter((weight) => !weight).length;
  return value ? (zeros ? `${count(zeros)} left out` : "uneven") : "even";
}

const differences = (before, after) =>
  Object.keys(after).filter((name) => !same(before[name], after[name]))
    .map((name) => `${TITLES[name] ?? name}: ${inWords(name, before[name])} → ${inWords(name, after[name])}`);

/** Here `k` and `weights` are settings like the others. The API has them under `defaults`. */
export const flattened = ({ defaults, ...others }) => ({ ...others, ...defaults });
const nested = ({ k, weights, ...others }) => ({ ...others, ...((k || weights) && { defaults: { k, weights } }) });
const valuesOf = (dataset, names) => Object.fromEntries(names.map((name) => [name, flattened(dataset)[name] ?? null]));

/** Resolves to the changed dataset, or to undefined after reporting a failure. The views follow any build. */
async function patch(name, changes) {
  announce("applying", "info", `Changing “${name}”…`, null);
  try {
    const changed = await send(onDataset("PATCH", name, "", { query: { wait: 0 }, body: nested(changes) }));
    await refresh();
    withdraw("applying");
    return changed;
  } catch (error) {
    announce("applying", "bad", `“${name}” ${error.isUnanswered ? "may not have been" : "was not"} changed: ${error.message}`);
  }
}

/** `changes` are flattened settings. */
export async function changeSettings(name, changes) {
  if (!(await mayWrite())) return;
  await refresh();
  if (!datasetNamed(name)) return;
  // Another metric drops the exponent, so undoing it has to bring that back.
  const names = [...Object.keys(changes), ...("metric" in changes ? ["p"] : [])];
  const before = valuesOf(datasetNamed(name), names);
  const lines = differences(before, changes);
  if (!lines.length) return announce("applying", "info", `“${name}” has these settings already.`);
  const content = [
    h("ul", {}, lines.map((line) => h("li", {}, line))),
    muted("This applies to every program that queries the dataset. Queries are answered during any rebuild, and you can undo it."),
  ];
  const changed = (await confirmed(`Change “${name}”?`, content, { action: "Apply" })) && (await patch(name, changes));
  if (changed) update({ lastChange: { name, before, after: valuesOf(changed, names) } });
}

/** The last change, for as long as it is in force. It is kept for the tab, so it can be undone after a reload too. */
function undoable() {
  const { name, after } = state.lastChange ?? {};
  const dataset = name && datasetNamed(name);
  return dataset && same(valuesOf(dataset, Object.keys(after)), after) ? state.lastChange : null;
}

export function offerUndo() {
  const forget = () => update({ lastChange: null });
  follow(undoable, (change) => {
    if (!change) return withdraw("undo");
    const { name, before, after } = change;
    const undo = async () => (await mayWrite()) && (await patch(name, before)) && forget();
    announce("undo", "good", [`Applied to “${name}”. ${differences(before, after).join("; ")}`, button("Undo", undo, "small")], forget);
  });
}
