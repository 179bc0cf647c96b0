// The strip at the top of the page. It stays in view, and outlives the view in which an action began.

import { h } from "./dom.js";
import { notice } from "./widgets.js";

const strip = document.getElementById("messages");
const shown = new Map();

export function withdraw(topic) {
  shown.get(topic)?.remove();
  shown.delete(topic);
}

/** A message takes the place of the last one on its topic. It can be dismissed if `dismiss` is a function. */
export function announce(topic, tone, content, dismiss = () => withdraw(topic)) {
  const closer = dismiss && h("button", { type: "button", class: "small", onclick: dismiss }, "Dismiss");
  withdraw(topic);
  shown.set(topic, notice(tone, h("div", {}, content), closer));
  strip.append(shown.get(topic));
}
