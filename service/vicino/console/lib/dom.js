// Building elements. A string only ever becomes a text node or an attribute's value, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `onclick` and its kin are listeners, and `vars` sets CSS variables, since the policy forbids style attributes. */
export function h(tag, { vars = {}, ...attributes } = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  return fill(element, children);
}

/** Replace an element's children. Null and false stand for nothing. */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** As `fill`. Keyboard focus would fall back to the top of the page, so it moves to the same place in the new content. */
export function refill(element, ...children) {
  const focusable = () => [...element.querySelectorAll("a, button, select, [tabindex]")];
  const place = focusable().indexOf(document.activeElement);
  fill(element, children);
  focusable()[place]?.focus({ preventScroll: true });
}
