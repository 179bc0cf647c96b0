// The Datasets view: what the server holds, and a way to add to it.

import { onDataset, send } from "../lib/api.js";
import { curlBox } from "../lib/curl.js";
import { confirmed } from "../lib/dialog.js";
import { h, refill } from "../lib/dom.js";
import { count, counted, indexName, listed } from "../lib/format.js";
import { mayWrite } from "../lib/key.js";
import { announce, withdraw } from "../lib/messages.js";
import { LIST_ALIASES, LIST_DATASETS, refresh } from "../lib/poll.js";
import { datasetNamed, follow, hasOnlyTerms, rankingOf, state } from "../lib/state.js";
import { buildStatus } from "../lib/status.js";
import { button, card, empty, heading, link, stack, table, unseen } from "../lib/widgets.js";
import { Upload } from "./upload.js";

let upload;

async function remove(name, request, { title, effect, action }) {
  if (!(await mayWrite()) || !(await confirmed(title, h("p", {}, effect), { action, kind: "danger" }))) return;
  withdraw("removal");
  await send(request).catch((error) =>
    announce("removal", "bad", `“${name}” ${error.isUnanswered ? "may not have been" : "was not"} removed: ${error.message}`));
  await refresh();
}

function dropDataset(name) {
  const aliases = Object.keys(state.aliases).filter((alias) => state.aliases[alias] === name);
  if (aliases.length) {
    const names = listed(aliases.map((alias) => `“${alias}”`));
    return announce("removal", "bad", `“${name}” cannot be deleted while programs may know it as ${names}. Remove that under Aliases first.`);
  }
  const effect = `Its ${counted(datasetNamed(name).count, "point")} will be deleted. This cannot be undone.`;
  remove(name, onDataset("DELETE", name), { title: `Delete “${name}”?`, effect, action: "Delete" });
}

function removeAlias(alias, name) {
  const effect = `Programs that use this name will no longer find “${name}”. The dataset itself stays.`;
  const request = { method: "DELETE", path: `${LIST_ALIASES.path}/${encodeURIComponent(alias)}` };
  remove(alias, request, { title: `Remove the alias “${alias}”?`, effect, action: "Remove" });
}

function rowOf(dataset) {
  const { name, dim, text, sparse, classes, scaler, index, index_in_use, status, progress, error } = dataset;
  const parts = [dim > 0 && count(dim), text && "text", sparse && "sparse"].filter(Boolean).join(" + ");
  const [metric, used] = [rankingOf(dataset), hasOnlyTerms(dataset) ? "inverted" : index_in_use.kind];
  return { name, count: dataset.count, parts, classes: classes.length, metric, scaler, asked: index.kind, used, status, progress, error };
}

function datasetTable(rows) {
  if (!rows.length) {
    return empty("No datasets yet", "Import a file below, or start the server with ", h("code", {}, "--demo"), ".");
  }
  const index = ({ asked, used }) => [indexName(used), asked === "auto" && h("span", { class: "muted" }, " · automatic")];
  const actions = ({ name }) =>
    h("div", { class: "actions" },
      link("Tune", "tune", name), link("Health", "health", name), button("Delete", () => dropDataset(name), "small quiet"));
  const list = table("Datasets", [
    { title: "Name", wraps: true, cell: ({ name }) => h("strong", {}, link(name, "explore", name)) },
    { title: "Points", numeric: true, cell: (dataset) => count(dataset.count) },
    { title: "Features", minor: true, numeric: true, cell: ({ parts }) => parts || "–" },
    { title: "Classes", minor: true, numeric: true, cell: ({ classes }) => (classes ? count(classes) : "–") },
    { title: "Metric", minor: true, cell: ({ metric }) => metric },
    { title: "Scaler", minor: true, cell: ({ scaler }) => scaler },
    { title: "Index", minor: true, wraps: true, cell: index },
    { title: "Status", wraps: true, cell: buildStatus },
    { title: unseen("Actions"), cell: actions },
  ], rows);
  list.classList.add("whole");
  return list;
}

const aliasTable = (pairs) =>
  table("Aliases", [
    { title: "Alias", wraps: true, cell: ([alias]) => h("strong", {}, alias) },
    { title: "Dataset", wraps: true, cell: ([, name]) => link(name, "explore", name) },
    { title: unseen("Actions"), numeric: true, cell: (pair) => button("Remove", () => removeAlias(...pair), "small quiet") },
  ], pairs);

function listCard(title, subtitle, request) {
  const [body, curl] = [stack(), curlBox()];
  curl.show(request);
  return [card(title, subtitle, body, curl.element), body];
}

export function datasetsView(signal) {
  const [datasetsCard, datasets] = listCard("On this server", null, LIST_DATASETS);
  const [aliasesCard, aliases] = listCard("Aliases", "Second names, by which programs may know a dataset.", LIST_ALIASES);
  follow(() => state.datasets.map(rowOf), (rows) => refill(datasets, datasetTable(rows)), signal);
  follow(() => Object.entries(state.aliases), (pairs) => {
    aliasesCard.hidden = !pairs.length;
    refill(aliases, aliasTable(pairs));
  }, signal);
  upload ??= new Upload();
  return [heading("Datasets", "Open one to see its map and ask it questions."), datasetsCard, aliasesCard, upload.element];
}
