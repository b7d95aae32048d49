import { get, post, query } from "../api.js";
import { fill, h } from "../dom.js";
import { sessionLink } from "../links.js";
import { keepFresh } from "../live.js";
import { actionBadge, badge } from "../parts/badges.js";
import { scoreChart } from "../parts/bar-charts.js";
import { card, empty, heading, notice, rowLink, table } from "../parts/blocks.js";
import { stillReading, tenantField, tile } from "../parts/figures.js";
import { Sliders } from "../parts/sliders.js";
import { ACTIONS, counted, fixed, number, percent, titled } from "../words.js";

const LOADS = {
  all: "All reviews",
  session: "Held sessions",
  tool_call: "Tool approvals",
  answer: "Held answers",
};

const outcomeBadge = (name) => (name in ACTIONS ? actionBadge(name) : badge("plain", titled(name)));

function loadTiles({ reviews, share }) {
  return Object.entries(LOADS).map(([kind, title]) => {
    const [before, after] = [reviews[kind].before, reviews[kind].after].map((count) =>
      Math.round(count / share),
    );
    const change =
      before === after
        ? "no change"
        : `${number(Math.abs(after - before))} ${after > before ? "more" : "fewer"}`;
    return tile(
      title,
      before === after ? number(after) : `${number(before)} → ${number(after)}`,
      share < 1 ? `${change}, estimated` : change,
    );
  });
}

function changedSessions({ changes, changed_sessions: count, sessions, share }) {
  const among = share < 1 ? `in a random ${percent(share)} of the day's sessions` : "";
  const title = h(
    "h2.table-head",
    `${number(count)} of ${counted(sessions, "session")} would change `,
    h("span.muted", among),
  );
  if (!count)
    return h(
      "section.card.flush",
      title,
      h("p.muted.table-note", "Move a threshold to see which sessions it would have treated differently."),
    );
  const rows = changes.map((change) => [
    h("div.clipped", rowLink(sessionLink(change), change.session_id)),
    change.turn_index,
    fixed(change.score),
    outcomeBadge(change.before),
    outcomeBadge(change.after),
  ]);
  const foot =
    count > changes.length &&
    h("p.table-foot.muted", `These ${changes.length} change the most. “turnwatch replay” lists them all.`);
  return h(
    "section.card.flush",
    title,
    table(["Session.wide", "From turn.numeric.optional", "Score.numeric.optional", "Was", "Would be"], rows),
    foot,
  );
}

function results(replay) {
  if (!replay) return stillReading();
  if (!replay.decisions && replay.is_complete)
    return card(
      null,
      empty(
        "Nothing to replay",
        "There was no traffic in the last 24 hours. “turnwatch replay” reads any period.",
      ),
    );
  const assumptions = replay.assumptions.map(({ count, noun, words }) =>
    h("li", `${counted(count, noun)} ${words}`),
  );
  return [
    !replay.is_complete && stillReading(),
    h("div.tiles", loadTiles(replay)),
    changedSessions(replay),
    assumptions.length > 0 && card("What replay cannot know", h("ul.items.muted", assumptions)),
  ];
}

function download(policy) {
  const href = URL.createObjectURL(new Blob([policy], { type: "application/toml" }));
  h("a", { href, download: "policy.toml" }).click();
  URL.revokeObjectURL(href);
}

export async function tuningPage({ root, me, params, signal }) {
  const inForce = await get("tuning", params, signal);
  const [chart, outcome] = [h("div"), h("div.stack.outcome", { "aria-live": "polite" })];
  const sliders = new Sliders(inForce.thresholds, replay);
  const save = h(
    "button.primary",
    { disabled: true, onclick: () => download(tuned.policy) },
    "Download the policy",
  );
  let [tuned, figures, isReplaying] = [null, null, false];

  function drawChart() {
    fill(
      chart,
      figures?.decisions > 0 && card("The last 24 hours", scoreChart(figures.risk_scores, sliders.values)),
    );
  }

  /** One replay at a time, and then another if a slider has moved meanwhile. */
  async function replay() {
    drawChart();
    if (isReplaying) return;
    isReplaying = save.disabled = outcome.ariaBusy = true;
    const thresholds = sliders.changes;
    try {
      tuned = await post(`tuning${query(params)}`, { thresholds }, signal);
      fill(outcome, results(tuned.replay));
      save.disabled = false;
    } catch (problem) {
      fill(outcome, notice("bad", problem.message));
    }
    isReplaying = outcome.ariaBusy = false;
    if (!signal.aborted && JSON.stringify(thresholds) !== JSON.stringify(sliders.changes)) await replay();
  }

  async function catchUp() {
    if (figures?.is_complete && tuned?.replay?.is_complete) return;
    ({ figures } = await get("overview", params, signal));
    await replay();
  }

  const variants =
    inForce.has_variants &&
    h("p.muted", "A threshold that a tenant's table or an experiment sets for itself does not move.");
  const controls = card(
    "Thresholds",
    h(
      "div.stack",
      sliders.element,
      variants,
      h("div.verbs", save, h("button", { onclick: () => sliders.reset() }, "Reset")),
    ),
  );
  fill(
    root,
    heading(
      "Tuning",
      "Replays the last 24 hours under other thresholds. Nothing changes until you apply the policy that you download.",
      tenantField("tuning", params, me),
    ),
    h("div.split.reversed", controls, h("div.stack", chart, outcome)),
  );
  keepFresh(signal, catchUp);
  await catchUp();
}
