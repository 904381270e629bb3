// Source code, and differences between two versions of it.

import { h } from "../lib/dom.js";

const linesOf = (text) => text.replace(/\r?\n$/, "").split(/\r?\n/);

export function sourceListing(source) {
  const lines = linesOf(source).map((line) => h("span", `${line}\n`));
  return h("pre.listing.numbered", lines);
}

/** A unified diff, from its first hunk on. Neighbouring lines of one kind share an element. */
export function diffListing(diff) {
  const runs = [];
  for (const line of linesOf(diff.slice(Math.max(0, diff.search(/^@@/m))))) {
    const kind = { "+": "ins", "-": "del", "@": "span.hunk" }[line[0]] ?? "span";
    if (runs.at(-1)?.kind !== kind) runs.push({ kind, text: "" });
    runs.at(-1).text += `${line}\n`;
  }
  const elements = runs.map(({ kind, text }) => h(kind, text));
  return h("pre.listing", elements);
}
