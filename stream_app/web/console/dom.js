// Builds elements. Every string becomes a text node, so nothing that a user wrote is ever markup.

import { visible } from "./text.js";

function nodes(children) {
  const kept = children.flat(Infinity).filter((child) => child || child === 0);
  return kept.map((child) => (child instanceof Node ? child : visible(String(child))));
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
  element.append(...nodes(children));
  return element;
}

/** h("a.button", { href }, "Open"). Children that are false, null or empty are left out. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

const nameOf = (element) => element?.dataset.focus ?? element?.textContent;

/** Replaces the children. Focus, and being armed, pass to the control with the same `data-focus` or words. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && nameOf(document.activeElement);
  const armed = nameOf(parent.querySelector(".armed"));
  parent.replaceChildren(...nodes(children));
  const find = (name) =>
    [...parent.querySelectorAll("a, button, [data-focus]")].find((each) => nameOf(each) === name);
  if (focused) find(focused)?.focus({ preventScroll: true });
  if (armed) find(armed)?.classList.add("armed");
}
