// The figures of a period: stops over time, and the count of each verdict.

import { search } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, dayAndTime, sum, timeSpan } from "../lib/format.js";
import { choices, link } from "./blocks.js";
import { STOPS, VERDICTS } from "./verdicts.js";

const PERIODS = { 1: "Hour", 24: "Day", 168: "Week", 720: "30 days" };

export const hoursIn = (query) => (Object.hasOwn(PERIODS, query.hours) ? Number(query.hours) : 24);

export const periodChoices = (chosen, addressFor) =>
  choices(
    "Period",
    Object.entries(PERIODS).map(([hours, text]) => [text, addressFor({ hours }), Number(hours) === chosen]),
  );

export const stopsIn = (counts = {}) => sum(STOPS.map((verdict) => counts[verdict]));

// Stops only: beside all the calls that continue, they would be too thin to see.
function chart({ start, seconds, verdicts }) {
  const peak = Math.max(...verdicts.map(stopsIn));
  const bars = verdicts.map((counts, index) => {
    const [since, until] = [start + index * seconds, start + (index + 1) * seconds];
    const present = STOPS.filter((verdict) => counts[verdict]);
    const title = [dayAndTime(since), ...present.map((verdict) => `${verdict} ${count(counts[verdict])}`)].join(", ");
    return h(
      "a",
      { href: present.length > 0 && search({ verdict: STOPS.join(), since, until }), title, tabindex: -1 },
      present.map((verdict) => h(`span.${verdict}`, { style: { height: `${(100 * counts[verdict]) / peak}%` } })),
    );
  });
  const summary = peak ? `Stops: up to ${count(peak)} in ${timeSpan(seconds)}` : "No stops";
  return h(
    "figure",
    h("figcaption", summary),
    h("div.chart", { id: "chart", "aria-hidden": "true" }, bars),
    h("p.axis", h("span", dayAndTime(start)), h("span", "now")),
  );
}

export function activity(stats) {
  const totals = VERDICTS.map((verdict) => [verdict, sum(stats.verdicts.map((counts) => counts[verdict]))]);
  const shown = totals.filter(([verdict, total]) => total || STOPS.includes(verdict) || verdict === "continue");
  const entry = ([verdict, total]) =>
    h(
      `li.${verdict}`,
      link(search({ verdict, since: stats.start }), h("span.key", verdict), " ", h("strong", count(total))),
    );
  return h("div.activity", chart(stats), h("ul.legend", { id: "legend" }, shown.map(entry)));
}
