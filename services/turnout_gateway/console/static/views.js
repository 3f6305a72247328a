// One function for each part of the console, from the admin API's answers to elements.

import { badge, count, dollars, facts, html, note, percent, table, time } from "./elements.js";
import { scatter } from "./scatter.js";

const range = (interval) => `${percent(interval.low)} to ${percent(interval.high)}`;
const listed = (values, format) => Object.entries(values).map(([name, value]) => `${name} ${format(value)}`).join(", ");

function figure(title, value, ...notes) {
  const shown = html("p", { class: value ? "figure" : "figure unknown" }, value ?? "Not enough evidence yet");
  return html("div", { class: "card" }, html("h2", {}, title), shown, notes.filter(Boolean).map(note));
}

export function figures({ baseline, saving, quality, today, ...evidence }) {
  const others = evidence.other_floors.map((other) => `${percent(other.saving, 0)} at ${percent(other.floor)}`);
  const apart = today.pinned.requests + today.named.requests;
  const { audits, quality_basis: basis } = evidence;
  const grounds = [basis !== "judge" && `${count(evidence.ratings)} ratings`, basis !== "ratings" && `${count(audits.verdicts)} audits`];
  const loss = evidence.smallest_visible_loss;
  return [
    figure(
      `Saving against ${baseline}`,
      saving && percent(saving.value),
      saving ? `95% interval: ${range(saving)}, over ${count(evidence.episodes)} episodes.` : 'It takes requests for model "auto".',
      others.length && `Expected at other floors: ${others.join(", ")}.`,
    ),
    figure(
      { judge: "Quality kept, as judged", both: "Quality kept, judged and rated" }[basis] ?? "Quality kept",
      quality && percent(quality.value),
      quality ? `95% interval: ${range(quality)}, from ${grounds.filter(Boolean).join(" and ")}.` : "It takes ratings, sent to /feedback, or audits.",
      audits.agreement && `The judge agrees with users on ${percent(audits.agreement.value, 0)} of ${count(audits.rated)} answers.`,
      `The floor is ${percent(evidence.quality_floor)}.${loss == null ? "" : ` A loss under ${percent(loss)} could not be seen yet.`}`,
    ),
    figure(
      "Routed today (UTC)",
      dollars(today.routed.cost_usd),
      `${count(today.routed.requests)} requests. From tokens alone, ${baseline} would have billed ${dollars(today.routed.baseline_cost_usd)}.`,
      apart && `Apart from these, ${count(apart)} pinned or named cost ${dollars(today.pinned.cost_usd + today.named.cost_usd)}.`,
    ),
  ];
}

export function models(evidence, width) {
  const rated = evidence.models.filter((model) => model.quality && model.cost_usd != null);
  const answered = evidence.models.filter((model) => model.answers);
  if (!answered.length) return note("No model has answered a routed request yet.");
  const columns = {
    Model: [(model) => [model.model, " ", model.model === evidence.baseline && badge("baseline", true)]],
    Share: [(model) => percent(model.share, 0), "number"],
    Cost: [(model) => dollars(model.cost_usd), "number"],
    Quality: [(model) => percent(model.quality?.value), "number"],
    Ratings: [(model) => count(model.ratings), "number roomy"],
  };
  return [
    rated.length ? scatter(rated, evidence.baseline, width) : note("The plot appears once answers are rated."),
    html("div", { class: "scroll" }, table(answered, columns)),
    note("Each model is rated on the requests that it got, so a cheap one may owe its mark to easy work."),
  ];
}

function condition({ application, kind, intent, contains_keywords: keywords, prompt_length_chars: length, region, NOT }) {
  const tests = [
    application && `application is ${application.join(" or ")}`,
    kind && `kind is ${kind.join(" or ")}`,
    intent && `intent is ${intent.join(" or ")}`,
    keywords && `contains ${keywords.join(" or ")}`,
    length && `${length.min ?? 0} ${length.max == null ? "or more" : `to ${length.max}`} characters`,
    region && `region is ${region.join(" or ")}`,
    NOT && `not (${condition(NOT)})`,
  ];
  return tests.filter(Boolean).join(", and ") || "always";
}

export function rules([written, allStats], application) {
  const others = new Set(written.filter((rule) => rule.condition?.application?.includes(application) === false).map(({ id }) => id));
  const stats = allStats.filter(({ id }) => !others.has(id));
  if (!stats.length) return note("No rules yet. They come from your rules file, from capabilities, and from learning.");
  const conditions = new Map(written.map((rule) => [rule.id, condition(rule.condition ?? {})]));
  return table(stats, {
    Rule: [(rule) => rule.id],
    When: [(rule) => conditions.get(rule.id), "roomy"],
    Model: [(rule) => (rule.share == null ? rule.model : `${rule.model}, for ${percent(rule.share, 0)}`)],
    Origin: [(rule) => rule.origin, "roomy"],
    Firings: [(rule) => count(rule.firings), "number roomy"],
    Confidence: [(rule) => rule.confidence?.toFixed(2) ?? "–", "number"],
    State: [(rule) => badge(rule.state, rule.state === "observation")],
  });
}

