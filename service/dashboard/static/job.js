// One job: its progress while it runs, and then its result.

import { PATIENCE } from "./api.js";
import { drawChart, whenResized } from "./chart.js";
import { action, badge, element, say, showPage, update } from "./dom.js";
import { offerDownloads } from "./downloads.js";
import { showForecast } from "./forecast.js";
import { counted, fixed, jobName, modelName, sizeNoun, took, when } from "./format.js";
import { listAddress } from "./jobs.js";
import { activity, Runs } from "./progress.js";
import { candidatesTable, estimatesTable, optimaTable } from "./tables.js";
import { inFormWords } from "./words.js";

const MOST_POINTS = 2000;
const NARROW = matchMedia("(max-width: 44rem)");

export async function jobPage(api, service, id) {
  const page = showPage("job-page", "Job");
  const [path, runs] = [`jobs/${id}`, new Runs()];
  let job;
  let curve = { points: [] };

  function drawCurve() {
    const stride = Math.ceil(curve.points.length / MOST_POINTS);
    const points = curve.points.filter((_, n, all) => n < 100 || n % stride === 0 || n === all.length - 1);
    page.progress.hidden = !points.length;
    say(page.caption, curve.caption);
    drawChart(page.curve, { lines: { fitted: points }, across: "iteration" });
  }

  whenResized(api, page.curve, drawCurve);
  page.again.href = `#/new?from=${id}`;
  page.cancel.onclick = action(() => api.call(`${path}/cancel`, { method: "POST" }));
  page.delete.onclick = action(async () => {
    if (!confirm("Delete this job and its result?")) return;
    await api.call(path, { method: "DELETE", as: "text" });
    location.hash = listAddress();
  });

  try {
    await api.poll(0.5, async () => {
      job = await api.call(path);
      showState(page, service, job);
      if (!job.result) await runs.catchUp(api, path);
      curve = job.result
        ? { points: [...job.result.trace.entries()], caption: "The last run of the best start." }
        : runs.curve(sizeNoun(job.spec.model));
      drawCurve();
      return Boolean(job.finished_at);
    });
  } catch (error) {
    if (error.status !== 404 || !job) throw error;
    update(page.status, badge("deleted"));
    page.actions.hidden = page.doing.hidden = true;
    throw new Error("This job has been deleted elsewhere.");
  }
  if (job.result) await showResult(api, service, page, job);
}

function showState(page, service, job) {
  const { result, spec } = job;
  document.title = `${jobName(job)} · emservice`;
  update(page.name, jobName(job));
  update(page.status, badge(job.status));
  update(page.subtitle, `${modelName(spec.model, service)} · submitted ${when(job.created_at)}`);
  update(page.spec, JSON.stringify(spec, null, 2));
  say(page.doing, activity(job, sizeNoun(spec.model)));
  page.details.hidden = false;
  page.again.hidden = !service.mayWrite;
  page.cancel.hidden = !service.mayWrite || Boolean(job.finished_at);
  page.delete.hidden = !service.mayWrite || !job.finished_at;
  const notice = (kind, title, { message }) =>
    element("p", { class: `notice ${kind}` }, element("strong", {}, `${title}: `), inFormWords(message, service));
  update(
    page.notices,
    job.error && notice("error", "The fit failed", job.error),
    result?.warnings.map((warning) => notice("", "Warning", warning)),
  );
  const figures = result ? figuresOf(job) : { [job.finished_at ? "Ran for" : "Running for"]: took(job) };
  update(
    page.figures,
    Object.entries(figures).map(([name, value]) =>
      element("div", { class: "card" }, element("dt", {}, name), element("dd", {}, value))),
  );
}

function figuresOf(job) {
  const { result } = job;
  const criterion = result.criterion in result ? result.criterion : "bic"; // tests give no score of their own
  return {
    "Log-likelihood": fixed(result.log_likelihood, 3),
    [criterion.toUpperCase()]: fixed(result[criterion]),
    Observations: result.observations.toLocaleString("en"),
    [result.converged ? "Converged in" : "Not converged after"]: counted(result.iterations, "iteration"),
    Took: took(job),
  };
}

function showResult(api, service, page, job) {
  const { result } = job;
  const fill = (part, content) => {
    update(page[part], content);
    page[part].parentElement.hidden = !content;
  };
  offerDownloads(api, page.downloads, job);
  const inWords = (message) => inFormWords(message, service);
  fill("candidates", candidatesTable(result, inWords));
  fill("optima", optimaTable(result, inWords));
  const showEstimates = (estimates) => {
    update(page.subtitle, `${estimates.title} · submitted ${when(job.created_at)}`);
    fill("estimates", estimatesTable(estimates, result, service.colours));
  };
  NARROW.addEventListener("change", () => showPlot(api, page, job), { signal: api.signal });
  return Promise.all([
    api.call(`jobs/${job.id}/estimates`).then(showEstimates),
    showPlot(api, page, job),
    result.state && showForecast(api, page, job),
  ]);
}

async function showPlot(api, page, job) {
  const narrow = NARROW.matches;
  page.picture.hidden = false;
  try {
    const picture = await api.call(`jobs/${job.id}/plot?format=svg&narrow=${narrow}`, { as: "blob", seconds: PATIENCE.costly });
    if (narrow !== NARROW.matches) return;
    const url = URL.createObjectURL(picture);
    api.signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    Object.assign(page.plot, { src: url, hidden: false });
    say(page.drawing, null);
  } catch (error) {
    say(page.drawing, `The plot could not be drawn. ${error.message}`);
  }
}
