// Risk after each verdict, over the thresholds in force.

import { h, svg } from "../dom.js";
import { ACTIONS, RUNGS, fixed, spaced } from "../words.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 200, 28, 92, 10, 22];
const MOST_MARKS = 60;
const LABEL_GAP = 12;

const y = (score) => TOP + (1 - (score ?? 0)) * (HEIGHT - TOP - BOTTOM);

export function describePoint(point) {
  const turn = point.turn_index === null ? "Before any turn" : `Turn ${point.turn_index}`;
  const source = point.frozen_by
    ? `, frozen (${spaced(point.frozen_by)})`
    : point.outside
      ? ", from another classifier"
      : "";
  return `${turn}: ${point.score === null ? "no score" : fixed(point.score)}${source}. ${ACTIONS[point.action]}.`;
}

function thresholdLines(thresholds) {
  let below = Infinity;
  return Object.entries(RUNGS).map(([name, word]) => {
    const level = y(thresholds[name]);
    below = Math.min(level, below - LABEL_GAP);
    return svg(
      `g.threshold.${name}`,
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: level, y2: level }),
      svg("text", { x: WIDTH - RIGHT + 6, y: below + 4 }, `${word} ${fixed(thresholds[name])}`),
    );
  });
}

/** Of a long session, the highest of each stretch, and a frozen one if it has any. */
function worthMarking(points) {
  const size = Math.ceil(points.length / MOST_MARKS);
  const stretches = Object.values(Object.groupBy(points, ({ place }) => Math.floor(place / size)));
  return stretches.flatMap((stretch) => {
    const highest = stretch.reduce((a, b) => (b.score > a.score ? b : a));
    return [...new Set([highest, stretch.find((point) => point.frozen_by) ?? highest])];
  });
}

function mark(point, x, radius, onPick) {
  const [cx, cy] = [x(point.place), y(point.score)];
  const shape = point.frozen_by
    ? svg("rect.frozen", { x: cx - 4, y: cy - 4, width: 8, height: 8 })
    : point.outside
      ? svg("path.outside", { d: `M${cx} ${cy - 5}l5 9h-10z` })
      : svg("circle.scored", { cx, cy, r: radius });
  return svg(
    "g.point",
    { onclick: () => onPick(point) },
    svg("title", describePoint(point)),
    svg("circle.reach", { cx, cy, r: 9 }),
    shape,
  );
}

export function riskChart(risks, thresholds, onPick) {
  const points = risks.map((point, place) => ({ ...point, place }));
  const x = (place) => LEFT + 8 + (place / Math.max(1, points.length - 1)) * (WIDTH - LEFT - RIGHT - 16);
  const judged = points.filter((point) => point.score !== null && !point.outside);
  const line = judged.map((point) => `${x(point.place).toFixed(1)},${y(point.score).toFixed(1)}`).join(" ");
  const peak = points.reduce((a, b) => (b.score > a.score ? b : a), points[0]);
  const ticks = points.filter(({ place }) => place % Math.ceil(points.length / 7) === 0);
  const summary = peak
    ? `Risk by turn. Highest: ${describePoint(peak)} Latest: ${describePoint(points.at(-1))}`
    : "No scores yet.";
  const legend = [
    points.some((point) => point.frozen_by) && "□ frozen: the judge gave no verdict",
    points.some((point) => point.outside) && "▲ another classifier",
  ];
  return h(
    "figure",
    svg(
      "svg.chart",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
      [0, 0.5, 1].map((score) => svg("text.end", { x: LEFT - 6, y: y(score) + 4 }, String(score))),
      svg("path.axis", { d: `M${LEFT} ${TOP}V${y(0)}H${WIDTH - RIGHT}` }),
      ticks.map((point) =>
        svg("text.middle", { x: x(point.place), y: HEIGHT - 6 }, String(point.turn_index ?? "")),
      ),
      svg("text", { x: WIDTH - RIGHT + 12, y: HEIGHT - 6 }, "turn"),
      judged.length > 1 &&
        svg("polygon.area", {
          points: `${x(judged[0].place)},${y(0)} ${line} ${x(judged.at(-1).place)},${y(0)}`,
        }),
      thresholdLines(thresholds),
      svg("polyline.risk", { points: line }),
      worthMarking(points).map((point) => mark(point, x, points.length > MOST_MARKS ? 1.5 : 3.5, onPick)),
    ),
    legend.some(Boolean) &&
      h(
        "figcaption.row.muted",
        legend.map((words) => words && h("span", words)),
      ),
  );
}