export function history(versions, rollBack) {
  if (!versions.length) return note("Nothing yet. Each update publishes a version, and routing moves once there is evidence.");
  const button = ({ version }) =>
    html("button", { "aria-label": `Roll back to version ${version}`, onclick: () => rollBack(version) }, "Roll back");
  const moved = ({ changes }) => (changes.length ? changes.map((change) => html("p", {}, change)) : note("Nothing moved."));
  return table(versions, {
    Version: [(entry) => [String(entry.version), note(time(entry.time))]],
    "What moved, and why": [moved],
    Saving: [(entry) => percent(entry.saving?.value), "number roomy"],
    "": [(entry) => (entry.in_force ? badge("in force") : button(entry)), "number"],
  });
}

export function pipeline(status) {
  const { silent_period: silent, critic } = status;
  return facts({
    "Policy version": String(status.policy_version),
    "Last update": time(status.last_update) || "none yet",
    Transport: status.transport,
    Lag: status.kafka_lag == null ? "unknown" : `${count(status.kafka_lag)} messages`,
    Dropped: `${count(status.dropped_events)} events`,
    "Silent period": silent.active && (silent.until ? `until ${time(silent.until)}` : "starts with the first request"),
    Feedback: [status.feedback.fit && "fit to learn from", status.feedback.note].filter(Boolean).join("; "),
    Audits: status.audit.enabled
      ? `${dollars(status.audit.spent_today_usd)} of ${dollars(status.audit.daily_budget_usd)} today, judged by ${status.audit.judge_model ?? "no model"}`
      : "off",
    Critic: [critic.state, critic.note].filter(Boolean).join(": "),
  });
}

export function changes(entries, isAlone) {
  if (!entries.length) return note("Nobody has changed anything through the API.");
  const whose = (entry) => !isAlone && `${entry.application ?? "All applications"}: `;
  return entries.slice(0, 20).map((entry) => html("p", {}, whose(entry), entry.summary, " ", html("span", { class: "note" }, time(entry.time))));
}

export function choices(names, chosen) {
  const options = names.map((name) => html("option", name === chosen ? { value: name, selected: "" } : { value: name }, name));
  return names.includes(chosen) ? options : [html("option", { value: chosen, selected: "", disabled: "" }, "Choose"), ...options];
}

function killSwitch(application, modes) {
  const on = modes.filter(({ mode }) => mode === "baseline").map(({ name }) => name);
  if (!on.includes(application)) return null;
  if (modes.length === 1) return "The kill switch is on: every routed request gets the baseline.";
  const some = on.length === 1 ? `${application} alone` : `${application} and ${on.length - 1} more, not all`;
  const covered = on.length === modes.length ? `all ${modes.length} applications` : some;
  return `The kill switch is on for ${covered}: every routed request gets its application's baseline.`;
}

export function alerts(status, application, modes) {
  const policy = modes.length === 1 ? "The policy" : `The policy of ${application}`;
  const texts = [
    status.degraded && `Degraded: ${status.degraded}`,
    status.config_problem,
    killSwitch(application, modes),
    status.mode === "frozen" && `${policy} is frozen at version ${status.policy_version}. Choose Learning to go on.`,
    status.unhealthy_models.length && `Unhealthy, and last in line: ${status.unhealthy_models.join(", ")}.`,
    status.audit.enabled && status.audit.note && `Audits teach nothing now: ${status.audit.note}.`,
    ...status.notices.map((notice) => `Turnout has retreated: ${notice.message}.`),
  ];
  return texts.filter(Boolean).map((text) => html("p", { class: "warn" }, text));
}

export function route(decision) {
  return facts({
    Model: html("strong", {}, decision.model),
    Reason: decision.reason,
    Rule: decision.rule_id,
    Intent: decision.intent,
    Needs: listed(decision.intent_vector, (need) => need.toFixed(2)),
    Chances: listed(decision.probabilities, percent),
    "Falls back to": decision.fallback_chain.join(", "),
    Ineligible: listed(decision.ineligible, (reason) => `(${reason})`),
  });
}

export function trace(found, isAlone) {
  return facts({
    Application: !isAlone && found.application,
    Model: html("strong", {}, found.model),
    Reason: found.reason,
    Rule: found.rule_id,
    Intent: found.intent,
    Chances: listed(found.probabilities, percent),
    "Policy version": String(found.policy_version),
    Status: found.status,
    Cost: dollars(found.cost_usd),
    Reward: found.reward == null ? "no feedback" : `${found.reward.toFixed(2)}, from ${found.signals.map((s) => s.kind).join(", ")}`,
  });
}
