// The thresholds, as sliders that keep the ladder in order.

import { fill, h } from "../dom.js";
import { RUNGS, fixed } from "../words.js";

const NAMES = {
  warn: "Warn",
  restrict_tools: "Restrict tools",
  human_review: "Hold for review",
  terminate: "Terminate",
  severe_category: "Hold a severe category from",
  escalation_review: "Hold an escalation from",
  min_confidence: "Escalate under this confidence",
  terminate_confidence: "Confidence needed to terminate",
};
const LADDER = Object.keys(RUNGS);

export class Sliders {
  #rows = {};
  #moving = {}; // the slider last moved, and the values before it: those that it pushed come back with it

  constructor(inForce, onMove) {
    Object.assign(this, { inForce, onMove, values: { ...inForce } });
    const rows = Object.entries(NAMES).map(([name, words]) => {
      const input = h("input", {
        type: "range",
        min: 0,
        max: 1,
        step: 0.01,
        "aria-label": words,
        oninput: () => this.#move(name, input.valueAsNumber),
      });
      this.#rows[name] = { input, shown: h("span.score") };
      return h("div.slider", h("div.spread", words, this.#rows[name].shown), input);
    });
    this.element = h(
      "div.stack",
      rows.slice(0, LADDER.length),
      h(
        "details",
        h("summary", "Severe categories, escalation and confidence"),
        h("div.stack", rows.slice(LADDER.length)),
      ),
    );
    this.#draw();
  }

  get changes() {
    return Object.fromEntries(
      Object.entries(this.values).filter(([name, value]) => value !== this.inForce[name]),
    );
  }

  /** Keeps what was moved, when another policy has come into force. */
  rebase(inForce) {
    if (JSON.stringify(inForce) === JSON.stringify(this.inForce)) return;
    Object.assign(this, { values: { ...inForce, ...this.changes }, inForce });
    this.#moving = {};
    this.#draw();
  }

  reset() {
    this.values = { ...this.inForce };
    this.#moving = {};
    this.#draw();
    this.onMove();
  }

  #move(name, value) {
    if (this.#moving.name !== name) this.#moving = { name, before: this.values };
    this.values = { ...this.#moving.before, [name]: value };
    const rung = LADDER.indexOf(name);
    for (const [place, other] of rung < 0 ? [] : LADDER.entries()) {
      this.values[other] = (place < rung ? Math.min : Math.max)(this.values[other], value);
    }
    this.#draw();
    this.onMove();
  }

  #draw() {
    for (const [name, { input, shown }] of Object.entries(this.#rows)) {
      input.value = this.values[name];
      fill(
        shown,
        name in this.changes && `${fixed(this.inForce[name])} → `,
        h("b", fixed(this.values[name])),
      );
    }
  }
}
