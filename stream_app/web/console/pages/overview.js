import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { go, linkTo } from "../links.js";
import { keepFresh, whenChanged } from "../live.js";
import { actionBadge, badge } from "../parts/badges.js";
import { trafficChart } from "../parts/bar-charts.js";
import { card, facts, field, heading, table } from "../parts/blocks.js";
import { damageNotice, noTraffic, periodField, stillReading, tenantField, tile } from "../parts/figures.js";
import { ACTIONS, counted, number, percent, spaced } from "../words.js";

const LAG_EVERY_MS = 5000;

function costTile({ cost, prompt_tokens, completion_tokens }) {
  const tokens = prompt_tokens + completion_tokens;
  if (cost !== null) return tile("Cost", cost.toFixed(cost < 1 ? 4 : 2), counted(tokens, "token"));
  return tile("Cost", "–", tokens ? `${counted(tokens, "token")}; no prices are set` : "No tokens were used");
}

function actionBars({ actions, decisions }) {
  const rows = Object.keys(ACTIONS).map((action) => {
    const count = actions[action] ?? 0;
    return [
      h("span", actionBadge(action)),
      h("meter", { max: decisions, value: count, "aria-label": ACTIONS[action] }),
      h("b", number(count)),
    ];
  });
  return h("div.bars", rows);
}

function judgeHealth(judge) {
  const share = (count) => `${number(count)} (${percent(count / Math.max(1, judge.asked))})`;
  return facts({
    Judge: judge.names.join(", "),
    Questions: number(judge.asked),
    Invalid: share(judge.invalid),
    Unavailable: share(judge.unavailable),
    Causes: Object.entries(judge.failures)
      .map(([cause, count]) => `${spaced(cause)} ${number(count)}`)
      .join(", "),
    Latency:
      judge.median_ms !== null && `median ${number(judge.median_ms)} ms, p95 ${number(judge.p95_ms)} ms`,
    "Prompt cache":
      judge.prompt_tokens > 0 && `${percent(judge.cached_tokens / judge.prompt_tokens)} of prompt tokens`,
  });
}

function alarmTable(alarms) {
  const rows = alarms
    .toSorted((a, b) => b.raised - a.raised)
    .map(({ title, advice, count, of, limit, raised }) => [
      raised ? badge("bad", "Raised", "▲") : of ? badge("good", "Fine", "✓") : badge("plain", "No data"),
      [title, raised && h("div.muted", advice)],
      of > 0 && `${percent(count / of)} of ${number(of)}`,
      percent(limit),
    ]);
  return h(
    "section.card.flush",
    h("h2.table-head", "Calibration alarms"),
    table(["State", "Alarm", "Now.numeric", "Limit.numeric.optional"], rows),
  );
}

function searchForm({ tenant, days }) {
  const input = h("input", { type: "search", placeholder: "Session or actor id" });
  const onsubmit = (event) => {
    event.preventDefault();
    go(linkTo("sessions", { q: input.value.trim(), tenant, days }));
  };
  return h("form", { onsubmit }, field("Find a session", input));
}

export async function overviewPage({ root, me, params, signal }) {
  const [notes, tiles, body] = [h("div.stack"), h("div.tiles"), h("div.stack")];
  const lag = h("div.contents");
  const step = params.days > 1 ? "day" : "hour";
  const draw = whenChanged((figures, open) => {
    fill(notes, !figures?.is_complete && stillReading(), damageNotice(figures));
    if (!figures) return;
    const { judge } = figures;
    const failed = judge.invalid + judge.unavailable;
    fill(
      tiles,
      tile("Sessions", number(figures.sessions), counted(figures.decisions, "decision")),
      tile("Open reviews", number(open), h("a", { href: linkTo("queue", { tenant: params.tenant }) }, "Go to the queue")),
      tile(
        "Judge failures",
        judge.asked ? percent(failed / judge.asked) : "–",
        `${number(failed)} of ${counted(judge.asked, "question")}`,
      ),
      lag,
      costTile(judge),
    );
    if (!figures.decisions) return fill(body, figures.is_complete && noTraffic("overview", params, "report"));
    fill(
      body,
      h(
        "div.split",
        card(`Decisions by ${step}`, trafficChart(figures.steps, step)),
        card("Actions", actionBars(figures)),
      ),
      h("div.split", alarmTable(figures.alarms), card("Judge health", judgeHealth(judge))),
    );
  });
  const refresh = async () => {
    const [{ figures }, { groups }] = await Promise.all([
      get("overview", params, signal),
      get("queues", params, signal),
    ]);
    draw(
      figures,
      groups.reduce((total, group) => total + group.open, 0),
    );
  };
  const refreshLag = async () => {
    const { inputs } = await get("lag", {}, signal).catch(() => ({}));
    fill(
      lag,
      inputs === undefined
        ? tile("Lag", "Unknown", "The log does not answer")
        : tile("Lag", number(inputs), "inputs waiting, of every tenant"),
    );
  };

  await refresh();
  fill(
    root,
    heading(
      "Overview",
      "From the audit. Open reviews and lag are as they stand now.",
      periodField("overview", params),
      tenantField("overview", params, me),
      searchForm(params),
    ),
    notes,
    tiles,
    body,
  );
  keepFresh(signal, refresh);
  if (me.tenant) return;
  refreshLag();
  keepFresh(signal, refreshLag, LAG_EVERY_MS);
}
