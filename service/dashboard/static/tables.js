// The tables of a result: its estimates, its candidates and its rival optima.

import { cell, element, hint, numberCell, shape, table } from "./dom.js";
import { counted, fixed, lastPlace, placeThatTellsApart, probability, rounded, significant } from "./format.js";

const footnote = (...sentences) => element("p", { class: "hint" }, sentences.filter(Boolean).join(" "));

/** The row that says how widely values spread around this one: "sd x" for "mean x", or for "x ~ intercept". */
function spreadAround({ label }, rows) {
  const [, column] = label.match(/^(?:mean|location) (.*)$/s) ?? label.match(/^(.*) ~ (?:intercept|mean)$/s) ?? [];
  return column && rows.find((row) => row.form === "spread" && row.label.replace(/^(noise )?\S+ /, "") === column);
}

/** Of a value without a standard error: four digits, and two of the spread around it. Where that is not
 *  known, a large value keeps its cents. */
function placeWithoutError(value, spread) {
  const size = value || 1;
  return Math.min(lastPlace(size, 4), spread ? lastPlace(spread, 2) : Math.max(-2, lastPlace(size, 7)));
}

/** With two digits of the standard error or, without one, enough to tell the components apart. */
function estimateText(row, k, spread, observations) {
  const [value, error] = [row.values[k], row.standard_errors[k]];
  if (row.form === "duration") return (value ?? Infinity) > observations ? "longer than the data" : significant(value, 3);
  if (value === null) return "–";
  const place = error ? lastPlace(error, 2) : Math.min(placeWithoutError(value, spread), placeThatTellsApart(row.values));
  const shown = (number) =>
    (row.form === "probability" ? probability(number, Math.min(Math.max(-place, 2), error ? 6 : 4)) : rounded(number, place));
  return [shown(value), error !== null && hint(error ? ` ± ${shown(error)}` : " (fixed)")];
}

export function estimatesTable({ rows, headings, complete }, result, colours) {
  const swatch = (k) =>
    shape("svg", { class: "swatch", viewBox: "-1 -1 2 2" }, shape("circle", { r: 1, fill: colours[k % colours.length] }));
  const heading = (text, k) => ["components" in result.model && swatch(k), text];
  const line = (row) => {
    const spreads = spreadAround(row, rows)?.values;
    const cells = row.values.map((_, k) => numberCell(estimateText(row, k, spreads?.[k], result.observations)));
    return element("tr", {}, element("td", { class: row.label.length > 30 ? "long label" : "label" }, row.label), cells);
  };
  return [
    table("", headings.map(heading), rows.map(line)),
    footnote(result.standard_errors && "± is one standard error.", !complete && "Some parameters are not shown: the result JSON has them all."),
  ];
}

/** A candidate's scores, each with its heading and its decimals. */
const SCORES = {
  p_value: ["p-value", 3],
  against: ["Tested against", 0],
  likelihood_ratio: ["Likelihood ratio", 2],
  replicates: ["Replicates", 0],
  free_parameters: ["Parameters", 0],
  log_likelihood: ["Log-likelihood", 2],
  bic: ["BIC", 2],
  aic: ["AIC", 2],
  icl: ["ICL", 2],
  cv: ["CV", 2],
};

export function candidatesTable({ candidates, criterion }, inWords) {
  if (!(candidates?.length > 1 || criterion === "cv")) return null;
  const given = (field) => candidates.some((row) => row[field] != null);
  const fields = [...new Set([criterion, ...Object.keys(SCORES)])].filter(given); // first, where a phone shows it
  const name = (row) => [row.components ?? row.states, row.covariance, row.factors && counted(row.factors, "factor")].filter(Boolean).join(", ");
  const score = (row, field) => (field === "p_value" ? probability : fixed)(row[field] ?? null, SCORES[field][1]);
  const remark = (row) => (row.chosen ? "chosen" : row.reason ? inWords(row.reason) : row.converged === false && "not converged");
  const line = (row) =>
    element("tr", { class: row.chosen && "chosen" }, cell(name(row)), fields.map((field) => numberCell(score(row, field))), remarkCell(remark(row)));
  return [
    table(given("states") ? "States" : "Components", [...fields.map((field) => SCORES[field][0]), ""], candidates.map(line)),
    footnote(
      criterion === "bootstrap"
        ? "Each size is tested against the next. A small p-value speaks for the larger."
        : `The lowest ${(criterion ?? "bic").toUpperCase()} is best.`,
      criterion === "cv" && "It is −2 times the log-likelihood of rows that were held out.",
    ),
  ];
}

const remarkCell = (text) => element("td", { class: text?.length > 20 && "remark" }, text);

export function optimaTable({ optima }, inWords) {
  if (!optima?.length) return null;
  const [winner] = optima;
  if (optima.length === 1) return footnote(`The search met no rival. It reached this optimum from ${counted(winner.times_found, "start")}.`);
  const line = (own) => element(
    "tr",
    { class: own === winner && "chosen" },
    element("td", { class: "label" }, fixed(own.log_likelihood, 3)),
    [fixed(own.log_likelihood - winner.log_likelihood, 3), own.times_found, fixed(own.agreement)].map((text) => numberCell(text)),
    remarkCell(own === winner ? "chosen" : inWords(own.passed_over ?? "")),
  );
  return [
    table("Log-likelihood", ["Difference", "Times found", "Agreement", ""], optima.map(line)),
    footnote("Agreement is 1 where an optimum groups the rows as the chosen one does, and near 0 where no more than by chance."),
  ];
}
