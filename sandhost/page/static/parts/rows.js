// Decisions as rows of a table.

import { itemAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { abridged, clock, day, isToday } from "../lib/format.js";
import { joined, moment, table, tag } from "./blocks.js";
import { faultLabel, faultText, isByFault, verdictBadge, wouldHave } from "./verdicts.js";

const LONGEST_CALL = 150;
const LONGEST_REASON = 200;
const MOST_NOTES = 3;

export const toolName = ({ name, server, server_tool }) => (server ? `${server} › ${server_tool ?? name}` : name);

function callOf({ name, kind, commands = [], paths = [], urls = [], ...mcp }) {
  if (commands.length) return h("code", abridged(commands.join("\n"), LONGEST_CALL));
  const targets = abridged([...paths, ...urls].join(" "), LONGEST_CALL);
  const tool = toolName({ name, ...mcp });
  const saysMore = kind !== "other" && kind !== tool.toLowerCase();
  return [h("span.tool", joined([saysMore && kind, abridged(tool, 80)])), " ", h("code", targets)];
}

const label = (tone, text) => [h(`span.label.${tone}`, text), " "];
const note = (start, names, text) =>
  h("p.note", start, h("span.source", joined(names)), text && [" ", abridged(text, LONGEST_REASON)]);

function faultNote(fault, hashes, policies) {
  const running = policies.find(({ name }) => name === fault.policy)?.sha256;
  const isEarlier = running && Object.hasOwn(hashes, fault.policy) && running !== hashes[fault.policy];
  const start = isEarlier
    ? label("idle", `${faultLabel(fault)} in an earlier version`)
    : label("bad", faultLabel(fault));
  return note(start, [fault.policy], faultText(fault.policy, fault.message));
}

function notesOf(record, policies) {
  const { policy, rule, reason, rewritten_tool, faults = [], audit = [], lifted = [], redacted = [] } = record;
  const notes = [
    policy && !isByFault(record) && note(null, [policy, rule], reason),
    rewritten_tool && h("p.note", label("info", "rewritten to"), callOf(rewritten_tool)),
    ...faults.map((fault) => faultNote(fault, record.fault_hashes ?? {}, policies)),
    ...audit.map((each) => note(label("audit", wouldHave(each)), [each.policy, each.rule], each.reason)),
    ...lifted.map((each) => note(label("info", "allowed by the user"), [each.policy, each.rule])),
    ...redacted.map((name) => note(label("info", "redacted"), [name])),
  ].filter(Boolean);
  return [
    notes.slice(0, MOST_NOTES),
    notes.length > MOST_NOTES && h("p.note", `and ${notes.length - MOST_NOTES} more`),
  ];
}

function originTag({ offline, reported, server }) {
  if (offline) return tag("offline", "Decided while the server could not be reached");
  if (reported) return tag("from the laptop", "The laptop's verdict was stricter than the server's");
  return server && tag("from the server", server);
}

/** With the `policies` that run now, earlier versions' faults are told apart. The `current` id's row leads nowhere. */
export function decisionRow(record, { policies = [], current }) {
  const { id, time, verdict, hook, tool, user, agent } = record;
  const what = tool ? callOf(tool) : h("span.tool", hook === "prompt:pre" ? "A prompt" : hook);
  return h(
    "tr",
    { "aria-current": id === current && "true" },
    h("td.when", moment(time, [clock(time), !isToday(time) && [" ", h("span.second", day(time))]])),
    h("td.verdict", verdictBadge(verdict)),
    h(
      "td.what",
      id === current ? what : h("a.whole-row", { href: itemAddress("decisions", id) }, what),
      tool && hook !== "tool:permission" && [" ", tag(hook)],
      record.rewritten && !record.rewritten_tool && [" ", tag("rewritten")],
      " ",
      originTag(record),
      notesOf(record, policies),
    ),
    h("td.who", user && [h("span", abridged(user, 40)), " "], h("span.second", abridged(agent, 40))),
  );
}

export const decisionTable = (body, me) =>
  table("rows.decisions", ["Time", "Verdict", "Call", me.local ? "Agent" : "User"], body);

export function someDecisions(records, me, options) {
  const rows = records.map((record) => decisionRow(record, options));
  return decisionTable(h("tbody", rows), me);
}
