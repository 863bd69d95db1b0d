// Choosing the better of two artifacts, without leaving the keyboard. Nothing here says what made either.
import { post } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { assessorField } from "../parts/assessor.js";
import { card, field, heading } from "../parts/blocks.js";
import { filterBar } from "../parts/filters.js";
import { empty, failure, loading } from "../parts/states.js";
import { filtersOf, go, here, url } from "../urls.js";

const SAID = { a: "Left is better", b: "Right is better", tie: "A tie" };
const EXAMPLE = `with aer.start_investigation(agent="writer") as run:
    for draft in drafts:
        run.save_artifact(draft, task="Explain the outage to a customer")`;

export async function rankPage({ root, query, signal }) {
  const [subject, progress] = [h(".stack", loading()), h("span.muted", { role: "status" })];
  const past = []; // each is a pair, and what was saved for it unless it was skipped
  const ahead = []; // those that undo has gone back over
  let shown = null; // only a pair that is on the screen can be judged
  let busy = false;
  let undoWanted = false;

  /** One action at a time, so that a quick second key cannot judge a pair unseen. */
  const act = (action) => async (given) => {
    if (busy) return;
    busy = true;
    try {
      await action(given);
    } catch (error) {
      if (!signal.aborted) panel.say(h("span.bad", format.sentence(error.message)));
    } finally {
      busy = false;
      if (undoWanted) undo();
    }
  };
  const choose = act(async (winner) => {
    if (shown === null) return;
    const [artifact_a, artifact_b] = idsOf(shown);
    const saved = { winner, reason: panel.reason.value.trim() || null };
    const choice = { artifact_a, artifact_b, assessor: assessor.name(), ...saved };
    const { replaced } = await post("/preferences", choice, { access: "write" });
    const unseen = replaced && replaced.winner !== shown.saved?.winner;
    shown.saved = saved;
    await goOn([`Saved: ${SAID[winner].toLowerCase()}. `, unseen && replacement(choice.assessor, replaced)]);
  });
  const skip = act(() => shown && goOn(shown.saved ? "Left as it was." : "Skipped."));
  /** A slip is noticed at once, while the next pair is loading, so this key waits its turn. */
  const undo = () => (undoWanted = busy) || goBack();
  const goBack = act(() => {
    if (!past.length) return;
    if (shown) ahead.push(shown);
    present(past.pop());
    const said = shown.saved && SAID[shown.saved.winner].toLowerCase();
    panel.say(said ? `You said: ${said}. That stands until you choose again.` : "You skipped this pair.");
  });
  const assessor = assessorField(() => go(here({}), { replace: true }));
  const panel = choicePanel({ choose, skip, undo, name: assessor.input });

  async function goOn(message) {
    past.push(shown);
    panel.say(message);
    await (ahead.length ? present(ahead.pop()) : fetchNext());
  }

  async function fetchNext() {
    shown = null;
    panel.reset(null, past.length > 0);
    subject.classList.add("waiting");
    const skipped = past.filter((each) => !each.saved).map(idsOf);
    try {
      const found = await post(url("/rank", filtersOf(query)), { assessor: assessor.name(), skipped }, { signal });
      progress.textContent = format.joined(
        `${format.count(found.judged)} ranked`,
        skipped.length > 0 && `${format.count(skipped.length)} skipped`,
        format.counted(found.tasks, "task"),
      );
      panel.element.hidden = !found.tasks && !past.length;
      if (found.pair) present({ pair: found.pair, saved: null });
      else fill(subject, finished(found, skipped.length, query));
    } catch (error) {
      if (!signal.aborted) fill(subject, failure(error));
    } finally {
      subject.classList.remove("waiting");
    }
  }

  function present(turn) {
    shown = turn;
    const { task, a, b } = turn.pair;
    const asked = card("Task", h(".body.ranked.task", { tabindex: 0 }, h("div", { dir: "auto" }, task)));
    fill(subject, asked, h(".sides", side("Left", a), side("Right", b)));
    panel.reset(turn, past.length > 0);
    scrollTo(0, 0);
  }

  fill(
    root,
    heading("Rank", "Choose the better answer. Evaluators learn from these choices.", progress),
    filterBar(query, { without: ["outcome", "model"] }),
    h(".stack", subject, panel.element),
  );
  const [left, right] = [() => choose("a"), () => choose("b")];
  const keys = { arrowleft: left, a: left, arrowright: right, d: right, t: () => choose("tie"), s: skip, u: undo };
  keys.r = () => panel.reason.focus();
  const onKey = (event) => {
    const typing = event.target.closest("input, textarea, select, dialog");
    const action = keys[event.key.toLowerCase()];
    if (typing || !action || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.shiftKey && event.key.startsWith("Arrow")) return; // selecting text
    event.preventDefault();
    action();
  };
  document.addEventListener("keydown", onKey, { signal });
  await act(fetchNext)();
}

