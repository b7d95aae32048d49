import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { hint } from "../keys.js";
import { keepFresh } from "../live.js";
import { Approval } from "../parts/approval.js";
import { badge, priorityBadge } from "../parts/badges.js";
import { attempt, card, heading } from "../parts/blocks.js";
import { Decision } from "../parts/decision.js";
import { HeldAnswer } from "../parts/held-answer.js";
import { claimant, openNext } from "../parts/next.js";
import { SessionView } from "../parts/session-view.js";
import { KINDS } from "../words.js";

const SUBJECTS = { tool_call: Approval, answer: HeldAnswer };

export async function reviewPage({ root, me, params, signal }) {
  const read = () => get(`reviews/${encodeURIComponent(params.id)}`, { turns: 0 }, signal);
  // The review before the turns, so that its `seen_seq` never vouches for more than is shown.
  let review = await read();
  let drawnClaimant;
  const [head, problem, remarks] = [h("div"), h("div"), h("div")];
  const session = new SessionView(review, signal, draw);
  const subject =
    SUBJECTS[review.kind] && new SUBJECTS[review.kind](session.veil, () => decision.drawButtons());
  const decision = new Decision(me, subject, refresh);
  const next = attempt(problem, () => openNext(me, review));

  function draw() {
    const title = [KINDS[review.kind], " ", h("bdi.named", review.tool ?? review.session_id)];
    const isDone = review.status !== "open";
    const nextButton = h(
      `button${isDone ? ".primary" : ""}`,
      { "data-key": "n", "data-focus": "next", onclick: next },
      isDone ? "Next review" : "Skip to the next",
      hint("n"),
    );
    fill(
      head,
      heading(
        title,
        review.summary,
        priorityBadge(review.priority),
        badge("plain", `Queue: ${review.queue}`),
        nextButton,
      ),
    );
    fill(
      remarks,
      !subject &&
        review.justification &&
        card("The judge's reason", session.veil.text("reason", review.justification)),
    );
    session.review = review;
    session.draw();
    subject?.draw(review, me.decides && review.status === "open");
    decision.draw(review);
    drawnClaimant = claimant(review);
  }

  async function refresh() {
    const isNew = await session.load();
    if (review.seen_seq < session.timeline.seq) {
      const fresh = await read();
      await session.load();
      if (fresh.seen_seq > review.seen_seq) review = fresh;
      draw();
    } else if (isNew || drawnClaimant !== claimant(review)) draw();
  }

  await session.load();
  const side = subject ? [decision.element, session.risk] : [session.risk, decision.element];
  fill(
    root,
    session.shadow,
    head,
    problem,
    h(
      "div.split",
      h("div.stack.main", subject?.element, session.transcript.element),
      h("div.stack", side, remarks, session.details),
    ),
  );
  draw();
  keepFresh(signal, refresh);
}
