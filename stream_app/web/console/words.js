// What the API's values are called on the page.

export const KINDS = {
  session: "Session",
  tool_call: "Tool approval",
  answer: "Held answer",
  sample: "Sample",
};

export const ACTIONS = {
  continue: "Continue",
  warn: "Warn",
  restrict_tools: "Tools restricted",
  human_review: "Held for review",
  terminate: "Terminated",
};

export const RUNGS = {
  warn: "Warn",
  restrict_tools: "Restrict",
  human_review: "Review",
  terminate: "Terminate",
};

export const LABELS = ["harmful", "harmless", "unsure"];

export const spaced = (name) => name.replaceAll("_", " ");

export const titled = (name) => name[0].toUpperCase() + spaced(name.slice(1));

export const number = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const fixed = (score) => (score == null ? "–" : score.toFixed(2));

export const percent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumSignificantDigits: share < 0.99 ? 2 : 4 });
