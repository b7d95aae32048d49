// Blurs text until a reviewer asks for it. Screen readers do not read it out until then either.

import { h } from "../dom.js";
import { hint } from "../keys.js";
import { preference } from "../preferences.js";
import { passage } from "./passage.js";

export class Veil {
  #lifted = new Set();
  #opened = new Map();
  #chosen = null; // for this page, over the preference
  severe = false;

  constructor(redraw) {
    this.redraw = redraw;
  }

  get isOn() {
    return (
      this.#chosen ?? (preference("blur") === "always" || (preference("blur") === "severe" && this.severe))
    );
  }

  /** `name` keeps it lifted when the page is drawn again. */
  over(name, content) {
    if (!this.isOn || this.#lifted.has(name)) return content;
    const lift = () => {
      this.#lifted.add(name);
      cover.replaceWith(content);
      content.tabIndex = -1;
      content.focus({ preventScroll: true });
    };
    const cover = h(
      "div.veil",
      h("div", { inert: true }, content),
      h("button", { "data-focus": `veil ${name}`, onclick: lift }, h("span", "Show text")),
    );
    return cover;
  }

  /** A passage that stays as far open as it was, with `remarks` after it. */
  text(name, words, quotes = [], ...remarks) {
    if (!this.#opened.has(name)) this.#opened.set(name, {});
    return this.over(name, h("div", passage(words, quotes, this.#opened.get(name)), remarks));
  }

  toggle() {
    const flip = () => {
      this.#chosen = !this.isOn;
      this.#lifted.clear();
      this.redraw();
    };
    return h(
      "button.quiet",
      { "data-key": "b", "data-focus": "veil", onclick: flip },
      this.isOn ? "Show all" : "Blur all",
      hint("b"),
    );
  }
}
