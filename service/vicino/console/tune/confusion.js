// Where the best settings go wrong: a confusion matrix, or a regression's errors.

import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { muted, scrolling, tiles } from "../lib/widgets.js";

function matrixOf({ labels, matrix }, perClass) {
  const header = (scope, text) => h("th", { scope, title: text }, text);
  const line = (counts, truth) => {
    const total = counts.reduce((sum, each) => sum + each, 0);
    // By the square root, so that a few mistakes still show.
    const cell = (amount, predicted) =>
      h("td", { class: predicted === truth ? "right" : !amount && "muted", vars: { share: Math.sqrt(amount / (total || 1)) } },
        count(amount));
    const figures = perClass.find(({ label }) => label === labels[truth]);
    return h("tr", {},
      header("row", String(labels[truth])),
      counts.map(cell),
      [figures?.precision, figures?.recall].map((share) => h("td", {}, share != null && percent(share))));
  };
  return scrolling("Confusion matrix",
    h("table", { class: "matrix" },
      h("thead", {}, h("tr", {}, h("td"), [...labels, "Precision", "Recall"].map((label) => header("col", String(label))))),
      h("tbody", {}, matrix.map(line))));
}

export function mistakesOf({ confusion, per_class, mae, rmse, r2 }) {
  if (mae != null) return tiles(["MAE", number(mae)], ["RMSE", number(rmse)], r2 != null && ["R²", number(r2)]);
  return confusion && [
    h("div", {}, h("h3", {}, "Confusion matrix of the best"), muted("Rows are true labels, and columns predicted ones.")),
    matrixOf(confusion, per_class),
  ];
}
