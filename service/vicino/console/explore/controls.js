// The map's controls: its axes, its colours, and how neighbours are counted.

import { fill, h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { field, row, select } from "../lib/widgets.js";
import { featuresOf, isPlanar } from "./features.js";

const LARGEST_K = 50;

/** `changed` is called after any of them. */
export function mapControls(dataset, changed) {
  const features = featuresOf(dataset);
  const numbers = features.flatMap(({ name, type }, position) => (type === "number" ? [[position, name]] : []));
  const layout = select([["pca", "PCA"], ["features", "Two features"]], isPlanar(dataset) ? "features" : "pca");
  const [x, y] = [select(numbers, numbers[0]?.[0]), select(numbers, numbers[1]?.[0])];
  const task = select([]);
  const weights = select(dataset.metric === "dot" ? ["uniform"] : ["uniform", "distance"], dataset.defaults.weights);
  const k = h("input", { type: "range", min: 1, max: LARGEST_K, value: Math.min(dataset.defaults.k, LARGEST_K) });
  const fields = {
    layout: field("Layout", layout),
    x: field("Across", x),
    y: field("Up", y),
    task: field("Colour by", task),
    weights: field("Weights", weights),
    k: field("k", k),
  };
  const element = row(Object.values(fields));
  const axes = () => (layout.value === "features" ? { x: Number(x.value), y: Number(y.value) } : undefined);

  function tidy() {
    fields.layout.hidden = numbers.length < 2;
    fields.x.hidden = fields.y.hidden = !axes();
    fields.task.hidden = task.length < 2;
    fields.weights.hidden = task.length < 2 || task.selectedIndex === task.length - 1;
    k.labels?.[0]?.replaceChildren(`Neighbours: k = ${k.value}`);
  }

  function offerTasks(names) {
    if (!task.length) fill(task, names.map((name) => h("option", {}, name)));
    tidy();
  }

  function titles(shares) {
    const component = (position) => `Component ${position + 1} (${percent(shares[position])} of variance)`;
    return shares ? { x: component(0), y: component(1) } : { x: features[x.value].name, y: features[y.value].name };
  }

  element.addEventListener("input", tidy);
  element.addEventListener("change", changed);
  tidy();
  return {
    element,
    axes,
    titles,
    offerTasks,
    taskName: () => task.value,
    options: ({ route }) => ({ k: k.valueAsNumber, ...(route !== "neighbors" && { weights: weights.value }) }),
  };
}
