// The list of jobs. Its filter, its search and its page are all in the address.

import { query } from "./api.js";
import { badge, cell, element, hint, numberCell, options, report, showPage, update } from "./dom.js";
import { counted, fixed, jobName, modelName, took, when } from "./format.js";

const PAGE_SIZE = 50;
let left = { address: "#/", scroll: 0 };

/** Where the user last saw the list. */
export const listAddress = () => left.address;

export async function jobsPage(api, service, address) {
  const page = showPage("jobs-page", "Jobs");
  // `after` has the cursor of each page up to this one, since the API pages only forwards.
  const state = { search: "", status: "", after: "", ...Object.fromEntries(address) };
  const addressOf = (change) => `#/?${query({ ...state, ...change })}`.replace(/\?$/, "");
  let scroll = left.address === addressOf() ? left.scroll : 0;
  let watching;

  function show({ items, next }, cursors) {
    update(page.rows, items.map((job) => row(job, service)));
    page.table.hidden = !items.length;
    page.empty.hidden = items.length > 0;
    page.invitation.hidden = !service.mayWrite || addressOf() !== "#/";
    Object.assign(page.newer, { hidden: !cursors.length, href: addressOf({ after: cursors.slice(0, -1).join("-") }) });
    Object.assign(page.older, { hidden: !next, href: addressOf({ after: [...cursors, next].join("-") }) });
    if (scroll) scrollTo(0, scroll);
    scroll = 0;
  }

  function watch() {
    watching?.leave();
    const own = (watching = api.within());
    const cursors = state.after.split("-").filter(Boolean);
    const asked = query({ limit: PAGE_SIZE, status: state.status, search: state.search.trim(), cursor: cursors.at(-1) });
    own.poll(2, async () => show(await own.call(`jobs?${asked}`), cursors)).catch(report);
  }

  update(page.status, options([["", "any status"], ...service.statuses.map((name) => [name, name])], state.status));
  page.search.value = state.search;
  page.search.oninput = page.status.onchange = () => {
    Object.assign(state, { search: page.search.value, status: page.status.value, after: "" });
    history.replaceState(null, "", addressOf());
    watch();
  };
  api.signal.addEventListener("abort", () => (left = { address: addressOf(), scroll: scrollY }));
  watch();
}

function row(job, service) {
  const { summary, spec: { model } } = job;
  const asked = [model.components ?? model.states].flat();
  const warnings = summary?.warnings ?? [];
  const labelled = (label, text) => element("td", { class: "number", "data-label": label }, text);
  return element(
    "tr",
    { "data-key": job.id },
    cell(element("a", { href: `#/jobs/${job.id}`, title: job.name }, jobName(job))),
    cell(badge(job.status), warnings.length > 0 && badge("warned", counted(warnings.length, "warning"))),
    cell(modelName(model, service)),
    labelled("size", summary?.components ?? (asked.length > 1 ? `${Math.min(...asked)} to ${Math.max(...asked)}` : asked[0])),
    labelled("log-likelihood", fixed(summary?.log_likelihood)),
    labelled("took", took(job)),
    numberCell(hint(when(job.created_at))),
  );
}
