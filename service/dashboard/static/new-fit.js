// The form that uploads a file and submits a fit.

import { action, cell, counted, element, fixed, numberCell, say, showPage, when } from "./dom.js";
import { chosenFamily, jobSpec, suggestedUses, usesFor } from "./spec.js";

const SMALL_CELLS = 100000; // standard errors of a larger fit can take long, so they are asked for

/** The size of a dataset, and the reader's choices where the store has them. */
function sizeAndChoices({ rows, columns, reading }) {
  const size = `${counted(rows, "row")}, ${counted(columns.length, "column")}`;
  if (!reading) return size;
  const chosen = ["sheet", "encoding", "separator", "decimal", "header"].filter((name) => reading[name]);
  return [`${size}. Read as ${reading.format}`, ...chosen.map((name) => `${name} ${JSON.stringify(reading[name])}`)].join(", ");
}

const offer = (select, choices, text) =>
  select.replaceChildren(...choices.map(([value, about]) => element("option", { value }, text(value, about))));

/** Every choice of a model comes from the service. */
function offerChoices(fields, { families, switchings, variants }) {
  offer(fields.type, Object.entries(families), (_, { title, purpose }) => `${title}: ${purpose}`);
  offer(fields.switching, Object.entries(switchings), (_, purpose) => purpose);
  offer(fields.family, Object.entries(variants), (name) => name);
}

/** Those of the chosen family. The user's choice stays, if that family has it. */
function offerCovariances(fields, { families, covariances }) {
  const [names, before] = [families[fields.type.value].covariances, fields.covariance.value];
  offer(fields.covariance, names.map((name) => [name, covariances[name]]), (name, about) => `${name}: ${about}`);
  if (!names.includes("auto")) fields.covariance.append(element("option", { value: names.join() }, "choose the best"));
  if ([...fields.covariance.options].some(({ value }) => value === before)) fields.covariance.value = before;
}

export async function newFitPage(api) {
  const catalogue = await api.json("../static/catalogue.json");
  const page = showPage("new-page", "New fit");
  const form = page.main.querySelector("form");
  const fields = form.elements;
  const settings = [...form.querySelectorAll("[data-reading]")];
  offerChoices(fields, catalogue);
  let dataset;
  let choices = 0; // of a file or an earlier upload, so that a slow upload cannot replace a later choice
  let controls = [];

  function showFields() {
    const family = chosenFamily(catalogue, fields);
    for (const node of form.querySelectorAll("[data-for]")) node.hidden = !family.has(node.dataset.for);
  }

  function showColumns() {
    offerCovariances(fields, catalogue);
    const family = chosenFamily(catalogue, fields);
    const uses = usesFor(family);
    const suggested = suggestedUses(family, dataset.columns, dataset.rows);
    controls = dataset.columns.map((column, n) => {
      const options = Object.entries(uses).map(([value, text]) => element("option", { value }, text));
      const use = element("select", { ariaLabel: `Use of ${column.name}` }, ...options);
      const before = controls[n];
      use.value = before?.chosen && before.use.value in uses ? before.use.value : suggested[n];
      const lags = element("input", { type: "number", min: 0, placeholder: "0", ariaLabel: `Lags of ${column.name}` });
      const control = { column, use, lags, chosen: before?.chosen };
      use.onchange = () => (control.chosen = true);
      return control;
    });
    page.columns.replaceChildren(
      ...controls.map(({ column, use, lags }) =>
        element("tr", {}, cell(column.name), cell(column.kind), numberCell(fixed(column.missing, 0)), cell(use), family.has("lags") ? cell(lags) : ""),
      ),
    );
    showFields();
  }

  function useDataset(chosen) {
    dataset = chosen;
    controls = [];
    page.details.hidden = !dataset;
    say(page.refusal, null);
    page.insist.hidden = true;
    fields.insist.checked = false;
    choices += 1;
    say(page.loaded, dataset && sizeAndChoices(dataset));
    const notices = dataset?.reading?.notices ?? [];
    page.notices.replaceChildren(...notices.map(({ message }) => element("li", {}, message)));
    page.notices.hidden = !notices.length;
    if (!dataset) return;
    fields.job.value = dataset.name ?? "";
    fields.standard_errors.checked = dataset.rows * dataset.columns.length <= SMALL_CELLS && dataset.columns.length <= 20;
    if (dataset.columns.every((column) => column.kind === "text")) {
      fields.type.value = Object.keys(catalogue.families).find((type) => catalogue.families[type].column_kinds.includes("text"));
    }
    showColumns();
  }

  const upload = action(async () => {
    const [file] = fields.file.files;
    if (!file) return;
    useDataset(null);
    fields.dataset.value = "";
    const choice = choices;
    page.sheet.hidden = !/\.(xls.?|ods)$/i.test(file.name);
    say(page.loaded, `Uploading ${file.name}…`);
    const how = settings.filter(({ value }) => value).map(({ name, value }) => [name, value]);
    const query = new URLSearchParams([["name", file.name], ...how]);
    try {
      const headers = { "Content-Type": "application/octet-stream" };
      const uploaded = await api.json(`datasets?${query}`, { method: "POST", body: file, headers });
      if (choice === choices) useDataset({ ...uploaded, name: file.name });
    } catch (error) {
      if (choice !== choices) return;
      useDataset(null);
      throw error;
    }
  });
  for (const setting of settings) setting.onchange = upload;
  fields.file.onchange = (event) => {
    fields.sheet.value = "";
    for (const setting of settings) setting.disabled = false;
    upload(event);
  };
  fields.type.onchange = fields.family.onchange = showColumns;
  fields.covariance.onchange = showFields;

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!dataset) return;
    page.submit.disabled = true;
    try {
      const columns = controls.map(({ column, use, lags }) => ({ ...column, use: use.value, lags: Number(lags.value) }));
      const body = JSON.stringify(jobSpec(chosenFamily(catalogue, fields), fields, dataset, columns));
      const job = await api.json("jobs", { method: "POST", body, headers: { "Content-Type": "application/json" } });
      location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      say(page.refusal, error.message);
      page.insist.hidden &&= !/\bkeep\b/.test(error.message);
      page.submit.disabled = false;
    }
  };

  const { items } = await api.json("datasets");
  const describe = (each) => `${each.name ?? "unnamed"} (${counted(each.rows, "row")}, ${when(each.created_at)})`;
  fields.dataset.append(...items.map((each) => element("option", { value: each.id }, describe(each))));
  page.earlier.hidden = !items.length;
  fields.dataset.onchange = () => {
    fields.file.value = "";
    for (const setting of settings) setting.disabled = Boolean(fields.dataset.value); // it is read already
    useDataset(items.find((each) => each.id === fields.dataset.value));
  };
}
