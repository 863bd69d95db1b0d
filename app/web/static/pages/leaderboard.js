// An experiment's variants side by side. With `variant` in the URL, the runs behind one row or cell.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { card, heading, pager, select, status } from "../parts/blocks.js";
import { downloadButton } from "../parts/csv.js";
import { filterBar } from "../parts/filters.js";
import { assessorMenu, canGate, gateChooser, scopeOf } from "../parts/gate_chooser.js";
import { icon } from "../parts/icons.js";
import { cell, statements } from "../parts/report.js";
import { groupChoices } from "../parts/report_options.js";
import { empty, load } from "../parts/states.js";
import { table, textKind } from "../parts/table.js";
import { go, here, pageNumber, runUrl, url } from "../urls.js";

const PAGE = 100;
const NO_RUNS_AT_ZERO = ["errors", "left_record", "loops", "tool_calls"];

export async function leaderboardPage({ root, query, signal }) {
  const [experiment, variant, page] = [query.get("experiment"), query.get("variant"), pageNumber(query)];
  const [body, name] = [h(".stack.wide"), experiment ?? "Stored runs"];
  if (variant === null) {
    const about = "Sort by any column. Each cell leads to the runs behind it.";
    const menus = [grouping(query), assessorMenu(query)];
    fill(root, heading(name, about), filterBar(query, { after: menus, without: ["outcome"] }), body);
  } else {
    const back = h("a.button", { href: url(location.pathname, scopeOf(query)) }, icon("left"), "Leaderboard");
    fill(root, heading(variant, name, back), body);
  }
  await load(body, async () => {
    const report = await get(
      url("/leaderboard", query, { page: null, limit: PAGE, offset: (page - 1) * PAGE }),
      signal,
    );
    if (!report.runs) return empty("No runs match", h("p", "Widen the filters, or choose another cell."));
    const [given] = report.tables;
    if (variant !== null) {
      const runs = sortable(given, query, ofRun, (row) => runUrl(row.run_id));
      return card(given.title, [runs, h("footer", pager(page, PAGE, report.runs))]);
    }
    const names = given.columns.flatMap((column) => [column.name, column.low, column.high]).filter(Boolean);
    const values = given.rows.map((row) => names.map((each) => row[each]));
    const listed = (selector, lines) =>
      h(
        selector,
        lines.map((line) => h("li", line)),
      );
    return [
      report.findings.length > 0 && h("section.card.body", listed("ul.findings", report.findings)),
      card(given.title, sortable(given, query, ofVariant(query)), downloadButton("leaderboard", names, values)),
      canGate(given.rows) && gateChooser(query, given.rows),
      card("Method and limits", listed("ul.body.notes", report.notes)),
      statements(report.sql),
    ];
  });
}

function grouping(query) {
  const [by, element] = [query.get("by") ?? "", h("label.inline")];
  const offer = (choices) => {
    const all = new Map([["", query.has("experiment") ? "Default" : "Default (model)"], ...choices]);
    if (!all.has(by)) all.set(by, by);
    const set = (next) => go(here({ by: next || null }));
    fill(element, h("span", "Rows"), select("by", "Rows", all, by, set));
  };
  offer([]);
  groupChoices().then(offer);
  return element;
}

const ofVariant = (query) => (column, row) => {
  const value = row[column.name];
  if (value == null) return cell(column, row);
  if (value === 0 && NO_RUNS_AT_ZERO.includes(column.name)) return h("span.faint", "0");
  const only = column.name === "variant" ? null : column.name;
  const href = url(location.pathname, scopeOf(query), { variant: row.variant, only });
  return only ? h("a.cell", { href }, cell(column, row)) : h("a", { href, title: row.variant }, row.short_name);
};

const ofRun = (column, row) => (column.name === "status" ? status(row.status) : cell(column, row));

/** The server sorts, since it may give only a page of the rows. */
function sortable(given, query, draw, link) {
  const order = query.get("sort") ?? (given.name === "leaderboard" ? given.columns[1].name : null);
  const ascending = query.get("ascending") === "true";
  const head = (column) => {
    const current = column.name === order;
    const up = current ? !ascending : column.unit === "text";
    const href = here({ sort: column.name, ascending: up ? "true" : null });
    const arrow =
      current && h("span", { "aria-label": ascending ? "lowest first" : "highest first" }, ascending ? " ↑" : " ↓");
    return h(current ? "a.sort.current" : "a.sort", { href }, format.label(column), arrow);
  };
  const known = given.columns.filter((column) => given.rows.some((row) => row[column.name] != null));
  const columns = known.map((column) => ({
    label: head(column),
    kind: format.isAmount(column.unit) ? "amount" : textKind(given.rows.map((row) => format.plain(row[column.name]))),
    cell: (row) => draw(column, row),
  }));
  return table(columns, given.rows, link);
}
