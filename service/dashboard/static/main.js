// Shows the page that the address names.

import { Api, storedKey, storeKey } from "./api.js";
import { report, showPage } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { newFitPage } from "./new-fit.js";

const forgetKey = document.getElementById("forget-key");
const newFit = document.getElementById("new-fit");
let api, service;

/** The service's choices, and what the key may do. */
async function describeService() {
  const [choices, access] = await Promise.all([api.call("../static/choices.json"), api.call("dashboard/access")]);
  return { ...choices, mayWrite: access.may_write, hasSources: access.has_sources };
}

async function route() {
  api?.leave();
  api = new Api(keyPage);
  report(null);
  forgetKey.hidden = !storedKey();
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)/);
  const [job, address] = [path.match(/^\/jobs\/([\w-]+)$/), new URLSearchParams(search)];
  try {
    service ??= await describeService();
    newFit.hidden = !service.mayWrite;
    scrollTo(0, 0);
    await (job ? jobPage(api, service, job[1]) : (path === "/new" ? newFitPage : jobsPage)(api, service, address));
  } catch (error) {
    report(error);
  }
}

function keyPage(refused = Boolean(storedKey())) {
  api.leave();
  service = null;
  const page = showPage("key-page", "Key");
  page.refused.hidden = !refused;
  storeKey(null);
  forgetKey.hidden = newFit.hidden = true;
  page.key.focus();
  page.form.onsubmit = (event) => {
    event.preventDefault();
    storeKey(page.key.value.trim());
    route();
  };
}

forgetKey.onclick = () => keyPage(false);
history.scrollRestoration = "manual"; // a page is empty until its data has come
addEventListener("hashchange", route);
route();
