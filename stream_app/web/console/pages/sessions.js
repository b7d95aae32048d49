import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { go, linkTo, sessionLink } from "../links.js";
import { keepFresh, whenChanged } from "../live.js";
import { actionBadge, badge, shadowBadge } from "../parts/badges.js";
import { empty, field, heading, rowLink, select, table } from "../parts/blocks.js";
import { lookFurther, period, periodField, stillReading, tenantField } from "../parts/figures.js";
import { when } from "../time.js";
import { ACTIONS, fixed, number, spaced } from "../words.js";

const COLUMNS = [
  "Session.wide",
  "Standing",
  "Category.optional",
  "Risk.numeric",
  "Peak.numeric.optional",
  "Turns.numeric.optional",
  "Last input.numeric.optional",
];

const row = (session) => [
  [
    h("div.clipped", rowLink(sessionLink(session), session.session_id)),
    h(
      "div.muted.clipped",
      [session.tenant, session.actor_id]
        .filter(Boolean)
        .map((name, place) => [place > 0 && " · ", h("bdi", name)]),
    ),
  ],
  h(
    "span.row",
    session.action ? actionBadge(session.action) : badge("plain", "Sample to label"),
    session.shadow && shadowBadge(),
    session.action &&
      session.open_reviews > 0 &&
      h("span.muted.small.optional", `${session.open_reviews} to review`),
  ),
  session.harm_category && spaced(session.harm_category),
  fixed(session.score),
  fixed(session.peak_score),
  number(session.turns),
  when(session.updated_at),
];

export async function sessionsPage({ root, me, params, signal }) {
  const [note, list] = [h("div"), h("div.card.flush")];
  const input = h("input", {
    type: "search",
    value: params.q,
    maxlength: 256,
    placeholder: "Any part of it",
  });
  const search = (changes) => go(linkTo("sessions", { ...params, q: input.value.trim(), ...changes }));
  const onsubmit = (event) => {
    event.preventDefault();
    search({});
  };
  const draw = whenChanged(({ sessions, more, is_complete }) => {
    const none =
      is_complete &&
      empty(
        `No session found in the ${period(params)}`,
        "A whole session id or actor id, with its tenant, finds a session of any age that is still stored.",
        lookFurther("sessions", params),
      );
    const foot =
      more &&
      h("p.table-foot.muted", `These are the latest ${sessions.length}. Narrow the search to find others.`);
    fill(note, !is_complete && stillReading());
    fill(list, sessions.length ? [table(COLUMNS, sessions.map(row)), foot] : none);
  });
  const refresh = async () => draw(await get("sessions", params, signal));

  await refresh();
  fill(
    root,
    heading("Sessions", "The latest first. Conversation text is not searched."),
    h(
      "form.row.filters.search",
      { onsubmit },
      field("Session or actor id", input),
      field(
        "Standing",
        select({ "": "Any", ...ACTIONS }, params.action, (action) => search({ action })),
      ),
      periodField("sessions", params),
      tenantField("sessions", params, me),
      h("button", "Search"),
    ),
    note,
    list,
  );
  if (!params.q) input.focus();
  keepFresh(signal, refresh);
}
