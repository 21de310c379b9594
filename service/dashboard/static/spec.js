// From the form's state to a job's spec. Whatever the form shows is sent, or else is a `Mistake`.

import { INFLATED, LEFT_OUT, ROLES } from "./draft.js";
import { Mistake, read, single, wholeNumbers } from "./fields.js";

export const SEVERAL = "several";
const TAKE_LAGS = ["fit", "target", "predictor", "lagged", "trend"];

/** Sets the value at a place such as "model/switching/type". A `true` on the way gives way to an object. */
function put(spec, place, value) {
  const steps = place.split("/");
  const last = steps.pop();
  steps.reduce((owner, step) => (owner[step] = typeof owner[step] === "object" ? owner[step] : {}), spec)[last] = value;
}

/** The spec has only what differs from its defaults. */
function specOfFields(draft) {
  const spec = { data: draft.data, model: { type: draft.type } };
  for (const field of draft.fields) {
    const held = draft.value(field.id);
    const value = read(field, held);
    if (value === undefined || (held === field.default && !field.is_stated)) continue;
    put(spec, field.id.replace("covariance/list", "covariance"), value);
  }
  return spec;
}

/** "2" is the lags 1 and 2. A range or a list is just those lags. */
function lagsOf({ name, use, lags }) {
  const text = lags.trim();
  if (!text || text === "0") {
    if (use === "lagged") throw new Mistake(`lags/${name}`, "Say which lags to use, such as 2 for the last two rows.");
    return [];
  }
  if (!TAKE_LAGS.includes(use)) throw new Mistake(`lags/${name}`, "Only a target or a predictor has lags. Change the use, or clear the lags.");
  const numbers = wholeNumbers(text);
  if (!numbers) throw new Mistake(`lags/${name}`, "Write 2 for the last two rows, or list the lags, as in 1-3, 12.");
  return [[name, /^\d+$/.test(text) ? numbers[0] : numbers]];
}

function partsOf(draft, columns, trials) {
  const partOf = ({ use, holds }) => (use !== "fit" ? use : ["number", "duration"].includes(holds) ? "gaussian" : "categorical");
  const parts = Object.keys(draft.partUses).map((use) => ({
    type: use.replace(INFLATED, ""),
    columns: columns.filter((column) => partOf(column) === use).map(({ name }) => name),
    ...(use.endsWith(INFLATED) && { zero_inflated: true }),
    ...(draft.service.models[use]?.has.includes("trials") && { trials }),
  }));
  return parts.filter((part) => part.columns.length);
}

function settleParts(draft, model, columns) {
  const { trials, parts: typed } = model;
  delete model.trials;
  if (typed && !(Array.isArray(typed) && typed.every((part) => part?.columns))) {
    throw new Mistake("model/parts", 'Write a list, in which each part has its "type" and its "columns".');
  }
  model.parts ??= partsOf(draft, columns, trials);
  if (trials && (typed || !model.parts.some((part) => "trials" in part))) {
    throw new Mistake("model/trials", "Trials are for a column whose use is “fit as binomial”.");
  }
}

export function jobSpec(draft) {
  const spec = specOfFields(draft);
  const { model } = spec;
  const [columns, named] = [draft.columnsInUse, draft.named];
  const used = (...uses) => columns.filter(({ use }) => uses.includes(use)).map(({ name }) => name);
  const only = (...uses) => {
    const [first, second] = used(...uses);
    if (second !== undefined) throw new Mistake(`use/${second}`, `Only one column can be used as ${uses[0]}, and “${first}” is.`);
    return first;
  };

  for (const name of used(LEFT_OUT).filter((own) => named.has(own))) {
    throw new Mistake(named.get(name), `This names “${name}”, which is left out. Remove it here, or change that column's use.`);
  }
  if (only("trials") !== undefined && model.trials) throw new Mistake("model/trials", "A column gives the trials, so leave this blank.");
  model.trials ??= only("trials");
  model.offset = only("offset");
  if (draft.has("columns")) model.columns = used("fit");
  if (draft.has("parts")) settleParts(draft, model, columns);
  if (draft.has("target")) model.target = single(used("target"));
  if (draft.has("predictors")) model.predictors = used("predictor", "trend");
  if (draft.has("lags")) model.lags = Object.fromEntries(columns.flatMap(lagsOf));
  if (used("switching").length) model.switching.predictors = [...new Set([...used("switching"), ...(model.switching.predictors ?? [])])];
  if (draft.has("target") && !used("target").length) throw new Mistake("columns", "Choose a column as the target.");
  if ((model.columns ?? model.parts)?.length === 0) throw new Mistake("columns", "Choose at least one column to fit.");

  for (const role of Object.keys(ROLES)) spec[role] = role === "time" ? only(role, "trend") : only(role);
  if (used("keep").length) spec.keep = used("keep");
  spec.name ??= draft.preview.dataset?.name ?? undefined;
  return spec;
}
