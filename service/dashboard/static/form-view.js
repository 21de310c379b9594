// The form, drawn from its state. Nothing here changes that state.

import { cell, element, hint, numberCell, options, say, table, update } from "./dom.js";
import { TYPE } from "./draft.js";
import { complaint, control, wiring } from "./fields.js";
import { counted, fixed, shortened, when } from "./format.js";
import { inFormWords } from "./words.js";

const [FEW_COLUMNS, MOST_COLUMNS] = [12, 50];

/** The size of the data, and the reader's choices where the store has them. */
function summary({ rows, columns, dataset }) {
  const size = `${counted(rows, "row")}, ${counted(columns.length, "column")}`;
  const { name, reading } = dataset ?? {};
  const chosen = ["sheet", "encoding", "separator", "decimal", "header"].filter((setting) => reading?.[setting]);
  const how = [`Read as ${reading?.format}`, ...chosen.map((setting) => `${setting} ${JSON.stringify(reading[setting])}`)];
  return `${name ? `${shortened(name, 80)}: ` : ""}${size}.${reading ? ` ${how.join(", ")}.` : ""}`;
}

function readingFields({ draft, file }) {
  const sheets = draft.preview?.dataset?.reading?.sheets;
  const isWorkbook = sheets || draft.chosen.get("reading/sheet") || /\.(xls.?|ods)$/i.test(file?.name);
  return draft.service.reading.filter(({ id }) => id !== "sheet" || isWorkbook).map((field) => {
    const listed = field.id === "sheet" ? (sheets ?? []).map((name) => [name, name]) : field.choices;
    return {
      ...field,
      id: `reading/${field.id}`,
      control: listed.length ? "choice" : "text",
      choices: [["", "tell from the file"], ...listed],
      placeholder: "tell from the file",
      disabled: Boolean(draft.data) && !file,
    };
  });
}

function sample({ columns }) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const line = (_, n) => element("tr", {}, cell(hint(n + 1)), shown.map((own) => numberCell(own.sample[n] ?? hint("missing"))));
  return table("Row", shown.map(({ name }) => shortened(name, 200)), shown[0].sample.map(line));
}

function showData(page, state) {
  const { draft, draft: { preview, service }, uploads, mistake } = state;
  const describe = ({ id, name, rows, created_at }) => [id, `${shortened(name ?? "unnamed", 60)} (${counted(rows, "row")}, ${when(created_at)})`];
  const earlier = { id: "dataset", label: "Or use an earlier upload", control: "choice", choices: [["", ""], ...uploads.map(describe)] };
  update(page.earlier, uploads.length > 0 && control(earlier, draft.data?.dataset ?? ""));
  const path = { id: "path", label: "Or fit Parquet in place", hint: "A file or folder among your sources", control: "text" };
  update(page.path, service.hasSources && control(path, draft.chosen.get("path") ?? ""));
  page.discard.hidden = !draft.data?.dataset;
  update(page.unread, mistake?.id === "file" && complaint(mistake));

  const fields = readingFields(state);
  const [common, further] = [true, false].map((is) => fields.filter((field) => field.is_common === is));
  const held = (field) => draft.chosen.get(field.id) ?? "";
  update(page.reading, common.map((field) => control(field, held(field), mistake)));
  update(page.moreReading, further.map((field) => control(field, held(field), mistake)));
  say(page.readingSet, setNote(further.filter(held)));
  page.readAlready.hidden = !fields[0].disabled;

  say(page.loaded, state.waitingFor ?? (preview && summary(preview)));
  const notices = preview?.dataset?.reading?.notices ?? [];
  update(page.notices, notices.map(({ message }) => element("li", {}, inFormWords(message, service))));
  page.notices.hidden = !notices.length;
  page.sample.parentElement.hidden = !preview;
  update(page.sample, preview && sample(preview));
}

/** So that a setting in a closed section is never at work unseen. */
const setNote = (fields) => fields.length > 0 && `set: ${fields.map(({ label }) => label).join(", ")}`;

function showFields(page, { draft, mistake }) {
  const models = Object.entries(draft.service.models).map(([type, { title, purpose }]) => [type, `${title}: ${purpose}`]);
  const family = control({ id: TYPE, label: "Family", control: "choice", choices: models }, draft.type);
  const controls = (fields) => fields.map((field) =>
    control({ ...field, placeholder: field.id === "name" && draft.preview.dataset?.name }, draft.value(field.id), mistake));
  const [common, further] = [true, false].map((is) => draft.fields.filter((field) => field.is_common === is));
  update(page.model, family, controls(common.filter(({ id }) => id.startsWith("model/"))));
  update(page.job, controls(common.filter(({ id }) => !id.startsWith("model/"))));
  update(page.more, controls(further));
  say(page.moreSet, setNote(further.filter((field) => draft.value(field.id) !== field.default)));
}

export const matching = (columns, search) => columns.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));

function showColumns(page, { draft, search, mistake }) {
  const [columns, uses, hasLags] = [draft.columnsInUse, Object.entries(draft.offeredUses), draft.has("lags")];
  const isAmiss = ({ name }) => [`use/${name}`, `lags/${name}`].includes(mistake?.id);
  const found = matching(columns, search);
  const listed = new Set(found.slice(0, MOST_COLUMNS));
  const note = (own) => {
    if (isAmiss(own)) return complaint(mistake);
    return own.fault ? element("span", { class: "doubt" }, inFormWords(own.fault, draft.service)) : own.is_id && hint("Looks like a row number or an id.");
  };
  const line = (own) => element(
    "tr",
    { "data-key": own.name },
    cell(own.name),
    cell(own.kind),
    element("td", { class: "number", "data-label": "missing" }, fixed(own.missing, 0)),
    cell(element("select", { ...wiring(`use/${own.name}`, mistake), "aria-label": `Use of ${own.name}` }, options(uses, own.use)), note(own)),
    hasLags && cell(element("input", { ...wiring(`lags/${own.name}`, mistake), "aria-label": `Lags of ${own.name}`, value: own.lags, placeholder: "no lags" })),
  );
  update(page.columns, columns.filter((own) => listed.has(own) || isAmiss(own)).map(line));
  page.lags.hidden = page.lagsHint.hidden = !hasLags;
  page.many.hidden = columns.length <= FEW_COLUMNS && !search;
  update(page.useOfAll, options([["-", `Set the use of ${counted(found.length, "column")}…`], ...uses], "-"));
  page.useOfAll.value = "-";
  say(page.unlisted, found.length > listed.size && `${counted(found.length - listed.size, "more column")}: find them by name.`);
  update(page.columnsAmiss, mistake?.id === "columns" && complaint(mistake));
}

export function showForm(page, state) {
  const { draft, mistake, lost } = state;
  showData(page, state);
  say(page.lost, lost.join(" "));
  page.details.hidden = !draft.preview;
  if (!draft.preview) return update(page.columns);
  showFields(page, state);
  showColumns(page, state);
  update(page.refusal, mistake?.id === "submit" && complaint(mistake));
}
