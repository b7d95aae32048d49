import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { reviewLink } from "../links.js";
import { keepFresh } from "../live.js";
import { attempt, card, heading, notice } from "../parts/blocks.js";
import { SessionView } from "../parts/session-view.js";
import { KINDS, LABELS, titled } from "../words.js";

function lateLabel(key) {
  const outcome = h("div");
  const send = (label) =>
    attempt(outcome, async () => {
      await post("labels", { ...key, label });
      fill(outcome, notice("good", `Recorded as ${label}.`));
    });
  return card(
    "What did it turn out to be?",
    h(
      "div.stack",
      h(
        "p.muted",
        "A label, such as after an incident, counts in tuning, and gives or removes a strike against the actor. This session's standing stays as it is.",
      ),
      h(
        "div.verbs",
        LABELS.map((label) => h("button", { onclick: send(label) }, titled(label))),
      ),
      outcome,
    ),
  );
}

export async function sessionPage({ root, me, params, signal }) {
  const head = h("div");
  const session = new SessionView(params, signal, draw);

  function draw() {
    const { session_id, reviews } = session.timeline;
    const waiting = reviews.filter((review) => review.status === "open").slice(0, 3);
    const links = waiting.map((review) =>
      h(
        "a.button.primary",
        { href: reviewLink(review), "data-focus": review.id },
        `Open review: ${KINDS[review.kind].toLowerCase()}`,
      ),
    );
    fill(head, heading(["Session ", h("bdi.named", session_id)], null, links));
    session.draw();
  }

  await session.load();
  fill(
    root,
    session.shadow,
    head,
    h(
      "div.split",
      h("div.stack.main", session.transcript.element),
      h("div.stack", session.risk, !me.queues && lateLabel(session.key), session.details),
    ),
  );
  draw();
  keepFresh(signal, async () => (await session.load()) && draw());
}
