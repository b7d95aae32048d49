// Takes the next review: the most pressing one that this reviewer can still act on.

import { get, post } from "../api.js";
import { go, linkTo, reviewLink } from "../links.js";
import { secondsUntil } from "../time.js";

const LOOK_AT = 100;
const passed = new Set();

/** The filters that the queue was last seen with, which "next" keeps to. */
export const working = { filters: {} };

export const claimant = (review) =>
  review.claimed_by && secondsUntil(review.claimed_until) > 0 ? review.claimed_by : null;

export const hasApproved = (review, me) =>
  review.reviewers.some((name) => name.toLowerCase() === me.name.toLowerCase());

async function claim(review) {
  try {
    return await post(`reviews/${review.id}?turns=0`, { decision: "claim" });
  } catch (problem) {
    if (problem.status !== 409) throw problem;
    return null; // someone else was quicker
  }
}

/** Gives back the claim on `leaving`. Resolves to false if there is nothing to take. */
export async function openNext(me, leaving = null) {
  if (!leaving) passed.clear();
  else {
    passed.add(leaving.id);
    if (claimant(leaving) === me.name)
      await post(`reviews/${leaving.id}?turns=0`, { decision: "unclaim" }).catch(() => {}); // it lapses anyway
  }
  const { reviews } = await get("reviews", {
    ...working.filters,
    limit: Math.min(500, LOOK_AT + passed.size),
  });
  for (const review of reviews) {
    if (passed.has(review.id)) continue;
    const isFree = [null, me.name].includes(claimant(review)) && !hasApproved(review, me);
    if (!me.decides || (isFree && (await claim(review)))) {
      go(reviewLink(review));
      return true;
    }
  }
  if (leaving) go(linkTo("queue", working.filters));
  return false;
}
