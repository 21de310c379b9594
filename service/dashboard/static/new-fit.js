// The form that uploads a file and submits a fit. Each event changes its state, from which it is drawn again.

import { PATIENCE, posting, query } from "./api.js";
import { action, showPage } from "./dom.js";
import { Draft } from "./draft.js";
import { Mistake } from "./fields.js";
import { matching, showForm } from "./form-view.js";
import { takeOver } from "./refit.js";
import { jobSpec } from "./spec.js";
import { refusedFile, refusedSpec } from "./words.js";

let lastFile = null; // which outlasts the page, so that it can be read otherwise after a look at its job

async function allUploads(api) {
  const uploads = [];
  for (let cursor = ""; cursor !== null; ) {
    const { items, next } = await api.call(`datasets?${query({ limit: 200, cursor })}`);
    uploads.push(...items.map(({ id, name, rows, created_at }) => ({ id, name, rows, created_at })));
    cursor = next;
  }
  return uploads;
}

async function upload(api, file, { chosen, service }) {
  // A browser refuses to read a file that has changed since it was chosen.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`${file.name} has changed since you chose it. Choose it again.`);
  });
  const settings = Object.fromEntries(service.reading.map(({ id }) => [id, chosen.get(`reading/${id}`)]));
  const options = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
  return { dataset: (await api.once(`datasets?${query({ name: file.name, ...settings })}`, options)).id };
}

export async function newFitPage(api, service, address) {
  if (!service.mayWrite) {
    showPage("read-only-page", "New fit");
    return;
  }
  const page = showPage("new-page", "New fit");
  const draft = Draft.restored(service);
  const file = lastFile?.name === draft.file ? lastFile : null;
  const state = { draft, file, uploads: [], search: "", waitingFor: null, mistake: null, lost: [] };
  let loading;

  function changed(change = {}) {
    Object.assign(state, change);
    lastFile = state.file;
    draft.save();
    showForm(page, state);
  }

  function pointOut(mistake) {
    changed({ mistake });
    const message = document.getElementById("mistake");
    message?.closest("details")?.setAttribute("open", "");
    page.form.querySelector("[aria-invalid]")?.focus({ preventScroll: true });
    message?.scrollIntoView({ block: "center" });
  }

  /** Takes the `data` that `find` gives. A later call ends an earlier one, so the later choice stands. */
  async function load(waitingFor, find, afterwards = () => ({})) {
    loading?.leave();
    const own = (loading = api.within());
    draft.data = draft.preview = null;
    changed({ waitingFor, mistake: null, lost: [] });
    try {
      const data = await find(own);
      own.signal.throwIfAborted();
      draft.data = data;
      draft.chosen.set("path", data?.path ?? "");
      changed();
      draft.preview = data && (await own.call(`dashboard/preview?${query(data)}`, { seconds: PATIENCE.costly }));
      const { dataset } = draft.preview ?? {};
      const isListed = state.uploads.some(({ id }) => id === dataset?.id);
      const uploads = state.uploads.map((own) => (own.id === dataset?.id ? dataset : own));
      changed({ waitingFor: null, uploads: dataset && !isListed ? [dataset, ...uploads] : uploads, ...afterwards() });
    } catch (error) {
      if (own.signal.aborted) return;
      if (error.status === 404) draft.data = null;
      state.waitingFor = null;
      pointOut(refusedFile(error, service));
    }
  }

  const readFile = () => load(`Uploading ${state.file.name}…`, (own) => upload(own, state.file, draft));

  /** For data that has been read already, to which no setting of the reader applies. */
  function loadStored(find, afterwards) {
    state.file = draft.file = null;
    for (const { id } of service.reading) draft.chosen.delete(`reading/${id}`);
    return load("Loading…", find, afterwards);
  }

  page.file.onchange = () => {
    [state.file] = page.file.files;
    page.file.value = ""; // or choosing the same file again, after an edit, would be no change
    if (state.file.name !== draft.file) for (const id of ["reading/sheet", "name"]) draft.chosen.delete(id);
    draft.file = state.file.name;
    readFile();
  };

  page.form.oninput = ({ target }) => {
    const { id } = target.dataset;
    if (!id || id === "dataset") return;
    draft.chosen.set(id, target.type === "checkbox" ? target.checked : target.value);
    changed(draft.preview ? { mistake: null } : {});
  };

  page.form.onchange = ({ target: { dataset: { id }, value } }) => {
    if (id === "dataset" || id === "path") {
      draft.chosen.delete("name");
      loadStored(() => (value ? { [id]: value } : null));
    } else if (id?.startsWith("reading/") && state.file) readFile();
  };

  page.search.oninput = () => changed({ search: page.search.value });
  page.search.onkeydown = (event) => event.key !== "Enter"; // which would submit the fit
  page.useOfAll.onchange = () => {
    for (const { name } of matching(draft.columns, state.search)) draft.chosen.set(`use/${name}`, page.useOfAll.value);
    changed({ mistake: null });
  };

  page.reset.onclick = () => {
    draft.chosen.clear();
    loadStored(() => null);
  };

  page.discard.onclick = action(async () => {
    const { dataset } = draft.data;
    if (!confirm("Delete this upload? Its jobs keep their data.")) return;
    await api.call(`datasets/${dataset}`, { method: "DELETE", as: "text" });
    state.uploads = state.uploads.filter(({ id }) => id !== dataset);
    await loadStored(() => null);
  });

  page.form.onsubmit = (event) => event.preventDefault();
  page.submit.onclick = action(async () => {
    if (!draft.preview) return;
    try {
      const once = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
      const job = await api.call("jobs", { ...posting(jobSpec(draft), once), seconds: 4 * PATIENCE.costly });
      location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      api.signal.throwIfAborted();
      pointOut(error instanceof Mistake ? error : refusedSpec(error, draft));
    }
  });

  function fitAgain(id) {
    let job;
    const find = async (own) => {
      job = await own.call(`jobs/${id}`, { seconds: PATIENCE.costly });
      return own.call(`dashboard/jobs/${id}/data`, { method: "POST", seconds: PATIENCE.costly });
    };
    draft.chosen.clear();
    return loadStored(find, () => {
      history.replaceState(null, "", "#/new"); // a reload keeps the changes made from here on
      return { lost: takeOver(draft, job) };
    });
  }

  const { data } = draft;
  if (address.has("from")) fitAgain(encodeURIComponent(address.get("from")));
  else load(data && "Loading…", () => data);
  const stored = await allUploads(api);
  const newer = state.uploads.filter((own) => !stored.some(({ id }) => id === own.id));
  changed({ uploads: [...newer, ...stored] });
}
