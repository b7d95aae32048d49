// The draft that a review is about, and the box that corrects it.

import { fill, h } from "../dom.js";
import { withoutHidden } from "../text.js";
import { fixed } from "../words.js";
import { field, notice } from "./blocks.js";

export class HeldAnswer {
  #box = h("textarea", {
    rows: 3,
    "data-key": "e",
    placeholder: "Leave it empty to approve the draft as it is.",
    oninput: () => this.onEdit(),
  });
  #above = h("div.stack");
  #editor = h(
    "div",
    field("Correction, shown in place of the draft", this.#box),
    h("button.link", { onclick: () => this.#copyDraft() }, "Start from the draft"),
  );
  element = h("section.card.stack.subject", this.#above, this.#editor);

  constructor(veil, onEdit) {
    Object.assign(this, { veil, onEdit });
  }

  /** What approving should send in its place, if a correction was written. */
  get change() {
    const answer = this.#box.value.trim();
    return answer ? { words: "Send the correction", body: { decision: "correct", answer } } : null;
  }

  reset() {
    this.#box.value = "";
  }

  #copyDraft() {
    this.#box.value = withoutHidden(this.review.answer);
    this.#box.focus();
    this.onEdit();
  }

  draw(review, mayEdit) {
    this.review = review;
    this.#editor.hidden = !mayEdit || review.answer === null;
    if (this.#editor.hidden) this.reset(); // or a correction that nobody can see would be sent
    if (review.answer === null)
      return fill(this.#above, notice("info", "The answer's text is no longer stored."));
    const part = (title, text, look = "") =>
      h(
        "div",
        h("h2", title),
        text ? h(`div${look}`, this.veil.text(title, text)) : h("p.muted", "There is none."),
      );
    const needed = review.threshold === null ? "" : ` · needs ${fixed(review.threshold)}`;
    const confidence =
      review.score === null
        ? h("p.muted", "The judge did not check this draft. Compare it with the context yourself.")
        : h(
            "p.reading",
            h("b", fixed(review.score)),
            h("span.muted", `that the context supports the draft${needed}`),
          );
    fill(
      this.#above,
      part("Query", review.query),
      h(
        "div.pair",
        part(review.modified ? "Corrected answer" : "Draft answer", review.answer, ".well.draft.granted"),
        part("Context", review.context, ".well"),
      ),
      h(
        "div",
        h("h2", "Confidence"),
        confidence,
        review.justification !== review.summary && this.veil.text("reasoning", review.justification),
      ),
    );
  }
}
