import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { hint } from "../keys.js";
import { go, linkTo, reviewLink } from "../links.js";
import { keepFresh, whenChanged } from "../live.js";
import { badge, priorityBadge, shadowBadge } from "../parts/badges.js";
import { attempt, empty, field, heading, notice, rowLink, select, table } from "../parts/blocks.js";
import { tenantField } from "../parts/figures.js";
import { claimant, openNext, working } from "../parts/next.js";
import { countdown } from "../time.js";
import { KINDS, fixed, number, spaced, titled } from "../words.js";

const PAGE = 50;
const PRIORITIES = ["urgent", "high", "normal", "low"];
const TABS = {
  "": "All",
  session: "Sessions",
  tool_call: "Tool approvals",
  answer: "Held answers",
  sample: "Samples",
};
const SCORES = {
  session: (score) => `risk ${fixed(score)}`,
  tool_call: (score) => `${score.toFixed(1)} of 10`,
  answer: (score) => `confidence ${fixed(score)}`,
};

const sum = (groups) => groups.reduce((total, group) => total + group.open, 0);

function row(review, me) {
  const holder = claimant(review);
  const why = [review.harm_category, ...review.reasons].filter(Boolean).map(spaced).join(" · ");
  return [
    priorityBadge(review.priority),
    [
      rowLink(reviewLink(review), KINDS[review.kind], review.tool && [" ", h("code", review.tool)]),
      review.shadow && [" ", shadowBadge()],
      h(
        "div.muted.clipped",
        h("bdi", review.tenant ? `${review.tenant} / ` : ""),
        h("bdi", review.session_id),
      ),
    ],
    h("span.muted", why),
    review.score !== null && SCORES[review.kind](review.score),
    review.queue,
    [
      holder && badge("info", holder === me.name ? "Yours" : `With ${holder}`),
      review.approvals_needed > 1 &&
        h("div.muted", `${review.approvals} of ${review.approvals_needed} approvals`),
    ],
    countdown(review.deadline),
  ];
}

function kindTabs(groups, filters) {
  const matching = groups.filter((group) =>
    ["queue", "priority"].every((name) => !filters[name] || group[name] === filters[name]),
  );
  return Object.entries(TABS).map(([kind, title]) => {
    const mine = matching.filter((group) => !kind || group.kind === kind);
    const urgent = sum(mine.filter((group) => group.priority === "urgent"));
    const link = {
      href: linkTo("queue", { ...filters, kind }),
      "aria-current": kind === (filters.kind ?? "") && "true",
      "data-focus": title,
    };
    return h(
      "a.tile",
      link,
      h("span.muted", title),
      h("span.row", h("b", number(sum(mine))), urgent > 0 && badge("bad", `${number(urgent)} urgent`)),
    );
  });
}

function filterRow(queues, filters, me) {
  const narrow = (name) => (value) => go(linkTo("queue", { ...filters, [name]: value }));
  const options = (any, names, word) =>
    Object.fromEntries([["", any], ...names.map((name) => [name, word(name)])]);
  return h(
    "div.row.filters",
    field("Queue", select(options("Every queue", queues, String), filters.queue, narrow("queue"))),
    field(
      "Priority",
      select(options("Any priority", PRIORITIES, titled), filters.priority, narrow("priority")),
    ),
    tenantField("queue", filters, me),
  );
}

function nothing(filters, offset) {
  if (offset || Object.values(filters).some(Boolean))
    return empty("No open review matches", h("a", { href: linkTo("queue") }, "Show the whole queue"));
  return empty(
    "Nothing is waiting",
    "Held sessions, tool calls to approve, held answers and samples appear here as they open. You can leave this page up.",
  );
}

function pager({ reviews, total, more }, filters, offset) {
  const link = (words, to) =>
    h("a.button", { href: linkTo("queue", { ...filters, offset: to || null }), "data-focus": words }, words);
  const range = h(
    "span.muted",
    `${number(offset + 1)}–${number(offset + reviews.length)} of ${number(total)}`,
  );
  return h(
    "div.spread.table-foot",
    range,
    h(
      "span.row",
      offset > 0 && link("Previous page", Math.max(0, offset - PAGE)),
      more && link("Next page", offset + PAGE),
    ),
  );
}

export async function queuePage({ root, me, params, signal }) {
  const { kind, queue, priority, tenant } = params;
  const [filters, offset] = [{ kind, queue, priority, tenant }, Number(params.offset) || 0];
  const [tabs, list, problem] = [
    h("nav.tiles", { "aria-label": "Kinds" }),
    h("div.card.flush.queue"),
    h("div"),
  ];
  const draw = whenChanged((page, groups) => {
    const columns = [
      "Priority",
      "Review.wide",
      "Why.optional",
      "Score.optional.tight",
      "Queue.optional",
      "Progress.tight",
      "Time.numeric",
    ];
    fill(tabs, kindTabs(groups, filters));
    fill(
      list,
      page.reviews.length
        ? [
            table(
              columns,
              page.reviews.map((review) => row(review, me)),
            ),
            pager(page, filters, offset),
          ]
        : nothing(filters, offset),
    );
  });
  const refresh = async () => {
    const [page, counts] = await Promise.all([
      get("reviews", { ...filters, offset, limit: PAGE }, signal),
      get("queues", { tenant }, signal),
    ]);
    draw(page, counts.groups);
    return counts;
  };
  const next = attempt(
    problem,
    async () =>
      (await openNext(me)) ||
      fill(problem, notice("info", "There is nothing here for you to take just now.")),
  );

  const { queues } = await refresh();
  working.filters = filters;
  fill(
    root,
    heading(
      "Queue",
      "By priority, then by time left.",
      h(
        "button.primary",
        { "data-key": "n", onclick: next },
        me.decides ? "Review the next" : "Read the first",
        hint("n"),
      ),
    ),
    problem,
    tabs,
    filterRow(queues, filters, me),
    list,
  );
  keepFresh(signal, refresh);
}
