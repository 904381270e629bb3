// Signs in and out, and shows the view that the address names.

import { currentPlace } from "./lib/address.js";
import { client } from "./lib/api.js";
import { $, fill, plain } from "./lib/dom.js";
import * as session from "./lib/session.js";
import { showProblem, Visit } from "./lib/visit.js";
import { notFound } from "./parts/blocks.js";
import { decisionView } from "./views/decision.js";
import { DecisionsView } from "./views/decisions.js";
import { policiesView } from "./views/policies.js";
import { policyView } from "./views/policy.js";
import { releasesView, releaseView } from "./views/releases.js";

const REFUSED = "That token is not valid. It may be mistyped, or revoked.";
const NOT_A_READER = "That token is an agent's, and cannot read the log. Use a reader's or an admin's.";
const NOT_A_TOKEN = "That is not a token: it holds blanks or characters that no token has.";

// All that is known since the sign-in: the token's owner, and the list of decisions, which keeps its rows and position.
let signedIn = null;
let visit = null;
let signingIn = new AbortController();

/** A view has a title, an element, and a `load` that fills the element, at first and for each refresh. */
function open({ section, item, query }) {
  const { me, decisions } = signedIn;
  if (section === "decisions") return item ? decisionView(item, me, decisions.address) : decisions.open(query);
  decisions.close();
  if (section === "policies") return item ? policyView(item, query, me) : policiesView(query, me);
  if (section === "releases" && !me.local) return item ? releaseView(item) : releasesView(query);
  return { title: "No such page", element: notFound("There is no such page."), load() {} };
}

function navigate() {
  if (session.addressHasToken()) return signIn(session.takeTokenFromAddress());
  session.markHistoryEntry();
  if (!signedIn) return;
  visit?.end();
  const place = currentPlace();
  const view = open(place);
  document.title = plain(`${view.title} · sandhost`);
  $("#view").ariaLabel = plain(view.title);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${place.section}` ? "page" : null;
  }
  if (!view.element.isConnected) {
    $("#view").replaceChildren(view.element);
    $("#view").focus();
    scrollTo(0, 0);
    view.resume?.();
  }
  start(session.savedToken(), view);
}

function start(token, view) {
  visit = new Visit(token, view, () => signOut(REFUSED));
  visit.refresh();
}

function showFrame(me, refusal) {
  $("nav").hidden = $("#account").hidden = !me;
  $("nav a[href='#/releases']").hidden = Boolean(me?.local);
  $("#sign-in").hidden = Boolean(me);
  $("#refusal").hidden = !refusal;
  fill($("#refusal"), refusal);
  fill($("#tenant"), me?.local ? "this machine" : me?.tenant);
  fill($("#user"), me?.user);
  fill($("#refresh"), "Loading…");
  if (!me) $("#sign-in").token.focus();
}

function clearScreen() {
  signingIn.abort();
  visit?.end();
  signedIn = visit = null;
  showProblem(null);
  $("#view").replaceChildren();
  $("#view").ariaLabel = null;
  document.title = "sandhost";
}

/** With a refusal the address stays, so that a new token leads back to the same place. */
function signOut(refusal) {
  clearScreen();
  $("#sign-in").reset();
  session.dropToken();
  if (!refusal) session.forgetHistory();
  showFrame(null, refusal);
}

function enter(token, me) {
  session.saveToken(token);
  $("#sign-in").reset();
  signedIn = { me, decisions: new DecisionsView(me) };
  showFrame(me);
  navigate();
}

async function signIn(text) {
  const token = session.pastedToken(text);
  if (!token) return signOut(NOT_A_TOKEN);
  clearScreen();
  const { signal } = (signingIn = new AbortController());
  try {
    const me = await client(token, signal).json("me");
    if (me.role === "agent") signOut(NOT_A_READER);
    else enter(token, me);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) signOut(REFUSED);
    else showFrame(null, error.message);
  }
}

/** A server that is away at a reload must not cost the token: try again until it answers. */
function resume(token) {
  const load = async ({ api }) => enter(token, await api.json("me"));
  start(token, { element: $("#view"), load });
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(event.target.token.value);
});
$("#sign-out").addEventListener("click", () => {
  session.signOutOtherTabs();
  signOut();
});
const refresh = () => document.hidden || visit?.refresh();
$("#refresh").addEventListener("click", refresh);
$("#stale button").addEventListener("click", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("online", refresh);
addEventListener("hashchange", navigate);
history.scrollRestoration = "manual";
session.listenToOtherTabs({ onToken: signIn, onSignOut: signOut });

if (session.addressHasToken()) navigate();
else if (session.savedToken()) resume(session.savedToken());
else {
  session.markHistoryEntry();
  showFrame(null);
  session.askOtherTabs();
}
