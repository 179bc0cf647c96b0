// Recall against latency over the effort, with exact search marked.

import { onDataset } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { h } from "../lib/dom.js";
import { count, finePercent, indexName, milliseconds, number, percent } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { changeSettings } from "../lib/settings.js";
import { follow, roughSize, same, spaceOf } from "../lib/state.js";
import { buildStatus } from "../lib/status.js";
import { badge, button, card, empty, field, form, muted, notice, submitButton, table, unseen } from "../lib/widgets.js";

const EFFORTS = [10, 16, 32, 64, 128, 256];
const SOURCES = { stored: "stored points", live: "recent real queries" };
const INDEX_MARK = markAt(0);
const EXACT_MARK = { ...markAt(1), shape: "rectRot" };

const isApproximate = (dataset) => !dataset.index_in_use.exact;

/** All of a dataset that its recall depends on. */
const basisOf = (dataset) => [spaceOf(dataset), dataset.index, dataset.index_in_use.kind, roughSize(dataset)];

/** The setting that holds the effort of the index in use. The recall route calls it `ef_search` for every kind. */
const effortName = ({ index_in_use }) => (index_in_use.kind === "hnsw" ? "ef_search" : "effort");
const effortInForce = (dataset) => dataset.index[effortName(dataset)];

/** The index in use, with this effort. A given `index` replaces the old one whole, so its shape is repeated. */
const withEffort = (dataset, effort) =>
  ({ ...dataset.index, kind: dataset.index_in_use.kind, target_recall: null, [effortName(dataset)]: effort });

function effortsFor(dataset, k) {
  // The server raises an effort below k to k, which would only repeat a point.
  const efforts = [...EFFORTS, effortInForce(dataset) ?? k].map((effort) => Math.max(effort, k));
  return [...new Set(efforts)].sort((one, other) => one - other);
}

function chartOf(plot, { results, exact, k }, dataset) {
  const points = results.map(({ latency_ms, recall, ef_search }) =>
    ({ x: latency_ms.p50, y: recall, name: ef_search ? `${effortName(dataset)} ${ef_search}` : "The index" }));
  const lowest = Math.min(...points.map(({ y }) => y));
  const headroom = Math.max(1 - lowest, 0.02) / 8;
  const label = ({ raw }) => `${raw.name}: ${finePercent(raw.y)} in ${milliseconds(raw.x)}`;
  return plot.draw(
    [
      series(INDEX_MARK, points, { showLine: true }),
      series(EXACT_MARK, [{ x: exact.latency_ms.p50, y: 1, name: "Exact search" }], { pointRadius: 8, pointHoverRadius: 10 }),
    ],
    {
      scales: {
        x: axis("Median latency (ms)", { beginAtZero: true, grace: "5%" }),
        y: axis(`Recall at k = ${k}`, {
          min: Math.max(0, Math.min(lowest, 0.98) - headroom),
          max: 1 + headroom,
          ticks: { includeBounds: false, callback: (value) => (value <= 1 + 1e-9 ? percent(value) : null) },
        }),
      },
      plugins: { tooltip: { callbacks: { label } } },
    });
}

function tableOf({ results, exact }, dataset) {
  const choice = ({ ef_search }) =>
    ef_search === effortInForce(dataset)
      ? badge("good", "In use")
      : h("button", {
        type: "button",
        class: "small",
        "aria-label": `Use ${effortName(dataset)} ${ef_search}`,
        onclick: () => changeSettings(dataset.name, { index: withEffort(dataset, ef_search) }),
      }, "Use");
  const interval = ({ recall_ci }) => recall_ci && recall_ci[0] < 1 && recall_ci.map(percent).join(" – ");
  return table("Recall and latency", [
    { title: "Search", cell: (run) => run.name ?? (run.ef_search ? `${effortName(dataset)} ${run.ef_search}` : indexName(run.strategy)) },
    { title: "Recall", numeric: true, cell: ({ recall }) => finePercent(recall) },
    isApproximate(dataset) && { title: "95% interval", minor: true, numeric: true, cell: interval },
    { title: "Median", numeric: true, cell: ({ latency_ms }) => milliseconds(latency_ms.p50) },
    { title: "Mean speed-up", minor: true, numeric: true, cell: ({ speedup }) => `${number(speedup)}×` },
    isApproximate(dataset) && { title: unseen("Choice"), numeric: true, cell: (run) => run.ef_search && choice(run) },
  ], [...results, { ...exact, name: "Exact search", recall: 1, speedup: 1 }]);
}

function reportOf(report, dataset, plot) {
  return [
    !isApproximate(dataset) && report.results.every(({ exact }) => exact) && notice("info",
      "This index is exact, so there is no recall to trade for speed.",
      h("div", {}, button("Try HNSW", () => changeSettings(dataset.name, { index: { kind: "hnsw" } }), "small"))),
    chartOf(plot, report, dataset),
    legend([named(INDEX_MARK, `Index: ${indexName(dataset.index_in_use.kind)}`), named(EXACT_MARK, "Exact search")]),
    tableOf(report, dataset),
    muted(`Measured on ${count(report.queries)} ${SOURCES[report.source]}, inside the server.`,
      report.note && " A stored point is hidden from its own search, so the recall reads somewhat low."),
  ];
}

/** Once `isWanted`, or asked for, it measures again whenever the dataset changes. `measured` waits for the present run. */
export function recallCard(current, signal, isWanted) {
  const panel = new Panel(signal);
  const plot = new Plot("Recall against latency; the table below has the figures", signal);
  const k = h("input", { type: "number", min: 1, max: 1000, value: 10, required: true });
  let measuredOn, measuring;

  function measure() {
    const dataset = current();
    const wanted = k.checkValidity() ? k.valueAsNumber : Number(k.defaultValue);
    const body = { k: wanted, ...(isApproximate(dataset) && { ef_search: effortsFor(dataset, wanted) }) };
    const request = onDataset("POST", dataset.name, "recall", { body });
    [isWanted, measuredOn] = [true, basisOf(dataset)];
    measuring = panel.load(request, (report) => reportOf(report, dataset, plot), { waiting: "Measuring…" });
  }

  function keepUp([basis, status]) {
    if (same(basis, measuredOn)) return;
    measuredOn = null;
    if (status === "building") panel.show(empty("The index is being built", buildStatus(current())));
    else if (isWanted) measure();
    else panel.show(empty("Not measured yet", "Measuring runs a few hundred searches on the server."));
  }

  follow(() => [basisOf(current()), current().status, current().progress], keepUp, signal);
  return {
    element: card("Recall against latency", "How many of the true neighbours the index finds, and how fast.",
      form("row", measure, field("k", k), submitButton("Measure")), panel.parts),
    measured: async () => measuring,
  };
}
