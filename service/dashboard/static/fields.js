// One field of a form: its control, and the way between what is typed there and the value in a spec.

import { element, hint, options } from "./dom.js";

/** Something that the user must change, at the control with this `id`. */
export class Mistake extends Error {
  constructor(id, message) {
    super(message);
    this.id = id;
  }
}

/** The attributes that tie a control to its place in the form's state, and to a mistake made there. */
export const wiring = (id, mistake) =>
  ({ "data-id": id, ...(mistake?.id === id && { "aria-invalid": "true", "aria-describedby": "mistake" }) });

export const complaint = (mistake) => element("span", { id: "mistake", class: "mistake", role: "alert" }, mistake.message);

export function control(field, value, mistake) {
  const own = { ...wiring(field.id, mistake), disabled: field.disabled, placeholder: field.placeholder, autocomplete: "off" };
  const input = {
    choice: () => element("select", own, options(field.choices, value)),
    flag: () => element("input", { ...own, type: "checkbox", checked: value }),
    json: () => element("textarea", { ...own, rows: 2, spellcheck: "false" }, value),
  }[field.control]?.() ?? element("input", { ...own, value });
  input.id = `field-${field.id}`;
  const label = element("label", { for: input.id }, field.label);
  return element(
    "div",
    { class: field.control === "flag" ? "field flag" : "field", "data-key": field.id },
    field.control === "flag" ? [input, label] : [label, input],
    field.hint && hint(field.hint),
    mistake?.id === field.id && complaint(mistake),
  );
}

export const single = (items) => (items.length === 1 ? items[0] : items);

/** From text such as "1-3, 12". Null if it is none. */
export function wholeNumbers(text) {
  const ranges = text.split(",").map((piece) => piece.match(/^\s*(\d{1,6})\s*(?:[-–]\s*(\d{1,6})\s*)?$/));
  if (ranges.some((range) => !range || Number(range[2]) < Number(range[1]))) return null;
  return [...new Set(ranges.flatMap(([, low, high = low]) => Array.from({ length: high - low + 1 }, (_, n) => Number(low) + n)))];
}

/** With commas between. A name that has a comma stands in double quotes. */
export const names = (text) =>
  [...text.matchAll(/\s*(?:"([^"]*)"\s*(?=,|$)|([^,]+))/g)].map(([, quoted, plain]) => quoted ?? plain.trim()).filter(Boolean);

function guesses(text) {
  const pairs = names(text).map((piece) => piece.split("=").map((part) => part.trim()));
  if (pairs.every((pair) => pair.length === 1)) return pairs.flat();
  if (pairs.some(([, guess]) => !guess || !Number.isFinite(Number(guess)))) return null;
  return Object.fromEntries(pairs.map(([name, guess]) => [name, Number(guess)]));
}

function number(text) {
  if (/^\d{16,}$/.test(text)) return text; // a float would lose digits of such a seed
  return Number.isFinite(Number(text)) ? Number(text) : null;
}

function json(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** For each kind of control: its reader, which gives null for text that it cannot read, and what to say then. */
const READERS = {
  number: [number, "Write a number, with a point for decimals."],
  sizes: [(text) => wholeNumbers(text) && single(wholeNumbers(text)), "Write a number such as 3, or a range such as 1-6."],
  guesses: [guesses, "Write a, b or, with a first guess for each, a=1, b=0.5."],
  json: [json, "This is not valid JSON."],
  names: [names],
};

/** The spec's value for what the control holds; undefined if it is blank. */
export function read(field, held) {
  if (field.control === "flag") return held;
  if (field.control === "choice") return held || undefined;
  const text = held.trim();
  if (!text && field.is_stated) throw new Mistake(field.id, "Fill this in.");
  if (!text) return undefined;
  if (field.choices?.some(([word]) => word === text)) return text; // such as "auto", in place of a number
  const [reader, advice] = READERS[field.control] ?? [String];
  const value = reader(text);
  if (value === null) throw new Mistake(field.id, advice);
  return value;
}

/** What the control must hold to give this value. */
export function written(field, value) {
  if (field.control === "flag") return Boolean(value);
  if (field.control === "json") return JSON.stringify(value);
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return Object.entries(value).map((pair) => pair.join("=")).join(", ");
  const isRange = value.length > 1 && value.every((own, n) => own === value[0] + n);
  return isRange ? `${value[0]}-${value.at(-1)}` : value.map((own) => (/,|^\s|\s$/.test(own) ? `"${own}"` : own)).join(", ");
}
