// The list of jobs.

import { action, badge, cell, counted, element, fixed, modelName, numberCell, showPage, took, when } from "./dom.js";

export async function jobsPage(api) {
  const page = showPage("jobs-page", "Jobs");
  let cursors = [];
  let next, shown;

  const query = () => {
    const fields = { limit: 50, status: page.status.value, cursor: cursors.at(-1) };
    return String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  };

  async function refresh() {
    const asked = query();
    const jobs = await api.json(`jobs?${asked}`);
    if (asked !== query()) return;
    next = jobs.next;
    page.older.hidden = !next;
    page.newer.hidden = !cursors.length;
    page.table.hidden = !jobs.items.length;
    page.empty.hidden = jobs.items.length > 0;
    // Redrawing the same rows would cost the user a selection, or the focus.
    if (JSON.stringify(jobs) !== shown) page.rows.replaceChildren(...jobs.items.map(row));
    shown = JSON.stringify(jobs);
  }

  const turnTo = (pages) => action(() => {
    cursors = pages();
    return refresh();
  });
  page.status.onchange = turnTo(() => []);
  page.older.onclick = turnTo(() => [...cursors, next]);
  page.newer.onclick = turnTo(() => cursors.slice(0, -1));
  await api.poll(2000, refresh);
}

function row(job) {
  const { summary, spec } = job;
  const asked = [spec.model.components].flat();
  const warnings = summary?.warnings.length ? badge("warned", counted(summary.warnings.length, "warning")) : "";
  if (warnings) warnings.title = summary.warnings.join(", ");
  return element(
    "tr",
    {},
    cell(element("a", { href: `#/jobs/${job.id}` }, job.name || job.id)),
    cell(badge(job.status), warnings),
    cell(modelName(spec.model)),
    numberCell(summary?.components ?? (asked.length > 1 ? `${asked[0]} to ${asked.at(-1)}` : asked[0])),
    numberCell(fixed((summary ?? job.progress)?.log_likelihood)),
    numberCell(took(job)),
    numberCell(when(job.created_at)),
  );
}
