// Shows the view that the address names: #/datasets, or #/explore/NAME and its siblings.

import { datasetsView } from "./datasets/view.js";
import { exploreView } from "./explore/view.js";
import { healthView } from "./health/view.js";
import { fill, h } from "./lib/dom.js";
import { counted } from "./lib/format.js";
import { offerKey } from "./lib/key.js";
import { announce, withdraw } from "./lib/messages.js";
import { poll, refresh } from "./lib/poll.js";
import { offerUndo } from "./lib/settings.js";
import { datasetNamed, follow, state, update } from "./lib/state.js";
import { buildStatus } from "./lib/status.js";
import { offerThemes } from "./lib/theme.js";
import { empty, field, heading, link, loading, row, select } from "./lib/widgets.js";
import { tuneView } from "./tune/view.js";

const VIEWS = new Map([
  ["datasets", { title: "Datasets" }],
  ["explore", { title: "Explore", render: exploreView }],
  ["tune", { title: "Tune", render: tuneView }],
  ["health", { title: "Health", render: healthView }],
]);
const main = document.getElementById("view");
const links = new Map([...VIEWS].map(([slug, { title }]) => [slug, h("a", {}, title)]));
const stateCard = (title, ...hint) => h("div", { class: "card" }, empty(title, hint));
let visit = new AbortController();
let lastName = "";

/** The view that the address asks for, and its dataset. Without a name, that is the last one shown, or the first. */
function place() {
  const [, asked, name] = state.address.split("/");
  const slug = VIEWS.has(asked) ? asked : "datasets";
  if (slug === "datasets") return { slug };
  return { slug, name, dataset: name ? datasetNamed(name) : (datasetNamed(lastName) ?? state.datasets?.[0]) };
}

function pointLinks(current, name) {
  for (const [slug, anchor] of links) {
    anchor.href = slug === "datasets" ? "#/datasets" : `#/${slug}/${name ?? ""}`;
    anchor.ariaCurrent = slug === current ? "page" : null;
  }
}

function picker(slug, chosen, signal) {
  const element = row();
  follow(() => state.datasets.map(({ name }) => name), (names) => {
    const choice = select(chosen ? names : [["", "Choose one"], ...names], chosen);
    choice.name = "dataset";
    choice.addEventListener("change", () => (location.hash = `#/${slug}/${choice.value}`));
    fill(element, names.length > 0 && field("Dataset", choice));
  }, signal);
  return element;
}

function datasetHeading(slug, current, signal) {
  const facts = h("span");
  follow(() => ["count", "dim", "status", "progress", "error"].map((name) => current()[name]), ([count, dim, status]) =>
    fill(facts, counted(count, "point"), dim > 0 && ` · ${counted(dim, "feature")}`,
      current().text && " · text", current().sparse && " · sparse vectors", status !== "ready" && [" · ", buildStatus(current())]),
  signal);
  return heading(current().name, facts, picker(slug, current().name, signal));
}

function contentOf({ slug, name, dataset }, signal) {
  if (!state.datasets) return !state.locked && loading("Loading…");
  if (slug === "datasets") return datasetsView(signal);
  if (!dataset) {
    return name
      ? [heading(name, null, picker(slug, null, signal)), stateCard(`No dataset is named “${name}”`, link("See the datasets", "datasets"))]
      : stateCard("No datasets yet", link("Import a file", "datasets"), " to begin.");
  }
  const current = () => datasetNamed(dataset.name);
  return [
    datasetHeading(slug, current, signal),
    dataset.count
      ? VIEWS.get(slug).render(current, signal)
      : stateCard("This dataset has no points", link("Import a file", "datasets"), " under its name to fill it."),
  ];
}

function showView() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { slug, dataset } = place();
  const wasPicking = document.activeElement?.name === "dataset";
  lastName = dataset?.name ?? lastName;
  document.title = [dataset?.name, VIEWS.get(slug).title, "Vicino"].filter(Boolean).join(" · ");
  follow(() => datasetNamed(lastName)?.name, (name) => pointLinks(slug, name), signal);
  fill(main, contentOf(place(), signal));
  if (wasPicking) main.querySelector("[name=dataset]")?.focus();
}

/** What a view is made for. It follows all else by itself, and may count on its dataset being there. */
function frame() {
  const { dataset } = place();
  return [state.address, state.key, state.datasets ? null : state.locked, dataset?.name, dataset?.count > 0, dataset?.dim, dataset?.features];
}

fill(document.getElementById("views"), [...links.values()]);
offerThemes(document.getElementById("theme"));
offerKey(document.getElementById("key"));
offerUndo();
follow(() => !state.locked && state.trouble, (trouble) =>
  trouble ? announce("server", "bad", `${trouble} The page keeps trying.`, null) : withdraw("server"));
// Followed before any view is, so that a view is gone before it could see its dataset go.
follow(frame, showView);
addEventListener("hashchange", () => {
  update({ address: location.hash });
  scrollTo(0, 0);
  refresh();
});
poll();
