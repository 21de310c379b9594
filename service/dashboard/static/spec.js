// What each column can be used for, and the job spec that the form's choices make.

const OTHER_USES = {
  keep: "keep: copy into predictions",
  time: "time: orders the rows",
  sequence: "sequence: names the series",
  weights: "weights: counts or weighs the rows",
  labels: "labels: the component, where it is known",
  "": "leave out",
};

/** The form's family, from the service's catalogue. `has` says whether a field applies. */
export function chosenFamily({ families, variants }, fields) {
  const family = families[fields.type.value];
  const parts = family.fields.includes("parts") ? Object.entries(families).filter(([, own]) => own.is_part) : [];
  const has = (field) => {
    if (field === "factors" && fields.covariance.value !== "factor") return false;
    if (field === "trials" && parts.length) return true;
    const varies = family.fields.includes("family") && Object.values(variants).flat().includes(field);
    return (varies ? variants[fields.family.value] : family.fields).includes(field);
  };
  return { kinds: family.column_kinds, parts: Object.fromEntries(parts), has };
}

const INFLATED = "+zeros";

/** In a mixed model a column's use may be the type of its part, such as `gamma` or `gamma+zeros`. */
const partUses = (parts) => Object.fromEntries(Object.entries(parts).flatMap(([type, { fields }]) => [
  [type, `fit as ${type}`],
  ...(fields.includes("zero_inflated") ? [[type + INFLATED, `fit as ${type}, zero-inflated`]] : []),
]));

export function usesFor({ has, parts }) {
  const inputs = has("predictors") ? { predictor: "predictor", lagged: "predictor, by its lags only" } : { input: "input to the formula" };
  return {
    ...(has("target") ? { target: "target", ...inputs } : { fit: "fit", ...partUses(parts) }),
    ...(has("trials") && { trials: "trials: out of how many" }),
    ...(has("offset") && { offset: "offset: added to the predictor" }),
    ...OTHER_USES,
  };
}

const isNumeric = (column) => column.kind === "number" || column.kind === "integer";
const looksLikeId = (column) => /(^|[\s_.-])(id|index|no|nr)$/i.test(column.name) && column.kind !== "number" || /[a-z]I[Dd]$/.test(column.name);

const suits = ({ kinds }, column) => kinds.includes({ integer: "number", boolean: "bool" }[column.kind] ?? column.kind);

/** A first suggestion for each column, which the user sees and can change. */
export function suggestedUses(family, columns, rows) {
  const uses = columns.map((column) => {
    if (column.kind === "date" || looksLikeId(column)) return "keep";
    return column.missing < rows && suits(family, column) ? "fit" : "";
  });
  if (!family.has("target")) return uses;
  const input = family.has("predictors") ? "predictor" : "input";
  return uses.map((use, n) => (use !== "fit" ? use : n === uses.lastIndexOf("fit") ? "target" : input));
}

function wholeNumbers(text, field) {
  return text.split(",").flatMap((piece) => {
    const [, low, high = low] = piece.match(/^\s*(\d{1,4})\s*(?:[-–]\s*(\d{1,4})\s*)?$/) ?? [];
    if (!low || Number(high) < Number(low)) throw new Error(`${field}: write a number such as 3, or a range such as 1-6.`);
    return Array.from({ length: high - low + 1 }, (_, n) => Number(low) + n);
  });
}

function parameters(text) {
  const pairs = text.split(",").filter((piece) => piece.trim()).map((piece) => piece.split("=").map((part) => part.trim()));
  if (pairs.every((pair) => pair.length === 1)) return pairs.flat();
  if (pairs.some(([, guess]) => !guess || !Number.isFinite(Number(guess)))) {
    throw new Error("Parameters: write a, b or, with a first guess for each, a=1, b=0.5.");
  }
  return Object.fromEntries(pairs.map(([name, guess]) => [name, Number(guess)]));
}

const single = (items) => (items.length === 1 ? items[0] : items);

/** `columns` have the dataset's `name` and `kind`, and the user's `use` and `lags`. */
export function jobSpec(family, fields, dataset, columns) {
  const used = (use) => columns.filter((column) => column.use === use);
  const names = (some) => some.map((column) => column.name);
  const only = (use) => {
    if (used(use).length > 1) throw new Error(`Only one column can be used as ${use}.`);
    return used(use)[0]?.name;
  };
  const type = fields.type.value;
  const model = { type, components: single(wholeNumbers(fields.components.value, "Components")), switching: fields.switching.value };
  const regression = family.has("target");
  const typed = columns.filter(({ use }) => use in partUses(family.parts));
  const trials = only("trials") ?? (fields.trials.value ? Number(fields.trials.value) : undefined);
  if (!used(regression ? "target" : "fit").length && !typed.length) {
    throw new Error(regression ? "Choose a column as the target." : "Choose at least one column to fit.");
  }
  if (regression) model.target = single(names(used("target")));
  if (family.has("covariance")) model.covariance = single(fields.covariance.value.split(","));
  if (family.has("factors")) model.factors = single(wholeNumbers(fields.factors.value, "Factors"));
  if (family.has("trials") && !family.has("parts")) model.trials = trials;
  if (family.has("zero_inflated") && fields.zero_inflated.checked) model.zero_inflated = true;
  if (family.has("predictors")) {
    const lagged = columns.filter(({ use, lags }) => lags > 0 && ["target", "predictor", "lagged"].includes(use));
    model.predictors = names(used("predictor"));
    model.lags = Object.fromEntries(lagged.map(({ name, lags }) => [name, lags]));
    model.degree = Number(fields.degree.value || 1);
    model.family = fields.family.value;
    model.offset = only("offset");
  } else if (family.has("formula")) {
    model.formula = fields.formula.value;
    model.parameters = parameters(fields.parameters.value);
  } else if (family.has("parts")) {
    const partOf = (column) => (column.use !== "fit" ? column.use : isNumeric(column) ? "gaussian" : "categorical");
    const fitted = columns.filter((column) => column.use === "fit" || typed.includes(column));
    model.parts = Object.keys(partUses(family.parts)).map((use) => ({
      type: use.replace(INFLATED, ""),
      columns: names(fitted.filter((column) => partOf(column) === use)),
      ...(use.endsWith(INFLATED) && { zero_inflated: true }),
      ...(family.parts[use]?.fields.includes("trials") && { trials }),
    })).filter((part) => part.columns.length);
  } else {
    model.columns = names(used("fit"));
  }
  // Where the choice is the engine's default, leave it to the engine, which then catches ids and faulty cells.
  const byDefault = (column) => !["fit", "predictor", "lagged", ""].includes(column.use) ||
    ["fit", "predictor"].includes(column.use) === suits(family, column);
  if (!fields.insist.checked && !typed.length && !Object.keys(model.lags ?? {}).length && columns.every(byDefault)) {
    for (const field of ["columns", "parts", "predictors"]) delete model[field];
  }
  const spec = { data: { dataset: dataset.id }, model, keep: names(used("keep")), standard_errors: fields.standard_errors.checked };
  if (fields.job.value.trim()) spec.name = fields.job.value.trim();
  for (const use of ["time", "sequence", "weights", "labels"]) spec[use] = only(use);
  return spec;
}
