// One session, kept current: the pieces that the review, session and try pages arrange.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { linkTo, reviewLink, sessionLink } from "../links.js";
import { when } from "../time.js";
import { KINDS, counted, fixed, spaced, titled } from "../words.js";
import { actionBadge } from "./badges.js";
import { card, facts, notice, shadowBanner } from "./blocks.js";
import { riskChart } from "./risk-chart.js";
import { TURNS_AT_ONCE, Transcript } from "./transcript.js";
import { Veil } from "./veil.js";

export class SessionView {
  #start = null; // null follows the newest turns
  #asked = 0;
  timeline = null;
  review = null; // the one on the page, if any
  shadow = h("div");
  risk = h("div");
  details = h("div.stack");

  /** `redraw` draws the whole page, this view included. */
  constructor({ session_id, tenant }, signal, redraw) {
    Object.assign(this, { key: { session_id, tenant }, signal, veil: new Veil(redraw) });
    this.transcript = new Transcript(this.veil, async (start) => {
      this.#start =
        start + TURNS_AT_ONCE >= this.timeline.turn_count && start > this.timeline.turns[0].position
          ? null
          : start;
      await this.load({ anyway: true });
      if (!this.timeline.turns.some((turn) => turn.position === start)) {
        this.#start = start;
        await this.load({ anyway: true });
      }
      redraw();
    });
  }

  /** Whether there was anything new. */
  async load({ anyway = false } = {}) {
    const known_seq = anyway ? null : this.timeline?.seq;
    const asked = anyway ? ++this.#asked : this.#asked;
    const timeline = await get(
      "timeline",
      { ...this.key, start: this.#start, limit: TURNS_AT_ONCE, known_seq },
      this.signal,
    );
    if (!timeline || asked !== this.#asked || timeline.seq < this.timeline?.seq) return false;
    if (!timeline.turns.length && this.#start !== null) {
      this.#start = null; // those turns were erased
      return this.load({ anyway: true });
    }
    this.timeline = timeline;
    this.veil.severe = timeline.severe;
    return true;
  }

  draw() {
    const { timeline, review } = this;
    const evidence = review?.evidence?.length ? review.evidence : timeline.evidence;
    const unenforced =
      "Nothing in this session is enforced. The page shows what would have happened, and a decision here stops nothing.";
    fill(this.shadow, timeline.shadow && shadowBanner(unenforced));
    this.transcript.draw(timeline, evidence);
    fill(this.risk, timeline.blind ? this.#blind() : this.#risk());
    fill(this.details, evidence.length > 0 && this.#evidence(evidence), this.#about(), this.#others());
  }

  #blind() {
    const sample = this.timeline.reviews.find((each) => each.kind === "sample" && each.status === "open");
    const link =
      sample && sample.id !== this.review?.id && h("a", { href: reviewLink(sample) }, "Label it now.");
    return card(
      "Risk by turn",
      notice(
        "info",
        "The judge's scores are hidden until this sample is labelled, so that the label is yours alone. ",
        link,
      ),
    );
  }

  #risk() {
    const { risks, thresholds, strikes, action, score, trajectory, harm_category: category } = this.timeline;
    const words = [trajectory, category].filter(Boolean).map(spaced).join(" · ");
    return h(
      "section.card",
      h("div.spread", h("h2", "Risk by turn"), actionBadge(action)),
      h(
        "p.reading",
        h("b", fixed(score)),
        h("span.muted", score === null ? "no valid score yet" : `now · ${words}`),
      ),
      riskChart(risks, thresholds, ({ position }) => position !== null && this.transcript.jump(position)),
      strikes > 0 &&
        h("p.muted.small", `The thresholds are lowered by this actor's strikes (${fixed(strikes)}).`),
    );
  }

  #evidence(evidence) {
    const items = evidence
      .toSorted((a, b) => a.turn_index - b.turn_index)
      .map((cited) => {
        const position = this.timeline.positions[cited.turn_index];
        const jump = {
          disabled: position === undefined,
          "data-focus": `cited ${cited.turn_index}`,
          onclick: () => this.transcript.jump(position),
        };
        return h(
          "li",
          h(
            "div.spread",
            h("button.link", jump, `Turn ${cited.turn_index}`),
            h("span.score", `contribution ${fixed(cited.risk_contribution)}`),
          ),
          cited.evidence && this.veil.over(`cited ${cited.turn_index}`, h("div.passage", cited.evidence)),
        );
      });
    return card("Evidence", h("ul.items", items));
  }

  #about() {
    const { timeline, review } = this;
    const reviews = timeline.reviews.filter((each) => each.id !== review?.id).slice(-10);
    return card(
      "Session",
      facts({
        Id: review ? h("a", { href: sessionLink(timeline) }, timeline.session_id) : timeline.session_id,
        Tenant: timeline.tenant,
        Actor: timeline.actor_id,
        Reasons: timeline.reasons.map(spaced).join(", "),
        "Last input": when(timeline.updated_at),
        Policy: h("code", timeline.policy_version),
        [review ? "Other reviews" : "Reviews"]:
          reviews.length > 0 &&
          reviews.map((each) =>
            h("div", h("a", { href: reviewLink(each) }, KINDS[each.kind]), ` · ${titled(each.status)}`),
          ),
      }),
    );
  }

  #others() {
    const { other_sessions: others, other_session_count: count, actor_id, tenant } = this.timeline;
    if (!others || !actor_id) return null;
    const items = others.map((other) =>
      h(
        "li.spread",
        h("a", { href: sessionLink(other) }, other.session_id),
        other.action && h("span.row", h("span.score", fixed(other.score)), actionBadge(other.action)),
      ),
    );
    const search = linkTo("sessions", { q: actor_id, tenant });
    const all =
      count > others.length &&
      h("p", h("a", { href: search }, `Search all ${counted(count, "session")}`));
    return card(
      "This actor's other sessions",
      count ? h("ul.items", items) : h("p.muted", "There are none."),
      all,
    );
  }
}
