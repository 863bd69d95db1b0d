// The runs under review: those already seen, which one can go back to, and those fetched ahead.
import { get } from "../api.js";
import { url } from "../urls.js";

const BATCH = 50;

export class ReviewQueue {
  ids = [];
  place = 0;
  /** The runs that were marked here. */
  judged = new Set();
  #total = 0;
  #judgedAtFetch = 0;

  /** `first` is a run to begin with, whether or not it is waiting. */
  constructor(parameters, first, signal) {
    this.parameters = parameters;
    this.first = first;
    this.signal = signal;
    if (first !== null) this.ids.push(first);
  }

  get current() {
    return this.ids[this.place];
  }

  get waiting() {
    const since = [...this.judged].slice(this.#judgedAtFetch);
    return Math.max(0, this.#total - since.filter((id) => id !== this.first || this.firstWaits).length);
  }

  get skipped() {
    return this.ids.slice(0, this.place).filter((id) => !this.judged.has(id)).length;
  }

  /** Skipped runs are still in the server's queue, so it is read until it gives one that has not been seen. */
  async fetchMore() {
    const seen = new Set(this.ids);
    for (let offset = 0; ; offset += BATCH) {
      const found = await get(url("/review", this.parameters, { limit: BATCH, offset }), this.signal);
      const fresh = found.run_ids.filter((id) => !seen.has(id));
      [this.#total, this.#judgedAtFetch] = [found.total, this.judged.size];
      this.firstWaits ||= found.run_ids.includes(this.first);
      this.ids.push(...fresh);
      if (fresh.length || found.run_ids.length < BATCH) return;
    }
  }

  /** What was fetched ahead was for the old value, so it is dropped. */
  refilter(name, value) {
    this.parameters.set(name, value);
    this.ids.splice(this.place + 1);
  }

  async move(by) {
    if (this.place + by >= this.ids.length) await this.fetchMore();
    this.place = Math.min(Math.max(0, this.place + by), this.ids.length);
  }
}
