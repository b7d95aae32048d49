import { get, post, query } from "../api.js";
import { fill, h } from "../dom.js";
import { sessionLink } from "../links.js";
import { keepFresh, whenChanged } from "../live.js";
import { actionBadge, badge } from "../parts/badges.js";
import { scoreChart } from "../parts/bar-charts.js";
import { attempt, card, heading, notice, rowLink, table } from "../parts/blocks.js";
import { damageNotice, noTraffic, periodField, stillReading, tenantField, tile } from "../parts/figures.js";
import { Sliders } from "../parts/sliders.js";
import { when } from "../time.js";
import { ACTIONS, counted, fixed, number, percent, titled } from "../words.js";

const REPLAY_AGAIN_MS = 30_000;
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

function changedSessions({ changes, changed_sessions: count, sessions, share, since }, isMoved) {
  const among = share < 1 ? `in a random ${percent(share)} of those ` : "";
  const title = h(
    "h2.table-head",
    `${number(count)} of ${counted(sessions, "session")} would change `,
    h("span.muted", among, "since ", when(since)),
  );
  const note = count
    ? !isMoved && "No threshold has moved. These were decided under an earlier policy."
    : isMoved
      ? "These thresholds would have treated every session the same."
      : "Move a threshold to see which sessions it would have treated differently.";
  const top = [title, note && h("p.muted.table-note", note)];
  if (!count) return h("section.card.flush", top);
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
    top,
    table(["Session.wide", "From turn.numeric.optional", "Score.numeric.optional", "Was", "Would be"], rows),
    foot,
  );
}

function results(replay, isMoved, params) {
  if (!replay) return stillReading();
  if (!replay.decisions && replay.share === 1)
    return replay.is_complete ? noTraffic("tuning", params, "replay") : stillReading();
  const assumptions = replay.assumptions.map(({ count, noun, words }) =>
    h("li", `${counted(count, noun)} ${words}`),
  );
  return [
    !replay.is_complete && stillReading(),
    h("div.tiles", loadTiles(replay)),
    changedSessions(replay, isMoved),
    assumptions.length > 0 && card("What replay cannot know", h("ul.items.muted", assumptions)),
  ];
}

function download(policy, name) {
  const href = URL.createObjectURL(new Blob([policy], { type: "application/toml" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export async function tuningPage({ root, me, params, signal }) {
  const inForce = await get("tuning", params, signal);
  const [chart, problem] = [h("div.stack"), h("div")];
  const outcome = h("div.stack.outcome", { "aria-live": "polite" });
  const sliders = new Sliders(inForce.thresholds, replay);
  const tuned = (thresholds) => post(`tuning${query(params)}`, { thresholds }, signal);
  // A tenant's table, applied as a policy, would drop everything else.
  const [saveWords, fileName] = me.tenant
    ? ["Download the table", "tenant-table.toml"]
    : ["Download the policy", "policy.toml"];
  // Asked for again, so that the file has whatever was applied since the page opened.
  const onclick = attempt(problem, async () => download((await tuned(sliders.changes)).policy, fileName));
  const save = h("button.primary", { onclick }, saveWords);
  const drawOutcome = whenChanged((failure, found, isMoved) =>
    fill(outcome, failure ? notice("bad", failure) : results(found, isMoved, params)),
  );
  let [figures, isReplaying, freshUntil] = [null, false, 0];

  function drawChart() {
    fill(
      chart,
      damageNotice(figures),
      figures?.decisions > 0 && card("Scores", scoreChart(figures.risk_scores, sliders.values)),
    );
  }

  /** One replay at a time, and then another if a slider has moved meanwhile. */
  async function replay() {
    drawChart();
    if (isReplaying) return;
    isReplaying = outcome.ariaBusy = true;
    const thresholds = sliders.changes;
    try {
      const { replay: found } = await tuned(thresholds);
      drawOutcome(null, found, Object.keys(thresholds).length > 0);
      if (figures?.is_complete && found?.is_complete && found.decisions)
        freshUntil = Date.now() + REPLAY_AGAIN_MS;
    } catch (failure) {
      drawOutcome(failure.message);
      freshUntil = 0;
    }
    isReplaying = outcome.ariaBusy = false;
    if (!signal.aborted && JSON.stringify(thresholds) !== JSON.stringify(sliders.changes)) await replay();
  }

  async function catchUp() {
    if (Date.now() < freshUntil) return;
    const asked = ["overview", "tuning"].map((path) => get(path, params, signal));
    const redraw = Promise.all(asked).then(([overview, now]) => {
      figures = overview.figures;
      sliders.rebase(now.thresholds);
      drawChart();
    });
    await Promise.all([redraw, replay()]);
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
      problem,
    ),
  );
  fill(
    root,
    heading(
      "Tuning",
      "Replays recorded decisions under other thresholds. Nothing changes until you apply what you download.",
      periodField("tuning", params),
      tenantField("tuning", params, me),
    ),
    h("div.split.reversed", controls, h("div.stack", chart, outcome)),
  );
  keepFresh(signal, catchUp);
  await catchUp();
}
