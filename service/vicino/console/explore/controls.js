// The map's controls: its axes, its colours, and how neighbours are counted.

import { fill, h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { same } from "../lib/state.js";
import { field, row, select } from "../lib/widgets.js";
import { featuresOf, isPlanar } from "./features.js";

const SLIDER_REACH = 50;

/** `changed` is called after any of them. `takeDefaults` must be called before they are used. */
export function mapControls(dataset, changed) {
  const features = featuresOf(dataset);
  const numbers = features.flatMap(({ name, type }, position) => (type === "number" ? [[position, name]] : []));
  const layout = select([["pca", "PCA"], ["features", "Two features"]], isPlanar(dataset) ? "features" : "pca");
  const [x, y] = [select(numbers, numbers[0]?.[0]), select(numbers, numbers[1]?.[0])];
  const task = select([]);
  const weights = select(["uniform", "distance", "gaussian"]);
  const classes = select([["", "as they are"], "balanced"]);
  const k = h("input", { type: "range", min: 1 });
  const fields = {
    layout: field("Layout", layout),
    x: field("Across", x),
    y: field("Up", y),
    task: field("Colour by", task),
    weights: field("Weights", weights),
    classes: field("Classes", classes),
    k: field("k", k),
  };
  const element = row(Object.values(fields));
  const axes = () => (layout.value === "features" ? { x: Number(x.value), y: Number(y.value) } : undefined);

  function tidy() {
    fields.layout.hidden = numbers.length < 2;
    fields.x.hidden = fields.y.hidden = !axes();
    fields.task.hidden = task.length < 2;
    fields.weights.hidden = ["", "Nothing"].includes(task.value);
    fields.classes.hidden = task.value !== "Label";
    k.labels?.[0]?.replaceChildren(`Neighbours: k = ${k.value}`);
  }

  function offerTasks(names) {
    const offered = [...task.options].map(({ value }) => value);
    if (!same(names, offered)) fill(task, names.map((name) => h("option", {}, name)));
    tidy();
  }

  function takeDefaults({ defaults, ranking }) {
    k.max = Math.max(SLIDER_REACH, defaults.k);
    [k.value, weights.value] = [defaults.k, defaults.weights];
    // These scores are no distances, so they cannot weight.
    weights.disabled = ["dot", "bm25"].includes(ranking);
    tidy();
  }

  const options = ({ route }) => ({
    k: k.valueAsNumber,
    ...(route !== "neighbors" && { weights: weights.value }),
    ...(route === "classify" && classes.value && { class_weight: classes.value }),
  });

  function titles(shares) {
    const component = (position) => `Component ${position + 1} (${percent(shares[position])} of variance)`;
    return shares ? { x: component(0), y: component(1) } : { x: features[x.value].name, y: features[y.value].name };
  }

  element.addEventListener("input", tidy);
  element.addEventListener("change", changed);
  return { element, axes, titles, offerTasks, takeDefaults, options, taskName: () => task.value };
}
