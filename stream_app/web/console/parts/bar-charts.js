// The overview's and the tuning page's charts.

import { h, svg } from "../dom.js";
import { ACTIONS, RUNGS, counted, fixed, number } from "../words.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [180, 44, 12, 22];
const FLOOR = HEIGHT - BOTTOM;

const chartWidth = () => Math.min(720, innerWidth - 60);
const short = new Intl.NumberFormat("en", { notation: "compact" }).format;
const STEP_NAMES = {
  hour: new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  day: new Intl.DateTimeFormat([], { month: "short", day: "numeric", timeZone: "UTC" }),
};

function frame(width, label, most, ...marks) {
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
    svg("path.axis", { d: `M${LEFT} ${TOP}V${FLOOR}H${width}` }),
    svg("text.end", { x: LEFT - 6, y: TOP + 8 }, short(most)),
    svg("text.end", { x: LEFT - 6, y: FLOOR }, "0"),
    marks,
  );
}

export function trafficChart(steps, unit) {
  const width = chartWidth();
  const [most, step] = [Math.max(1, ...steps.map((each) => each.decisions)), (width - LEFT) / steps.length];
  const bars = steps.map(({ start, decisions, actions }, place) => {
    const name = STEP_NAMES[unit].format(new Date(start));
    const bar = (look, count) => {
      const height = count && Math.max(1, ((FLOOR - TOP) * count) / most);
      return svg(`rect.${look}`, { x: LEFT + place * step + 2, y: FLOOR - height, width: step - 3, height });
    };
    const detail = Object.entries(actions).map(([action, count]) => `${ACTIONS[action]} ${number(count)}`);
    return svg(
      "g",
      svg("title", [`${name}: ${counted(decisions, "decision")}`, ...detail].join("\n")),
      bar("light-bar", decisions),
      bar("bar", decisions - (actions.continue ?? 0)),
      place % Math.floor(steps.length / 4) === 1 &&
        svg("text.middle", { x: LEFT + (place + 0.5) * step, y: HEIGHT - 6 }, name),
    );
  });
  return h(
    "figure",
    frame(width, `Decisions by ${unit}, ${number(most)} at most`, most, bars),
    h("figcaption.row.muted", h("span.swatch.light", "Continue"), h("span.swatch", "Warn or stricter")),
  );
}

/** On a log scale, or the harmless majority would flatten the scores near the thresholds. */
export function scoreChart(bins, thresholds) {
  const width = chartWidth();
  const [most, span] = [Math.max(1, ...bins), width - LEFT - 8];
  const bars = bins.map((count, place) => {
    const height = ((FLOOR - TOP) * Math.log1p(count)) / Math.log1p(most);
    const range = `${fixed(place / bins.length)} to ${fixed((place + 1) / bins.length)}`;
    const box = {
      x: LEFT + (span * place) / bins.length + 1,
      y: FLOOR - height,
      width: span / bins.length - 2,
      height,
    };
    return svg("rect.light-bar", box, svg("title", `${range}: ${counted(count, "verdict")}`));
  });
  const lines = Object.entries(RUNGS).map(([name, word], place) => {
    const [x, isLeft] = [LEFT + span * thresholds[name], thresholds[name] > 0.25];
    const top = TOP + 13 * (isLeft ? 3 - place : place); // so that no line crosses another's name
    return svg(
      `g.threshold.${name}`,
      svg("line", { x1: x, x2: x, y1: top, y2: FLOOR }),
      svg(isLeft ? "text.end" : "text", { x: x + (isLeft ? -4 : 4), y: top + 8 }, word),
    );
  });
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((score) =>
    svg("text.middle", { x: LEFT + span * score, y: HEIGHT - 6 }, String(score)),
  );
  return h(
    "figure",
    frame(width, "Verdicts by score, with the thresholds", most, bars, lines, ticks),
    h("figcaption.muted", "Verdicts by score, on a log scale"),
  );
}
