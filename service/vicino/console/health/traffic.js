// Live latency percentiles and live recall.

import { onDataset } from "../lib/api.js";
import { axis, Plot, series } from "../lib/charts.js";
import { fill } from "../lib/dom.js";
import { bytes, count, finePercent, milliseconds, number, percent } from "../lib/format.js";
import { legend, markAt, named } from "../lib/palette.js";
import { Panel } from "../lib/panel.js";
import { card, empty, link, muted, notice, stack, table, tiles } from "../lib/widgets.js";

const REFRESH_MS = 2000;
const PERCENTILES = ["p50", "p95", "p99"];

function recallFigure(live, dataset) {
  if (live) {
    const interval = live.recall_ci.map(percent).join(" – ");
    return ["Live recall", finePercent(live.recall), `${interval}, from ${count(live.queries)} replayed`];
  }
  const isExact = dataset.index_in_use.exact;
  return ["Live recall", isExact ? "Exact" : "–", isExact ? "The index misses nothing" : "No query replayed yet"];
}

function latencyChart(plot, timed) {
  const dots = PERCENTILES.map((label, position) =>
    series(markAt(position), timed.map(({ name, latency_ms }) => ({ x: latency_ms[label], y: name })),
      { label, pointRadius: 4 + position, pointHoverRadius: 8 }));
  const label = ({ dataset, raw }) => `${dataset.label}: ${milliseconds(raw.x)}`;
  // Logarithmic, since a write or a measurement takes a hundred times as long as a query.
  const powers = dots.flatMap(({ data }) => data.map(({ x }) => Math.log10(Math.max(x, 0.001))));
  const range = { min: 10 ** Math.floor(Math.min(...powers) - 0.05), max: 10 ** Math.ceil(Math.max(...powers) + 0.05) };
  const afterBuildTicks = (scale) => (scale.ticks = scale.ticks.filter(({ value }) => /^1e/.test(value.toExponential())));
  return plot.draw(dots, {
    scales: {
      x: axis("Latency (ms)", { type: "logarithmic", ...range, afterBuildTicks, ticks: { callback: number } }),
      y: axis(null, { type: "category", offset: true, labels: timed.map(({ name }) => name), ticks: { maxTicksLimit: timed.length } }),
    },
    plugins: { tooltip: { callbacks: { label } } },
  });
}

const operationsTable = (operations) =>
  table("Requests", [
    { title: "Operation", cell: ({ name }) => name },
    { title: "Requests", numeric: true, cell: (operation) => count(operation.count) },
    { title: "Errors", numeric: true, cell: ({ errors }) => count(errors) },
    ...PERCENTILES.map((title) =>
      ({ title, numeric: true, cell: ({ latency_ms }) => (latency_ms ? milliseconds(latency_ms[title]) : "–") })),
  ], operations);

const shardsTable = (shards) =>
  table("Shards", [
    { title: "Shard", cell: ({ shard, of }) => `${shard} of ${of}` },
    { title: "State", cell: ({ state }) => state },
    { title: "Node", cell: ({ node }) => node ?? "–" },
    { title: "Points", numeric: true, cell: ({ points }) => count(points) },
    { title: "Memory", numeric: true, cell: ({ memory_bytes }) => bytes(memory_bytes) },
  ], shards, ({ problem }) => problem);

export function trafficCard(current, signal) {
  const panel = new Panel(signal);
  const plot = new Plot("Latency percentiles by operation; the table below has the figures", signal);
  const [figures, latencies] = [stack(), stack()];
  let drawn;

  function showLatencies(operations) {
    const used = Object.entries(operations).map(([name, stats]) => ({ name, ...stats })).filter((each) => each.count || each.errors);
    const timed = used.filter(({ latency_ms }) => latency_ms);
    if (!used.length) {
      const explore = link("Ask it something", "explore", current().name);
      return fill(latencies, empty("No requests yet", explore, ", and its latencies will show here."));
    }
    fill(latencies,
      timed.length > 0 && [latencyChart(plot, timed), legend(PERCENTILES.map((name, at) => named(markAt(at), name)))],
      operationsTable(used),
      muted("Counts are since the server started, and percentiles are of recent requests. The console's own are included."));
  }

  function render({ operations, live_recall: live, memory_bytes, disk_bytes, shards }, { fresh }) {
    fill(figures,
      tiles(recallFigure(live, current()), ["Memory", bytes(memory_bytes)], ["Disk", bytes(disk_bytes)]),
      shards && shardsTable(shards),
      live?.effort_factor > 1 && notice("caution",
        `To hold ${percent(live.target_recall)} recall on real queries, the search effort was raised ${live.effort_factor} times.`));
    if (drawn !== (drawn = JSON.stringify(operations))) showLatencies(operations);
    return fresh && [figures, latencies];
  }

  panel.watch(onDataset("GET", current().name, "stats"), render, REFRESH_MS);
  return card("Live traffic", "Refreshed every two seconds.", panel.parts);
}
