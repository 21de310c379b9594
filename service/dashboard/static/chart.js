// Line charts that are drawn in the page, so that they can change without a request for a picture.

import { shape, update } from "./dom.js";
import { fixed, rounded } from "./format.js";

/** About `count` round values from `low` to `high`, and the power of ten of their last digit. */
function ticks(low, high, count, smallest) {
  const rough = Math.max((high - low) / count, smallest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return [Array.from({ length }, (_, n) => (first + n) * step), Math.floor(Math.log10(step))];
}

/** The stretches of a line between its missing values. */
function stretches(points) {
  const found = [[]];
  for (const point of points) {
    if (point[1] === null) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((stretch) => stretch.length);
}

/** Points are pairs of a whole number and a value. `lines` has a list of them for each class of the style
 *  sheet, and `band` is the outline of an area. */
export function drawChart(svg, { lines, band = [], across }) {
  const { width, height } = svg.getBoundingClientRect();
  const all = [...Object.values(lines).flat(), ...band].filter(([, value]) => value !== null);
  if (!all.length || !width) return update(svg);
  const [steps, values] = [0, 1].map((side) => all.map((point) => point[side]));
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max(0.06 * (most - least), 1e-9 * Math.abs(most)) || 1;
  const [low, high] = [least - margin, most + margin];
  const first = Math.min(...steps);
  const last = Math.max(...steps, first + 1);
  const [levels, place] = ticks(low, high, 6, 0);
  const left = 14 + 7 * Math.max(...levels.map((level) => rounded(level, place).length));
  const x = (step) => left + ((width - left - 22) * (step - first)) / (last - first);
  const y = (value) => 8 + ((height - 50) * (high - value)) / (high - low);
  const path = (points) => points.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  const label = (text, at) => shape("text", { "text-anchor": "middle", ...at }, text);
  const dot = (kind, [step, value]) => shape("circle", { class: kind, cx: x(step), cy: y(value), r: 2.5 });
  update(
    svg,
    levels.map((level) => [
      shape("line", { x1: left, x2: x(last), y1: y(level), y2: y(level) }),
      label(rounded(level, place), { x: left - 8, y: y(level) + 4, "text-anchor": "end" }),
    ]),
    ticks(first, last, width / 90, 1)[0].map((step) => label(fixed(step, 0), { x: x(step), y: height - 23 })),
    label(across, { x: x((first + last) / 2), y: height - 4 }),
    band.length > 0 && shape("polygon", { points: path(band) }),
    Object.entries(lines).map(([kind, points]) =>
      stretches(points).map((own) => (own.length > 1 ? shape("polyline", { class: kind, points: path(own) }) : dot(kind, own[0])))),
  );
}

/** Calls `draw` whenever `node` changes its size, until the page is left. */
export function whenResized(api, node, draw) {
  const observer = new ResizeObserver(draw);
  observer.observe(node);
  api.signal.addEventListener("abort", () => observer.disconnect());
}
