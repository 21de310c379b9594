// Calls to the service, which end when the user leaves the page that made them.

import { report } from "./dom.js";

const KEY = "emservice-key";
export const storedKey = () => sessionStorage.getItem(KEY);
export const storeKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

export class Api {
  #leaving = new AbortController();

  constructor(askForKey) {
    this.askForKey = askForKey;
  }

  leave() {
    this.#leaving.abort();
  }

  async send(path, { headers = {}, ...options } = {}) {
    const signal = this.#leaving.signal;
    if (storedKey()) headers.Authorization = `Bearer ${storedKey()}`;
    const reply = await fetch(`v1/${path}`, { ...options, headers, signal }).catch(() => {
      signal.throwIfAborted();
      throw Object.assign(new Error("The service is not answering."), { passing: true });
    });
    if (reply.status === 401) this.askForKey();
    if (reply.ok) return reply;
    const problem = await reply.json().catch(() => ({}));
    signal.throwIfAborted();
    const message = problem.detail ?? `The service answered ${reply.status}.`;
    throw Object.assign(new Error(message), { passing: reply.status >= 500 });
  }

  async json(path, options) {
    return (await this.send(path, options)).json();
  }

  async objectUrl(path) {
    const url = URL.createObjectURL(await (await this.send(path)).blob());
    this.#leaving.signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    return url;
  }

  /** Repeats `step` until it returns true, and rides out a restart of the service. */
  async poll(milliseconds, step) {
    for (let failing = false; !this.#leaving.signal.aborted; ) {
      try {
        const done = document.hidden ? false : await step();
        if (failing) report(null);
        failing = false;
        if (done) return;
      } catch (error) {
        if (!error.passing) throw error;
        report(new Error(`${error.message} Trying again…`));
        failing = true;
      }
      await new Promise((resolve) => setTimeout(resolve, failing ? 2000 : milliseconds));
    }
    this.#leaving.signal.throwIfAborted();
  }
}
