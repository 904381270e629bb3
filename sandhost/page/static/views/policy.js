// One policy: its health, figures, set-up and source.

import { itemAddress, listAddress, search } from "../lib/address.js";
import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted, duration, shortDigest } from "../lib/format.js";
import { hoursIn, periodChoices, stopsIn } from "../parts/activity.js";
import { card, drawnView, facts, heading, joined, link, moment, notice } from "../parts/blocks.js";
import { healthMark, loadHealth, modeTags } from "../parts/health.js";
import { sourceListing } from "../parts/listings.js";
import { someDecisions } from "../parts/rows.js";
import { faultText, STOPS } from "../parts/verdicts.js";

const LATEST = 5;

const codeList = (names = []) =>
  joined(
    names.map((name) => h("code", name)),
    ", ",
  );

function problems({ name, problem, lacks = [], needs, figures }) {
  const { current_faults, last_fault } = figures;
  return [
    problem && notice("bad", h("strong", "It does not load. "), problem),
    current_faults > 0 &&
      notice(
        "bad",
        h("strong", `This version had ${counted(current_faults, "fault")}. `),
        last_fault && [
          "The latest was on ",
          moment(last_fault.time),
          ": ",
          faultText(name, last_fault.message),
          " ",
          link(itemAddress("decisions", last_fault.id), "See that call"),
        ],
      ),
    lacks.length > 0 &&
      notice(
        "warn",
        h("strong", "It lacks grants. "),
        "It asks for ",
        codeList(lacks),
        ", and faults if it uses what it was not granted.",
      ),
    needs && notice("warn", h("strong", "It is not set up. "), needs),
  ];
}

function tiles({ name: policy, figures }, since) {
  const { calls, verdicts, audit, current_faults, older_faults, p50_ms, p99_ms } = figures;
  const tile = (label, value, second) =>
    h("div", h("dt", label), h("dd", value, second && [" ", h("span.second", second)]));
  const listed = (number, filters) => (number ? link(search({ policy, since, ...filters }), count(number)) : "0");
  const stops = { verdict: STOPS.join() };
  return h(
    "dl.card.tiles",
    tile("Calls", count(calls)),
    tile("Stops", listed(stopsIn(verdicts), stops)),
    tile("Would stop, in audit", listed(stopsIn(audit), { ...stops, audit: "true" })),
    tile("Faults of this version", listed(current_faults, { faults: "true" })),
    tile("Of earlier versions", listed(older_faults, { faults: "true" })),
    tile(
      "Median time",
      p50_ms === undefined ? "–" : duration(p50_ms),
      p99_ms !== undefined && `p99 ${duration(p99_ms)}`,
    ),
  );
}

/** A server has one table for a policy. On a laptop, each setting in force has its source. */
function settingLines({ settings = {}, in_force }) {
  const written = Object.entries(settings).map(([key, value]) => ({ setting: `${key} = ${JSON.stringify(value)}` }));
  const shown = (in_force ?? written).filter(({ setting }) => !/^(mode|grants|enabled) =/.test(setting));
  return shown.map(({ setting, source }) =>
    h("p", h("code", setting), source && [" ", h("span.second", `from ${source}`)]),
  );
}

function setUp(policy) {
  const { file, path, origin, sha256, hooks, holds, mode, figures } = policy;
  return card(
    "Set-up",
    facts({
      File: h("code", path ?? file),
      Origin: origin,
      Version: sha256 && h("code", { title: sha256 }, shortDigest(sha256)),
      Mode: mode,
      Hooks: codeList(hooks),
      Grants: codeList(holds),
      Settings: settingLines(policy),
      "Last call": figures.last_call && moment(figures.last_call),
    }),
  );
}

function rules({ name: policy, figures }, since) {
  const counts = Object.entries(figures.rules ?? {}).sort(([, one], [, other]) => other - one);
  const entry = ([rule, stops]) => h("li", link(search({ policy, rule, since }), rule), " ", h("span", count(stops)));
  return counts.length > 0 && card("Stops by rule", h("ul.glance", counts.map(entry)));
}

async function sourceOf(api, me, { name, file }, module) {
  // The operator's policies have names that a tenant's cannot have, and its file may be named like one of the tenant's.
  if (name.endsWith("@operator")) return h("p.empty", "This policy is the operator's, and its source is not shown.");
  // A tenant has one lib/, and on a laptop each policy's folder has its own.
  const [path, query] = me.local ? [encodeURIComponent(name), { module }] : [module ?? encodeURIComponent(file)];
  try {
    return sourceListing(await api.text(`policies/${path}`, query));
  } catch (error) {
    if (!error.isWrongAddress) throw error;
    return h("p.empty", error.message);
  }
}

export const policyView = (name, query, me) =>
  drawnView(name, async (api) => {
    const hours = hoursIn(query);
    const [{ policies, stats }, { decisions }] = await Promise.all([
      loadHealth(api, hours),
      api.json("decisions", { policy: name, limit: LATEST }),
    ]);
    const policy = policies.find((each) => each.name === name);
    const up = link(listAddress("policies", { hours: query.hours }), "Policies");
    const latest =
      decisions.length > 0 &&
      h(
        "section.card.flush",
        h("h2", "Latest decisions", link(search({ policy: name }), "See all")),
        someDecisions(decisions, me, { policies }),
      );
    if (!policy) {
      if (!latest) throw new Failure(`There is no policy "${name}".`, 404);
      const elsewhere = me.local ? "another project's or a server's" : "a laptop's own";
      return [
        heading(up, name),
        notice("info", `This policy is not in force here. It has been removed, or is ${elsewhere}.`),
        latest,
      ];
    }
    const sources = [];
    // In turn, so that a policy with many modules stays within the tenant's queue.
    for (const module of [undefined, ...(policy.modules ?? [])])
      sources.push(h("section.card.flush", h("h2", module ?? "Source"), await sourceOf(api, me, policy, module)));
    return [
      heading(
        up,
        name,
        healthMark(policy),
        modeTags(policy),
        periodChoices(hours, (period) => itemAddress("policies", name, period)),
      ),
      h("div.alarms", policy.description && h("p.quiet", policy.description), policy.enabled && problems(policy)),
      tiles(policy, stats.start),
      h(
        "div.columns",
        h("div.stack", latest, sources),
        h("aside", { "aria-label": "Details" }, setUp(policy), rules(policy, stats.start)),
      ),
    ];
  });
