// Single-key shortcuts. An element declares its own with `data-key`.
//
// One that also has `data-confirm` is only armed by its key, and pressed by Enter. And once a key is no
// shortcut, nothing is one until the typing stops. Otherwise a comment typed outside its box could approve
// a payment.

import { h } from "./dom.js";
import { preference } from "./preferences.js";

export const SHORTCUTS = [
  ["n", "Claim and open the next review"],
  ["j k", "Move down and up the queue"],
  ["c", "Claim, or give the claim back"],
  ["a", "Approve or release, then Enter"],
  ["r", "Reject or terminate, then Enter"],
  ["t", "Restrict tools, then Enter"],
  ["1 2 3", "Label as harmful, harmless or unsure"],
  ["e", "Edit the arguments or the answer"],
  ["m", "Write a comment; Esc leaves the box"],
  ["b", "Show or blur all text"],
  ["q", "Go to the queue"],
  ["/", "Search sessions"],
  ["?", "Keys and settings"],
];

const TYPING = "textarea, select, input:not([type=radio], [type=checkbox], [type=range])";
const KEYS = SHORTCUTS.flatMap(([keys]) => keys.split(" "));
const PAUSE_MS = 1200;

let isArmed = false; // still so if a live update has taken the button away
let proseUntil = 0;

export const hint = (key) => h("kbd", { "aria-hidden": "true" }, key);

function disarm() {
  const armed = document.querySelector(".armed");
  armed?.classList.remove("armed");
  isArmed = false;
  return armed;
}

function move(step) {
  const links = [...document.querySelectorAll("tbody a.row-link")];
  links[Math.max(0, Math.min(links.length - 1, links.indexOf(document.activeElement) + step))]?.focus();
}

function press(target) {
  if (target.matches(TYPING)) target.focus();
  else if (!("confirm" in target.dataset)) target.click();
  else {
    target.classList.add("armed");
    isArmed = true;
    target.scrollIntoView({ block: "nearest" });
    dispatchEvent(
      new CustomEvent("announce", { detail: `Press Enter to confirm: ${target.firstChild.textContent}` }),
    );
  }
}

/** Its spaces and its Enter would also press whichever button has the focus. */
function isProse({ key, timeStamp }, wasArmed) {
  const goesOn = timeStamp < proseUntil;
  const begins = key === " " ? wasArmed : !KEYS.includes(key);
  if (key.length === 1 && (goesOn || begins)) proseUntil = timeStamp + PAUSE_MS;
  else if (["Enter", "Escape", "Tab"].includes(key)) proseUntil = 0;
  return key === "Enter" ? goesOn : key.length === 1 && timeStamp < proseUntil;
}

addEventListener("pointerdown", disarm);
addEventListener("keydown", (event) => {
  if (event.repeat && !"jk".includes(event.key)) return;
  const [wasArmed, armed] = [isArmed, disarm()];
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches(TYPING)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (preference("keys") === "off") return;
  if (isProse(event, wasArmed)) return event.preventDefault();
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]:not(:disabled)`);
  if (wasArmed && event.key === "Enter") armed?.click();
  else if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (target) press(target);
  else return;
  event.preventDefault();
});
