// What the pages of lists and figures have in common.

import { h } from "../dom.js";
import { go, linkTo } from "../links.js";
import { counted } from "../words.js";
import { card, empty, field, notice, select } from "./blocks.js";

const PERIODS = { 1: "24 hours", 7: "7 days", 30: "30 days" };
const LONGEST = "30";

export const period = ({ days = 1 }) => `last ${PERIODS[days]}`;

export function periodField(page, params) {
  const options = Object.fromEntries(Object.keys(PERIODS).map((days) => [days, `The ${period({ days })}`]));
  return field(
    "Period",
    select(options, params.days, (days) => go(linkTo(page, { ...params, days }))),
  );
}

/** The link to the longest period, unless this is it. */
export const lookFurther = (page, params) =>
  params.days !== LONGEST &&
  h("a", { href: linkTo(page, { ...params, days: LONGEST }) }, `Look at the ${period({ days: LONGEST })}`);

export const noTraffic = (page, params, command) =>
  card(
    null,
    empty(
      `No traffic in the ${period(params)}`,
      `Send turns to POST /v1/events, or to the turns topic. “turnwatch ${command}” reads any period.`,
      lookFurther(page, params),
    ),
  );

export const damageNotice = (figures) =>
  figures?.damaged_records > 0 &&
  notice(
    "bad",
    `This leaves out ${counted(figures.damaged_records, "audit record")} with a bad signature. Run “turnwatch audit verify”.`,
  );

export const stillReading = () =>
  notice("info", "The audit is still being read, so this is not everything yet. It fills in by itself.");

export const tile = (title, value, detail) =>
  h("div.tile", h("span.muted", title), h("b", value), h("span.muted.small", detail));

export function tenantField(page, params, me) {
  const onchange = (event) => go(linkTo(page, { ...params, tenant: event.target.value.trim() }));
  return (
    !me.tenant && field("Tenant", h("input", { value: params.tenant, placeholder: "Every tenant", onchange }))
  );
}
