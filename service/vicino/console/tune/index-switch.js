// The settings in force, and the buttons that switch the index.

import { h } from "../lib/dom.js";
import { INDEX_NAMES, percent } from "../lib/format.js";
import { button, tiles } from "../lib/widgets.js";

function effortOf({ index, index_in_use }) {
  if (index_in_use.kind !== "hnsw") return "exact";
  return index.ef_search ? `ef_search ${index.ef_search}` : `aims at ${percent(index.target_recall)} recall`;
}

export const currentSettings = (dataset) =>
  tiles(
    ["Index", INDEX_NAMES[dataset.index_in_use.kind], effortOf(dataset)],
    ["Neighbours", `k = ${dataset.defaults.k}`, `${dataset.defaults.weights} weights`],
    ["Metric", dataset.metric, dataset.p && `p = ${dataset.p}`],
    ["Scaler", dataset.scaler, dataset.pca && `then PCA to ${dataset.pca}`]);

export function indexSwitch({ index, metric }, apply) {
  const choices = Object.entries(INDEX_NAMES).map(([kind, name]) => {
    const choice = button(name, () => kind !== index.kind && apply({ index: { kind } }, `the index is now “${name}”`));
    choice.ariaPressed = kind === index.kind;
    choice.disabled = metric === "dot" && kind.endsWith("_tree");
    return choice;
  });
  return h("div", { class: "switch", role: "group", "aria-label": "Switch the index" },
    h("span", { class: "muted" }, "Switch the index"), h("div", {}, choices));
}
