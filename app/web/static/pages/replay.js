// A stored replay against its source.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { heading } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";
import { reportView } from "../parts/report.js";
import { load } from "../parts/states.js";
import { runUrl, url } from "../urls.js";

const ofOne = (table) => ({
  ...table,
  columns: table.columns.filter((column) => column.name !== "replay_run_id"),
  rows: table.rows.map((row) => ({ ...row, flags: row.flags.join(" ") || null })),
  leads_to: [],
});

export async function replayPage({ root, name, signal }) {
  const body = h(".stack.wide");
  const back = h("a.button", { href: runUrl(name) }, icon("left"), "The run");
  fill(root, heading("Replay report", name, back), body);
  await load(body, async () => {
    const report = await get(url("/replay", "", { run: name }), signal);
    const tables = report.tables.filter((each) => each.name !== "summary").map(ofOne);
    return reportView({ ...report, tables }, { query: new URLSearchParams(), signal });
  });
}
