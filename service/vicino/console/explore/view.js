// The Explore view: a map of a sample, and the answer to a question asked on it.

import { onDataset, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { follow, followBasis, rankingOf, roughSize, spaceOf } from "../lib/state.js";
import { card, empty, failure, muted, stack } from "../lib/widgets.js";
import { answerOf } from "./answer.js";
import { mapControls } from "./controls.js";
import { isPlanar, queryOf } from "./features.js";
import { boundsOf, MapChart } from "./map-chart.js";
import { predictionsCard } from "./predictions.js";
import { queryForm } from "./query-form.js";
import { regionsOf } from "./regions.js";
import { tasksOf } from "./tasks.js";

const SAMPLE_SIZE = 1500;
// The map places at most 200 further points, and the one that was asked about is among them.
const NEIGHBORS_DRAWN = 199;

class Explorer {
  /** A request's `id`, or its dense and sparse parts; null until something is asked. */
  question = null;
  neighborIds = [];
  sample = [];
  tasks = null;
  regions = {};

  constructor(current, signal) {
    this.current = current;
    this.mapPanel = new Panel(signal);
    this.answerPanel = new Panel(signal);
    this.chart = new MapChart(signal);
    this.caption = stack();
    this.controls = mapControls(this.dataset, () => this.redo());
    this.form = queryForm(current, (query) => this.ask(query), () => this.askAtRandom());
    this.predictions = predictionsCard(current, () => (this.task.route === "neighbors" ? null : this.task.route), signal);
    const where = isPlanar(this.dataset) ? "anywhere on the map" : "a point on the map";
    this.answerPanel.show(empty("Nothing asked yet", `Click ${where}, or fill in the form.`));
  }

  get dataset() {
    return this.current();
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

  redo() {
    if (this.question) this.ask(this.question);
    else this.drawMap();
  }

  /** The map's sample shows what can be predicted, so a question waits for it. */
  async hasSample(retry) {
    if (!this.tasks) await this.drawMap();
    if (this.tasks) return true;
    this.answerPanel.show(failure(new Error("Nothing can be asked until the map has loaded."), retry));
    this.revealAnswer();
    return false;
  }

  /** The form may be long, and the answer is above it. */
  revealAnswer() {
    const { top } = this.answerPanel.body.getBoundingClientRect();
    if (top < 0 || top > (innerHeight * 2) / 3) this.answerPanel.body.scrollIntoView();
  }

  async ask(question) {
    if (!(await this.hasSample(() => this.ask(question)))) return;
    const { task } = this;
    const isNew = question !== this.question;
    const include = [task.route !== "neighbors" && "neighbors", "metadata", this.dataset.text && "text"].filter(Boolean);
    // Reasons speak of features, and so cannot explain a ranking in which the sparse part has a say.
    const explains = this.dataset.features && !(this.dataset.text ?? this.dataset.sparse);
    const request = this.post(task.route, { ...question, ...this.controls.options(task), include, ...(explains && { explain: true }) });
    await this.answerPanel.load(request, async (answer, { signal }) => {
      const stored = "id" in question && (await send(this.post("points/get", { ids: [question.id] }), signal)).points[0];
      // A question that was only repeated leaves the form alone, since someone may be editing it.
      if (isNew) this.form.write(stored || question);
      this.question = question;
      this.neighborIds = answer.neighbors.slice(0, NEIGHBORS_DRAWN).map(({ id }) => id);
      this.drawMap();
      return answerOf(answer, task, stored, (id) => this.ask({ id }));
    }, { waiting: "Searching…" });
    if (isNew) this.revealAnswer();
  }

  async askAtRandom() {
    if (!(await this.hasSample(() => this.askAtRandom()))) return;
    this.ask({ id: this.sample[Math.floor(Math.random() * this.sample.length)].id });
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
    return this.mapPanel.load(request, (map, progress) => this.showMap(map, progress), { waiting: "Drawing the map…" });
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
    this.predictions.offer();
    // A query that has only a text or a sparse vector has no place on the map.
    const center = queries[0] ?? (this.question?.id == null ? undefined : points.pop());
    const bounds = boundsOf([...sample, ...points, ...(center ? [center] : [])]);
    const regions = await this.regionsFor(bounds, signal);
    const { task } = this;
    this.chart.show(
      { sample, center, neighbors: points, regions },
      { task, bounds, titles: this.controls.titles(explained_variance), onPick: (place) => this.pick(place) });
    fill(this.caption, task.legend, muted(
      sample.length < total ? `A random ${count(sample.length)} of ${count(total)} points.` : "Every point is shown.",
      regions && " The shading is the prediction at each place.",
      points.length === NEIGHBORS_DRAWN && ` The nearest ${NEIGHBORS_DRAWN} neighbours are drawn.`,
      !this.valuesAt && " Neighbours are found in the full space, so they may not look nearest here."));
    return fresh && [this.chart.element, this.caption];
  }
}

/** All of a dataset that a map or an answer depends on. */
const basisOf = (dataset) => [spaceOf(dataset), dataset.defaults, dataset.classes, dataset.index_in_use.kind, roughSize(dataset)];

export function exploreView(current, signal) {
  const explorer = new Explorer(current, signal);
  follow(() => ({ defaults: current().defaults, ranking: rankingOf(current()) }), explorer.controls.takeDefaults, signal);
  follow(() => [current().missing, current().fitted?.categories], explorer.form.renew, signal);
  followBasis(current, basisOf, () => {
    explorer.regions = {};
    explorer.redo();
  }, signal);
  explorer.answerPanel.body.ariaLive = "polite";
  return h("div", { class: "columns with-sidebar" },
    card("Map", null, explorer.controls.element, explorer.mapPanel.parts),
    stack(card("Answer", null, explorer.answerPanel.parts), card("Query", null, explorer.form.element), explorer.predictions.element));
}
