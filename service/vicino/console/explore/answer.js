// An answer: the prediction, the vote behind it, and the neighbours.

import { h } from "../lib/dom.js";
import { count, indexName, listed, milliseconds, number, percent } from "../lib/format.js";
import { named, NEUTRAL } from "../lib/palette.js";
import { button, empty, muted, notice, scrolling, table, tiles } from "../lib/widgets.js";

const VOTES_SHOWN = 8;
const REASONS_SHOWN = 3;

function classification({ label, probabilities, tied }, task, stored) {
  // An object puts integer keys in their own order, whatever the reply's was.
  const votes = Object.entries(probabilities).sort(([, one], [, other]) => other - one);
  const rest = votes.splice(VOTES_SHOWN);
  const bar = (title, share, { color }) =>
    [title, h("div", { class: "bar", vars: { share, color } }), h("span", {}, percent(share))];
  return [
    tiles(
      ["Predicted label", String(label), tied && "The vote is tied"],
      stored?.label != null && ["Its own label", String(stored.label)]),
    h("div", { class: "votes", role: "group", "aria-label": "Vote" },
      votes.map(([name, share]) => {
        const mark = task.markOf({ label: name });
        return bar(named(mark, name), share, mark);
      }),
      rest.length > 0 && bar(muted(`and ${count(rest.length)} more`), rest.reduce((sum, [, share]) => sum + share, 0), NEUTRAL)),
  ];
}

function regression({ value, std, extrapolating }, { formatTarget }, stored) {
  return [
    tiles(
      ["Predicted value", formatTarget(value), `± ${number(std)} among neighbours`],
      stored?.target != null && ["Its own target", formatTarget(stored.target)]),
    extrapolating && notice("caution", "The query lies outside the data's range, so the prediction may be poor."),
  ];
}

function howFound({ strategy, exact, ef_search, expected_recall, took_ms }) {
  const recall = expected_recall == null ? "approximate" : `expected recall ${percent(expected_recall)}`;
  const facts = [indexName(strategy), ef_search && `ef_search ${ef_search}`, !exact && recall, milliseconds(took_ms)];
  return muted(facts.filter(Boolean).join(" · "));
}

/** The names with the largest figures. An object puts integer keys in their own order, whatever the reply's was. */
const foremost = (figures, most) => Object.keys(figures).sort((one, other) => figures[other] - figures[one]).slice(0, most);

/** Why a neighbour is near, what keeps it from being nearer, its text and its metadata. */
function noteOn({ reasons = {}, differences = {}, text, metadata }) {
  const [apart] = foremost(differences, 1);
  const alike = foremost(reasons, Infinity).filter((name) => name !== apart).slice(0, REASONS_SHOWN);
  const parts = [
    text && h("p", { class: "excerpt", title: text }, text),
    alike.length > 0 && h("div", {}, `Near in ${listed(alike)}`),
    apart && h("div", {}, `Differs most in ${apart}`),
    metadata && h("code", { title: JSON.stringify(metadata) }, JSON.stringify(metadata)),
  ];
  return parts.some(Boolean) && parts;
}

/** `stored` is the point that was asked about, if it was one. `pick` is given a neighbour's id. */
export function answerOf(answer, task, stored, pick) {
  const { neighbors, warnings = [] } = answer;
  if (!neighbors.length) return empty("No neighbours", "No other point qualifies.");
  const some = (name) => neighbors.some((neighbor) => neighbor[name] != null);
  return [
    muted(stored ? `For point ${stored.id}, left out of its own answer` : "For your query"),
    task.route === "classify" && classification(answer, task, stored),
    task.route === "regress" && regression(answer, task, stored),
    warnings.length > 0 && notice("caution", scrolling("Warnings", warnings.map((warning) => h("p", {}, warning)))),
    table("Neighbours", [
      { title: "Neighbour", wraps: true, cell: ({ id }) => button(String(id), () => pick(id), "link") },
      some("label") && { title: "Label", cell: (point) => point.label != null && named(task.markOf(point), String(point.label)) },
      some("target") && { title: "Target", numeric: true, cell: ({ target }) => target != null && task.formatTarget(target) },
      { title: "Distance", numeric: true, cell: ({ distance }) => number(distance) },
    ], neighbors, noteOn),
    howFound(answer.search),
  ];
}
