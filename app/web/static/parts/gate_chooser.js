// The form that asks for the gate between two variants.
import { h } from "../dom.js";
import { filtersOf, go, here, url } from "../urls.js";
import { card, field, form, select } from "./blocks.js";

/** The parameters that say which runs make up the experiment, and whose scores count. */
export function scopeOf(query) {
  const scope = filtersOf(query);
  for (const name of ["experiment", "by", "assessor", "all_assessors"]) {
    for (const value of query.getAll(name)) scope.append(name, value);
  }
  return scope;
}

export function assessorMenu(query) {
  const named = query.getAll("assessor").join(", ");
  const choices = { "": "The experiment's own", true: "All assessors", ...(named && { named }) };
  const set = (next) => go(here({ assessor: null, all_assessors: next || null }));
  const menu = select("all_assessors", "Scores", choices, named ? "named" : query.get("all_assessors"), set);
  return h("label.inline", h("span", "Scores"), menu);
}

const sourced = (rows) => rows.some((row) => row.has_sources);

export const canGate = (rows) => rows.length > 1 || sourced(rows);

/** `rows` are the leaderboard's. */
export function gateChooser(query, rows) {
  const variants = rows.map((row) => [row.variant, row.short_name]);
  const baselines = sourced(rows) ? [["source", "The recorded runs"], ...variants] : variants;
  const side = (name, label, offered, first) => {
    const [value, choices] = [query.get(name) ?? first?.[0], new Map(offered)];
    if (!choices.has(value)) choices.set(value, value);
    return field(label, select(name, label, choices, value));
  };
  const number = (name, label, usual) =>
    field(label, h("input", { name, value: query.get(name), placeholder: usual, inputmode: "decimal" }));
  const ask = (given) => {
    const changes = Object.fromEntries(Object.entries(given).map(([name, value]) => [name, value || null]));
    go(url("/experiments/gate", query.has("baseline") ? query : scopeOf(query), changes));
  };
  const modes = { "": "A paired test", true: "The mean" };
  return card(
    "Gate",
    form(
      ".body.chooser.gate",
      ask,
      side("baseline", "Baseline", baselines, baselines[0]),
      side("candidate", "Candidate", variants, baselines[1]),
      number("tolerance", "Tolerance", "0"),
      number("alpha", "False-alarm rate", "0.05"),
      field("Judge by", select("strict", "Judge by", modes, query.get("strict") ?? "")),
      h("button.button.primary", "Run the gate"),
    ),
  );
}
