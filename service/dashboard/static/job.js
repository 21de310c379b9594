// One job: its progress while it runs, and then its result.

import { drawCurve } from "./curve.js";
import {
  action, badge, cell, counted, element, fixed, modelName, numberCell, say, showPage, significant, took, when,
} from "./dom.js";

export async function jobPage(api, id) {
  const page = showPage("job-page", "Job");
  const path = `jobs/${id}`;
  let job;
  let points = [];
  new ResizeObserver(() => drawCurve(page.curve, points)).observe(page.progress);

  page.progress.hidden = true;
  page.cancel.onclick = action(() => api.send(`${path}/cancel`, { method: "POST" }));
  page.delete.onclick = action(async () => {
    if (!confirm("Delete this job and its result?")) return;
    await api.send(path, { method: "DELETE" });
    location.hash = "#/";
  });
  for (const button of page.downloads.children) {
    button.onclick = action(async () => {
      const download = `${(job.name || id).replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60)}-${button.dataset.ending}`;
      element("a", { href: await api.objectUrl(`${path}/${button.dataset.download}`), download }).click();
    });
  }

  await api.poll(400, async () => {
    job = await api.json(path);
    points = job.result?.trace.map((value, n) => [n, value]) ?? (await bestRun(api, path));
    showState(page, job);
    page.progress.hidden = Boolean(job.finished_at) && !points.length;
    drawCurve(page.curve, points);
    return Boolean(job.finished_at);
  });
  if (job.result) await Promise.all([showEstimates(api, page, path, job), showPlot(api, page, path)]);
}

async function bestRun(api, path) {
  const { items } = await api.json(`${path}/progress?run=best`);
  return items.filter((item) => item.log_likelihood !== null).map((item) => [item.iteration, item.log_likelihood]);
}

function showState(page, job) {
  const { result } = job;
  document.title = `${job.name || job.id} · emservice`;
  page.name.textContent = job.name || job.id;
  page.status.replaceChildren(badge(job.status));
  page.subtitle.textContent = `${modelName(job.spec.model)} · submitted ${when(job.created_at)}`;
  page.spec.textContent = JSON.stringify(job.spec, null, 2);
  page.cancel.hidden = Boolean(job.finished_at);
  page.delete.hidden = !job.finished_at;
  page.downloads.hidden = !result;
  page.latest.textContent = latest(job);
  const notice = (kind, title, text) =>
    element("p", { className: `notice ${kind}` }, element("strong", {}, `${title}: `), text);
  page.notices.replaceChildren(
    job.error ? notice("error", "The fit failed", job.error.message) : "",
    ...(result?.warnings ?? []).map((warning) => notice("", "Warning", warning.message)),
  );
  const criterion = job.spec.criterion ?? "bic";
  const figures = result
    ? {
        "Log-likelihood": fixed(result.log_likelihood, 3),
        [criterion.toUpperCase()]: fixed(result[criterion]),
        Observations: result.observations.toLocaleString("en"),
        [result.converged ? "Converged in" : "Not converged after"]: counted(result.iterations, "iteration"),
        Took: took(job),
      }
    : {
        "Latest log-likelihood": fixed(job.progress?.log_likelihood, 3),
        Iteration: fixed(job.progress?.iteration, 0),
        [job.finished_at ? "Ran for" : "Running for"]: took(job),
      };
  page.figures.replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, value)),
    ),
  );
}

function latest({ status, progress, result }) {
  if (result) return "The last run of the best start.";
  if (status === "queued") return "Waiting for a worker.";
  if (status !== "running") return "The best run before the job ended.";
  if (!progress) return "Starting.";
  if (progress.log_likelihood === null) return "Computing standard errors.";
  const doing = progress.phase === "search" ? `Searching: start ${progress.run + 1}` : "Refining the best start";
  return `${doing}, with ${counted(progress.components, "component")}. The curve is the best run so far.`;
}

function table(headings, rows) {
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

async function showEstimates(api, page, path, job) {
  const { title, rows, complete } = await api.json(`${path}/estimates`);
  page.subtitle.textContent = `${title} · submitted ${when(job.created_at)}`;
  const labels = job.result.labels ?? [];
  const name = (k) => (k < labels.length ? `${k}: ${labels[k]}` : `component ${k}`);
  const headings = rows[0].values.map((_, k) => element("th", { className: `number swatch c${k % 10}` }, name(k)));
  const estimate = (value, error) =>
    numberCell(significant(value, 4), error === null ? "" : element("span", { className: "hint" }, ` ± ${significant(error, 2)}`));
  const lines = rows.map((row) =>
    element("tr", {}, cell(row.label), ...row.values.map((value, k) => estimate(value, row.standard_errors[k]))),
  );
  const notes = [
    job.result.standard_errors ? "± is one standard error." : "",
    complete ? "" : "Some parameters are not shown: the result JSON has them all.",
  ];
  page.estimates.append(table([element("th"), ...headings], lines), element("p", { className: "hint" }, notes.join(" ").trim()));
  page.estimates.hidden = false;
  showCandidates(page, job.result.candidates);
}

function showCandidates(page, candidates) {
  const titles = {
    components: "Components", covariance: "Covariance", factors: "Factors", free_parameters: "Parameters",
    log_likelihood: "Log-likelihood", bic: "BIC", aic: "AIC", icl: "ICL",
  };
  const fields = Object.keys(titles).filter((field) => candidates.some((row) => row[field]));
  const text = (row, field) => (/likelihood|ic/.test(field) ? fixed(row[field]) : (row[field] ?? "–"));
  const remark = (row) => cell(row.chosen ? "chosen" : (row.reason ?? (row.converged ? "" : "not converged")));
  const rows = candidates.map((row) =>
    element("tr", { className: row.chosen ? "chosen" : "" }, ...fields.map((field) => numberCell(text(row, field))), remark(row)),
  );
  const headings = fields.map((field) => element("th", { className: "number" }, titles[field]));
  page.candidates.append(table([...headings, element("th")], rows));
  page.candidates.hidden = candidates.length < 2;
}

async function showPlot(api, page, path) {
  page.picture.hidden = false;
  try {
    page.plot.src = await api.objectUrl(`${path}/plot?format=svg`);
    page.plot.hidden = false;
    say(page.drawing, null);
  } catch (error) {
    say(page.drawing, `The plot could not be drawn. ${error.message}`);
  }
}
