// The Datasets view: what the server holds, and a way to add to it.

import { listDatasets, onDataset, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, INDEX_NAMES } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { buildStatus } from "../lib/status.js";
import { button, card, empty, failure, heading, stack, table } from "../lib/widgets.js";
import { uploadCard } from "./upload.js";

const REFRESH_MS = 1500;

function listing(datasets, drop) {
  if (!datasets.length) {
    return empty("No datasets yet", "Import a file below, or start the server with ", h("code", {}, "--demo"), ".");
  }
  const link = (view, name, text) => h("a", { href: `#/${view}/${name}` }, text);
  const index = ({ index, index_in_use }) =>
    [INDEX_NAMES[index_in_use.kind], index.kind === "auto" && h("span", { class: "muted minor" }, " · automatic")];
  const actions = ({ name }) =>
    h("div", { class: "actions" },
      link("tune", name, "Tune"), link("health", name, "Health"), button("Delete", () => drop(name), "small quiet"));
  const list = table("Datasets", [
    { title: "Name", cell: ({ name }) => h("strong", {}, link("explore", name, name)) },
    { title: "Points", numeric: true, cell: (dataset) => count(dataset.count) },
    { title: "Features", minor: true, numeric: true, cell: ({ dim }) => (dim ? count(dim) : "–") },
    { title: "Classes", minor: true, numeric: true, cell: ({ classes }) => (classes.length ? count(classes.length) : "–") },
    { title: "Metric", minor: true, cell: ({ metric }) => metric },
    { title: "Scaler", minor: true, cell: ({ scaler }) => scaler },
    { title: "Index", cell: index },
    { title: "Status", cell: buildStatus },
    { title: h("span", { class: "unseen" }, "Actions"), cell: actions },
  ], datasets);
  list.classList.add("whole");
  return list;
}

export function datasetsView(signal) {
  const panel = new Panel(signal);
  const trouble = stack();
  let shown = [];

  // Redrawing an unchanged list would disturb whoever is selecting or scrolling in it.
  function render({ datasets }, { fresh }) {
    if (!fresh && JSON.stringify(datasets) === JSON.stringify(shown)) return null;
    shown = datasets;
    return listing(datasets, drop);
  }

  async function drop(name) {
    if (!confirm(`Delete “${name}” and all its points? This cannot be undone.`)) return;
    try {
      await send(onDataset("DELETE", name));
      fill(trouble);
      panel.load(listDatasets(), render);
    } catch (error) {
      fill(trouble, failure(error));
    }
  }

  panel.watch(listDatasets(), render, REFRESH_MS);
  return [
    heading("Datasets", "Open one to see its map and ask it questions."),
    card("On this server", null, trouble, panel.parts),
    uploadCard(signal, (name) => shown.some((dataset) => dataset.name === name), () => panel.load(listDatasets(), render)),
  ];
}
