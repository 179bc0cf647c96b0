// Shows the view that the address names: #/datasets, or #/explore/NAME and its siblings.

import { datasetsView } from "./datasets/view.js";
import { exploreView } from "./explore/view.js";
import { healthView } from "./health/view.js";
import { listDatasets, send } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { counted } from "./lib/format.js";
import { apiKey, askForKey } from "./lib/key.js";
import { offerThemes } from "./lib/theme.js";
import { empty, failure, field, heading, loading, select } from "./lib/widgets.js";
import { tuneView } from "./tune/view.js";

const VIEWS = new Map([
  ["datasets", { title: "Datasets", render: datasetsView }],
  ["explore", { title: "Explore", render: exploreView }],
  ["tune", { title: "Tune", render: tuneView }],
  ["health", { title: "Health", render: healthView }],
]);
const main = document.getElementById("view");
const keyButton = document.getElementById("change-key");
const links = new Map([...VIEWS].map(([slug, { title }]) => [slug, h("a", {}, title)]));
let visit = new AbortController();
let lastName = "";

function pointLinks(current) {
  for (const [slug, link] of links) {
    link.href = slug === "datasets" ? "#/datasets" : `#/${slug}/${lastName}`;
    link.ariaCurrent = slug === current ? "page" : null;
  }
}

function datasetHeading(slug, dataset, datasets) {
  const picker = select(datasets.map(({ name }) => name), dataset.name);
  picker.name = "dataset";
  picker.addEventListener("change", () => (location.hash = `#/${slug}/${picker.value}`));
  const size = [counted(dataset.count, "point"), dataset.dim && counted(dataset.dim, "feature")];
  return heading(dataset.name, size.filter(Boolean).join(" · "), h("div", { class: "row" }, field("Dataset", picker)));
}

function viewOfDataset(slug, name, datasets, signal) {
  const dataset = name
    ? datasets.find((each) => each.name === name)
    : (datasets.find((each) => each.name === lastName) ?? datasets[0]);
  const stateCard = (title, ...hint) => h("div", { class: "card" }, empty(title, hint));
  const toDatasets = (text) => h("a", { href: "#/datasets" }, text);
  if (!dataset) {
    return name
      ? stateCard(`No dataset is named “${name}”`, toDatasets("See the datasets"))
      : stateCard("No datasets yet", toDatasets("Import a file"), " to begin.");
  }
  lastName = dataset.name;
  pointLinks(slug);
  return [
    datasetHeading(slug, dataset, datasets),
    dataset.count
      ? VIEWS.get(slug).render(dataset, signal)
      : stateCard("This dataset has no points", toDatasets("Import a file"), " under its name to fill it."),
  ];
}

async function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, asked, name] = location.hash.split("/");
  const slug = VIEWS.has(asked) ? asked : "datasets";
  const wasPicking = document.activeElement?.name === "dataset";
  document.title = [name, VIEWS.get(slug).title, "Vicino"].filter(Boolean).join(" · ");
  pointLinks(slug);
  fill(main, loading("Loading…"));
  try {
    const { datasets } = await send(listDatasets(), signal);
    fill(main, slug === "datasets" ? datasetsView(signal) : viewOfDataset(slug, name, datasets, signal));
    if (wasPicking) main.querySelector("[name=dataset]")?.focus();
  } catch (error) {
    if (!signal.aborted) fill(main, failure(error, navigate));
  }
  keyButton.hidden = !apiKey();
}

fill(document.getElementById("views"), [...links.values()]);
offerThemes(document.getElementById("theme"));
keyButton.addEventListener("click", async () => (await askForKey()) && navigate());
addEventListener("hashchange", navigate);
navigate();
