// Keeps the console up to date, and carries out its buttons and forms.

import { html } from "./elements.js";
import * as views from "./views.js";

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);
const shown = new Map();

// A page shows one application for its whole life, so a late answer can never land under another's name.
const application = new URLSearchParams(location.search).get("application") ?? "default";
const scoped = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, application })}`;
let applications = [];
const isAlone = () => applications.length === 1;

class SignInNeeded extends Error {}

// A header holds bytes, and the gateway reads them as UTF-8.
const headerText = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function api(path, body, headers = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${headerText(token)}` }), ...headers },
  });
  if (response.status === 401 || response.status === 403) throw new SignInNeeded((await response.json()).error.message);
  const content = await response.json();
  if (!response.ok) throw new Error(content.error.message);
  return content;
}

/** Redraws a part only when its data has changed, so that focus and selection survive a refresh. */
function show(id, view, ...data) {
  const fingerprint = JSON.stringify(data);
  if (shown.get(id) === fingerprint) return;
  shown.set(id, fingerprint);
  byId(id).replaceChildren(...[view(...data)].flat());
}

const problem = (text) => html("p", { class: "warn" }, text);

function signedIn(is) {
  byId("sign-in").hidden = is;
  byId("modes").hidden = document.querySelector("main").hidden = !is;
  byId("scope").hidden = !is || isAlone();
  byId("refused").hidden = is || !sessionStorage.getItem("token");
}

function showModes() {
  const covered = applications.filter(({ name }) => byId("for-all").checked || name === application);
  for (const button of byId("modes").children) {
    button.setAttribute("aria-pressed", covered.every(({ mode }) => mode === button.dataset.mode));
  }
}

function showUnknownApplication() {
  signedIn(true);
  byId("modes").hidden = document.querySelector("main").hidden = true;
  byId("scope").hidden = false;
  show("alerts", problem, `No application is named ${application}. Choose one above.`);
}

async function refresh() {
  try {
    applications = await api("applications");
    const names = applications.map(({ name }) => name);
    show("application", views.choices, names, application);
    if (!names.includes(application)) return showUnknownApplication();
    const versions = scoped("policy/versions", { limit: 50, changed: byId("changed-only").checked });
    const paths = [...["evolution/status", "evidence", "rules", "rules/stats", "changes"].map((path) => scoped(path)), versions];
    const [status, evidence, rules, stats, changes, history] = await Promise.all(paths.map((path) => api(path)));
    signedIn(true);
    showModes();
    show("alerts", views.alerts, status, application, applications.map(({ name, mode }) => ({ name, mode })));
    show("figures", views.figures, evidence);
    show("models", views.models, evidence, byId("models").clientWidth);
    show("rules", views.rules, [rules, stats], application);
    show("history", views.history, history, rollBack);
    show("pipeline", views.pipeline, status);
    show("changes", views.changes, changes, isAlone());
  } catch (error) {
    if (error instanceof SignInNeeded) signedIn(false);
    else show("alerts", problem, `The gateway does not answer, so these figures may be old (${error.message}).`);
  }
}

async function operate(question, path, body) {
  if (question && !confirm(question)) return;
  await api(path, body).catch((error) => alert(`That did not go through: ${error.message}`));
  await refresh();
}

function rollBack(version) {
  const whose = isAlone() ? "" : ` of ${application}`;
  return operate(`Serve version ${version}${whose}, and freeze learning?`, "policy/rollback", { version, application });
}

function setMode(mode) {
  const forAll = isAlone() || byId("for-all").checked;
  const covered = forAll ? `all ${applications.length} applications` : `${application} alone`;
  let question = mode === "baseline" && "Send every routed request to the baseline?";
  if (!isAlone()) {
    if (mode === "baseline") question = `Send every routed request of ${covered} to its baseline?`;
    else if (forAll) question = `Set ${covered} to ${mode}?`;
  }
  return operate(question, "policy/mode", forAll ? { mode } : { mode, application });
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

function answer(id, view, asked) {
  asked.then((content) => show(id, view, content)).catch((error) => show(id, (text) => html("p", { class: "bad" }, text), error.message));
}

onSubmit("sign-in", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  refresh();
});
onSubmit("explain", () => {
  const intent = byId("intent").value.trim();
  const request = { model: `auto:${application}`, messages: [{ role: "user", content: byId("prompt").value }] };
  answer("route", views.route, api("route", request, intent ? { "X-User-Intent": headerText(intent) } : {}));
});
onSubmit("look-up", () => answer("trace", (found) => views.trace(found, isAlone()), api(`traces/${encodeURIComponent(byId("trace-id").value.trim())}`)));
byId("changed-only").addEventListener("change", refresh);
byId("for-all").addEventListener("change", showModes);
byId("application").addEventListener("change", ({ target }) => {
  const query = new URLSearchParams({ application: target.value });
  target.value = application; // This page's figures stay until the next has loaded, and return with Back.
  location.search = query;
});
for (const button of byId("modes").children) button.addEventListener("click", () => setMode(button.dataset.mode));

await refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden && byId("sign-in").hidden) await refresh();
}
