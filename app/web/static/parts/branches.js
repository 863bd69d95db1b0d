// What else a run tried: its tree of branches, and the choices that its policies made.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { runUrl } from "../urls.js";
import { badge, card, facts, meter } from "./blocks.js";
import { stepLink } from "./course.js";
import { entryView } from "./entry.js";
import { icon } from "./icons.js";
import { data, disclosure, marked, prose } from "./recorded.js";
import { loading } from "./states.js";

const FOLD_OVER = 30;
const OPEN_SIBLINGS = 10;
const DEEPEST_INDENT = 12;
const ENTRIES = 50;
const OPTIONS = 12;
const TONES = { kept: "good", rejected: "warn", failed: "bad", open: "accent" };

export class Branches {
  element = h(".stack.wide", { hidden: true });
  #list = h("ul.branches", { onkeydown: (event) => this.#move(event) });
  #tally = h("span.muted");
  #tree = card("Branches", this.#list, this.#tally);
  #choices = h("div");
  #rows = new Map(); // by branch, so that what the reader has opened stays open
  #unfolded = new Set();
  #found = null;

  constructor(id, signal) {
    this.id = id;
    this.signal = signal;
    fill(this.element, this.#tree, this.#choices);
  }

  async update(progress) {
    if (!progress.decisions) return;
    const found = await get(runUrl(this.id, {}, "/branches"), this.signal);
    if (found.choice_count !== this.#found?.choice_count) fill(this.#choices, choicesCard(found, stepLink(this.id)));
    this.#found = found;
    this.element.hidden = false;
    this.#tree.hidden = !found.branch_count;
    this.#choices.hidden = !found.choice_count;
    const some = found.branches.length < found.branch_count;
    const total = some && `${format.count(found.branches.length)} of ${format.count(found.branch_count)} are shown`;
    fill(this.#tally, format.joined(tally(found.branches), total));
    this.#draw();
  }

  /** In a large tree, the branches that were set aside are folded into one row under their parent. */
  #draw() {
    const { branches } = this.#found;
    const path = [{ id: null, depth: 0, folded: [], undecided: 0 }];
    const rows = [];
    let foldedAt = Infinity;
    const leave = (depth) => {
      while (path.length > depth) {
        const parent = path.pop();
        if (parent.folded.length) rows.push(this.#more(parent));
      }
    };
    for (const branch of branches) {
      if (branch.depth > foldedAt) {
        path.at(-1).folded.push(branch);
        continue;
      }
      leave(branch.depth + 1);
      const parent = path.at(-1);
      const shown =
        branches.length <= FOLD_OVER ||
        this.#unfolded.has(parent.id) ||
        !branch.set_aside ||
        this.#rows.get(branch.branch_id)?.details.open ||
        (["open", "kept"].includes(branch.status) && parent.undecided++ < OPEN_SIBLINGS);
      foldedAt = shown ? Infinity : branch.depth;
      if (shown) {
        rows.push(this.#row(branch));
        path.push({ id: branch.branch_id, depth: branch.depth + 1, folded: [], undecided: 0 });
      } else parent.folded.push(branch);
    }
    leave(0);
    const focused = this.#list.contains(document.activeElement) ? document.activeElement : null;
    fill(this.#list, rows);
    const folder = (button) => button.dataset.parent === focused?.dataset.parent;
    const again = focused?.isConnected ? focused : [...this.#list.querySelectorAll("[data-parent]")].find(folder);
    again?.focus({ preventScroll: true });
  }

  #more({ id, depth, folded }) {
    const unfold = () => {
      this.#unfolded.add(id);
      this.#draw();
      this.#rows.get(folded[0].branch_id).summary.focus();
    };
    const label = `Show ${format.count(folded.length)} more: ${tally(folded)}`;
    return h("li", indent(depth), h("button.link.stop", { onclick: unfold, "data-parent": id ?? "" }, label));
  }

  #row(branch) {
    const id = branch.branch_id;
    if (!this.#rows.has(id)) {
      const made = { summary: h("summary.stop"), about: h("div"), entries: h("div") };
      const ontoggle = () => made.details.open && this.#load(made);
      made.details = h("details", { ontoggle }, made.summary, h(".inside", made.about, made.entries));
      made.element = h("li", { ...indent(branch.depth), "data-branch": id }, made.details);
      this.#rows.set(id, made);
    }
    const row = this.#rows.get(id);
    if (format.plain(row.branch) !== format.plain(branch)) {
      row.branch = branch;
      row.element.classList.toggle("set-aside", branch.set_aside);
      fill(row.summary, summary(branch));
      if (row.details.open) this.#load(row);
    }
    return row.element;
  }

  async #load(row) {
    const { branch } = row;
    const link = stepLink(this.id);
    fill(
      row.about,
      facts([
        ["Forked at", h(".row", branch.step_id ? link(branch.step_id) : "the start", of(branch))],
        [branch.status === "failed" ? "Error" : "Because", prose(branch.reason)],
        ["Evaluator", branch.evaluator],
      ]),
    );
    const size = (branch.step_count ?? 0) + (branch.artifact_count ?? 0);
    if (row.loaded === size) return;
    if (row.loaded === undefined) fill(row.entries, loading());
    row.loaded = size;
    const ask = (more) => get(runUrl(this.id, { branch: branch.branch_id, ...more }, "/steps"), this.signal);
    const failed = (error) => {
      row.loaded = undefined;
      fill(row.entries, h("p.notice", { role: "alert" }, format.sentence(error.message)));
    };
    const view = (entry, offset) => {
      const replace = ({ entries }) => element.replaceWith(view(entries[0], offset));
      const element = entryView(entry, link, () => ask({ offset, limit: 1, whole: true }).then(replace, failed));
      return element;
    };
    const found = await ask({ limit: ENTRIES }).catch(failed);
    if (!found || row.loaded !== size) return;
    const rest = found.total - found.entries.length;
    fill(
      row.entries,
      h("ol.course", found.entries.map(view)),
      rest > 0 && h("p", h("a", { href: runUrl(this.id, { page: 1, all: true }) }, `${format.count(rest)} more`)),
      !found.total && h("p.muted", "Nothing was recorded on this branch."),
    );
  }

  #move(event) {
    const { target, key } = event;
    if (!target.matches(".stop") || event.altKey || event.ctrlKey || event.metaKey) return;
    const stops = [...this.#list.querySelectorAll(".stop")];
    const at = stops.indexOf(target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: stops.length - 1 }[key];
    if (to !== undefined) stops[to]?.focus();
    else if (key === "ArrowRight" && target.matches("button")) target.click();
    else if (key === "ArrowRight" || key === "ArrowLeft") target.parentElement.open = key === "ArrowRight";
    else return;
    event.preventDefault();
  }
}

const indent = (depth) => ({ style: { marginLeft: `${18 * Math.min(depth, DEEPEST_INDENT)}px` } });

const of = (branch) => h("span.muted", `of ${branch.parent_branch_id ?? "the trunk"}`);

function tally(branches) {
  const counts = Object.keys(TONES).map((status) => [status, branches.filter((one) => one.status === status).length]);
  return counts.flatMap(([status, count]) => (count ? `${format.count(count)} ${status}` : [])).join(", ");
}

function summary(branch) {
  const overruled = branch.status === "kept" && branch.set_aside;
  return [
    icon("right"),
    h(
      "span.row",
      h("b", format.shortened(branch.name ?? branch.branch_id, 80)),
      overruled
        ? badge("kept, then set aside", "", "A branch above it was rejected or failed")
        : badge(branch.status, TONES[branch.status]),
      branch.score != null && h("span.mono", { title: `Score ${branch.score}` }, +branch.score.toPrecision(4)),
    ),
    h(
      "span.muted",
      format.joined(
        branch.name != null && branch.branch_id,
        branch.step_count > 0 && format.counted(branch.step_count, "step"),
        branch.artifact_count > 0 && format.counted(branch.artifact_count, "artifact"),
      ),
    ),
    branch.reason && h("span.why.muted", marked(format.shortened(branch.reason, 240))),
  ];
}

function choicesCard({ choices, choice_count: total }, link) {
  const rest = total - choices.length;
  const rows = choices.map((choice) => {
    const options = Object.entries(choice.probabilities).sort((one, other) => other[1] - one[1]);
    const option = ([name, probability]) =>
      h("li", h(name === choice.option ? "b" : "span", name), meter(probability), format.percent(probability));
    const title = [
      icon("right"),
      h(
        "span.row",
        h("span.muted", format.shortened(choice.policy, 80), " chose"),
        h("b", format.shortened(choice.option, 80)),
        choice.probability != null && badge(`probability ${format.percent(choice.probability)}`),
      ),
      h("span.muted", format.joined(choice.version && `version ${choice.version}`, choice.branch)),
    ];
    const body = () =>
      h(
        ".inside",
        facts([
          ["After", choice.step_id && link(choice.step_id)],
          ["Options", options.length > 0 && h("ul.options", options.slice(0, OPTIONS).map(option))],
          ["", options.length > OPTIONS && h("span.muted", `and ${options.length - OPTIONS} less likely`)],
          ["Context", data(choice.context)],
        ]) ?? h("span.faint", "Nothing more was recorded"),
      );
    return h("li", disclosure("", title, body));
  });
  const note = rest > 0 && h("footer.muted", `${format.count(rest)} more are in the choices view.`);
  return card("Choices", [h("ul.branches", rows), note], h("span.muted", format.count(total)));
}
