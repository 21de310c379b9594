// Calls to the service.

import { say } from "./dom.js";

const KEY = "emservice-key";
export const storedKey = () => sessionStorage.getItem(KEY);

/** What the tab remembers belongs to its key, and goes with it. */
export function storeKey(key) {
  sessionStorage.clear();
  if (key) sessionStorage.setItem(KEY, key);
}

/** How many seconds the first try of a request gets. Each try that runs out doubles it. */
export const PATIENCE = { quick: 6, costly: 15, download: 120 };

const troubles = new Map(); // for each request that is being tried again, why

function showTroubles() {
  const [first] = troubles.values();
  say(document.getElementById("trouble"), first && `${first} Trying again…`);
}

export const query = (fields) => String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));

export const posting = (body, headers = {}) =>
  ({ method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } });

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** Its calls end when it is told to `leave`, or when the one that it is `within` is. */
export class Api {
  #leaving = new AbortController();

  constructor(askForKey, outer = []) {
    this.askForKey = askForKey;
    this.signal = AbortSignal.any([this.#leaving.signal, ...outer]);
  }

  leave() {
    this.#leaving.abort();
  }

  within() {
    return new Api(this.askForKey, [this.signal]);
  }

  /** One try, for a reply read `as` json, blob or text. An error has the `status`, and the problem's `faults`. */
  async once(path, { as = "json", seconds, headers = {}, ...options } = {}) {
    const signal = seconds ? AbortSignal.any([this.signal, AbortSignal.timeout(1000 * seconds)]) : this.signal;
    if (storedKey()) headers = { ...headers, Authorization: `Bearer ${storedKey()}` };
    let reply, content;
    try {
      // Without `no-store`, the browser would queue a second try behind the first, which may hang.
      reply = await fetch(`v1/${path}`, { ...options, headers, signal, cache: "no-store" });
      content = await (reply.ok ? reply[as]() : reply.json().catch(() => ({})));
    } catch {
      this.signal.throwIfAborted();
      throw Object.assign(new Error("The service is not answering."), { passing: true, late: signal.aborted });
    }
    if (reply.status === 401) this.askForKey();
    this.signal.throwIfAborted();
    if (reply.ok) return content;
    const { status } = reply;
    const error = new Error(content.detail ?? `The service answered ${status}.`);
    throw Object.assign(error, { status, faults: content.errors ?? [], passing: status >= 500 || status === 429 });
  }

  /** For a request that is safe to repeat. It says so while it rides out a failure, a hang or a restart. */
  async call(path, { seconds = PATIENCE.quick, ...options } = {}) {
    const token = Symbol();
    const forget = () => troubles.delete(token) && showTroubles();
    this.signal.addEventListener("abort", forget);
    try {
      for (let rest = 1; ; rest = Math.min(1.5 * rest, 15)) {
        try {
          return await this.once(path, { ...options, seconds });
        } catch (error) {
          if (!error.passing) throw error;
          troubles.set(token, error.message);
          showTroubles();
          if (error.late) seconds *= 2;
          else await pause(rest);
        }
      }
    } finally {
      forget();
      this.signal.removeEventListener("abort", forget);
    }
  }

  /** Repeats `step` until it returns true; seldom, while the tab is out of sight. */
  async poll(seconds, step) {
    while (!(await step())) {
      for (let turns = 0; turns === 0 || (document.hidden && turns < 30); turns += 1) await pause(seconds);
    }
  }
}
