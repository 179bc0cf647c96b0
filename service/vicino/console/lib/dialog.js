// Asking before an action changes something.

import { h } from "./dom.js";
import { button, form, row } from "./widgets.js";

/** Resolves to whether `action` was pressed. The dialog stays open for as long as `accepts` resolves to false. */
export function confirmed(title, content, { action, kind = "primary", accepts = () => true }) {
  const submit = async () => (await accepts()) && dialog.close("confirmed");
  const dialog = h("dialog", { "aria-label": title },
    form("stack", submit,
      h("h2", {}, title),
      content,
      // Cancel comes first, and so has the focus: a second press of Enter must not destroy anything.
      row(button("Cancel", () => dialog.close()), h("button", { class: kind }, action))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    });
  });
}
