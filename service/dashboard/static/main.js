// Shows the page that the address names.

import { Api, storedKey, storeKey } from "./api.js";
import { report, showPage } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { newFitPage } from "./new-fit.js";

const forgetKey = document.getElementById("forget-key");
let api;

async function route() {
  api?.leave();
  api = new Api(keyPage);
  report(null);
  forgetKey.hidden = !storedKey();
  const job = location.hash.match(/^#\/jobs\/([\w-]+)$/);
  try {
    await (job ? jobPage(api, job[1]) : location.hash === "#/new" ? newFitPage(api) : jobsPage(api));
  } catch (error) {
    if (error.name !== "AbortError") report(error);
  }
}

function keyPage() {
  api.leave();
  const page = showPage("key-page", "Key");
  const form = page.main.querySelector("form");
  page.refused.hidden = !storedKey();
  storeKey(null);
  forgetKey.hidden = true;
  form.elements.key.focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    storeKey(form.elements.key.value.trim());
    route();
  };
}

forgetKey.onclick = () => {
  storeKey(null);
  route();
};
addEventListener("hashchange", route);
route();
