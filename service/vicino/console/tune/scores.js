// The cross-validated score against k, with its spread.

import { onDataset, send } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { fill, h } from "../lib/dom.js";
import { counted, number, SCORE_NAMES, spread } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { changeSettings } from "../lib/settings.js";
import { follow } from "../lib/state.js";
import { button, card, empty, field, form, muted, notice, select, stack, submitButton, table, unseen } from "../lib/widgets.js";
import { Comparison } from "./comparison.js";
import { mistakesOf } from "./confusion.js";

const SCORINGS = { classify: ["accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss"], regress: ["r2", "mae", "rmse"] };
const BAND_OPACITY = "22";

const inWords = ({ k, weights, metric, scaler }) => `k = ${k}, ${weights} weights, ${metric}, scaler ${scaler}`;
const withSpread = ({ score, std }) => `${number(score)} ± ${spread(std)}`;

function chartOf(plot, groups, scoring, choose) {
  const curve = (results, stds) => results.map((result) => ({ x: result.k, y: result.score + stds * result.std, result }));
  const edge = { showLine: true, borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, pointHitRadius: 0 };
  const datasets = groups.flatMap(({ mark, results }) => [
    series(mark, curve(results, 0), { showLine: true, pointHitRadius: 5, pointHoverRadius: 7 }),
    series(mark, curve(results, 1), { ...edge, fill: "+1", backgroundColor: mark.color + BAND_OPACITY }),
    series(mark, curve(results, -1), edge),
  ]);
  const label = ({ raw: { result } }) => [inWords(result), withSpread(result)];
  return plot.draw(datasets, {
    scales: { x: axis("k", { bounds: "data", ticks: { precision: 0 } }), y: axis(SCORE_NAMES[scoring]) },
    plugins: { tooltip: { filter: (_item, position) => position === 0, callbacks: { label } } },
    onClick: (_event, [hit]) => hit && choose(datasets[hit.datasetIndex].data[hit.index].result),
  });
}

const allScores = ({ results, scoring }, compared, use) =>
  h("details", {}, h("summary", {}, "All scores"),
    table("All scores", [
      { title: "k", numeric: true, cell: ({ k }) => k },
      { title: compared, cell: (result) => result[compared] },
      { title: SCORE_NAMES[scoring], numeric: true, cell: withSpread },
      { title: "Within noise of the best", cell: ({ within_noise }) => (within_noise ? "yes" : "no") },
      { title: unseen("Choice"), numeric: true, cell: (result) => button("Use", () => use(result), "small") },
    ], results));

/** When the largest k wins, a still larger one may be better. */
function edgeNotice({ results, best, points }, comparison, tryKs) {
  const ks = [...new Set(results.map(({ k }) => k))];
  if (ks.length < 2 || best.k < Math.max(...ks)) return null;
  const larger = [1.5, 2, 3, 4].map((factor) => Math.ceil(best.k * factor)).filter((k) => k <= comparison.largestK(points));
  return notice("caution", "The largest k that was tried wins, so a larger one may be better still.",
    larger.length > 0 && h("div", {}, button("Try larger ones", () => tryKs([...ks, ...larger]), "small")));
}

function reportOf(report, comparison, plot, tryKs) {
  const { best, baseline, warnings } = report;
  const groups = [...Map.groupBy(report.results, (result) => result[comparison.setting])]
    .map(([value, results], position) => ({ value, results, mark: markAt(position) }));
  const use = (result) => changeSettings(comparison.dataset.name, comparison.changesFor(result));
  const offer = (tone, title, result, action) =>
    notice(tone,
      h("strong", {}, `${title}: ${withSpread(result)}`), ` with ${inWords(result)}.`,
      h("div", {}, button(action, () => use(result), "small primary")));
  const chosen = stack();
  return [
    offer("good", "Best", best, "Use the best"),
    edgeNotice(report, comparison, tryKs),
    warnings.map((warning) => notice("caution", warning)),
    chartOf(plot, groups, report.scoring, (result) => fill(chosen, offer("info", "Chosen", result, "Use these"))),
    legend(groups.map(({ mark, value }) => named(mark, value))),
    chosen,
    muted(`On ${counted(report.points, "point")}. A band is one standard deviation each way. `,
      `Always giving the ${report.task === "classify" ? "commonest label" : "mean"} scores ${number(baseline)}.`),
    allScores(report, comparison.setting, use),
    mistakesOf(best),
  ];
}

export function scoresCard(current, signal) {
  const { name } = current();
  const panel = new Panel(signal);
  const plot = new Plot("The score against k; “All scores” below has the figures", signal);
  const scoring = select([]);
  const comparing = select([["weights", "Weights"], ...(current().dim ? [["scaler", "Scalers"], ["metric", "Metrics"]] : [])]);
  const folds = select([[5, "5 folds"], [10, "10 folds"], ["loo", "Leave one out"]]);
  const ks = h("input", {
    type: "text",
    class: "short",
    placeholder: "1 to 31",
    pattern: "[ ,]*([1-9][0-9]*([ ,]+|$))*",
    title: "Whole numbers, such as 5, 50, 101",
  });
  const controls = form("row", evaluate,
    field("Score", scoring), field("Compare", comparing), field("Values of k", ks), field("Validation", folds), submitButton("Evaluate"));
  const outdated = notice("caution", "The dataset has changed since these scores were measured.",
    h("div", {}, button("Evaluate again", evaluate, "small")));
  let comparison, offering;

  function tryKs(values) {
    ks.value = values.join(", ");
    evaluate();
  }

  function evaluate() {
    const asked = new Comparison(current(), comparing.value, (ks.value.match(/\d+/g) ?? []).map(Number), folds.value);
    const task = SCORINGS.classify.includes(scoring.value) ? "classify" : "regress";
    const request = onDataset("POST", name, "evaluate", { body: { task, scoring: scoring.value, ...asked.grid } });
    [comparison, outdated.hidden] = [asked, true];
    panel.load(request, (report) => [outdated, reportOf(report, asked, plot, tryKs)], { waiting: "Cross-validating…" });
  }

  async function offerScorings(hasLabels) {
    const request = onDataset("POST", name, "points/get", { body: { filter: { $target: { $exists: true } }, limit: 1 } });
    // If this fails, both tasks are offered, and evaluating reports what is wrong.
    const hasTargets = await send(request, signal).then(({ total }) => total > 0, () => true);
    const offered = [...(hasLabels ? SCORINGS.classify : []), ...(hasTargets ? SCORINGS.regress : [])];
    fill(scoring, offered.map((value) => h("option", { value }, SCORE_NAMES[value])));
    controls.hidden = !offered.length;
    panel.show(offered.length
      ? empty("Not evaluated yet", "Evaluating cross-validates on the server, on a sample if the dataset is large.")
      : empty("Nothing to predict", "The points have neither labels nor targets."));
    return offered.length > 0;
  }

  controls.hidden = true;
  follow(() => current().classes.length > 0, (hasLabels) => (offering = offerScorings(hasLabels)), signal);
  follow(() => [comparison?.dataset.version, comparison?.holdsFor(current())], ([, holds]) => (outdated.hidden = holds), signal);
  return {
    element: card("Score against k", "How well held-out points are predicted.", controls, panel.parts),
    start: async () => (await offering) && !comparison && !signal.aborted && evaluate(),
  };
}
