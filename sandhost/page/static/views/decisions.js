// The log: a search, its results, and beside them the last day at a glance.

import { itemAddress, search } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { activity } from "../parts/activity.js";
import { card, empty, link, policyLink } from "../parts/blocks.js";
import { FilterForm, filtersIn, serverQuery } from "../parts/filters.js";
import { alarms, healthMark, loadHealth, modeTag } from "../parts/health.js";
import { decisionRow, decisionTable } from "../parts/rows.js";

const PAGE_ROWS = 50;

function glance({ policies, stats }) {
  const active = policies.filter((policy) => policy.enabled);
  const entries = active.map((policy) =>
    h("li", h("p", policyLink(policy.name), modeTag(policy)), " ", healthMark(policy)),
  );
  return [
    card("Last 24 hours", activity(stats)),
    card("Policies", active.length ? h("ul.glance", entries) : h("p.quiet", "None is on.")),
  ];
}

export class DecisionsView {
  #me;
  #form;
  #filters = null;
  #visit;
  // What is on screen, or null before the first answer. `next` is the cursor for older ones.
  #shown = null;
  // Where the reader was on leaving for one decision.
  #left = null;
  #policies = [];
  #alarms = h("div.alarms");
  #glance = h("aside", { "aria-label": "At a glance" });
  #rows = h("tbody", { id: "decisions", onclick: ({ target }) => this.#leave(target.closest("a")) });
  #table;
  #status = h("div", { role: "status" });
  #older = h("button", { onclick: () => this.#loadOlder() }, "Older");
  #newer = h("button.primary.newer", { hidden: true, onclick: () => this.#startOver() }, "Show new decisions");
  #element;

  constructor(me) {
    this.#me = me;
    this.#form = new FilterForm(me);
    this.#table = decisionTable(this.#rows, me);
    const results = h("div.card.flush", this.#table, h("div.foot", this.#status, this.#older));
    this.#element = h(
      "div.page",
      h("h1.unseen", "Decisions"),
      this.#alarms,
      h("div.columns", h("div.stack", this.#form.element, this.#newer, results), this.#glance),
    );
  }

  open(query) {
    const filters = filtersIn(query);
    if (!this.#filters || search(filters) !== search(this.#filters)) {
      this.#left = null;
      this.#draw(null);
      fill(this.#status, h("p.empty.loading", "Loading…"));
    }
    this.#filters = filters;
    this.#form.show(filters);
    return {
      title: "Decisions",
      element: this.#element,
      load: (visit) => this.#load(visit),
      resume: () => this.#resume(),
    };
  }

  /** On leaving for another section. From there, one comes back to the newest. */
  close() {
    this.#filters = null;
  }

  get address() {
    return search(this.#filters ?? {});
  }

  #leave(row) {
    this.#left = { row, top: scrollY };
  }

  #resume() {
    if (!this.#left) return;
    this.#left.row?.focus();
    scrollTo(0, this.#left.top);
  }

  async #load(visit) {
    this.#visit = visit;
    const parts = [this.#loadNewest(), this.#loadGlance()];
    // Even if one fails, the next task must wait for the other.
    await Promise.allSettled(parts);
    await Promise.all(parts);
  }

  async #loadGlance() {
    const health = await loadHealth(this.#visit.api, 24);
    fill(this.#alarms, alarms(health, this.#me));
    fill(this.#glance, glance(health));
    this.#policies = health.policies;
    this.#drawRows();
  }

  #fetch(before) {
    return this.#visit.api.json("decisions", { ...serverQuery(this.#filters), limit: PAGE_ROWS, before });
  }

  async #loadNewest(isAskedFor) {
    let page;
    try {
      page = await this.#fetch();
    } catch (error) {
      if (error.status !== 400) throw error;
      return fill(this.#status, empty("That search is not valid.", error.message));
    }
    const known = new Set(this.#shown?.decisions.map(({ id }) => id));
    const isReading = scrollY > 0 || known.size > PAGE_ROWS || this.#rows.matches(":hover, :focus-within");
    // Rows do not move under someone who is reading them.
    if (known.size && isReading && !isAskedFor) this.#newer.hidden = page.decisions.every(({ id }) => known.has(id));
    else this.#draw(page);
  }

  #startOver() {
    scrollTo(0, 0);
    this.#visit.run(async () => {
      await this.#loadNewest(true);
      this.#rows.querySelector("a")?.focus();
    });
  }

  #loadOlder() {
    const from = this.#shown;
    this.#visit.run(async () => {
      if (from !== this.#shown) return; // a second click, while the first was under way
      const { decisions, next } = await this.#fetch(from.next);
      const hasNewer = !this.#newer.hidden;
      this.#draw({ decisions: [...from.decisions, ...decisions], next });
      this.#newer.hidden = !hasNewer;
      this.#rows.children[from.decisions.length]?.querySelector("a").focus({ preventScroll: true });
    });
  }

  #drawRows() {
    const rows = this.#shown?.decisions.map((record) => decisionRow(record, { policies: this.#policies }));
    fill(this.#rows, rows);
  }

  #draw(page) {
    const records = page?.decisions ?? [];
    this.#shown = page;
    this.#newer.hidden = true;
    this.#table.hidden = !records.length;
    this.#older.hidden = !page?.next;
    this.#drawRows();
    this.#form.suggest(records);
    if (records.length)
      fill(this.#status, `${page.next ? "The newest " : ""}${counted(records.length, "decision")}`, this.#byId());
    else if (page) fill(this.#status, this.#nothing(), this.#byId());
  }

  // A stop's message gives its id, which is that of the laptop's own log.
  #byId() {
    const id = this.#filters.text?.match(/^#?(\d{1,15})$/)?.[1];
    return this.#me.local && id && h("p", link(itemAddress("decisions", id), `Open the decision with the id ${id}`));
  }

  #nothing() {
    if (Object.keys(this.#filters).length)
      return empty("No decision matches.", "Try fewer words or filters, or a longer period.");
    const command = this.#me.local ? "sandhost install AGENT" : "sandhost install AGENT --server URL";
    return empty("No decisions yet.", "They appear here once an agent is set up with ", h("code", command), ".");
  }
}
