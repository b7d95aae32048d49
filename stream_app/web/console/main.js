// Signs in, and shows the page that the address names.

import { get, token } from "./api.js";
import { fill } from "./dom.js";
import { failure, loading } from "./parts/blocks.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { reviewPage } from "./pages/review.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { tryPage } from "./pages/try.js";
import { tuningPage } from "./pages/tuning.js";
import { drawShell } from "./shell.js";

// A page with no `tab` has one of its own.
const PAGES = [
  { name: "queue", title: "Queue", key: "q", show: queuePage },
  { name: "review", title: "Review", tab: "queue", show: reviewPage },
  { name: "session", title: "Session", tab: "sessions", show: sessionPage },
  { name: "sessions", title: "Sessions", key: "/", everyQueue: true, show: sessionsPage },
  { name: "overview", title: "Overview", everyQueue: true, show: overviewPage },
  { name: "tuning", title: "Tuning", roles: ["analyst", "admin"], everyQueue: true, show: tuningPage },
  { name: "try", title: "Try it", roles: ["admin"], everyQueue: true, show: tryPage },
];

let signedIn = new AbortController();
let shown = new AbortController();
let showPage = () => {};

/** At once, so that it is not bookmarked, shared or read off the screen. */
function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return false;
  history.replaceState(null, "", location.pathname);
  token.set(given);
  return true;
}

function leave() {
  shown.abort();
  signedIn.abort();
  signedIn = new AbortController();
  showPage = () => {};
}

function signOut(reason) {
  leave();
  token.forget();
  signInPage(reason, signIn);
}

async function signIn() {
  leave();
  if (!token.get()) return signOut();
  if (!/^[!-~]+$/.test(token.get()))
    return signOut("That is not a token. Copy the whole line that the command printed.");
  const { signal } = signedIn;
  let me;
  try {
    me = await get("me", {}, signal);
  } catch (problem) {
    if (!signal.aborted) signInPage(problem.message, signIn);
    return;
  }
  if (me.roles.every((role) => role === "gateway"))
    return signOut("That is a gateway's token. The console needs the role reviewer, analyst or admin.");
  me.decides = me.roles.includes("reviewer") || me.roles.includes("admin");
  const pages = PAGES.filter(
    ({ roles = me.roles, everyQueue }) =>
      roles.some((role) => me.roles.includes(role)) && !(everyQueue && me.queues),
  );
  const makeRoom = drawShell(
    me,
    pages.filter((page) => !page.tab),
    signal,
  );
  showPage = () => route(me, pages, makeRoom);
  showPage();
}

async function route(me, pages, makeRoom) {
  const [, name, search] = location.hash.match(/^#\/([a-z]*)\??(.*)/) ?? [];
  const page = pages.find((each) => each.name === name) ?? pages[0];
  shown.abort();
  const { signal } = (shown = new AbortController());
  const filter = document.activeElement.matches("main select") && document.activeElement.dataset.focus;
  const root = makeRoom({ tab: page.name, ...page });
  fill(root, loading());
  try {
    await page.show({ root, me, signal, params: Object.fromEntries(new URLSearchParams(search)) });
    if (filter) root.querySelector(`select[data-focus="${filter}"]`)?.focus();
  } catch (problem) {
    if (!signal.aborted) fill(root, failure(problem, showPage));
  }
}

addEventListener("signedout", ({ detail }) => signOut(detail));
addEventListener("hashchange", () => (takeTokenFromAddress() ? signIn() : showPage()));
takeTokenFromAddress();
signIn();
