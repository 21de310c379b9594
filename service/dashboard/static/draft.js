// The form's one state, and all that follows from it. The page's controls only show it.

import { names } from "./fields.js";

const KEY = "emservice-draft";
export const [TYPE, LEFT_OUT, INFLATED] = ["model/type", "", "+zeros"];

/** Uses that one column at most can have. */
export const ROLES = {
  time: "time: orders the rows",
  sequence: "sequence: names the series",
  weights: "weights: counts or weighs the rows",
  labels: "labels: the component, where it is known",
};

/** The fields whose text may name columns. */
const NAMING = ["model/formula", "model/parts", "model/switching/predictors", "model/zero_inflated/predictors"];

function columnsInFormula(text) {
  const found = text.matchAll(/col\(\s*(["'])(.*?)\1\s*\)|(?<![\p{L}\p{N}_.])([\p{L}_][\p{L}\p{N}_]*)(?![\p{L}\p{N}_]|\s*\()/gu);
  return [...found].map(([, , quoted, plain]) => quoted ?? plain);
}

export class Draft {
  /** What the user chose, by the id of its control. All else is at its default, and follows the service. */
  chosen = new Map();
  /** The `data` of the spec, and the name of the file that was last chosen. */
  data = null;
  file = null;
  /** What the service says of that data. It is asked for anew, and never saved. */
  preview = null;

  constructor(service) {
    this.service = service;
  }

  save() {
    sessionStorage.setItem(KEY, JSON.stringify({ chosen: [...this.chosen], data: this.data, file: this.file }));
  }

  static restored(service) {
    const saved = JSON.parse(sessionStorage.getItem(KEY)) ?? {};
    return Object.assign(new Draft(service), saved, { chosen: new Map(saved.chosen) });
  }

  get columns() {
    return this.preview?.columns ?? [];
  }

  /** Unless it was chosen: the first that suits any of the columns. */
  get type() {
    const { models } = this.service;
    const suits = (type) => this.columns.some((own) => !own.is_id && !own.fault && models[type].kinds.includes(own.holds));
    const [chosen, types] = [this.chosen.get(TYPE), Object.keys(models)];
    return chosen in models ? chosen : (types.find(suits) ?? types[0]);
  }

  get model() {
    return this.service.models[this.type];
  }

  has(name) {
    const field = this.model.fields.find(({ id }) => id === `model/${name}`);
    return field ? this.#applies(field) : this.model.has.includes(name);
  }

  /** Those that have a meaning beside the present values of the others. */
  get fields() {
    return this.model.fields.filter((field) => this.#applies(field));
  }

  #applies({ when }) {
    return Object.entries(when).every(([id, values]) => values.includes(this.value(id)));
  }

  /** What a field's control holds; undefined if the field does not apply. */
  value(id) {
    const field = this.model.fields.find((own) => own.id === id);
    if (!field || !this.#applies(field)) return undefined;
    const own = this.chosen.get(id);
    const offered = field.control !== "choice" || field.choices.some(([value]) => value === own);
    if (own !== undefined && offered) return own;
    return id === "standard_errors" ? Boolean(this.preview?.is_small) : field.default;
  }

  /** Each column that a field names, with that field's id. */
  get named() {
    const inJson = (text) => [...text.matchAll(/(?<=[[,]\s*|"trials"\s*:\s*)"((?:[^"\\]|\\.)*)"(?!\s*:)/g)].map(([, name]) => name);
    const unlagged = (text) => names(text).flatMap((name) => [name, name.replace(/\[-\d+\]$/, "")]);
    const readers = { "model/formula": columnsInFormula, "model/parts": inJson };
    return new Map(NAMING.flatMap((id) => (readers[id] ?? unlagged)(this.value(id) ?? "").map((name) => [name, id])));
  }

  /** In a mixed model a column's use may be the type of its part, such as `gamma` or `gamma+zeros`. */
  get partUses() {
    if (!this.has("parts") || this.value("model/parts").trim()) return {};
    return Object.fromEntries(Object.entries(this.service.models).filter(([, own]) => own.is_part).flatMap(([type, { has }]) => [
      [type, `fit as ${type}`],
      ...(has.includes("zero_inflated") ? [[type + INFLATED, `fit as ${type}, zero-inflated`]] : []),
    ]));
  }

  /** What a column can be in this model, each with its text. */
  get offeredUses() {
    const parts = this.partUses;
    const fitsColumns = this.has("columns") || Object.keys(parts).length > 0;
    return {
      ...(fitsColumns && { fit: "fit", ...parts }),
      ...(this.has("target") && { target: "target" }),
      ...(this.has("predictors") && { predictor: "predictor", lagged: "predictor, by its lags only" }),
      ...(this.has("formula") && { input: "input to the formula" }),
      ...(!this.has("formula") && this.named.size > 0 && { input: "only as a field above names it" }),
      ...(this.has("trials") && (fitsColumns || this.has("target")) && { trials: "trials: out of how many" }),
      ...(this.has("offset") && { offset: "offset: added to the predictor" }),
      ...(this.has("switching") && { switching: "drives the switching" }),
      keep: "keep: copy into predictions",
      ...ROLES,
      ...(this.has("predictors") && { trend: "time, and a predictor too" }),
      [LEFT_OUT]: "leave out",
    };
  }

  /** The columns, each with its `lags` as typed and its `use`: the user's, or else a suggestion. */
  get columnsInUse() {
    const [offered, named, hasLags, { kinds }] = [this.offeredUses, this.named, this.has("lags"), this.model];
    const columns = this.columns.map((column) => {
      const use = this.chosen.get(`use/${column.name}`);
      const lags = (hasLags && this.chosen.get(`lags/${column.name}`)) || "";
      return { ...column, lags, use: use in offered ? use : undefined };
    });
    const open = () => columns.filter(({ use }) => use === undefined);
    const suggest = (use, column) => column && !columns.some((own) => own.use === use) && (column.use = use);
    const suits = (own) => !own.is_id && !own.fault && own.missing < this.preview.rows && kinds.includes(own.holds);

    const switching = this.value("model/switching/type") ?? "markov"; // a model without it is a series
    if ((switching !== "iid" || columns.some(({ lags }) => lags)) && !columns.some(({ use }) => use === "trend")) {
      suggest("time", open().find((own) => own.holds === "date" && !own.missing));
    }
    if (switching === "panel" || columns.some((own) => own.use === "time" && own.repeats)) {
      const groups = open().filter((own) => own.repeats && !own.missing && !own.fault);
      suggest("sequence", groups.find((own) => own.is_id) ?? groups.find((own) => own.kind === "text"));
    }
    if ("target" in offered) suggest("target", open().findLast((own) => suits(own) && !named.has(own.name)) ?? open().findLast(suits));
    const usual = ["fit", "predictor", ...(this.has("formula") ? ["input"] : []), LEFT_OUT].find((use) => use in offered);
    for (const own of open()) {
      own.use = suits(own) ? usual : LEFT_OUT;
      if (own.is_id || own.holds === "date") own.use = "keep";
      if (named.has(own.name) && [LEFT_OUT, "keep"].includes(own.use)) own.use = "input";
    }
    return columns;
  }
}
