// A place to drop a file, which is also a file picker for the keyboard.

import { fill, h } from "../lib/dom.js";
import { bytes, counted } from "../lib/format.js";

const KINDS = "A table or vectors: CSV, Excel, Parquet, JSON, NumPy, HDF5 and more";

export function dropzone(chosen) {
  const input = h("input", { type: "file", class: "unseen", onchange: () => take(...input.files) });
  const [title, hint] = [h("strong"), h("span", { class: "muted" })];
  const hover = (isOver) => (event) => {
    event.preventDefault();
    element.classList.toggle("over", isOver);
  };
  const element = h("label", { class: "dropzone", ondragover: hover(true), ondragleave: hover(false) }, input, title, hint);

  function show(file, ...others) {
    element.classList.toggle("chosen", Boolean(file));
    fill(title, file ? file.name : "Drop a file here, or choose one");
    fill(hint,
      file ? `${bytes(file.size)} · drop or choose another` : KINDS,
      others.length > 0 && h("p", { class: "badge caution" }, `One file at a time: ${counted(others.length, "other")} left out`));
  }

  function take(file, ...others) {
    if (!file) return;
    // Otherwise choosing the same file again, after correcting it, would do nothing.
    input.value = "";
    show(file, ...others);
    chosen(file);
  }

  element.addEventListener("drop", (event) => {
    hover(false)(event);
    take(...event.dataTransfer.files);
  });
  show(null);
  return { element, reset: () => show(null) };
}
