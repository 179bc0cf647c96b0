// A form for one query: an input for each named feature, or a box for a vector.

import { fill, h } from "../lib/dom.js";
import { button, field, form, row, select, stack, submitButton } from "../lib/widgets.js";
import { queryOf, valuesOf } from "./features.js";

function numberInput({ missing }) {
  const imputes = missing === "median";
  const control = h("input", { type: "number", step: "any", required: !imputes, placeholder: imputes && "median" });
  return {
    control,
    read: () => (control.value === "" ? null : control.valueAsNumber),
    write: (value) => (control.value = value ?? ""),
  };
}

function timeInput({ missing }) {
  const control = h("input", { type: "text", required: missing !== "median", placeholder: "2024-05-17T14:30" });
  return { control, read: () => control.value.trim() || null, write: (value) => (control.value = value ?? "") };
}

function categoryInput({ fitted, missing }, { name, order }) {
  const known = order ?? (fitted?.categories?.[name] ?? []).filter((value) => value != null);
  const values = missing === "median" ? [...known, null] : known;
  const control = select(values.map((value, position) => [position, String(value ?? "(missing)")]));
  return {
    control,
    read: () => values[control.selectedIndex] ?? null,
    write: (value) => (control.selectedIndex = values.indexOf(value)),
  };
}

const INPUTS = { number: numberInput, datetime: timeInput, category: categoryInput, ordinal: categoryInput };

function namedInputs(dataset) {
  const inputs = dataset.features.map((feature) => ({ name: feature.name, ...INPUTS[feature.type](dataset, feature) }));
  return {
    element: h("div", { class: "fields" }, inputs.map(({ name, control }) => field(name, control))),
    read: () => inputs.map((input) => input.read()),
    write: (values) => inputs.forEach((input, position) => input.write(values[position])),
  };
}

function vectorInput({ dim }) {
  const box = h("textarea", { rows: 3, required: true, spellcheck: "false", oninput: check });
  const read = () => box.value.split(/[\s,[\]]+/).filter(Boolean).map(Number);

  function check() {
    const values = read();
    const fault = values.every(Number.isFinite) ? values.length !== dim && `got ${values.length}` : "got other text";
    box.setCustomValidity(fault ? `Expected ${dim} numbers, ${fault}.` : "");
  }

  function write(values) {
    box.value = values.join(", ");
    check();
  }

  return { element: field(`Vector of ${dim} numbers`, box), read, write };
}

/** `ask` is given the query's part of a request. `renew` makes the inputs, and `write` takes a point or a query. */
export function queryForm(current, ask, askAtRandom) {
  const place = stack();
  let inputs;

  function renew() {
    const typed = inputs?.read();
    inputs = current().features ? namedInputs(current()) : vectorInput(current());
    if (typed) inputs.write(typed);
    fill(place, inputs.element);
  }

  return {
    element: form("stack", () => ask(queryOf(current(), inputs.read())),
      place,
      row(submitButton("Find neighbours"), button("Try a random point", askAtRandom))),
    renew,
    write: (point) => inputs.write(valuesOf(current(), point)),
  };
}
