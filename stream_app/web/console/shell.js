// What surrounds every page: navigation, who is signed in, and the warnings that hold everywhere.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { SHORTCUTS } from "./keys.js";
import { linkTo } from "./links.js";
import { keepFresh, whenChanged } from "./live.js";
import { field, notice, select, shadowBanner } from "./parts/blocks.js";
import { CHOICES, prefer, preference } from "./preferences.js";

const POLICY_EVERY_MS = 5000; // a policy can be applied while the page is open
const SHADOW = {
  all: "Nothing is enforced. Every turn, tool call and answer goes through, whatever is decided here.",
  some: "Some sessions are only watched: nothing is enforced in those marked Shadow.",
};

export const brand = () =>
  h("span.brand", h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 }), "Turnwatch");

function settings() {
  const choices = Object.entries(CHOICES).map(([name, { label, options }]) =>
    field(
      label,
      select(options, preference(name), (value) => prefer(name, value)),
    ),
  );
  const keys = SHORTCUTS.map(([keys, does]) => [
    h(
      "dt",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
    h("dd", does),
  ]);
  const dialog = h(
    "dialog",
    { "aria-label": "Keys and settings" },
    h("div.spread", h("h2", "Keys and settings"), h("button", { onclick: () => dialog.close() }, "Close")),
    h("div.row", choices),
    h("dl.shortcuts", keys),
  );
  return dialog;
}

/** Returns the function that makes room for a page. */
export function drawShell(me, tabs, signal) {
  const [dialog, main, stale, spoken] = [
    settings(),
    h("main", { tabindex: -1 }),
    h("div.stale"),
    h("div.unseen", { role: "status" }),
  ];
  const links = tabs.map(({ name, title, key }) =>
    h("a", { href: linkTo(name), "data-key": key, "data-page": name }, title),
  );
  const banner = h("div.pinned");
  const drawBanner = whenChanged((shadow) => fill(banner, SHADOW[shadow] && shadowBanner(SHADOW[shadow])));
  drawBanner(me.shadow);
  keepFresh(signal, async () => drawBanner((await get("me", {}, signal)).shadow), POLICY_EVERY_MS);
  const signOut = () => dispatchEvent(new CustomEvent("signedout"));
  fill(
    document.body,
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h(
      "header.top",
      brand(),
      h("nav", { "aria-label": "Pages" }, links),
      h(
        "div.account",
        h(
          "span.who",
          h("b", me.name),
          h("span.muted", [me.roles.join(", "), me.tenant].filter(Boolean).join(" · ")),
        ),
        h("button.quiet", { "data-key": "?", onclick: () => dialog.showModal() }, "Keys and settings"),
        h("button.quiet", { onclick: signOut }, "Sign out"),
      ),
    ),
    banner,
    stale,
    main,
    dialog,
    spoken,
  );

  const failing = new Map();
  const showFreshness = ({ detail: { refresh, problem } }) => {
    if (failing.get(refresh)?.message === problem?.message) return;
    if (problem) failing.set(refresh, problem);
    else failing.delete(refresh);
    const [first] = failing.values();
    fill(
      stale,
      first && notice("bad", h("b", "This page is out of date. "), first.message, " It keeps trying."),
    );
  };
  addEventListener("freshness", showFreshness, { signal });
  addEventListener("announce", ({ detail }) => fill(spoken, detail), { signal });

  return ({ tab, title }) => {
    document.title = `${title} · Turnwatch`;
    for (const link of links) link.ariaCurrent = link.dataset.page === tab ? "page" : null;
    const root = h("div.page");
    fill(main, root);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    return root;
  };
}
