// What each column can be used for, and the job spec that the form's choices make.

const OTHER_USES = {
  keep: "keep: copy into predictions",
  time: "time: orders the rows",
  sequence: "sequence: names the series",
  weights: "weights: counts or weighs the rows",
  "": "leave out",
};

/** The form's family, from the service's catalogue. `has` says whether a field applies. */
export function chosenFamily(catalogue, fields) {
  const family = catalogue.families[fields.type.value];
  const variants = catalogue.fields.family.choices;
  const generalised = family.fields.includes("family") && fields.family.value !== variants[0];
  const barred = generalised ? ["covariance"] : ["trials", "offset"];
  return { kinds: family.column_kinds, has: (field) => family.fields.includes(field) && !barred.includes(field) };
}

export function usesFor({ has }) {
  if (!has("target")) return { fit: "fit", ...OTHER_USES };
  return {
    target: "target",
    ...(has("predictors") ? { predictor: "predictor", lagged: "predictor, by its lags only" } : { input: "input to the formula" }),
    ...(has("trials") && { trials: "trials: out of how many", offset: "offset: added to the predictor" }),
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

function components(text) {
  return text.split(",").flatMap((piece) => {
    const [, low, high = low] = piece.match(/^\s*(\d{1,4})\s*(?:[-–]\s*(\d{1,4})\s*)?$/) ?? [];
    if (!low || Number(high) < Number(low)) throw new Error("Components: write a number such as 3, or a range such as 1-6.");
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
  const model = { type, components: single(components(fields.components.value)), switching: fields.switching.value };
  const regression = family.has("target");
  if (!used(regression ? "target" : "fit").length) {
    throw new Error(regression ? "Choose a column as the target." : "Choose at least one column to fit.");
  }
  if (regression) model.target = single(names(used("target")));
  if (family.has("covariance")) model.covariance = single(fields.covariance.value.split(","));
  if (family.has("predictors")) {
    const lagged = columns.filter(({ use, lags }) => lags > 0 && ["target", "predictor", "lagged"].includes(use));
    model.predictors = names(used("predictor"));
    model.lags = Object.fromEntries(lagged.map(({ name, lags }) => [name, lags]));
    model.degree = Number(fields.degree.value || 1);
    model.family = fields.family.value;
    for (const use of ["trials", "offset"]) model[use] = only(use);
  } else if (family.has("formula")) {
    model.formula = fields.formula.value;
    model.parameters = parameters(fields.parameters.value);
  } else if (family.has("parts")) {
    model.parts = [
      { type: "gaussian", columns: names(used("fit").filter(isNumeric)) },
      { type: "categorical", columns: names(used("fit").filter((column) => !isNumeric(column))) },
    ].filter((part) => part.columns.length);
  } else {
    model.columns = names(used("fit"));
  }
  // Where the choice is the engine's default, leave it to the engine, which then catches ids and faulty cells.
  const byDefault = (column) => !["fit", "predictor", "lagged", ""].includes(column.use) ||
    ["fit", "predictor"].includes(column.use) === suits(family, column);
  if (!fields.insist.checked && !Object.keys(model.lags ?? {}).length && columns.every(byDefault)) {
    for (const field of ["columns", "parts", "predictors"]) delete model[field];
  }
  const spec = { data: { dataset: dataset.id }, model, keep: names(used("keep")), standard_errors: fields.standard_errors.checked };
  if (fields.job.value.trim()) spec.name = fields.job.value.trim();
  for (const use of ["time", "sequence", "weights"]) spec[use] = only(use);
  return spec;
}
