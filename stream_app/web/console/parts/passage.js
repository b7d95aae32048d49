// A stretch of conversation text, with the judge's quotations marked in it.

import { fill, h } from "../dom.js";
import { number } from "../words.js";

const FIRST_CHARS = 6000;
const STEP_CHARS = 200_000; // more at once would freeze the tab

/** A judge may put quotation marks or an ellipsis around what it quotes, or only describe it. */
function find(text, quote) {
  const whole = quote.replace(/^[\s"'“‘….]+|[\s"'”’…]+$|\.{3}$/g, "");
  const inner = Array.from(quote.matchAll(/["“'‘](.{8,}?)["”'’](?!\w)/g), (match) => match[1]);
  for (const words of [whole, ...inner].filter(Boolean)) {
    const pattern = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    const match = new RegExp(pattern, "i").exec(text);
    if (match) return [match.index, match.index + match[0].length];
  }
  return null;
}

export const isQuoted = (text, quote) => find(text, quote) !== null;

function marked(text, spans) {
  let at = 0;
  const parts = spans.map(([start, end]) => {
    const [from, to] = [at, Math.max(at, start)];
    at = Math.max(at, end);
    return [text.slice(from, to), to < Math.min(at, text.length) && h("mark", text.slice(to, at))];
  });
  return [parts, text.slice(at)];
}

/** A long text starts cut short, and says so. `opened` remembers how much was asked for. */
export function passage(text, quotes = [], opened = { chars: FIRST_CHARS }) {
  const spans = quotes
    .map((quote) => find(text, quote))
    .filter(Boolean)
    .sort(([a], [b]) => a - b);
  const element = h("div.passage");
  const draw = (chars) => {
    opened.chars = chars;
    const left = text.length - chars;
    const more = () => draw(chars + STEP_CHARS);
    const cited = spans.some(([, end]) => end > chars) ? ", with evidence in them" : "";
    fill(
      element,
      marked(text.slice(0, chars), spans),
      left > 0 &&
        h(
          "button.more",
          { "data-focus": "more", onclick: more },
          `Show more: ${number(left)} characters are left${cited}`,
        ),
    );
  };
  draw(opened.chars ?? FIRST_CHARS);
  return element;
}
