// A file's first rows, with a choice of role for each column.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { field, muted, notice, row, select, table } from "../lib/widgets.js";
import { ROLE_NAMES } from "./roles.js";

const COLUMNS_SHOWN = 60;
const ROWS_SHOWN = 6;

function cellOf(value) {
  if (value == null) return h("span", { class: "muted" }, "–");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function columnPicker(title, role, columns, choose) {
  const holder = columns.findIndex((column) => column.role === role);
  const picker = select([[-1, "None"], ...columns.map(({ name }, position) => [position, name])], holder);
  picker.addEventListener("change", () => (picker.value < 0 ? choose(holder, "feature") : choose(Number(picker.value), role)));
  return field(title, picker);
}

function columnHead({ name, type, role, missing }, position, choose) {
  const picker = select(Object.entries(ROLE_NAMES), role);
  picker.ariaLabel = `Role of ${name}`;
  picker.addEventListener("change", () => choose(position, picker.value));
  return h("div", { class: "column-head" }, h("strong", { title: name }, name), type, missing > 0 && ` · ${missing} missing`, picker);
}

/** `choose` is given a column's position and its new role. */
export function previewOf({ format, total, columns, rows, settings, problem, warnings }, choose) {
  const shown = columns.slice(0, COLUMNS_SHOWN);
  return [
    row(columnPicker("Label to classify", "label", columns, choose), columnPicker("Target to predict", "target", columns, choose)),
    table("Preview",
      shown.map((column, at) => ({ title: columnHead(column, at, choose), cell: (cells) => cellOf(cells[at]) })),
      rows.slice(0, ROWS_SHOWN)),
    muted(
      `${counted(total, "row")} and ${counted(columns.length, "column")} of ${format}`,
      shown.length < columns.length && `; the first ${shown.length} are shown`,
      settings && `. Scaler: ${settings.scaler}. Missing values: ${settings.missing}`, "."),
    problem && notice("bad", problem),
    warnings.map((warning) => notice("caution", warning)),
  ];
}
