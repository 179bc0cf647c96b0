// A file's first rows, with a choice of role for each column.

import { fill, h, refill } from "../lib/dom.js";
import { count, counted, WEIGHTING_NAMES } from "../lib/format.js";
import { rankingOf } from "../lib/state.js";
import { button, field, muted, row, select, stack, table } from "../lib/widgets.js";
import { READING_OPTIONS } from "./reading.js";
import { isSparsePart, referencesOf, ROLE_NAMES } from "./roles.js";

const COLUMNS_SHOWN = 60;
const ROWS_SHOWN = 6;
// About as many columns as fit without scrolling.
const FEW_COLUMNS = 8;

function cellOf(value) {
  if (value == null) return h("span", { class: "muted" }, "–");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function columnPicker(title, role, columns, choose) {
  const holder = columns.findIndex((column) => column.role === role);
  const picker = select([[-1, "None"], ...columns.map(({ name }, position) => [position, name])], holder);
  const unused = columns.some((column, at) => at !== holder && isSparsePart(column.role)) ? "metadata" : "feature";
  picker.addEventListener("change", () => (picker.value < 0 ? choose(columns[holder], unused) : choose(columns[picker.value], role)));
  return field(title, picker);
}

function columnHead(column, choose) {
  const { name, type, role, missing } = column;
  const picker = select(Object.entries(ROLE_NAMES), role);
  picker.ariaLabel = `Role of ${name}`;
  picker.addEventListener("change", () => choose(column, picker.value));
  return h("div", { class: "column-head" }, h("strong", { title: name }, name), type, missing > 0 && ` · ${missing} missing`, picker);
}

function summaryOf({ format, total, columns, settings }) {
  const hasVectors = settings && columns.some(({ role }) => role === "vector");
  const vectors = hasVectors && `vectors of ${counted(settings.dim, "dimension")}`;
  const shape = vectors && columns.length === 1 ? `, as ${vectors}` : ` and ${counted(columns.length, "column")}${vectors ? `, with ${vectors}` : ""}`;
  return muted(
    `${counted(total, "row")}${shape}. Format: ${READING_OPTIONS.format.values[format]}.`,
    settings?.text && ` Weighting: ${WEIGHTING_NAMES[settings.text.weighting]}.`,
    settings && rankingOf(settings) !== "bm25" && ` Metric: ${rankingOf(settings)}.`,
    settings?.dim > 0 && ` Scaler: ${settings.scaler}.`,
    settings?.missing === "median" && " A missing number takes its column's median.");
}

/** Shows one preview after another, and keeps its place among the columns. */
export class PreviewTable {
  #pickers = row();
  #table = stack();
  #search = h("input", { type: "search", oninput: () => this.#turnTo(0) });
  #searchField = field("Find a column", this.#search);
  #summary = stack();
  #first = 0;
  element = stack(row(this.#pickers, this.#searchField), this.#table, this.#summary);

  /** `choose` is given a column's reference and its new role. */
  constructor(choose) {
    this.choose = ({ reference }, role) => choose(reference, role);
  }

  #turnTo(first) {
    const wanted = this.#searchField.hidden ? "" : this.#search.value.trim().toLowerCase();
    const found = this.columns.filter(({ name }) => name.toLowerCase().includes(wanted));
    first = this.#first = first < found.length ? first : 0;
    const shown = found.slice(first, first + COLUMNS_SHOWN);
    const turn = (text, to) => Object.assign(button(text, () => this.#turnTo(to), "small"), { disabled: !found[to] });
    refill(this.#table,
      table("Preview",
        shown.map((column) => ({ title: columnHead(column, this.choose), cell: (cells) => cellOf(cells[column.at]) })),
        this.rows),
      !found.length && muted("No column has such a name."),
      found.length > COLUMNS_SHOWN && row(
        turn("Earlier columns", first - COLUMNS_SHOWN), turn("Later columns", first + COLUMNS_SHOWN),
        muted(`${count(first + 1)} to ${count(first + shown.length)} of ${count(found.length)}`)));
  }

  show(preview) {
    const references = referencesOf(preview.columns);
    this.columns = preview.columns.map((column, at) => ({ ...column, at, reference: references[at] }));
    this.rows = preview.rows.slice(0, ROWS_SHOWN);
    this.#searchField.hidden = this.columns.length <= FEW_COLUMNS;
    refill(this.#pickers,
      columnPicker("Label to classify", "label", this.columns, this.choose),
      columnPicker("Target to predict", "target", this.columns, this.choose),
      this.columns.some(({ type }) => type === "text") && columnPicker("Text to search", "text", this.columns, this.choose));
    const scrolled = this.#table.firstChild?.scrollLeft ?? 0;
    this.#turnTo(this.#first);
    this.#table.firstChild.scrollLeft = scrolled;
    fill(this.#summary, summaryOf(preview));
  }
}
