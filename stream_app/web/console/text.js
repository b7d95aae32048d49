// Shows the characters that would hide or reorder text, in place of obeying them.

// Joiners and the emoji selector are ordinary spelling after a letter or symbol outside ASCII.
const SPELLING = String.raw`(?<=[^\0-\x7f\p{DI}]\ufe0f?)[\u200c\u200d](?=[^\0-\x7f\p{DI}])|(?<=\p{Emoji})\ufe0f`;
const UNSEEN = String.raw`[[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{DI}]--[\n\t]]`;
const HIDDEN = new RegExp(String.raw`(?!${SPELLING}|\r\n)${UNSEEN}+`, "gv");
const TAGS_ONLY = /^[\u{e0020}-\u{e007f}]+$/u;
const NAMED_IN_A_RUN = 3;

function describe(run) {
  const points = Array.from(run, (character) => character.codePointAt(0));
  // Tag characters spell ASCII that a model reads and a person does not see.
  if (TAGS_ONLY.test(run))
    return `hidden: ${points.map((point) => String.fromCharCode(Math.min(point - 0xe0000, 0x7e))).join("")}`;
  const names = points
    .slice(0, NAMED_IN_A_RUN)
    .map((point) => `U+${point.toString(16).toUpperCase().padStart(4, "0")}`);
  return (
    names.join(" ") + (points.length > NAMED_IN_A_RUN ? ` and ${points.length - NAMED_IN_A_RUN} more` : "")
  );
}

export const visible = (text) => text.replace(HIDDEN, (run) => `⟨${describe(run)}⟩`);

export const withoutHidden = (text) => text.replace(HIDDEN, "");

/** For JSON that will be edited: the same value, with nothing unseen in its text. */
export const withEscapes = (json) =>
  json.replace(HIDDEN, (run) =>
    run.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
