// Small elements that several views use.

import { h } from "./dom.js";

let fieldsMade = 0;

export const stack = (...children) => h("div", { class: "stack" }, children);
export const row = (...children) => h("div", { class: "row" }, children);
export const muted = (...text) => h("p", { class: "muted" }, text);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const button = (text, onclick, kind) => h("button", { type: "button", class: kind, onclick }, text);
export const link = (text, ...place) => h("a", { href: `#/${place.join("/")}` }, text);
export const unseen = (text) => h("span", { class: "unseen" }, text);
export const loading = (text) => h("div", { class: "state loading", role: "status" }, text);
export const empty = (title, ...hint) => h("div", { class: "state" }, h("strong", {}, title), h("p", {}, hint));

/** `tone` is good, caution, bad or info. */
export const notice = (tone, ...children) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, children);

export const failure = ({ message, isFinal }, retry) =>
  notice("bad", message, !isFinal && h("div", {}, button("Try again", retry, "small")));

export const heading = (title, subtitle, ...controls) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), muted(subtitle)), controls);

export const card = (title, subtitle, ...children) =>
  h("section", { class: "card stack", "aria-label": title },
    h("header", {}, h("h2", {}, title), subtitle && h("p", {}, subtitle)),
    children);

export function field(label, control) {
  control.id = `field-${++fieldsMade}`;
  return h("div", { class: "field" }, h("label", { for: control.id, title: label }, label), control);
}

/** `options` are values, or [value, text] pairs. */
export function select(options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", {}, pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

/** A form that the browser validates, and that goes nowhere. */
export function form(kind, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { class: kind, onsubmit }, children);
}

export const submitButton = (text) => h("button", { class: "primary" }, text);

/** Each figure is [name, value, note]. */
export const tiles = (...figures) =>
  h("dl", { class: "tiles" },
    figures.filter(Boolean).map(([name, value, note]) =>
      h("div", {}, h("dt", {}, name), h("dd", {}, value, note && h("small", {}, note)))));

export const scrolling = (label, content) =>
  h("div", { class: "scroll", role: "group", "aria-label": label, tabindex: 0 }, content);

/**
 * Each column is {title, cell(item), numeric, minor, wraps}. A narrow card leaves the minor ones out.
 * What `noteOf(item)` gives goes on a line of its own, under the item's.
 */
export function table(label, columns, items, noteOf = () => null) {
  const shown = columns.filter(Boolean);
  const aligned = ({ numeric, minor, wraps }) =>
    ({ class: [numeric && "number", minor && "minor", wraps && "wraps"].filter(Boolean).join(" ") });
  const noteRow = (note) => note && h("tr", { class: "note" }, h("td", { class: "wraps muted", colspan: shown.length }, note));
  return scrolling(label,
    h("table", {},
      h("thead", {}, h("tr", {}, shown.map((column) => h("th", { scope: "col", ...aligned(column) }, column.title)))),
      h("tbody", {}, items.map((item) => [
        h("tr", {}, shown.map((column) => h("td", aligned(column), column.cell(item)))),
        noteRow(noteOf(item)),
      ]))));
}
