// Building pages. Text only ever enters the document as text nodes, never as markup.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...nodes(children));
  return node;
}

/** Children may be nested lists, in which false, null and "" stand for nothing. */
const nodes = (children) => children.flat(Infinity)
  .filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : new Text(child)));

export const element = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Gives `parent` these children by changing only what differs, so that focus and selection stay.
 *  A child is matched by its `data-key`, or else by its turn among those of its tag. */
export function update(parent, ...children) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const present = Map.groupBy(parent.childNodes, keyOf);
  const wanted = nodes(children).map((node) => patched(present.get(keyOf(node))?.shift(), node));
  for (const node of [...present.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patched(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const { value, checked } = fresh;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const own of fresh.attributes) if (old.getAttribute(own.name) !== own.value) old.setAttribute(own.name, own.value);
  update(old, [...fresh.childNodes]);
  if (old.value !== value) old.value = value;
  if (old.checked !== checked) old.checked = checked;
  return old;
}

/** Shows a page's template, and returns its elements by their `data-part`. */
export function showPage(id, title) {
  const main = document.querySelector("main");
  main.replaceChildren(document.getElementById(id).content.cloneNode(true));
  document.title = `${title} · emservice`;
  return Object.fromEntries([...main.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

export function say(node, text) {
  update(node, text);
  node.hidden = !text;
}

/** Shows what went wrong, or with null clears it. Leaving a page ends its requests, which is no fault. */
export function report(error) {
  if (error?.name !== "AbortError") say(document.getElementById("problem"), error?.message);
}

/** A click handler that shows what goes wrong, and cannot be fired twice at once. */
export const action = (work) => async ({ currentTarget: control }) => {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  report(null);
  await work().catch(report);
  control.ariaBusy = null;
};

export const cell = (...content) => element("td", {}, content);
export const numberCell = (...content) => element("td", { class: "number" }, content);
export const hint = (...content) => element("span", { class: "hint" }, content);
export const badge = (kind, text = kind) => element("span", { class: `status ${kind}` }, text);

export const options = (choices, chosen) =>
  choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));

/** Its first column stays in view as the rest scrolls. `headings` are those of the columns after it. */
export function table(corner, headings, rows) {
  const head = [element("th", {}, corner), headings.map((text) => element("th", { class: "number" }, text))];
  return element("div", { class: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows)));
}
