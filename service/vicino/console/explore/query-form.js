// A form for one query: an input for each named feature, or a box for a vector; and a box for a text or a sparse vector.

import { fill, h } from "../lib/dom.js";
import { button, field, form, row, select, submitButton } from "../lib/widgets.js";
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

function textInput() {
  const box = h("textarea", { rows: 3, class: "prose" });
  return { element: field("Text", box), box, read: () => ({ text: box.value }), write: ({ text }) => (box.value = text ?? "") };
}

function sparseInput() {
  const box = h("textarea", { rows: 3, spellcheck: "false", placeholder: "3:0.5 70000:1", oninput: check });
  const pairs = () => box.value.split(/[\s,]+/).filter(Boolean).map((pair) => pair.match(/^(\d+):(.+)$/)?.slice(1).map(Number));
  const read = () => ({ sparse: { indices: pairs().map(([index]) => index), values: pairs().map(([, value]) => value) } });

  function check() {
    box.setCustomValidity(pairs().every((pair) => pair?.every(Number.isFinite)) ? "" : "Expected pairs such as 3:0.5.");
  }

  function write({ sparse }) {
    box.value = sparse?.indices.map((index, at) => `${index}:${sparse.values[at]}`).join(" ") ?? "";
    check();
  }

  return { element: field("Sparse vector, as index:value pairs", box), box, read, write };
}

/** `ask` is given the query's part of a request. `renew` makes the inputs, and `write` takes a point or a query. */
export function queryForm(current, ask, askAtRandom) {
  const { dim, features, text, sparse } = current();
  const terms = text ? textInput() : sparse && sparseInput();
  const [termsName, denseName] = [text ? "Text" : "Sparse vector", features ? "Features" : "Vector"];
  const parts = select([["both", "Both"], ["terms", termsName], ["dense", denseName]], dim ? (terms ? "both" : "dense") : "terms");
  // A disabled fieldset is left out of the form's validation.
  const [densePlace, termsPlace] = [h("fieldset"), h("fieldset", {}, terms?.element)];
  let inputs;

  function tidy() {
    densePlace.hidden = densePlace.disabled = parts.value === "terms";
    termsPlace.hidden = termsPlace.disabled = parts.value === "dense";
    if (terms) terms.box.required = parts.value === "terms";
  }

  function renew() {
    if (!dim) return;
    const typed = inputs?.read();
    inputs = features ? namedInputs(current()) : vectorInput(current());
    if (typed) inputs.write(typed);
    fill(densePlace, inputs.element);
  }

  const read = () => ({ ...(!densePlace.disabled && queryOf(current(), inputs.read())), ...(!termsPlace.disabled && terms.read()) });

  function write(point) {
    if (point.vector ?? point.features) inputs.write(valuesOf(current(), point));
    if (point.text != null || point.sparse) terms.write(point);
  }

  parts.addEventListener("change", tidy);
  tidy();
  return {
    element: form("stack", () => ask(read()),
      dim > 0 && terms && field("Search by", parts), termsPlace, densePlace,
      row(submitButton("Find neighbours"), button("Try a random point", askAtRandom))),
    renew,
    write,
  };
}
