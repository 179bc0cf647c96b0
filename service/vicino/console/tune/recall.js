// Recall against latency over ef_search, with exact search marked.

import { onDataset } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { h } from "../lib/dom.js";
import { count, finePercent, INDEX_NAMES, milliseconds, number, percent } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { badge, button, card, empty, field, form, muted, notice, submitButton, table } from "../lib/widgets.js";

const EFFORTS = [10, 16, 32, 64, 128, 256];
const SOURCES = { stored: "stored points", live: "recent real queries" };
const INDEX_MARK = markAt(0);
const EXACT_MARK = { ...markAt(1), shape: "rectRot" };

const isGraph = (dataset) => dataset.index_in_use.kind === "hnsw";

/** The index's settings with this effort. A given `index` replaces the old one whole, so its shape is repeated. */
const withEffort = ({ m, ef_construction }, ef_search) => ({ kind: "hnsw", m, ef_construction, ef_search });

function effortsFor(dataset, k) {
  // The server raises an effort below k to k, which would only repeat a point.
  const efforts = [...EFFORTS, dataset.index.ef_search ?? k].map((effort) => Math.max(effort, k));
  return [...new Set(efforts)].sort((one, other) => one - other);
}

function chartOf(plot, { results, exact, k }) {
  const points = results.map(({ latency_ms, recall, ef_search }) =>
    ({ x: latency_ms.p50, y: recall, name: ef_search ? `ef_search ${ef_search}` : "The index" }));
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

function tableOf({ results, exact }, dataset, apply) {
  const choice = ({ ef_search }) =>
    ef_search === dataset.index.ef_search
      ? badge("good", "In use")
      : h("button", {
        type: "button",
        class: "small",
        "aria-label": `Use ef_search ${ef_search}`,
        onclick: () => apply({ index: withEffort(dataset.index, ef_search) }, `HNSW with ef_search ${ef_search}`),
      }, "Use");
  const interval = ({ recall_ci }) => recall_ci && recall_ci[0] < 1 && recall_ci.map(percent).join(" – ");
  return table("Recall and latency", [
    { title: "Search", cell: (run) => run.name ?? (run.ef_search ? `ef_search ${run.ef_search}` : INDEX_NAMES[run.strategy]) },
    { title: "Recall", numeric: true, cell: ({ recall }) => finePercent(recall) },
    isGraph(dataset) && { title: "95% interval", minor: true, numeric: true, cell: interval },
    { title: "Median", numeric: true, cell: ({ latency_ms }) => milliseconds(latency_ms.p50) },
    { title: "Mean speed-up", minor: true, numeric: true, cell: ({ speedup }) => `${number(speedup)}×` },
    isGraph(dataset) && { title: h("span", { class: "unseen" }, "Choice"), numeric: true, cell: (run) => run.ef_search && choice(run) },
  ], [...results, { ...exact, name: "Exact search", recall: 1, speedup: 1 }]);
}

export function recallCard({ current, apply, signal }) {
  const panel = new Panel(signal);
  const plot = new Plot("Recall against latency; the table below has the figures", signal);
  const k = h("input", { type: "number", min: 1, max: 1000, value: 10, required: true });
  let started = false;

  function render(report) {
    const dataset = current();
    return [
      !isGraph(dataset) && notice("info",
        "This index is exact, so there is no recall to trade for speed.",
        h("div", {}, button("Try HNSW", () => apply({ index: { kind: "hnsw" } }, "the index is now “HNSW”"), "small"))),
      chartOf(plot, report),
      legend([named(INDEX_MARK, `Index: ${INDEX_NAMES[dataset.index_in_use.kind]}`), named(EXACT_MARK, "Exact search")]),
      tableOf(report, dataset, apply),
      muted(`Measured on ${count(report.queries)} ${SOURCES[report.source]}, inside the server. `, report.note),
    ];
  }

  function start() {
    const dataset = current();
    const body = { k: k.valueAsNumber, ...(isGraph(dataset) && { ef_search: effortsFor(dataset, k.valueAsNumber) }) };
    started = true;
    return panel.load(onDataset("POST", dataset.name, "recall", { body }), render, { waiting: "Measuring…" });
  }

  panel.show(empty("Not measured yet", "Measuring runs a few hundred searches on the server."));
  return {
    element: card("Recall against latency", "How many of the true neighbours the index finds, and how fast.",
      form("row", start, field("k", k), submitButton("Measure")), panel.parts),
    start,
    repeat: () => started && start(),
  };
}
