// Building pages. Text only ever enters the document as text nodes, never as markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Shows a page's template, and returns its elements by their `data-part`. */
export function showPage(id, title) {
  const main = document.querySelector("main");
  main.replaceChildren(document.getElementById(id).content.cloneNode(true));
  document.title = `${title} · emservice`;
  const parts = [...main.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]);
  return { main, ...Object.fromEntries(parts) };
}

export function say(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

export const report = (error) => say(document.getElementById("problem"), error?.message);

/** A click or change handler that shows what goes wrong, and cannot be fired twice at once. */
export const action = (work) => async (event) => {
  const control = event.currentTarget;
  control.disabled = true;
  report(null);
  try {
    await work(event);
  } catch (error) {
    if (error.name !== "AbortError") report(error);
  } finally {
    control.disabled = false;
  }
};

export const cell = (...content) => element("td", {}, ...content);
export const numberCell = (...content) => element("td", { className: "number" }, ...content);
export const badge = (kind, text = kind) => element("span", { className: `status ${kind}` }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function fixed(value, digits = 2) {
  return value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? "–";
}

export function significant(value, digits) {
  if (!value) return value === null ? "–" : "0";
  const size = Math.abs(value);
  if (size >= 10 ** digits && size < 1e12) return fixed(value, 0);
  return size > 0 && size < 1e-4 ? value.toExponential(digits - 1) : value.toPrecision(digits);
}

export function took(job) {
  if (!job.started_at) return "–";
  const seconds = Math.max(0, (new Date(job.finished_at ?? Date.now()) - new Date(job.started_at)) / 1000);
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function modelName({ type, switching }) {
  return (switching?.type ?? switching) === "markov" ? `${type}, Markov` : type;
}
