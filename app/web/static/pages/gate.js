// Whether a candidate is worse than a baseline, and what the traces show for each case that fell.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { badge, card, facts, heading } from "../parts/blocks.js";
import { assessorMenu, gateChooser, scopeOf } from "../parts/gate_chooser.js";
import { icon } from "../parts/icons.js";
import { load } from "../parts/states.js";
import { table } from "../parts/table.js";
import { runUrl, url } from "../urls.js";

const OPENED = 3;
const MOST_CASES = 200;

export async function gatePage({ root, query, signal }) {
  const [chooser, body, scope] = [h("div"), h(".stack.wide"), scopeOf(query)];
  const back = h("a.button", { href: url("/experiments/leaderboard", scope) }, icon("left"), "Leaderboard");
  fill(root, heading("Gate", query.get("experiment") ?? "Stored runs", assessorMenu(query), back), chooser, body);
  await load(body, async () => {
    const board = await get(url("/leaderboard", scope), signal);
    fill(chooser, gateChooser(query, board.tables[0].rows));
    if (!query.has("baseline")) return null;
    const gate = await get(url("/gate", query), signal);
    const cases = gate.cases.filter((each) => each.drops.length || each.fails);
    return [
      verdict(gate),
      gate.scores.length > 0 && card("Scores", table(SCORE_COLUMNS, gate.scores)),
      cases.length > 0 && h("h2.eyebrow", `${format.counted(cases.length, "case")} fell or could not be checked`),
      cases.slice(0, MOST_CASES).map(caseCard),
      cases.length > MOST_CASES && h("p.muted", `These are the first ${MOST_CASES}. aer eval gate --junit lists all.`),
    ];
  });
}

function verdict({ passed, baseline, candidate, failures, warnings, options, holds_alpha: holds }) {
  const rate = `An unchanged agent fails the test at most ${format.percent(options.alpha)} of the time.`;
  return h(
    "section.card.body.stack",
    h(
      ".row.gate-verdict",
      passed ? badge([icon("check"), "Passed"], "good") : badge([icon("close"), "Failed"], "bad"),
      h("h2", `${candidate}, against ${baseline}`),
    ),
    failures.length > 0 &&
      h(
        "ul.findings",
        failures.map((failure) => h("li", failure.message)),
      ),
    warnings.map((warning) => h("p.notice", warning)),
    h("p.muted", holds ? rate : `${options.strict ? "Judged by the observed mean. " : ""}No false-alarm rate is held.`),
  );
}

const mean = (side) => (check) => (check.is_share ? format.share : format.number)(check[side]);

function change(check) {
  const written = (value) => format.inUnit(value, check.is_share ? "points" : "number");
  const bounds = check.low != null && `${written(check.low)} to ${written(check.high)}`.replaceAll(" pts", "");
  return [written(check.change), bounds && h("span.interval", { title: "95% interval" }, bounds)];
}

const result = (check) =>
  check.regressed
    ? badge("Regressed", "bad")
    : check.fell
      ? badge("Fell, not significantly", "warn")
      : badge("Held", "good");

const SCORE_COLUMNS = [
  { label: "Score", cell: (check) => check.name },
  { label: "Cases", kind: "amount", cell: (check) => format.count(check.cases) },
  { label: "Baseline", kind: "amount", cell: mean("baseline") },
  { label: "Candidate", kind: "amount", cell: mean("candidate") },
  { label: "Change", kind: "amount", cell: change },
  { label: "p", kind: "amount", cell: (check) => format.inUnit(check.p, "p") },
  { label: "Result", kind: "tight", cell: result },
];

function caseCard(given, index) {
  const { name, critical, drops, why, fails, diagnosis, baseline_run: a, candidate_run: b } = given;
  const short = (value) => +value.toPrecision(4);
  const fall = (drop) =>
    badge(`${drop.score} ${short(drop.baseline)} → ${short(drop.candidate)}`, fails ? "bad" : "warn");
  const title = h("summary", icon("right"), h("h2", name), critical && badge("Critical", "bad"), drops.map(fall));
  const both = a && b && h("a.button", { href: url("/compare", "", { a, b, by: "run" }) }, "Steps side by side");
  return h(
    "details.card.case",
    { open: index < OPENED },
    title,
    h(
      ".body.stack",
      why && h("p.notice", why),
      h(".row.between", h("p", diagnosis?.parting), both),
      h(".sides", side("Baseline", a, diagnosis?.baseline), side("Candidate", b, diagnosis?.candidate)),
      diagnosis && trace(diagnosis, b),
    ),
  );
}

function side(label, run, found) {
  const there = found?.did && [
    found.step && [h("a.mono", { href: runUrl(run, { step: found.step }) }, found.step), " "],
    found.did,
  ];
  return h(
    ".stack",
    h("h3.eyebrow", label),
    facts([
      ["Run", run && h("a.mono", { href: runUrl(run) }, run)],
      ["Parts at", there],
      ["Answer", found?.answer && h("p.prose", found.answer)],
      ["Scorer", found?.reason],
    ]),
  );
}

function trace({ alerts, prompt_diff: prompt, tools }, run) {
  const alert = (each) =>
    h(
      ".stack",
      h("p", h("a.badge.warn", { href: runUrl(run, { step: each.step_ids[0] }) }, each.rule), " ", each.message),
      each.in_baseline && h("p.muted", "The baseline's run raises it too."),
      each.answer && h("pre.code", each.answer),
    );
  const changes = tools && [
    ...["added", "removed"]
      .filter((how) => tools[how].length)
      .map((how) => h("p", `${format.sentence(how)}: ${tools[how].join(", ")}`)),
    ...Object.entries(tools.changed).map(([name, text]) => [h("p", `Changed: ${name}`), diff(text)]),
  ];
  const unchanged = (known) => h("span.muted", known ? "The same" : "Not recorded");
  return facts([
    ["Alerts", alerts.length ? h(".stack", alerts.map(alert)) : h("span.muted", "None")],
    ["Prompt", prompt ? diff(prompt) : unchanged(prompt != null)],
    ["Tools", changes?.length ? h(".stack", changes) : unchanged(tools)],
  ]);
}

const diff = (text) =>
  h(
    "pre.code",
    text.split("\n").map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "div", line)),
  );
