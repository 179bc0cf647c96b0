// What a dataset can be asked, and how its points are coloured for each question.

import { h } from "../lib/dom.js";
import { count, suitedTo } from "../lib/format.js";
import { legend, markAt, named, NEUTRAL, RAMP_GRADIENT, rampAt, swatch } from "../lib/palette.js";

const LEGEND_LENGTH = 32;

const targetsOf = (points) => points.flatMap(({ target }) => target ?? []);

function byLabel({ classes }, sample) {
  // By text, as the keys of `probabilities` are.
  const marks = new Map(classes.map((label, position) => [String(label), markAt(position)]));
  const markOf = ({ label }) => (label != null && marks.get(String(label))) || NEUTRAL;
  return {
    route: "classify",
    markOf,
    colorOfAnswer: (answer) => markOf(answer).color,
    legend: legend([
      ...[...marks].slice(0, LEGEND_LENGTH).map(([label, mark]) => named(mark, label)),
      marks.size > LEGEND_LENGTH && `and ${count(marks.size - LEGEND_LENGTH)} more`,
      sample.some(({ label }) => label == null) && named(NEUTRAL, "no label"),
    ]),
  };
}

function byTarget(_dataset, sample) {
  const targets = targetsOf(sample);
  const number = suitedTo(targets);
  const [low, high] = [Math.min(...targets), Math.max(...targets)];
  const markOf = ({ target }) =>
    target == null ? NEUTRAL : { color: rampAt((target - low) / (high - low || 1)), shape: "circle" };
  return {
    route: "regress",
    markOf,
    colorOfAnswer: ({ value }) => markOf({ target: value }).color,
    legend: legend([
      [h("span", { class: "muted" }, "Target"), number(low), swatch({ color: RAMP_GRADIENT, shape: "ramp" }), number(high)],
      targets.length < sample.length && named(NEUTRAL, "no target"),
    ]),
  };
}

const plain = () => ({ route: "neighbors", markOf: () => markAt(0) });

/** The tasks that fit, the most telling first. Each has the `route` that answers it, `markOf(point)` and `formatTarget`. */
export function tasksOf(dataset, sample) {
  const fitting = [
    dataset.classes.length && ["Label", byLabel],
    sample.some(({ target }) => target != null) && ["Target", byTarget],
    ["Nothing", plain],
  ];
  const formatTarget = suitedTo(targetsOf(sample));
  return new Map(fitting.filter(Boolean).map(([name, make]) => [name, { formatTarget, ...make(dataset, sample) }]));
}
