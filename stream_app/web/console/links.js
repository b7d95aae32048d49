// The console's own addresses.

import { query } from "./api.js";

export const linkTo = (page, params = {}) => `#/${page}${query(params)}`;

export const reviewLink = (review) => linkTo("review", { id: review.id });

export const sessionLink = ({ session_id, tenant }) => linkTo("session", { session_id, tenant });

export function go(link) {
  if (location.hash === link) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = link;
}
