// The pieces that every view is made of.

import { itemAddress } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { dayAndTime, fullTime } from "../lib/format.js";

const COPIED_MILLISECONDS = 2000;

/** A view that is drawn whole by `render`, from what it asks of the server. */
export function drawnView(title, render) {
  const element = h("div.page", h("p.empty", "Loading…"));
  const load = async ({ api }) => {
    try {
      fill(element, await render(api));
    } catch (error) {
      if (!error.isWrongAddress) throw error;
      fill(element, notFound(error.message));
    }
  };
  return { title, element, load };
}

export const link = (href, ...children) => h("a", { href }, children);
export const policyLink = (name) => link(itemAddress("policies", name), name);
export const releaseLink = (number) => link(itemAddress("releases", number), `release ${number}`);

export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const tag = (text, title) => h("span.tag", { title }, text);
export const notice = (tone, ...children) => h(`div.notice.${tone}`, children);
export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const empty = (title, ...advice) => h("div.empty", h("p.strong", title), advice.length > 0 && h("p", advice));
export const notFound = (message) => h("div.card", empty(message, link("#/decisions", "Go to the decisions")));

export const heading = (up, title, ...beside) => h("div.heading", up && h("p.up", up), h("h1", title), beside);

export const moment = (seconds, text = dayAndTime(seconds)) =>
  h("time", { datetime: new Date(seconds * 1000).toISOString(), title: fullTime(seconds) }, text);

export const joined = (items, separator = " · ") =>
  items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);

/** Names and values. Those with no value are left out. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value && value.length !== 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export const table = (kind, headings, body) =>
  h(
    `table.${kind}`,
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    body,
  );

/** Links of which one is chosen: `[text, address, isChosen]`. */
export const choices = (label, options) =>
  h(
    "div.choices",
    { role: "group", "aria-label": label },
    options.map(([text, href, isChosen]) => h("a", { href, "aria-current": isChosen && "true" }, text)),
  );

// It copies what is shown, so no hidden character reaches a terminal.
async function copy({ target: button }) {
  const code = button.previousSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    fill(button, "Copied");
    setTimeout(() => fill(button, "Copy"), COPIED_MILLISECONDS);
  } catch {
    getSelection().selectAllChildren(code); // over plain HTTP there is no clipboard
  }
}

export const codeBlock = (text) => h("div.code", h("pre", text), h("button", { onclick: copy }, "Copy"));
