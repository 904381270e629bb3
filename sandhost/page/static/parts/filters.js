// The search form. The address holds its values: the form writes them there, and shows what is there.

import { search } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { abridged, dayAndTime, now } from "../lib/format.js";
import { choices } from "./blocks.js";
import { STOPS, VERDICTS } from "./verdicts.js";

const TYPING_PAUSE_MILLISECONDS = 300;
const AGES = { 1: "Last hour", 24: "Last 24 hours", 168: "Last 7 days", 720: "Last 30 days" };
const EXACT = { user: "User", policy: "Policy", rule: "Rule", agent: "Agent", session: "Session", hook: "Hook" };
const TIMES = { since: "From", until: "Until" };
const KINDS = {
  All: {},
  Stops: { verdict: STOPS.join() },
  Audit: { audit: "true" },
  Faults: { faults: "true" },
};
const NAMES = ["text", "hours", "verdict", "audit", "faults", ...Object.keys(EXACT), ...Object.keys(TIMES)];

export const filtersIn = (query) =>
  Object.fromEntries(NAMES.filter((name) => query[name]).map((name) => [name, query[name]]));

/** The address has an age, so that a bookmark keeps meaning "the last hour". The server takes a time. */
export const serverQuery = ({ hours, ...filters }) =>
  hours > 0 ? { since: Math.max(0, Math.floor(now() - hours * 3600)), ...filters } : filters;

function toLocalInput(seconds) {
  const date = new Date(seconds * 1000);
  return isNaN(date) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

function fromInput({ name, value }) {
  return name in TIMES ? value && new Date(value) / 1000 : value.trim();
}

const select = (name, options, label) =>
  h(
    "select",
    { name, "aria-label": label },
    options.map(([value, text]) => h("option", { value }, text)),
  );

function kindChoices(filters) {
  const { verdict, audit, faults, ...rest } = filters;
  const chosen = audit ? "Audit" : faults ? "Faults" : verdict === STOPS.join() ? "Stops" : "All";
  const options = Object.entries(KINDS).map(([text, only]) => [text, search({ ...rest, ...only }), text === chosen]);
  return choices("Kind of decision", options);
}

/** The filters that nothing else shows while the panel is closed. Each is a link that takes it away. */
function chips(filters) {
  const isPlainStops = filters.verdict === STOPS.join() && !filters.audit && !filters.faults;
  const labels = { ...EXACT, ...(!isPlainStops && { verdict: "Verdict" }), ...TIMES };
  const given = Object.entries(labels).filter(([name]) => filters[name]);
  return given.map(([name, label]) => {
    const isTime = name in TIMES && toLocalInput(filters[name]);
    const value = isTime ? dayAndTime(filters[name]) : abridged(filters[name], 40);
    const href = search({ ...filters, [name]: "" });
    return h("a.chip", { href, title: "Remove this filter" }, h("span.quiet", label), " ", value);
  });
}

export class FilterForm {
  #filters = {};
  #timer;
  // The words of one search make one step of the history.
  #isTyping = false;
  #chosen = h("div.kinds");
  #suggestions = {};
  #more;

  constructor(me) {
    const exact = Object.entries(EXACT).filter(([name]) => !(me.local && name === "user"));
    const verdicts = [["", "Any"], [STOPS.join(), STOPS.join(" or ")], ...VERDICTS.map((each) => [each, each])];
    this.#more = h(
      "div.more",
      { id: "more-filters", hidden: true },
      exact.map(([name, label]) => [
        h("label", label, h("input", { name, list: `known-${name}`, autocapitalize: "off", spellcheck: "false" })),
        (this.#suggestions[name] = h("datalist", { id: `known-${name}` })),
      ]),
      h("label", "Verdict", select("verdict", verdicts)),
      Object.entries(TIMES).map(([name, label]) =>
        h("label.time", label, h("input", { name, type: "datetime-local", step: 1 })),
      ),
    );
    const toggle = { type: "button", "aria-controls": "more-filters", "aria-expanded": "false" };
    const placeholder = `Search commands, paths, reasons${me.local ? "" : ", users"}`;
    this.element = h(
      "form.filters",
      {
        role: "search",
        autocomplete: "off",
        onchange: ({ target }) => this.#apply(target),
        onsubmit: (event) => event.preventDefault(),
      },
      h("input", {
        name: "text",
        type: "search",
        "aria-label": "Search",
        placeholder,
        oninput: (event) => this.#typed(event),
      }),
      select("hours", [["", "Any time"], ...Object.entries(AGES)], "Period"),
      h("button", { ...toggle, onclick: (event) => this.#toggleMore(event) }, "Filters"),
      this.#more,
      this.#chosen,
    );
  }

  #toggleMore({ target: button }) {
    button.ariaExpanded = String(this.#more.hidden);
    this.#more.hidden = !this.#more.hidden;
  }

  #typed({ target }) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#apply(target, true), TYPING_PAUSE_MILLISECONDS);
  }

  #apply(field, isTyping = false) {
    if (field.name === "text") clearTimeout(this.#timer);
    const value = fromInput(field);
    const replaced = field.name === "hours" ? { since: "", until: "" } : field.name in TIMES ? { hours: "" } : {};
    if (field.isConnected && String(value) !== (this.#filters[field.name] ?? "")) {
      this.#filters = filtersIn({ ...this.#filters, ...replaced, [field.name]: String(value) });
      location[this.#isTyping && field.name === "text" ? "replace" : "assign"](search(this.#filters));
    }
    this.#isTyping = isTyping;
  }

  show(filters) {
    const isOwnChange = search(filters) === search(this.#filters);
    this.#filters = filters;
    if (!isOwnChange) {
      clearTimeout(this.#timer);
      this.#isTyping = false;
    }
    for (const field of this.element.querySelectorAll("[name]")) {
      // The reader may have typed on since.
      if (isOwnChange && field === document.activeElement) continue;
      field.value = field.name in TIMES ? toLocalInput(filters[field.name]) : (filters[field.name] ?? "");
    }
    const clear = Object.keys(filters).length > 0 && h("a.clear", { href: search({}) }, "Clear filters");
    fill(this.#chosen, kindChoices(filters), chips(filters), clear);
  }

  /** Offers the values that these records have, beside those seen before. */
  suggest(records) {
    for (const [name, list] of Object.entries(this.#suggestions)) {
      const values = [...records.map((record) => record[name]), ...[...list.options].map(({ value }) => value)];
      const known = [...new Set(values.filter(Boolean))].slice(0, 100).sort();
      fill(
        list,
        known.map((value) => h("option", { value })),
      );
    }
  }
}
