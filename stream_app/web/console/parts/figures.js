// What the pages of lists and figures have in common.

import { h } from "../dom.js";
import { go, linkTo } from "../links.js";
import { field, notice } from "./blocks.js";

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
