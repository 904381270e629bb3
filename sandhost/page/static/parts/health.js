// Whether a policy is healthy, from how it is set up and what the log says of it.

import { search } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { abridged, counted } from "../lib/format.js";
import { link, notice, policyLink, tag } from "./blocks.js";
import { faultText, HOST } from "./verdicts.js";

const MOST_NAMED = 2;
const LONGEST_DETAIL = 200;
const MODES = { audit: "It is logged, and changes nothing", ask: "It asks where it would block" };
const TONES = ["bad", "warn", "good", "idle", "off"];

function healthOf({ name, enabled, problem, lacks = [], needs, changed = 0 }, figures) {
  const { calls, current_faults, older_faults, last_fault, last_call = 0 } = figures;
  const fault = last_fault && faultText(name, last_fault.message);
  if (!enabled) return { tone: "off", state: "Off" };
  if (problem) return { tone: "bad", state: "Does not load", detail: problem };
  if (last_fault?.time >= last_call) return { tone: "bad", state: "Failing", detail: fault };
  if (lacks.length) return { tone: "warn", state: "Lacks grants", detail: `Not granted: ${lacks.join(", ")}` };
  if (needs) return { tone: "warn", state: "Not set up", detail: needs };
  if (current_faults) return { tone: "warn", state: counted(current_faults, "fault"), detail: fault };
  if (calls && last_call < changed) return { tone: "idle", state: "No calls", detail: "None since its code changed" };
  // If every call was an earlier version's fault, nothing shows yet that this one works.
  return calls > older_faults ? { tone: "good", state: "Healthy" } : { tone: "idle", state: "No calls" };
}

/** The policies, worst first, each with its figures and health. */
export async function loadHealth(api, hours) {
  const [{ policies, ...listing }, stats] = await Promise.all([api.json("policies"), api.json("stats", { hours })]);
  const byName = new Map(Object.entries(stats.policies));
  const judged = policies.map((policy) => {
    const figures = byName.get(policy.name) ?? {};
    return { ...policy, figures, ...healthOf(policy, figures) };
  });
  judged.sort((one, other) => TONES.indexOf(one.tone) - TONES.indexOf(other.tone));
  return { ...listing, policies: judged, stats, host: byName.get(HOST) };
}

export const healthMark = ({ tone, state }) => h(`span.health.${tone}`, state);

export const modeTag = ({ mode }) => Object.hasOwn(MODES, mode) && [" ", tag(`${mode} mode`, MODES[mode])];

export const modeTags = (policy) => [
  modeTag(policy),
  policy.offline && [" ", tag("runs offline", "Laptops run it while the server cannot be reached")],
];

function unguarded({ policies, servers = [] }, me) {
  const active = policies.filter((policy) => policy.enabled);
  if (servers.length || active.some((policy) => policy.mode !== "audit")) return null;
  const title = h("strong", `Nothing guards ${me.local ? "this machine" : "this tenant"}. `);
  if (active.length) return notice("warn", title, "Each policy is in audit mode, and stops nothing.");
  const command = me.local ? "sandhost enable shell-guard" : "sandhost push FOLDER";
  return notice("warn", title, "No policy is on. To start, run ", h("code", command), ".");
}

const brokenNotice = ({ name, problem, detail }) =>
  notice("bad", policyLink(name), problem ? " does not load: " : " is failing: ", abridged(detail, LONGEST_DETAIL));

/** What nobody should miss, whichever list they are looking at. */
export function alarms(health, me) {
  const { policies, problem, host, stats } = health;
  const broken = policies.filter((policy) => policy.tone === "bad");
  const hostFaults = search({ policy: HOST, faults: "true", since: stats.start });
  return [
    problem ? notice("bad", h("strong", "The policies cannot all be listed. "), problem) : unguarded(health, me),
    broken.length > MOST_NAMED
      ? notice("bad", link("#/policies", `${broken.length} policies`), " are failing or do not load.")
      : broken.map(brokenNotice),
    host?.faults > 0 &&
      notice("warn", "sandhost itself had ", link(hostFaults, counted(host.faults, "fault")), " in this period."),
  ];
}
