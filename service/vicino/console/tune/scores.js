// The cross-validated score against k, with its spread.

import { onDataset, send } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { h } from "../lib/dom.js";
import { counted, number, spread } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { button, card, empty, field, form, muted, notice, select, submitButton, table } from "../lib/widgets.js";
import { mistakesOf } from "./confusion.js";

const SCORE_NAMES = { accuracy: "Accuracy", balanced_accuracy: "Balanced accuracy", f1: "F1", r2: "R²", mae: "MAE", rmse: "RMSE" };
const SCORINGS = { classify: ["accuracy", "balanced_accuracy", "f1"], regress: ["r2", "mae", "rmse"] };
const COMPARED = {
  weights: ["uniform", "distance"],
  scaler: ["none", "standard", "minmax", "robust"],
  metric: ["euclidean", "manhattan", "chebyshev", "cosine"],
};
const BAND_OPACITY = "22";

const changesFor = ({ k, weights, metric, scaler }) => ({ defaults: { k, weights }, metric, scaler });
const inWords = ({ k, weights, metric, scaler }) => `k = ${k}, ${weights} weights, ${metric}, scaler ${scaler}`;
const withSpread = ({ score, std }) => `${number(score)} ± ${spread(std)}`;

function chartOf(plot, groups, scoring, use) {
  const curve = (results, stds) => results.map((result) => ({ x: result.k, y: result.score + stds * result.std, result }));
  const edge = { showLine: true, borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, pointHitRadius: 0 };
  const datasets = groups.flatMap(({ mark, results }) => [
    series(mark, curve(results, 0), { showLine: true, pointHitRadius: 5, pointHoverRadius: 7 }),
    series(mark, curve(results, 1), { ...edge, fill: "+1", backgroundColor: mark.color + BAND_OPACITY }),
    series(mark, curve(results, -1), edge),
  ]);
  const label = ({ raw: { result } }) => [inWords(result), withSpread(result), "Click to use these settings"];
  return plot.draw(datasets, {
    scales: { x: axis("k", { bounds: "data", ticks: { precision: 0 } }), y: axis(SCORE_NAMES[scoring]) },
    plugins: { tooltip: { filter: (_item, position) => position === 0, callbacks: { label } } },
    onClick: (_event, [hit]) => hit && use(datasets[hit.datasetIndex].data[hit.index].result),
  });
}

const allScores = ({ results, scoring }, compared, use) =>
  h("details", {}, h("summary", {}, "All scores"),
    table("All scores", [
      { title: "k", numeric: true, cell: ({ k }) => k },
      { title: compared, cell: (result) => result[compared] },
      { title: SCORE_NAMES[scoring], numeric: true, cell: withSpread },
      { title: "Within noise of the best", cell: ({ within_noise }) => (within_noise ? "yes" : "no") },
      { title: h("span", { class: "unseen" }, "Choice"), numeric: true, cell: (result) => button("Use", () => use(result), "small") },
    ], results));

export function scoresCard({ current, apply, signal }) {
  const { name, classes } = current();
  const panel = new Panel(signal);
  const plot = new Plot("The score against k; “All scores” below has the figures", signal);
  const scoring = select([]);
  const comparing = select([["weights", "Weights"], ["scaler", "Scalers"], ["metric", "Metrics"]]);
  const folds = select([[5, "5 folds"], [10, "10 folds"], ["loo", "Leave one out"]]);
  const controls = form("row", evaluate, field("Score", scoring), field("Compare", comparing), field("Validation", folds), submitButton("Evaluate"));
  const use = (result) => apply(changesFor(result), inWords(result));

  function render(report, compared) {
    const { best, baseline, warnings } = report;
    const groups = [...Map.groupBy(report.results, (result) => result[compared])]
      .map(([value, results], position) => ({ value, results, mark: markAt(position) }));
    return [
      notice("good",
        h("strong", {}, `Best: ${withSpread(best)}`), ` with ${inWords(best)}.`,
        h("div", {}, button("Use the best", () => use(best), "small primary"))),
      warnings.map((warning) => notice("caution", warning)),
      chartOf(plot, groups, report.scoring, use),
      legend(groups.map(({ mark, value }) => named(mark, value))),
      muted(`On ${counted(report.points, "point")}. A band is one standard deviation each way. `,
        `Always giving the ${report.task === "classify" ? "commonest label" : "mean"} scores ${number(baseline)}.`),
      allScores(report, compared, use),
      mistakesOf(best),
    ];
  }

  function evaluate() {
    const compared = comparing.value;
    const body = {
      task: SCORINGS.classify.includes(scoring.value) ? "classify" : "regress",
      scoring: scoring.value,
      // The dot product is no distance, so it cannot weight.
      [compared]: compared === "weights" && current().metric === "dot" ? ["uniform"] : COMPARED[compared],
      cv: folds.value === "loo" ? "loo" : { folds: Number(folds.value) },
    };
    panel.load(onDataset("POST", name, "evaluate", { body }), (report) => render(report, compared), { waiting: "Cross-validating…" });
  }

  async function offerScorings() {
    const request = onDataset("POST", name, "points/get", { body: { filter: { $target: { $exists: true } }, limit: 1 } });
    // If this fails, both tasks are offered, and evaluating reports what is wrong.
    const hasTargets = await send(request, signal).then(({ total }) => total > 0, () => true);
    const offered = [...(classes.length ? SCORINGS.classify : []), ...(hasTargets ? SCORINGS.regress : [])];
    scoring.append(...offered.map((value) => h("option", { value }, SCORE_NAMES[value])));
    controls.hidden = !offered.length;
    panel.show(offered.length
      ? empty("Not evaluated yet", "Evaluating cross-validates on the server, on a sample if the dataset is large.")
      : empty("Nothing to predict", "The points have neither labels nor targets."));
    return offered.length > 0;
  }

  controls.hidden = true;
  const canEvaluate = offerScorings();
  return {
    element: card("Score against k", "How well held-out points are predicted.", controls, panel.parts),
    start: async () => (await canEvaluate) && evaluate(),
  };
}
