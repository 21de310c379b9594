// What a job that has no result yet has reported: its runs, and what it is doing now.

import { counted } from "./format.js";

const LEAST_RISE = 0.001; // a run that starts at its optimum is a flat line, which tells nothing

const climbs = ({ phase, log_likelihood }) => ["search", "final"].includes(phase) && log_likelihood !== null;

export class Runs {
  #after = 0;
  #points = new Map(); // of each run
  #shown; // the latest step of a run that has a curve to show

  /** Asks only for the steps that are new. */
  async catchUp(api, path) {
    const { items, next } = await api.call(`${path}/progress?after=${this.#after}`);
    this.#after = next;
    for (const step of items.filter(climbs)) {
      const key = `${step.phase} ${step.run} ${step.components}`;
      let points = this.#points.get(key) ?? [];
      if (step.iteration <= points.at(-1)?.[0]) points = []; // it has begun again, as on more of the rows
      points.push([step.iteration, step.log_likelihood]);
      this.#points.set(key, points);
      if (step.log_likelihood - points[0][1] > LEAST_RISE || !this.#shown) this.#shown = { ...step, points };
    }
  }

  /** The latest run. Its caption is made from the same step as its points. */
  curve(noun) {
    if (!this.#shown) return { points: [] };
    const { phase, run, components, points } = this.#shown;
    const which = phase === "search" ? `Run ${run + 1} of the search` : "The best start, being refined";
    return { points, caption: `${which}, with ${counted(components, noun)}.` };
  }
}

export function activity({ status, progress }, noun) {
  if (status === "queued") return "Waiting for a worker.";
  if (status !== "running") return null;
  if (!progress) return "Starting.";
  const size = counted(progress.components, noun);
  if (progress.phase === "cv") return `Cross-validating ${size}: ${counted(progress.iteration, "fit")} done.`;
  if (progress.phase === "bootstrap") return `Testing ${size} against more: ${counted(progress.iteration, "replicate")} done.`;
  if (progress.log_likelihood === null) return "Computing standard errors.";
  return progress.phase === "search" ? "Searching for the best optimum." : "Refining the best start.";
}
