// Numbers, times and names as people read them.

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const styles = []; // by decimals, since making one is slow

export function fixed(value, decimals = 2) {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  styles[decimals] ??= new Intl.NumberFormat("en", { ...digits, signDisplay: "negative" });
  return value == null ? "–" : styles[decimals].format(value);
}

/** The power of ten of a number's last digit, when it has so many significant ones. */
export const lastPlace = (value, digits) => Math.floor(Math.log10(Math.abs(value))) - digits + 1;

/** With its digits down to the power of ten `place`, as far as a float has them. */
export function rounded(value, place) {
  if (!value) return fixed(value, 0);
  const size = Math.abs(value);
  place = Math.max(place, lastPlace(value, 16));
  if (size >= 1e15 || (size < 1e-4 && place < -7)) {
    return size < 10 ** place ? "0" : value.toExponential(lastPlace(value, 1) - place);
  }
  return fixed(value, Math.max(0, -place));
}

export const significant = (value, digits) => rounded(value, lastPlace(value, digits));

/** The place of the last digit at which the closest two of these values differ clearly. */
export function placeThatTellsApart(values) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  const gaps = sorted.slice(1).map((value, n) => value - sorted[n]);
  return Math.min(...gaps.filter((gap, n) => gap > 1e-13 * Math.abs(sorted[n])).map((gap) => lastPlace(gap, 2)));
}

export function probability(value, decimals = 4) {
  const step = 10 ** -decimals;
  if (value > 0 && value < step / 2) return `< ${fixed(step, decimals)}`;
  return value < 1 && value > 1 - step / 2 ? `> ${fixed(1 - step, decimals)}` : fixed(value, decimals);
}

/** By the workers' own count, which knows neither of downtime nor of the browser's clock. */
export function took({ spent_seconds: seconds }) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

const dates = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
export const when = (time) => dates.format(new Date(time));

export function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 16).join("")}…${letters.slice(-15).join("")}` : text;
}

/** A name that shows nothing would leave no link to click. */
export const jobName = ({ name, id }) => (/[^\s\p{C}\p{DI}]/u.test(name ?? "") ? shortened(name.trim(), 80) : id);

export function modelName({ type, switching }, { models }) {
  const regime = { markov: "Markov", panel: "panel" }[switching?.type ?? switching];
  return [models[type]?.title ?? type, regime].filter(Boolean).join(", ");
}

/** What a model's size counts. */
export const sizeNoun = (model) => ("states" in model ? "state" : "component");

export const componentName = ({ labels }, k) => (k < labels?.length ? `${k}: ${labels[k]}` : `component ${k}`);
