// A place to drop a file, which is also a file picker for the keyboard.

import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";

export function dropzone(chosen) {
  const input = h("input", { type: "file", class: "unseen", onchange: () => take(input.files[0]) });
  const [title, hint] = [h("strong"), h("span", { class: "muted" })];
  const hover = (isOver) => (event) => {
    event.preventDefault();
    element.classList.toggle("over", isOver);
  };
  const element = h("label", { class: "dropzone", ondragover: hover(true), ondragleave: hover(false) }, input, title, hint);

  function show(file) {
    element.classList.toggle("chosen", Boolean(file));
    fill(title, file ? file.name : "Drop a file here, or choose one");
    fill(hint, file ? `${bytes(file.size)} · drop or choose another` : "CSV, TSV, Parquet, JSON Lines or NumPy");
  }

  function take(file) {
    if (!file) return;
    // Otherwise choosing the same file again, after correcting it, would do nothing.
    input.value = "";
    show(file);
    chosen(file);
  }

  element.addEventListener("drop", (event) => {
    hover(false)(event);
    take(event.dataTransfer.files[0]);
  });
  show(null);
  return { element, reset: () => show(null) };
}
