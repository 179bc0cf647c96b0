// The API key: asking for it, and keeping it for as long as the tab is open.

import { h } from "./dom.js";
import { field, notice } from "./widgets.js";

const STORED_AS = "vicino.key";
let asking = null;

export const apiKey = () => sessionStorage.getItem(STORED_AS);

function ask(complaint) {
  // A header can carry only such characters, and `fetch` throws on others.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const dialog = h("dialog", { "aria-label": "Enter the key" },
    h("form", { method: "dialog", class: "stack" },
      h("h2", {}, "This server needs a key"),
      h("p", { class: "muted" }, "The full key or the read-only one. It is kept until you close this tab."),
      complaint && notice("bad", complaint),
      field("API key", input),
      h("button", { class: "primary", value: "given" }, "Continue")));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (dialog.returnValue) sessionStorage.setItem(STORED_AS, input.value.trim());
      dialog.remove();
      resolve(Boolean(dialog.returnValue));
    });
  });
}

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey(complaint) {
  asking ??= ask(complaint).finally(() => (asking = null));
  return asking;
}
