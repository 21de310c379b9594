// The service's messages speak of a spec. Here they are put in the form's words, and at its controls.

import { ROLES } from "./draft.js";
import { Mistake } from "./fields.js";

const USES = [...Object.keys(ROLES), "keep", "target", "offset"];

/** A message names a field in backticks. */
export function inFormWords(message, { models, reading }) {
  const fields = [...reading, ...Object.values(models).flatMap((model) => model.fields)];
  const inWords = (whole, name) => {
    const field = fields.find(({ id }) => [name, `model/${name}`, `model/${name}/type`].includes(id));
    return field ? `“${field.label}”` : USES.includes(name) ? `the use “${name}”` : name === "lags" ? "“Lags”" : whole;
  };
  return message
    .replaceAll("List it under `keep`", "Give it `keep`")
    .replaceAll("Leave it out of `columns`", "Leave it out")
    .replaceAll("or `keep` it", "or give it `keep`")
    .replace(/`(\w+)`/g, inWords)
    .replace(/^the use/, "The use");
}

/** The column whose name a message quotes first. */
function quotedColumn(message, columns) {
  const place = ({ name }) => Math.min(...[`'${name}'`, `"${name}"`].map((quoted) => message.indexOf(quoted)).filter((n) => n >= 0));
  return columns.filter((own) => place(own) < Infinity).sort((a, b) => place(a) - place(b))[0];
}

/** The id of the control that a refused spec's pointer means. */
function controlAt(pointer, message, draft) {
  const place = `${pointer.slice(1)}/`;
  const ids = draft.fields.map(({ id }) => id);
  const [, name] = place.match(/^(?:model\/)?([^/]*)/);
  const around = ids.filter((id) => place.startsWith(`${id}/`)).sort((a, b) => b.length - a.length)[0];
  const isFilled = (id) => !["model/parts", "model/switching/predictors", "model/trials"].includes(id) || draft.value(id).trim();
  if (around && isFilled(around)) return around === "model/covariance" && ids.includes(`${around}/list`) ? `${around}/list` : around;
  if (place === "model/switching/") return "model/switching/type";
  const columns = draft.columnsInUse;
  const column = quotedColumn(message, columns) ?? columns.find(({ use }) => use === name);
  if (column) return `${name === "lags" && column.lags ? "lags" : "use"}/${column.name}`;
  return [...USES, "columns", "predictors", "lags", "parts"].includes(name) ? "columns" : "submit";
}

export function refusedSpec(error, draft) {
  const [{ pointer, detail }] = error.faults?.length ? error.faults : [{ pointer: "", detail: error.message }];
  return new Mistake(controlAt(pointer, detail, draft), inFormWords(detail, draft.service));
}

/** A refused file is at the setting that its message names, if any. */
export function refusedFile(error, service) {
  const message = error.faults?.[0]?.detail ?? error.message;
  const setting = service.reading.find(({ id }) => message.includes(`\`${id}\``) || message.includes(`no ${id} `));
  return new Mistake(setting ? `reading/${setting.id}` : "file", inFormWords(message, service));
}
