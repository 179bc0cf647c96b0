// Kinds of index compared on a sample: speed against memory, and a way to switch to each.

import { onDataset } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { h, refill } from "../lib/dom.js";
import { bytes, count, counted, finePercent, indexName, number } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { changeSettings } from "../lib/settings.js";
import { follow, roughSize, same, spaceOf } from "../lib/state.js";
import { badge, card, field, form, muted, notice, select, stack, submitButton, table, unseen } from "../lib/widgets.js";

const TARGETS = [[0.9, "90%"], [0.95, "95%"], [0.98, "98%"], [0.99, "99%"]];

/** All of a dataset that the figures depend on. Its own index is not among that. */
const basisOf = (dataset) => [spaceOf(dataset), roughSize(dataset)];
const nameOf = ({ index }) => [indexName(index.kind), index.quantizer].filter(Boolean).join(", ");
const perSecond = ({ queries_per_second }) => count(Math.round(queries_per_second));

function chartOf(plot, results, use) {
  const datasets = results.map((result) =>
    series(result.mark, [{ x: result.memory_bytes, y: result.queries_per_second }], { pointRadius: 8, pointHoverRadius: 10 }));
  function label({ datasetIndex }) {
    const result = results[datasetIndex];
    return `${nameOf(result)}: ${perSecond(result)} a second in ${bytes(result.memory_bytes)}, recall ${finePercent(result.recall)}`;
  }
  return plot.draw(datasets, {
    scales: {
      x: axis("Memory", { beginAtZero: true, grace: "5%", ticks: { callback: bytes } }),
      y: axis("Queries a second", { beginAtZero: true, grace: "10%" }),
    },
    plugins: { tooltip: { callbacks: { label } } },
    onClick: (_event, [hit]) => hit && use(results[hit.datasetIndex]),
  });
}

function tableOf(results, inForce, use) {
  const choice = (result) =>
    same(result.index, inForce)
      ? badge("good", "In use")
      : h("button", { type: "button", class: "small", "aria-label": `Use ${nameOf(result)}`, onclick: () => use(result) }, "Use");
  return table("Indexes compared", [
    { title: "Index", wraps: true, cell: nameOf },
    { title: "Build", minor: true, numeric: true, cell: ({ build_seconds }) => `${number(build_seconds)} s` },
    { title: "Memory", numeric: true, cell: ({ memory_bytes }) => bytes(memory_bytes) },
    { title: "Recall", minor: true, numeric: true, cell: ({ recall, exact }) => (exact ? "exact" : finePercent(recall)) },
    { title: "Queries/s", numeric: true, cell: perSecond },
    { title: unseen("Choice"), numeric: true, cell: choice },
  ], results);
}

export function indexesCard(current, signal) {
  const panel = new Panel(signal);
  const plot = new Plot("Speed against memory for each index; the table below has the figures", signal);
  const k = h("input", { type: "number", min: 1, max: 1000, value: 10, required: true });
  const target = select(TARGETS, 0.98);
  const sample = h("input", { type: "number", min: 1, placeholder: "50000" });
  const figures = stack();
  const use = ({ index }) => changeSettings(current().name, { index });
  let results, measuredOn;

  function showFigures() {
    if (!results) return;
    const isOutdated = !same(measuredOn, basisOf(current()));
    refill(figures,
      isOutdated && notice("caution", "The dataset has changed since these figures were measured."),
      tableOf(results, current().index, use));
  }

  function report(comparison, basis) {
    [results, measuredOn] = [comparison.results.map((result, position) => ({ ...result, mark: markAt(position) })), basis];
    showFigures();
    return [
      chartOf(plot, results, use),
      legend(results.map((result) => named(result.mark, nameOf(result)))),
      figures,
      comparison.warnings.map((warning) => notice("info", warning)),
      muted(`Built on ${counted(comparison.sample, "point")}, and searched for ${count(comparison.queries)} others, `,
        "one at a time on one core. Click a point to switch to its index."),
    ];
  }

  function compare() {
    const basis = basisOf(current());
    const body = { k: k.valueAsNumber, target_recall: Number(target.value), sample: sample.valueAsNumber || undefined };
    panel.clear();
    panel.load(onDataset("POST", current().name, "compare", { body }), (comparison) => report(comparison, basis), {
      waiting: "Building and measuring each index…",
    });
  }

  follow(() => [basisOf(current()), current().index], showFigures, signal);
  return card("Choose an index", "Builds each kind on a sample, and measures its memory and speed at one recall. Nothing is changed.",
    form("row", compare, field("Neighbours", k), field("Target recall", target), field("Sample", sample), submitButton("Try every index")),
    panel.parts);
}
