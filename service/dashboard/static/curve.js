// The log-likelihood curve, drawn here so that it can grow as the job runs.

import { fixed } from "./dom.js";

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** About `count` round values from `low` to `high`, and how many decimals they need. */
function ticks(low, high, count, smallest) {
  const rough = Math.max((high - low) / count, smallest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return [Array.from({ length }, (_, n) => (first + n) * step), Math.max(0, -Math.floor(Math.log10(step)))];
}

/** `points` are pairs of iteration and log-likelihood. */
export function drawCurve(svg, points) {
  const { width, height } = svg.getBoundingClientRect();
  if (!points.length || !width) return;
  const stride = Math.ceil(points.length / 2000);
  points = points.filter((_, n) => n < 100 || n % stride === 0 || n === points.length - 1);
  const values = points.map(([, value]) => value);
  const margin = Math.max(0.06 * (Math.max(...values) - Math.min(...values)), 0.001, 1e-12 * Math.abs(values[0]));
  const [low, high] = [Math.min(...values) - margin, Math.max(...values) + margin];
  const last = Math.max(points.at(-1)[0], 1);
  const [levels, decimals] = ticks(low, high, 6, 0);
  const left = 14 + 7 * Math.max(...levels.map((level) => fixed(level, decimals).length));
  const x = (iteration) => left + ((width - left - 22) * iteration) / last;
  const y = (value) => 8 + ((height - 50) * (high - value)) / (high - low);
  const label = (text, at) => shape("text", { "text-anchor": "middle", ...at }, text);
  svg.replaceChildren(
    ...levels.flatMap((level) => [
      shape("line", { x1: left, x2: x(last), y1: y(level), y2: y(level) }),
      label(fixed(level, decimals), { x: left - 8, y: y(level) + 4, "text-anchor": "end" }),
    ]),
    ...ticks(0, last, width / 90, 1)[0].map((n) => label(fixed(n, 0), { x: x(n), y: height - 23 })),
    label("iteration", { x: x(last / 2), y: height - 4 }),
    shape("polyline", { points: points.map(([n, value]) => `${x(n).toFixed(1)},${y(value).toFixed(1)}`).join(" ") }),
    shape("circle", { cx: x(points.at(-1)[0]), cy: y(values.at(-1)), r: 3.5 }),
  );
}
