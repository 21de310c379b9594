// From a job back to the form's state, so that it can be fitted again with a change.

import { INFLATED, LEFT_OUT, ROLES, TYPE } from "./draft.js";
import { written } from "./fields.js";
import { SEVERAL } from "./spec.js";

const at = (spec, place) => place.split("/").reduce((owner, step) => owner?.[step], spec);
const partUse = (part) => part.type + (part.zero_inflated ? INFLATED : "");

/** Whether a use for each column says all that these parts do. */
function areSimple(parts) {
  const isPlain = ({ type, columns, zero_inflated, trials, covariance, ...rest }) =>
    columns && (covariance ?? "full") === "full" && Object.values(rest).every((value) => value === null);
  return parts.every(isPlain) && new Set(parts.map(partUse)).size === parts.length;
}

/** The job's model with one spelling for each field, and with the columns that its defaults came to. */
function spelledOut({ spec, result }) {
  const model = { ...spec.model };
  for (const field of ["columns", "predictors"]) model[field] ??= result?.model[field];
  if (!model.parts?.every((part) => part.columns)) model.parts = result?.model.parts ?? model.parts;
  if (Object.keys(model.lags ?? {}).length) model.predictors ??= [];
  if (typeof model.switching === "string") model.switching = { type: model.switching };
  return model;
}

/** Pairs of a column's name and its use, the weightier uses first. */
function usesIn(spec, model, simpleParts) {
  const each = (use, given) => [given ?? []].flat().filter((name) => typeof name === "string").map((name) => [name, use]);
  const isTrend = model.predictors?.includes(spec.time);
  return [
    ...each("target", model.target),
    ...each("fit", model.columns),
    ...simpleParts.flatMap((part) => [...each(partUse(part), part.columns), ...each("trials", part.trials)]),
    ...Object.keys(ROLES).flatMap((role) => each(role === "time" && isTrend ? "trend" : role, spec[role])),
    ...each("predictor", model.predictors?.filter((name) => name !== spec.time)),
    ...each("trials", model.trials),
    ...each("offset", model.offset),
    ...each("keep", spec.keep),
  ];
}

function takeFields(draft, spec, simpleParts) {
  const { chosen } = draft;
  chosen.set(TYPE, spec.model.type).set("standard_errors", false);
  for (const field of draft.model.fields) {
    const value = at(spec, field.id);
    if (value != null) chosen.set(field.id, written(field, value));
  }
  const { covariance, trials = simpleParts.find((part) => part.trials)?.trials } = spec.model;
  if (Array.isArray(covariance)) chosen.set("model/covariance", SEVERAL).set("model/covariance/list", covariance.join(", "));
  chosen.set("model/trials", typeof trials === "number" ? String(trials) : "");
  if (simpleParts.length) chosen.delete("model/parts");
}

/** Fills an empty draft, which has the preview of the job's data. Returns what the form could not take over. */
export function takeOver(draft, job) {
  const model = spelledOut(job);
  const simpleParts = model.parts && areSimple(model.parts) ? model.parts : [];
  takeFields(draft, { ...job.spec, model }, simpleParts);

  // A spec may name a column in another letter case.
  const known = draft.columns.map(({ name }) => name);
  const exact = new Set(known);
  const spelled = (name) => (exact.has(name) ? name : known.find((own) => own.toLowerCase() === name.toLowerCase()));
  const [uses, lost] = [new Map(), []];
  if (job.spec.seed > Number.MAX_SAFE_INTEGER) lost.push("The seed has lost its last digits. Type it again.");
  for (const [name, use] of usesIn(job.spec, model, simpleParts)) {
    if (uses.has(spelled(name))) lost.push(`“${name}” was also used as “${use}”, and the form gives a column one use.`);
    else uses.set(spelled(name), use);
  }
  for (const [name, lags] of Object.entries(model.lags ?? {})) {
    draft.chosen.set(`lags/${spelled(name)}`, lags.length === 1 ? `${lags}-${lags}` : written({}, lags));
    if (!uses.has(spelled(name))) uses.set(spelled(name), "lagged");
  }
  for (const name of [...draft.named.keys()].map(spelled)) if (!uses.has(name)) uses.set(name, "input");
  const isComplete = Boolean(model.columns ?? model.parts ?? model.formula ?? (model.target && model.predictors));
  for (const name of known) if (isComplete || uses.has(name)) draft.chosen.set(`use/${name}`, uses.get(name) ?? LEFT_OUT);
  return lost;
}
