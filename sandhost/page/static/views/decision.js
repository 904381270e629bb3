// One decision: what was stopped, by what and why, and what the session did around it.

import { search } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { duration, fullTime, shortDigest } from "../lib/format.js";
import {
  card,
  codeBlock,
  drawnView,
  facts,
  heading,
  joined,
  link,
  moment,
  notice,
  policyLink,
  releaseLink,
} from "../parts/blocks.js";
import { someDecisions, toolName } from "../parts/rows.js";
import { faultLabel, faultText, HOST, isByFault, STOPS, verdictBadge, wouldHave } from "../parts/verdicts.js";

const NEIGHBOURS = 4;
const HEADLINES = {
  block: "Blocked",
  ask: "Put to the user",
  handled: "Answered",
  approve: "Approved",
  continue: "Let through",
};

const filterLink = (name, value) => value && link(search({ [name]: value }), value);
const source = ({ policy, rule }) =>
  joined([policy === HOST ? HOST : policy && policyLink(policy), filterLink("rule", rule)]);
const codeLines = (texts = []) => texts.map((text) => h("p", h("code", text)));

function call({ commands = [], paths, urls, cwd, cut, ...tool }, folder) {
  return [
    commands.map(codeBlock),
    cut && h("p.quiet.small", "The call was too long to keep whole. The text shows where it was shortened."),
    facts({
      Tool: toolName(tool),
      Kind: tool.kind,
      Paths: codeLines(paths),
      URLs: codeLines(urls),
      Folder: codeLines([cwd ?? folder].filter(Boolean)),
    }),
  ];
}

/** Whose word the verdict is, where that is not simply the policies' of this log. */
function origin({ offline, reported, server, server_verdict: theirs }, me) {
  if (offline && me.local) return notice("info", "The server could not be reached, so this was decided offline.");
  if (offline)
    return notice("info", "Decided offline. The laptop could not reach the server, and reported this later.");
  if (server) return notice("info", "This is the verdict of the server ", h("code", server), ".");
  if (!reported) return null;
  const said = theirs && [
    " The server's own was ",
    verdictBadge(theirs.verdict),
    " ",
    source(theirs),
    theirs.reason && `: ${theirs.reason}`,
  ];
  return notice("info", "This is the verdict that the agent got, as the laptop reported it.", said);
}

function otherAnswers({ faults = [], audit = [], lifted = [], redacted = [], tasks = [], fault_hashes = {} }) {
  const entry = (tone, label, names, text) =>
    h("li", h("p", h(`span.label.${tone}`, label), " ", names), text && h("p.prose", text));
  const version = (policy) => Object.hasOwn(fault_hashes, policy) && h("code.quiet", shortDigest(fault_hashes[policy]));
  const ending = ({ error, code }) => error ?? (code === 0 ? "It passed." : `It failed with status ${code}.`);
  const entries = [
    ...faults.map((each) =>
      entry(
        "bad",
        faultLabel(each),
        joined([source(each), version(each.policy)]),
        faultText(each.policy, each.message),
      ),
    ),
    ...audit.map((each) => entry("audit", wouldHave(each), [source(each), " (in audit mode)"], each.reason)),
    ...lifted.map((each) =>
      entry("info", "allowed by the user", source(each), `By allowance ${each.id} (${each.scope}).`),
    ),
    ...redacted.map((policy) =>
      entry("info", "redacted", source({ policy }), "It took text out of the tool's output."),
    ),
    ...tasks.map((each) =>
      entry("info", `ran the task ${each.name}`, [source(each), ` · ${duration(each.duration_ms)}`], ending(each)),
    ),
  ];
  return entries.length > 0 && card("What else the policies did", h("ul.entries", entries));
}

/** `allow` comes from `sandhost ui` alone. */
function howToAllow({ allow: { ways, settings, config_file, why_not } }) {
  if (why_not) return card("How to allow it", h("p", `It cannot be allowed here: ${why_not}.`));
  return card(
    "How to allow it",
    h("p.quiet", "Run one of these, or send it as a prompt in that session."),
    Object.entries(ways).map(([command, meaning]) => h("div.way", codeBlock(command), h("p", `Allows ${meaning}.`))),
    settings && [
      h("p.quiet", "To allow just this for good, add to ", h("code", config_file), ":"),
      codeBlock(settings),
    ],
  );
}

function context(record) {
  const { agent, session, policy_ms = {}, release } = record;
  const times = Object.entries(policy_ms).map(([policy, ms]) =>
    h("li", policyLink(policy), " ", h("span.quiet", duration(ms))),
  );
  return [
    card(
      "Where and when",
      facts({
        Time: moment(record.time, fullTime(record.time)),
        User: filterLink("user", record.user),
        Agent: filterLink("agent", agent),
        Session: session && link(search({ agent, session }), session),
        Project: codeLines([record.project ?? record.cwd].filter(Boolean)),
        Hook: filterLink("hook", record.hook),
        Release: release && releaseLink(release),
        Version: record.policy_hash && h("code", { title: record.policy_hash }, shortDigest(record.policy_hash)),
        Took: duration(record.duration_ms),
      }),
    ),
    times.length > 0 && card("Policies that ran", h("ul.glance", times)),
  ];
}

function outcome(record, me) {
  const { verdict, policy, rule, reason } = record;
  // Another machine's policy may have the name of one here.
  const isOwn = !(record.server || record.reported || policy === HOST);
  const name = policy && (isOwn ? policyLink(policy) : policy);
  const cause = isByFault(record) ? [" because ", name, " failed"] : name && [" by ", name];
  const headline = h("span", HEADLINES[verdict], cause);
  const why = reason ?? (STOPS.includes(verdict) && "The policy gave no reason.");
  return h(
    "section.card.outcome",
    h("h2", verdictBadge(verdict), " ", headline),
    why && h("p.prose.reason", why),
    rule && h("p.quiet", "Rule ", filterLink("rule", rule)),
    origin(record, me),
  );
}

function subject({ hook, cwd, tool, rewritten, rewritten_tool }) {
  const notKept = () => h("p.quiet", "The log does not keep its text.");
  return [
    tool ? card("The call", call(tool, cwd)) : hook === "prompt:pre" && card("A prompt", notKept()),
    rewritten && card("Rewritten to", rewritten_tool ? call(rewritten_tool) : notKept()),
  ];
}

async function neighbours(api, record, me) {
  const { id, user, agent, session } = record;
  const side = (cursor) => api.json("decisions", { user, agent, session, limit: NEIGHBOURS, ...cursor });
  const [before, after] = await Promise.all([side({ before: id }), side({ after: id })]);
  const records = [...before.decisions.reverse(), record, ...after.decisions];
  const title = h("h2", "Before and after, in this session");
  return records.length > 1 && h("section.card.flush", title, someDecisions(records, me, { current: id }));
}

export const decisionView = (id, me, lastSearch) =>
  drawnView(`Decision ${id}`, async (api) => {
    const record = await api.json(`decisions/${encodeURIComponent(id)}`);
    return [
      heading(link(lastSearch, "Decisions"), `Decision ${record.id}`),
      h(
        "div.columns.decision",
        h("div.stack", outcome(record, me), subject(record), record.allow && howToAllow(record), otherAnswers(record)),
        h("aside", { "aria-label": "Details" }, context(record)),
        await neighbours(api, record, me),
      ),
    ];
  });
