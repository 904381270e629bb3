// Every policy's health, worst first.

import { itemAddress, listAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { abridged, count, duration } from "../lib/format.js";
import { activity, hoursIn, periodChoices, stopsIn } from "../parts/activity.js";
import { drawnView, heading, notice, releaseLink, table } from "../parts/blocks.js";
import { alarms, healthMark, loadHealth, modeTags } from "../parts/health.js";

const HEADINGS = ["Policy", "Health", "Calls", "Stops", "Faults", "p99"];

function policyRow(policy, query) {
  const { calls, verdicts, audit, current_faults, older_faults, p99_ms } = policy.figures;
  const figure = (label, text, second) =>
    h("td.figure", { "data-label": label }, text, second && [" ", h("span.second", second)]);
  return h(
    policy.enabled ? "tr" : "tr.quiet",
    h(
      "td.what",
      h("a.whole-row.strong", { href: itemAddress("policies", policy.name, { hours: query.hours }) }, policy.name),
      modeTags(policy),
      policy.description && h("p.note", abridged(policy.description, 200)),
    ),
    h("td.state", healthMark(policy), policy.detail && h("p.note", abridged(policy.detail, 200))),
    figure("Calls", count(calls)),
    figure("Stops", count(stopsIn(verdicts)), stopsIn(audit) > 0 && `${count(stopsIn(audit))} in audit`),
    figure("Faults", count(current_faults), older_faults > 0 && `${count(older_faults)} in earlier versions`),
    figure("p99", p99_ms === undefined ? "–" : duration(p99_ms)),
  );
}

export const policiesView = (query, me) =>
  drawnView("Policies", async (api) => {
    const hours = hoursIn(query);
    const health = await loadHealth(api, hours);
    const { policies, release, warnings = [], servers = [], stats } = health;
    const body = h(
      "tbody",
      { id: "policies" },
      policies.map((policy) => policyRow(policy, query)),
    );
    return [
      heading(
        null,
        "Policies",
        release > 0 && h("p.quiet", "as of ", releaseLink(release)),
        periodChoices(hours, (period) => listAddress("policies", period)),
      ),
      h(
        "div.alarms",
        alarms(health, me),
        warnings.map((text) => notice("warn", text)),
        servers.map((url) =>
          notice(
            "info",
            "The server ",
            h("code", url),
            " judges calls too. ",
            h("code", "sandhost list"),
            " shows its policies.",
          ),
        ),
      ),
      h("section.card.wide", { "aria-label": "Verdicts" }, activity(stats)),
      policies.length > 0 && h("div.card.flush", table("rows.policies", HEADINGS, body)),
    ];
  });
