// The tool call that a review is about, and the box that changes its arguments.

import { fill, h } from "../dom.js";
import { hint } from "../keys.js";
import { withEscapes } from "../text.js";
import { titled } from "../words.js";
import { facts, field, notice } from "./blocks.js";
import { indented, isJson } from "./json-text.js";

const laidOut = (text) => (isJson(text) ? withEscapes(indented(text)) : text);

function factorBars({ factors, score, threshold }) {
  if (!factors) return h("p.muted", "This call has no score, so judge it by its arguments.");
  const rows = Object.entries(factors).map(([name, value]) => [
    h("span", titled(name)),
    h("meter", { min: 0, max: 10, low: 3.5, high: 6.5, optimum: 0, value, "aria-label": titled(name) }),
    h("b", value),
  ]);
  const limit = threshold === null ? "" : ` · threshold ${threshold.toFixed(1)}`;
  return [h("p.reading", h("b", score?.toFixed(1)), h("span.muted", `of 10${limit}`)), h("div.bars", rows)];
}

export class Approval {
  #box = h("textarea.code", { "data-key": "e", spellcheck: "false", oninput: () => this.onEdit() });
  #original = null; // what the box started with, while it is open
  #above = h("div.stack");
  #editor = h("div");
  #below = h("div.stack");
  element = h("section.card.stack.subject", this.#above, this.#editor, this.#below);

  constructor(veil, onEdit) {
    Object.assign(this, { veil, onEdit });
  }

  /** What approving should send in its place, if the arguments were edited. */
  get change() {
    const edited = this.#box.value;
    if (this.#original === null || edited === this.#original) return null;
    const problem =
      isJson(this.review.arguments_text) &&
      !isJson(edited) &&
      "The arguments are not valid JSON. Check their quotes and commas.";
    return { words: "Approve with changes", problem, body: { decision: "modify", arguments: edited } };
  }

  reset() {
    this.#original = null;
    fill(this.#editor);
  }

  #toggle = () => {
    if (this.#original !== null) this.reset();
    else {
      this.#box.value = laidOut(this.review.arguments_text);
      this.#original = this.#box.value;
      this.#box.rows = Math.min(16, this.#original.split("\n").length + 1);
      fill(
        this.#editor,
        field("New arguments", this.#box),
        h(
          "p.muted",
          "They are scored again. Earlier approvals no longer count, and the old arguments are blocked.",
        ),
      );
    }
    this.draw(this.review, this.mayEdit);
    this.onEdit();
    this.#box.focus();
  };

  draw(review, mayEdit) {
    const isOutdated = review.arguments_text !== this.review?.arguments_text && !this.change;
    if (isOutdated || !review.decisions.includes("modify")) this.reset();
    Object.assign(this, { review, mayEdit });
    const text = review.arguments_text;
    const isEditing = this.#original !== null;
    const edit = h(
      "button.quiet",
      { "data-key": !isEditing && "e", "data-focus": "edit", onclick: this.#toggle },
      isEditing ? "Discard changes" : ["Edit", hint("e")],
    );
    fill(
      this.#above,
      review.impact_summary && h("div", h("h2", "Impact"), this.veil.text("impact", review.impact_summary)),
      h(
        "div",
        h(
          "div.spread",
          h("h2", "Arguments", review.modified && h("span.muted", " changed by a reviewer")),
          mayEdit && text !== null && edit,
        ),
        text === null
          ? notice("info", "The call's text is no longer stored.")
          : h("div.code.granted", this.veil.text("arguments", laidOut(text))),
      ),
    );
    const quoted = (name, words) => words && this.veil.text(name, words);
    fill(
      this.#below,
      facts({
        Justification:
          review.justification !== review.summary && quoted("justification", review.justification),
        Resources: quoted("resources", review.resources),
        Context: quoted("context", review.context),
        Sequence: review.correlation_id,
      }),
      h("div", h("h2", "Tool score"), factorBars(review)),
    );
  }
}
