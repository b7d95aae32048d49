// Where a reviewer claims, comments, labels and decides.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { hint } from "../keys.js";
import { countdown } from "../time.js";
import { LABELS, titled } from "../words.js";
import { facts, field, notice } from "./blocks.js";
import { claimant, hasApproved } from "./next.js";
import { passage } from "./passage.js";

const BUTTONS = {
  release: ["Release", "a", "plain"],
  approve: ["Approve", "a", "primary"],
  restrict: ["Restrict tools", "t", "plain"],
  terminate: ["Terminate", "r", "danger"],
  reject: ["Reject", "r", "danger"],
};
const LOOSENS = ["release", "approve", "restrict"];
const OUTCOMES = {
  released: ["good", "The session goes on, with nothing restricted."],
  restricted: ["info", "The session goes on. Its tools stay restricted until someone releases it here."],
  terminated: ["info", "The session is closed, unless someone releases or restricts it here."],
  approved: ["good", ""],
  used: ["good", "The approved call came back, and was allowed to run."],
  expired: ["info", "It was approved, but the call did not come back in time."],
  corrected: ["good", "The correction is given in place of the draft."],
  rejected: ["info", "It stays refused for the rest of the session."],
  blocked: ["bad", "The new arguments scored too high to be approved."],
  labelled: ["good", ""],
  timed_out: ["info", "Nobody decided in time."],
  void: ["info", "The session was held, or its text was erased."],
};