const idsOf = ({ pair }) => [pair.a.artifact_id, pair.b.artifact_id];

function replacement(assessor, { winner, reason }) {
  const said = format.joined(SAID[winner].toLowerCase(), reason && format.shortened(reason, 500));
  return h("b", `That replaced an earlier choice by ${assessor}: ${said}`);
}

function side(title, { text, length }) {
  const held = [...text].length;
  const body = text.trim() ? h("div", { dir: "auto" }, text) : h("em.muted", "This answer is empty.");
  const cut = held < length && h("footer.muted", `The first ${format.count(held)} of ${format.count(length)} characters`);
  return card(title, [h(".body.ranked", body), cut]);
}

function finished({ tasks }, skipped, query) {
  if (skipped) {
    const again = h("button.button", { onclick: () => go(here({}), { replace: true }) }, "Start again with those");
    return empty("That is every pair", h("p", `You skipped ${format.counted(skipped, "pair")}.`), again);
  }
  if (tasks) {
    return empty("You have ranked every pair", h("p", "Learn from them with ", h("code", "aer evaluator train"), "."));
  }
  if (filtersOf(query).size) {
    const clear = h("a.button", { href: "/rank" }, "Clear filters");
    return empty("Nothing to rank in these runs", h("p", "No task has two different artifacts in them."), clear);
  }
  return empty(
    "Nothing to rank yet",
    h("p", "A pair is two different artifacts for the same task, from one run or from two:"),
    h("pre.code", EXAMPLE),
    h("p", "Or bring in pairs that are already ranked with ", h("code", "aer evaluator import FILE"), "."),
  );
}

function choicePanel({ choose, skip, undo, name }) {
  const button = (selector, action, label, key) =>
    h(`button.button${selector}`, { type: "button", onclick: action }, label, h("kbd", key));
  const choices = {
    a: button(".choice.accent", () => choose("a"), "Left", "←"),
    tie: button(".choice.accent", () => choose("tie"), "Tie", "T"),
    b: button(".choice.accent", () => choose("b"), "Right", "→"),
  };
  const [back, pass] = [button("", undo, "Undo", "U"), button("", skip, "Skip", "S")];
  const onkeydown = (event) => ["Enter", "Escape"].includes(event.key) && !event.isComposing && event.target.blur();
  const reason = h("input", { maxlength: 20_000, placeholder: "Optional; then Enter", onkeydown });
  const message = h("span.muted", { role: "status" });
  const reset = (turn, canUndo) => {
    for (const [winner, choice] of Object.entries(choices)) {
      choice.setAttribute("aria-pressed", turn?.saved?.winner === winner);
    }
    reason.value = turn?.saved?.reason ?? "";
    for (const control of [...Object.values(choices), pass, reason]) control.disabled = turn === null;
    back.disabled = !canUndo;
  };
  reset(null, false);
  const element = h(
    "section.card.choosing",
    { "aria-label": "Which is better?" },
    h(".thirds", Object.values(choices)),
    h(".particulars", field(["Reason ", h("kbd", "R")], reason), field("Ranking as", name), back, pass),
    message,
  );
  return { element, reason, reset, say: (content) => fill(message, content) };
}
