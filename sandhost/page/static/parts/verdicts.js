// The words for verdicts.

import { h } from "../lib/dom.js";

export const VERDICTS = ["block", "ask", "handled", "approve", "continue"];
export const STOPS = ["block", "ask"];

// The faults of sandhost itself have this name in place of a policy's.
export const HOST = "sandhost";

const AUDITED = { transform: "rewrite", context: "add context", handled: "answer" };

export const verdictBadge = (verdict) =>
  h("span", { class: `badge ${VERDICTS.includes(verdict) ? verdict : "continue"}` }, verdict);

export const isByFault = ({ policy, reason, faults = [] }) =>
  faults.some((fault) => fault.policy === policy && fault.message === reason);

export const faultLabel = ({ kind }) => (kind === "error" ? "fault" : `${kind} fault`);
/** Without the policy's name at its start, which is shown beside it. */
export const faultText = (policy, message) => message.replace(`policy "${policy}": `, "");

export const wouldHave = ({ verdict }) => `would ${AUDITED[verdict] ?? verdict}`;
