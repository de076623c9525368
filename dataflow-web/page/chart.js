// Records a second, over time.

import { show, svg } from "./dom.js";
import { duration, short } from "./format.js";

const MARGIN = { left: 52, right: 22, top: 14, bottom: 28 };
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120];

/** The least of 1, 2 or 5 times a power of ten that is at least `value`. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

/** The multiples of `step` from `first` to `last`. */
function multiples(step, first, last) {
  const start = Math.ceil(first / step);
  return Array.from({ length: Math.floor(last / step) - start + 1 }, (_, index) => (start + index) * step);
}

/**
 * @param {SVGSVGElement} element
 * @param {number[]} times Seconds since the job began.
 * @param {{side: string, rates: number[]}[]} series
 */
export function drawChart(element, times, series) {
  const [right, bottom] = [element.clientWidth - MARGIN.right, element.clientHeight - MARGIN.bottom];
  if (times.length === 0) {
    return show(element, svg("text.empty", { x: element.clientWidth / 2, y: bottom / 2 }, "Measuring…"));
  }
  // A job that ended within a step has one rate for its whole life.
  if (times.length === 1) {
    return drawChart(element, [0, Math.max(times[0], 0.001)], series.map((each) => ({ ...each, rates: [each.rates[0], each.rates[0]] })));
  }
  const [first, last] = [times[0], times.at(-1)];
  const highest = Math.max(4, ...series.flatMap((each) => each.rates));
  const step = roundUp(highest / 4);
  const top = Math.ceil(highest / step) * step;
  const x = (time) => MARGIN.left + ((time - first) / (last - first)) * (right - MARGIN.left);
  const y = (rate) => bottom - (rate / top) * (bottom - MARGIN.top);
  const timeStep = TIME_STEPS.find((each) => (last - first) / each <= (right - MARGIN.left) / 80) ?? 300;
  show(
    element,
    multiples(step, 0, top).map((rate) => [
      svg("line.rule", { x1: MARGIN.left, x2: right, y1: y(rate), y2: y(rate) }),
      svg("text.rate", { x: MARGIN.left - 8, y: y(rate) + 4 }, short(rate)),
    ]),
    multiples(timeStep, first, last).map((time) =>
      svg("text.time", { x: x(time), y: bottom + 18 }, time ? duration(time).replace(".0 ", " ") : "0"),
    ),
    series.map(({ side, rates }) => {
      const line = `M${rates.map((rate, index) => `${x(times[index]).toFixed(1)},${y(rate).toFixed(1)}`).join("L")}`;
      return svg(`g.${side}`, {}, svg("path.area", { d: `${line}V${bottom}H${x(first)}z` }), svg("path.line", { d: line }));
    }),
  );
}
