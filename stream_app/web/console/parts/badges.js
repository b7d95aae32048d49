// Badges. Each has a word, and a shape where it has a level, so none relies on colour.

import { h } from "../dom.js";
import { ACTIONS, titled } from "../words.js";

const PRIORITIES = {
  urgent: ["bad", "▲▲"],
  high: ["caution", "▲"],
  normal: ["plain", "●"],
  low: ["plain", "▽"],
};
const STANDINGS = {
  continue: ["good", "✓"],
  warn: ["warning", "!"],
  restrict_tools: ["caution", "◐"],
  human_review: ["bad", "◆"],
  terminate: ["worst", "■"],
};

export const badge = (tone, text, shape) =>
  h(`span.badge.${tone}`, shape && h("i", { "aria-hidden": "true" }, shape), text);

export const priorityBadge = (priority) =>
  badge(PRIORITIES[priority][0], titled(priority), PRIORITIES[priority][1]);

export const actionBadge = (action) => badge(STANDINGS[action][0], ACTIONS[action], STANDINGS[action][1]);

export const shadowBadge = () => badge("shadow", "Shadow");
