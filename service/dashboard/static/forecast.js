// The forecast of a fitted series, beside its last values.

import { PATIENCE, posting, query } from "./api.js";
import { drawChart, whenResized } from "./chart.js";
import { cell, element, numberCell, say, shape, table, update } from "./dom.js";
import { control, Mistake, read, written } from "./fields.js";
import { componentName, lastPlace, placeThatTellsApart, probability, rounded } from "./format.js";

const [MOST_CHARTS, MOST_STEPS] = [4, 1000];

function fieldsFor({ series, inputs }) {
  const pairs = (values) => values.map((value) => [value, value]);
  const future = ({ name, next, step }) => ({
    id: `input/${name}`,
    label: `Future ${name}`,
    hint: `One for each step, with commas between. ${step ? `It goes on in steps of ${step}.` : "The last is held."}`,
    control: "names",
    default: written({}, [next]),
  });
  return [
    series.length > 0 && { id: "series", label: "Series", control: "choice", choices: pairs(series), default: series[0] },
    { id: "steps", label: "Steps ahead", control: "number", default: "12" },
    { id: "level", label: "Interval, in %", control: "number", default: "90" },
    ...inputs.map(future),
  ].filter(Boolean);
}

function request({ inputs }, valueOf) {
  const [steps, level] = [valueOf("steps"), valueOf("level")];
  if (!Number.isInteger(steps) || steps < 1 || steps > MOST_STEPS) throw new Mistake("steps", `Write a whole number from 1 to ${MOST_STEPS}.`);
  if (!(level > 0 && level < 100)) throw new Mistake("level", "Write a number between 0 and 100.");
  const future = ({ name, is_number: isNumber, step }) => {
    const given = valueOf(`input/${name}`) ?? [];
    if (!given.length || (isNumber && !given.map(Number).every(Number.isFinite))) {
      throw new Mistake(`input/${name}`, isNumber ? "Write numbers, such as 1.5, 2." : "Write a level of this column.");
    }
    const values = isNumber ? given.map(Number) : given;
    const beyond = (n) => (step ? values.at(-1) + step * (n + 1 - values.length) : values.at(-1));
    return [name, Array.from({ length: steps }, (_, n) => values[n] ?? beyond(n))];
  };
  const data = inputs.length ? { columns: Object.fromEntries(inputs.map(future)) } : undefined;
  return { steps, level: level / 100, series: valueOf("series"), data };
}

function chartOf(name, past, ahead) {
  const points = (values) => values.map((value, n) => [n + 1, value]);
  const now = past.at(-1) === null ? [] : [[0, past.at(-1)]];
  const band = [...now, ...points(ahead.upper[name]), ...points(ahead.lower[name]).reverse()];
  return {
    lines: { observed: past.map((value, n) => [n + 1 - past.length, value]), fitted: [...now, ...points(ahead.mean[name])] },
    band: band.filter(([, value]) => value !== null),
    across: "steps after the last row",
  };
}

function forecastTable(ahead, result) {
  const numbers = Object.keys(ahead.mean).flatMap((name) => {
    const [mean, lower, upper] = [ahead.mean[name], ahead.lower[name], ahead.upper[name]];
    const text = (value, n) => rounded(value, Math.min(lastPlace(value || 1, 3), placeThatTellsApart([lower[n], upper[n]]) - 1));
    return [[name, mean.map(text)], ["from", lower.map(text)], ["to", upper.map(text)]];
  });
  const shares = (values) => values.map((value) => probability(value, 3));
  const levels = Object.entries(ahead.levels ?? {}).flatMap(([name, own]) =>
    Object.entries(own).map(([level, values]) => [`P(${name} = ${level})`, shares(values)]));
  const components = (ahead.probabilities?.[0] ?? []).map((_, k) =>
    [`P(${componentName(result, k)})`, shares(ahead.probabilities.map((step) => step[k]))]);
  const columns = [...numbers, ...levels, ...components].slice(0, 60);
  const line = (_, n) => element("tr", {}, cell(n + 1), columns.map(([, texts]) => numberCell(texts[n])));
  return table("Step", columns.map(([heading]) => heading), columns[0][1].map(line));
}

export async function showForecast(api, page, job) {
  const values = new Map();
  let recent, ahead, mistake, asking;

  const charted = () => (ahead ? recent.outcomes.filter(([name]) => name in ahead.mean).slice(0, MOST_CHARTS) : []);
  const draw = () => charted().forEach(([name, past], n) => drawChart(page.charts.children[n].lastChild, chartOf(name, past, ahead)));
  const textOf = (field) => values.get(field.id) ?? field.default;

  function render() {
    const fields = recent ? fieldsFor(recent) : [];
    update(page.outlook, fields.map((field) => control(field, textOf(field), mistake)));
    say(page.failure, !fields.some(({ id }) => id === mistake?.id) && mistake?.message);
    update(page.charts, charted().map(([name]) =>
      element("figure", {}, element("figcaption", {}, name), shape("svg", { class: "chart", role: "img", "aria-label": `Forecast of ${name}` }))));
    update(page.steps, ahead && forecastTable(ahead, job.result));
    page.numbers.hidden = !ahead;
    page.numbers.open ||= Boolean(ahead) && !charted().length;
    draw();
  }

  async function forecast() {
    asking?.leave();
    const own = (asking = api.within());
    try {
      const seconds = PATIENCE.costly;
      recent = await own.call(`dashboard/jobs/${job.id}/recent?${query({ series: values.get("series") })}`, { seconds });
      const valueOf = (id) => fieldsFor(recent).filter((field) => field.id === id).map((field) => read(field, textOf(field)))[0];
      ahead = await own.call(`jobs/${job.id}/forecast`, { ...posting(request(recent, valueOf)), seconds });
      mistake = null;
    } catch (error) {
      if (own.signal.aborted) return;
      const [fault] = error.faults ?? [];
      const id = fault?.pointer.replace(/^\/data\/columns\/([^/]*).*/, "/input/$1").slice(1);
      [ahead, mistake] = [null, fault ? new Mistake(id, fault.detail) : error];
    }
    render();
  }

  page.forecast.hidden = false;
  page.outlook.oninput = ({ target }) => values.set(target.dataset.id, target.value);
  page.outlook.onchange = forecast;
  whenResized(api, page.forecast, draw);
  await forecast();
}
