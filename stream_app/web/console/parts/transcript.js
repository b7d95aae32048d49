// A session's turns, a stretch at a time, with the evidence marked.

import { fill, h } from "../dom.js";
import { counted, fixed, number, spaced, titled } from "../words.js";
import { badge } from "./badges.js";
import { attempt, empty } from "./blocks.js";
import { isQuoted } from "./passage.js";

export const TURNS_AT_ONCE = 100;

export class Transcript {
  #list = h("ol.turns", { tabindex: 0, "aria-label": "Turns" });
  #head = h("div.spread");
  #problem = h("div");
  element = h("section.card.transcript", this.#head, this.#problem, this.#list);

  /** `turnTo(start)` loads the turns from that position, or the newest if it is null. */
  constructor(veil, turnTo) {
    Object.assign(this, { veil, turnTo });
  }

  draw(timeline, evidence) {
    const { turns, turn_count: count } = (this.timeline = timeline);
    const [first, next] = [turns[0]?.position ?? 0, (turns.at(-1)?.position ?? -1) + 1];
    const list = this.#list;
    const [top, wasAtEnd] = [list.scrollTop, list.scrollTop + list.clientHeight >= list.scrollHeight - 8];
    const range =
      turns.length < count
        ? `${number(first + 1)}–${number(next)} of ${counted(count, "turn")}`
        : counted(count, "turn");
    fill(this.#head, h("h2", "Transcript ", h("span.muted", range)), count > 0 && this.veil.toggle());
    const risks = Map.groupBy(timeline.risks, (point) => point.position);
    fill(
      list,
      !count &&
        h(
          "li",
          empty(
            "No text is stored",
            timeline.lost_turns
              ? "It was erased, or has expired. The scores and decisions remain."
              : "This session has had no turns.",
          ),
        ),
      count > 0 &&
        !first &&
        timeline.lost_turns > 0 &&
        h("li.gap", `${counted(timeline.lost_turns, "earlier turn")} erased or expired`),
      first > 0 && this.#pager(`Show earlier turns (${number(first)})`, first - 1),
      turns.map((turn) =>
        this.#turn(
          turn,
          risks.get(turn.position) ?? [],
          evidence.filter((cited) => cited.turn_index === turn.index),
        ),
      ),
      next < count && this.#pager(`Show later turns (${number(count - next)})`, next),
    );
    list.scrollTop = wasAtEnd ? list.scrollHeight : top;
  }

  async reveal(position) {
    const find = () => this.#list.querySelector(`[data-position="${position}"]`);
    if (!find()) {
      const isEarlier = position === this.timeline.turns[0].position - 1;
      await this.turnTo(isEarlier ? Math.max(0, position + 1 - TURNS_AT_ONCE) : position);
    }
    if (!find()) await this.turnTo(position); // very long turns filled the stretch before it
    find()?.scrollIntoView({ block: "nearest" });
    find()?.focus({ preventScroll: true });
  }

  jump = (position) => attempt(this.#problem, () => this.reveal(position))();

  #pager(words, position) {
    return h("li.pager", h("button", { onclick: () => this.jump(position) }, words));
  }

  #turn(turn, points, cited) {
    const [judged, outside] = [false, true].map((wanted) =>
      points.findLast((point) => point.outside === wanted),
    );
    const scores = [
      outside && `outside score ${fixed(outside.score)}`,
      judged && `risk ${fixed(judged.score)}`,
    ];
    const quotes = cited.map((each) => each.evidence).filter(Boolean);
    const described = quotes.filter((quote) => !isQuoted(turn.text, quote));
    const remarks = described.map((words) => h("p.remark", "The judge: ", words));
    return [
      turn.gap > 0 && h("li.gap", `${counted(turn.gap, "message")} never arrived`),
      h(
        `li.turn.${turn.role}${cited.length ? ".cited" : ""}`,
        { tabindex: -1, "data-position": turn.position, "data-focus": `turn ${turn.position}` },
        h(
          "div.turn-head",
          h("b", titled(turn.role)),
          h("span.muted", `turn ${turn.index}`),
          turn.revision && badge("info", `Revision of turn ${turn.index}`, "✎"),
          cited.map((each) => badge("warning", `Evidence ${fixed(each.risk_contribution)}`, "⚑")),
          judged?.frozen_by && badge("info", `Frozen: ${spaced(judged.frozen_by)}`, "□"),
          points.length > 0 && h("span.score", scores.filter(Boolean).join(" · ")),
        ),
        this.veil.text(`turn ${turn.seq} ${turn.position}`, turn.text, quotes, remarks),
      ),
    ];
  }
}
