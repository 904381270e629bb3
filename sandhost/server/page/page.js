// Scripts and agents write much of what is shown here, so it only ever becomes text nodes.

const VERDICTS = ["block", "ask", "handled", "approve", "continue"];
const $ = (selector) => document.querySelector(selector);
let nextPage = null;
let latestRequest = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Shows the characters that could hide or reorder text.
const visible = (text) => String(text ?? "").replace(/[^\P{C}\n\t\u200d]/gu, "\ufffd");
const row = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", ...[cell].flat())));
const line = (text, className = "") => element("div", className, visible(text));
const moment = (seconds) => new Date(seconds * 1000).toLocaleString();

async function get(path, query = {}) {
  const headers = { authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers, cache: "no-store" });
  if (response.status === 401) signOut();
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "That is not an admin token." : answer.error);
  return answer;
}

function showChart({ start, seconds, verdicts }) {
  const sum = (counts) => counts.reduce((total, count) => total + (count ?? 0), 0);
  const peak = Math.max(...verdicts.map((counts) => sum(Object.values(counts))));
  const bars = verdicts.map((counts, index) => {
    const present = VERDICTS.filter((verdict) => counts[verdict]);
    const bar = element("div", "bar");
    bar.title = [moment(start + index * seconds), ...present.map((each) => `${each}: ${counts[each]}`)].join("\n");
    for (const verdict of present) {
      bar.appendChild(element("div", verdict)).style.height = `${(100 * counts[verdict]) / peak}%`;
    }
    return bar;
  });
  $("#chart").replaceChildren(...bars);
  $("#from").textContent = moment(start);
  $("#peak").textContent = peak ? `At most ${peak} in ${seconds / 60} minutes` : "No decisions in this period";
  const total = (verdict) => sum(verdicts.map((counts) => counts[verdict]));
  $("#legend").replaceChildren(...VERDICTS.map((each) => element("li", `verdict ${each}`, `${each} ${total(each)}`)));
}

function policyRow(policy, figures = {}) {
  const lacks = (policy.lacks ?? []).map((permission) => line(`lacks ${permission}`, "quiet"));
  return row(
    [line(policy.name), line(policy.description, "quiet")],
    line(policy.problem ?? (!policy.enabled ? "off" : policy.settings?.mode === "audit" ? "audit" : "on")),
    line(policy.sha256?.slice(0, 12), "code digest"),
    [line(policy.holds?.join(", ")), ...lacks],
    ...[figures.calls ?? 0, figures.faults ?? 0, figures.p50_ms?.toFixed(2), figures.p99_ms?.toFixed(2)].map(visible),
  );
}

function decisionRow({ time, verdict, agent, session, hook, tool = {}, policy, reason, faults = [] }) {
  const subjects = tool.commands ?? [...(tool.paths ?? []), ...(tool.urls ?? [])];
  const others = faults.filter((fault) => fault.message !== reason);
  return row(
    line(moment(time), "time"),
    line(verdict, `verdict ${verdict}`),
    [line(agent), line(session, "quiet")],
    [line(subjects.join("\n"), "code"), line(hook, "quiet")],
    [line(policy), ...[reason, ...others.map((fault) => fault.message)].map((text) => line(text, "quiet"))],
  );
}

async function showDecisions(before) {
  const request = ++latestRequest;
  const filters = [...new FormData($("#filters"))].filter(([, value]) => value);
  const page = await get("decisions", [...filters, ["limit", 50], ...(before ? [["before", before]] : [])]);
  if (request !== latestRequest) return;
  $("#decisions")[before ? "append" : "replaceChildren"](...page.decisions.map(decisionRow));
  nextPage = page.next;
  $("#older").hidden = nextPage === null;
}

async function showAll() {
  const { tenant, policies } = await get("policies");
  const stats = await get("stats", { hours: $("#hours").value });
  const figures = new Map(Object.entries(stats.policies));
  $("#tenant").textContent = tenant;
  showChart(stats);
  $("#policies").replaceChildren(...policies.map((policy) => policyRow(policy, figures.get(policy.name))));
  await showDecisions();
  showSignedIn(true);
}

function showSignedIn(signedIn) {
  $("main").hidden = $("#sign-out").hidden = !signedIn;
  $("#sign-in").hidden = signedIn;
}

function signOut() {
  sessionStorage.removeItem("token");
  $("#tenant").textContent = "";
  showSignedIn(false);
}

async function attempt(work) {
  $("#problem").hidden = true;
  try {
    await work();
  } catch (error) {
    $("#problem").textContent = error.message;
    $("#problem").hidden = false;
  }
}

function on(selector, type, work) {
  $(selector).addEventListener(type, (event) => {
    event.preventDefault();
    attempt(work);
  });
}

on("#sign-in", "submit", () => {
  sessionStorage.token = $("#sign-in").token.value.trim();
  $("#sign-in").reset();
  return showAll();
});
on("#sign-out", "click", signOut);
on("#hours", "change", showAll);
on("#filters", "submit", showAll);
on("#filters", "change", () => showDecisions());
on("#older", "click", () => showDecisions(nextPage));
if (sessionStorage.token) attempt(showAll);
