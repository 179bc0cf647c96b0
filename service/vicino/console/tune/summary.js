// The settings in force, and the buttons that switch the index.

import { h, refill } from "../lib/dom.js";
import { INDEX_NAMES, indexName } from "../lib/format.js";
import { changeSettings, effortOf } from "../lib/settings.js";
import { follow, hasOnlyTerms, rankingOf } from "../lib/state.js";
import { button, card, stack, tiles } from "../lib/widgets.js";

function indexFigure({ index, index_in_use: { kind, exact }, status }) {
  const isAwaited = status === "building" && ![kind, "auto"].includes(index.kind);
  const note = isAwaited ? `until ${indexName(index.kind)} is built` : exact ? "exact" : effortOf(index);
  return ["Index", indexName(kind), note];
}

const figuresOf = (dataset) => [
  indexFigure(dataset),
  ["Neighbours", `k = ${dataset.defaults.k}`, `${dataset.defaults.weights} weights`],
  ["Metric", rankingOf(dataset), dataset.p ? `p = ${dataset.p}` : dataset.tuned && "tuned"],
  dataset.dim !== 0 && ["Scaler", dataset.scaler, dataset.pca && `then PCA to ${dataset.pca}`],
];

const serves = (kind, metric) =>
  ["ivf", "lsh", "forest"].includes(kind) ? ["euclidean", "cosine", "dot"].includes(metric) : !(metric === "dot" && kind.endsWith("_tree"));

function indexSwitch({ name, index, metric }) {
  const choices = Object.entries(INDEX_NAMES).map(([kind, title]) => {
    const choice = button(title, () => kind !== index.kind && changeSettings(name, { index: { kind } }));
    choice.ariaPressed = kind === index.kind;
    choice.disabled = !serves(kind, metric);
    return choice;
  });
  return h("div", { class: "switch", role: "group", "aria-label": "Switch the index" },
    h("span", { class: "muted" }, "Switch the index"), h("div", {}, choices));
}

export function summaryCard(current, signal) {
  const body = stack();
  follow(() => [figuresOf(current()), current().index], ([figures]) => refill(body, tiles(...figures), !hasOnlyTerms(current()) && indexSwitch(current())), signal);
  return card("Settings in force", null, body);
}
