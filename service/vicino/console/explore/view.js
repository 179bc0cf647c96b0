// The Explore view: a map of a sample, and the answer to a question asked on it.

import { onDataset, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { card, empty, muted, stack } from "../lib/widgets.js";
import { answerOf } from "./answer.js";
import { mapControls } from "./controls.js";
import { isPlanar, queryOf } from "./features.js";
import { boundsOf, MapChart } from "./map-chart.js";
import { queryForm } from "./query-form.js";
import { regionsOf } from "./regions.js";
import { tasksOf } from "./tasks.js";

const SAMPLE_SIZE = 1500;

class Explorer {
  /** A request's `id`, `vector` or `features`; null until something is asked. */
  question = null;
  neighborIds = [];
  sample = [];
  tasks = null;
  regions = {};

  constructor(dataset, signal) {
    this.dataset = dataset;
    this.mapPanel = new Panel(signal);
    this.answerPanel = new Panel(signal);
    this.chart = new MapChart(signal);
    this.caption = stack();
    this.controls = mapControls(dataset, () => (this.question ? this.ask(this.question) : this.drawMap()));
    this.form = queryForm(dataset, (query) => this.ask(query), () => this.askAtRandom());
    const where = isPlanar(dataset) ? "anywhere on the map" : "a point on the map";
    this.answerPanel.show(empty("Nothing asked yet", `Click ${where}, or fill in the form.`));
  }

  get task() {
    return this.tasks.get(this.controls.taskName()) ?? this.tasks.get("Nothing");
  }

  /** Turns a place on the map into a vector, where the map shows every feature. */
  get valuesAt() {
    const axes = this.controls.axes();
    if (!isPlanar(this.dataset) || !axes || axes.x === axes.y) return null;
    return (x, y) => (axes.x === 0 ? [x, y] : [y, x]);
  }

  post(route, body) {
    return onDataset("POST", this.dataset.name, route, { body });
  }

  async ask(question) {
    if (!this.tasks) return;
    const { task } = this;
    const include = task.route === "neighbors" ? ["metadata"] : ["neighbors", "metadata"];
    const request = this.post(task.route, { ...question, ...this.controls.options(task), include });
    await this.answerPanel.load(request, async (answer, { signal }) => {
      const stored = "id" in question && (await send(this.post("points/get", { ids: [question.id] }), signal)).points[0];
      // A question that was only repeated leaves the form alone, since someone may be editing it.
      if (question !== this.question) this.form.write(stored || question);
      this.question = question;
      this.neighborIds = answer.neighbors.map(({ id }) => id);
      this.drawMap();
      return answerOf(answer, task, stored, (id) => this.ask({ id }));
    }, { waiting: "Searching…" });
  }

  askAtRandom() {
    if (this.sample.length) this.ask({ id: this.sample[Math.floor(Math.random() * this.sample.length)].id });
  }

  pick({ id, x, y }) {
    if (id != null) this.ask({ id });
    else if (this.valuesAt) this.ask(queryOf(this.dataset, this.valuesAt(x, y).map((value) => +value.toPrecision(8))));
  }

  drawMap() {
    const { id, vector, features } = this.question ?? {};
    const ids = this.question ? [...this.neighborIds, ...(id == null ? [] : [id])] : undefined;
    const queries = vector || features ? [vector ?? features] : undefined;
    const request = this.post("map", { size: SAMPLE_SIZE, axes: this.controls.axes(), ids, queries });
    this.mapPanel.load(request, (map, progress) => this.showMap(map, progress), { waiting: "Drawing the map…" });
  }

  async regionsFor(bounds, signal) {
    const { task, valuesAt } = this;
    if (!valuesAt || !task.colorOfAnswer) return null;
    const options = this.controls.options(task);
    const key = JSON.stringify([task.route, bounds, this.controls.axes(), options]);
    if (key !== this.regions.key) {
      this.regions = { key, image: await regionsOf(this.dataset, task, bounds, valuesAt, options, signal) };
    }
    return this.regions.image;
  }

  async showMap({ sample, points, queries, explained_variance, total }, { signal, fresh }) {
    if (!total) throw new Error("The dataset has no points any more.");
    this.sample = sample;
    this.tasks = tasksOf(this.dataset, sample);
    this.controls.offerTasks([...this.tasks.keys()]);
    const center = queries[0] ?? points.pop();
    const bounds = boundsOf([...sample, ...points, ...(center ? [center] : [])]);
    const regions = await this.regionsFor(bounds, signal);
    const { task } = this;
    this.chart.show(
      { sample, center, neighbors: points, regions },
      { task, bounds, titles: this.controls.titles(explained_variance), onPick: (place) => this.pick(place) });
    fill(this.caption, task.legend, muted(
      sample.length < total ? `A random ${count(sample.length)} of ${count(total)} points.` : "Every point is shown.",
      regions && " The shading is the prediction at each place.",
      !this.valuesAt && " Neighbours are found in the full space, so they may not look nearest here."));
    return fresh && [this.chart.element, this.caption];
  }
}

export function exploreView(dataset, signal) {
  const explorer = new Explorer(dataset, signal);
  explorer.drawMap();
  explorer.answerPanel.body.ariaLive = "polite";
  return h("div", { class: "columns with-sidebar" },
    card("Map", null, explorer.controls.element, explorer.mapPanel.parts),
    stack(card("Answer", null, explorer.answerPanel.parts), card("Query", null, explorer.form.element)));
}
