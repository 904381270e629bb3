// One stay at one address: loads its view, keeps it current, and says so when it is not.

import { client, Failure } from "./api.js";
import { $, fill } from "./dom.js";
import { clock, dayAndTime, isToday, now } from "./format.js";

const REFRESH_SECONDS = 10;

// By a view's element, as the list of decisions outlives a visit.
const updateTimes = new WeakMap();

/** The bar stays at the top of the window, wherever the reader scrolls or goes, until a load succeeds. */
export function showProblem(message) {
  $("#stale").hidden = !message;
  document.body.classList.toggle("stale", Boolean(message));
  fill($("#stale p"), message);
}

export class Visit {
  #ending = new AbortController();
  #queue = Promise.resolve();
  #waiting = 0;
  #timer = setInterval(() => document.hidden || this.refresh(), REFRESH_SECONDS * 1000);
  #view;
  #onRefused;

  constructor(token, view, onRefused) {
    this.api = client(token, this.#ending.signal);
    this.#view = view;
    this.#onRefused = onRefused;
  }

  refresh() {
    if (this.#waiting) return this.#queue;
    return this.run(async () => {
      await this.#view.load(this);
      this.#ending.signal.throwIfAborted();
      updateTimes.set(this.#view.element, now());
      fill($("#refresh"), `Updated ${clock(now())}`);
      showProblem(null);
    });
  }

  /** One task at a time, so that no answer overtakes another. */
  run(task) {
    this.#waiting += 1;
    this.#queue = this.#queue
      .then(() => this.#ending.signal.aborted || task())
      .catch((error) => this.#ending.signal.aborted || this.#fail(error))
      .finally(() => (this.#waiting -= 1));
    return this.#queue;
  }

  #fail(error) {
    if (error.status === 401) return this.#onRefused();
    if (!(error instanceof Failure)) reportError(error);
    const cause = error instanceof Failure ? error.message : "The page could not show the server's answer. Reload it.";
    const updated = updateTimes.get(this.#view.element);
    if (!updated) fill($("#refresh"), "Not updated");
    showProblem(updated ? `${cause} What you see is from ${(isToday(updated) ? clock : dayAndTime)(updated)}.` : cause);
  }

  end() {
    this.#ending.abort();
    clearInterval(this.#timer);
  }
}