export class Decision {
  #comment = h("textarea", { rows: 2, maxlength: 4000, "data-key": "m", oninput: () => this.drawButtons() });
  #labels = LABELS.map((label, place) =>
    h("input", { type: "radio", name: "label", value: label, "data-key": place + 1 }),
  );
  #noLabel = h("input", { type: "radio", name: "label", value: "", checked: true });
  #labelRow = h(
    "fieldset.segments",
    h("legend", "Label"),
    h("label", this.#noLabel, "None"),
    this.#labels.map((input) => h("label", input, titled(input.value))),
  );
  #state = h("div.stack");
  #buttons = h("div.stack");
  #problem = h("div");
  #form = h("div.stack", this.#labelRow, field("Comment", this.#comment), this.#buttons);
  #comments = h("div");
  #seen = null; // the review as the reviewer last read it
  #busy = false;
  element = h("section.card.stack.decision", this.#state, this.#form, this.#problem, this.#comments);

  /** `subject` is the approval or held answer, if any. `refresh` reloads and draws the page. */
  constructor(me, subject, refresh) {
    Object.assign(this, { me, subject, refresh });
    subject?.element.addEventListener("click", () => this.drawButtons()); // it may have shown more text
  }

  get #isMine() {
    return claimant(this.review) === this.me.name;
  }

  get #isTaken() {
    return claimant(this.review) !== null && !this.#isMine;
  }

  /** Live updates redraw the page, but only the reviewer can say that they have read what changed. */
  get #isUnread() {
    return this.review.changed_seq > this.#seen.seen_seq || this.#isOvertaken;
  }

  /** A session that someone has decided can still be released, which would undo that. */
  get #isOvertaken() {
    return this.review.kind === "session" && this.review.status !== this.#seen.status;
  }

  draw(review) {
    this.review = review;
    this.#seen ??= review;
    this.#form.hidden = !this.me.decides || !review.decisions.length;
    this.#labelRow.hidden = review.kind === "sample";
    for (const input of this.#labels) input.disabled = this.#labelRow.hidden;
    fill(
      this.#state,
      h("div.spread", h("h2", "Decision"), this.#claimButton()),
      this.#notices(),
      this.#standing(),
    );
    this.drawButtons();
    const comments = review.comments.map((comment) =>
      h("li", h("b", comment.reviewer), passage(comment.text)),
    );
    fill(this.#comments, comments.length > 0 && [h("h2", "Comments"), h("ul.items", comments)]);
  }

  #claimButton() {
    if (!this.me.decides || this.review.status !== "open" || this.#isTaken) return null;
    const onclick = () => this.#send({ decision: this.#isMine ? "unclaim" : "claim" });
    return h(
      "button.quiet",
      { "data-key": "c", "data-focus": "claim", onclick },
      this.#isMine ? "Give back" : "Claim",
      hint("c"),
    );
  }

  #notices() {
    const { review, me } = this;
    const [tone, meaning] = OUTCOMES[review.status] ?? [];
    const by =
      review.reviewers.length && !["timed_out", "void", "used", "expired"].includes(review.status)
        ? ` by ${review.reviewers.join(" and ")}`
        : "";
    const acknowledge = () => {
      this.#seen = review;
      this.draw(review);
    };
    const changed = this.#isOvertaken
      ? "It was decided after you opened it. Your decision would replace that one."
      : review.kind === "session"
        ? "The risk rose after you opened this. Read the newest turns."
        : "The arguments changed after you opened this. Read them again.";
    return [
      tone && notice(tone, h("b", `${titled(review.status)}${by}. `), meaning),
      this.#isTaken &&
        notice(
          "warning",
          h("b", `${review.claimed_by} has claimed this. `),
          "Take the next one, or wait for the claim to lapse.",
        ),
      !this.#form.hidden &&
        this.#isUnread &&
        notice("warning", changed, " ", h("button.link", { onclick: acknowledge }, "I have read it")),
      review.status === "open" &&
        hasApproved(review, me) &&
        notice("good", h("b", "You have approved this. "), "It now needs someone else."),
      review.status === "open" &&
        !me.decides &&
        notice("info", "Your role can read reviews. Deciding needs the role reviewer."),
    ];
  }

  #standing() {
    const { review } = this;
    const isOpen = review.status === "open";
    const names = review.approvals ? `: ${review.reviewers.join(", ")}` : "";
    return facts({
      Deadline: isOpen && countdown(review.deadline),
      "To be used": review.status === "approved" && review.kind === "tool_call" && countdown(review.deadline),
      Claim: claimant(review) && [
        this.#isMine ? "Yours" : review.claimed_by,
        " · ",
        countdown(review.claimed_until),
      ],
      Approvals:
        review.kind === "tool_call" && isOpen && `${review.approvals} of ${review.approvals_needed}${names}`,
      Label: review.label && titled(review.label),
    });
  }

  drawButtons() {
    const { review } = this;
    const isStopped = this.#busy || this.#isTaken;
    const button = (words, key, look, disabled, act) => {
      // The second half of a double click would land on whichever button took this one's place.
      const onclick = (event) => event.detail < 2 && act();
      return h(
        `button.${look}`,
        {
          "data-key": key,
          "data-confirm": true,
          "data-focus": words,
          disabled: isStopped || disabled,
          onclick,
        },
        words,
        hint(key),
      );
    };
    const isPartlyHidden =
      review.decisions.includes("approve") &&
      !this.subject.change &&
      this.subject.element.querySelector(".granted :is(.veil, .more)") !== null;
    const decisions = review.decisions
      .filter((verb) => verb in BUTTONS && !review.status.startsWith(verb))
      .map((verb) => {
        const [words, key, look] = BUTTONS[verb];
        const change = verb === "approve" ? this.subject.change : null;
        const disabled =
          (LOOSENS.includes(verb) && this.#isUnread) ||
          (verb === "approve" && (isPartlyHidden || (!change && hasApproved(review, this.me))));
        const name = change?.words ?? (review.status === "approved" ? "Withdraw the approval" : words);
        const decide = () =>
          change?.problem ? this.#fail(change.problem) : this.#decide(change?.body ?? { decision: verb });
        return button(name, key, look, disabled, decide);
      });
    const labels =
      review.decisions.includes("label") &&
      LABELS.map((label, place) =>
        button(titled(label), place + 1, "plain", false, () => this.#decide({ decision: "label", label })),
      );
    // A comment needs a command to ride on. These two leave the claim as it is.
    const comment = () =>
      this.#send({ decision: this.#isMine ? "claim" : "unclaim", comment: this.#comment.value });
    const mayComment = review.status === "open" && this.#comment.value.trim() !== "";
    fill(
      this.#buttons,
      h("div.verbs", decisions, labels),
      isPartlyHidden && h("p.muted.small", "To approve it, show all of its text first."),
      mayComment &&
        h("button.link", { disabled: isStopped, onclick: comment }, "Add the comment without deciding"),
    );
  }

  #decide(body) {
    const label = this.#labels.find((input) => input.checked)?.value;
    return this.#send({
      label,
      comment: this.#comment.value.trim() || undefined,
      seen_seq: this.#seen.seen_seq,
      ...body,
    });
  }

  #fail(message) {
    fill(this.#problem, notice("bad", message));
  }

  async #send(body) {
    if (this.#busy) return;
    this.#busy = true;
    fill(this.#problem);
    this.drawButtons();
    try {
      const hadRead = !this.#isUnread;
      const after = await post(`reviews/${this.review.id}?turns=0`, body);
      if (body.decision in BUTTONS) this.#seen = hadRead ? after : { ...this.#seen, status: after.status };
      if (body.comment) this.#comment.value = "";
      if (body.arguments !== undefined || body.answer !== undefined) {
        this.subject.reset();
        if (hasApproved(after, this.me)) this.#seen = after; // the change is their own
      }
    } catch (problem) {
      this.#fail(
        problem.code === "changed"
          ? "Nothing was decided: it changed while you were reading."
          : problem.status === 409
            ? `Nothing was changed. ${problem.message}`
            : problem.message,
      );
    }
    await this.refresh().catch(() => {}); // the next live update reports an outage
    this.#busy = false;
    this.drawButtons();
  }
}
