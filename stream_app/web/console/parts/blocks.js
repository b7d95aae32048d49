// Small pieces that many pages use.

import { Problem } from "../api.js";
import { fill, h } from "../dom.js";
import { linkTo } from "../links.js";

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

export const heading = (title, lead, ...actions) =>
  h("div.heading", h("div", h("h1", title), lead && h("p.muted", lead)), h("div.row", actions));

export const notice = (tone, ...children) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, h("div", children));

export const shadowBanner = (words) =>
  h("div.shadow-banner", { role: "note" }, h("b", "Shadow mode. "), words);

export const empty = (title, ...advice) =>
  h(
    "div.empty",
    h("h2", title),
    advice.map((line) => line && h("p.muted", line)),
  );

export const loading = () => h("div.empty.loading", { role: "status" }, h("p.muted", "Loading…"));

export function failure(problem, retry) {
  if (!(problem instanceof Problem)) console.error(problem);
  const actions = h(
    "span.row",
    h("button", { onclick: retry }, "Try again"),
    h("a.button", { href: linkTo("queue") }, "Back to the queue"),
  );
  return h("div.card", { role: "alert" }, empty("This page could not be shown", problem.message, actions));
}

export function field(label, control) {
  control.dataset.focus = label;
  return h("label.field", h("span", label), control);
}

export function select(options, chosen, onChange) {
  const values = Object.keys(options);
  const items = values.map((value) => h("option", { selected: value === (chosen ?? "") }, options[value]));
  return h("select", { onchange: (event) => onChange(values[event.target.selectedIndex]) }, items);
}

/** A row whose value is missing is left out. */
export const facts = (rows) =>
  h(
    "dl.facts",
    Object.entries(rows).map(([name, value]) => (value || value === 0) && [h("dt", name), h("dd", value)]),
  );

/** A column's name may end in a class for its cells, as in "Risk.numeric". */
export function table(columns, rows) {
  const named = columns.map((column) => column.split("."));
  const cell = (tag, place, ...content) => h([tag, ...named[place].slice(1)].join("."), ...content);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        named.map(([name], place) => cell("th", place, { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((content, place) => cell("td", place, content)),
        ),
      ),
    ),
  );
}

export const rowLink = (href, ...content) => h("a.row-link", { href, "data-focus": href }, content);

/** An event handler that shows in `slot` why its work failed, and does not run twice at once. */
export function attempt(slot, work) {
  let running = false;
  return async (event) => {
    event?.preventDefault();
    if (running) return;
    running = true;
    fill(slot);
    try {
      await work(event);
    } catch (problem) {
      fill(slot, notice("bad", problem.message));
    }
    running = false;
  };
}
