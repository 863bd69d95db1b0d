// The form that marks a run right or wrong, and shows the mark that a save would replace.
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { card, field, form, outcome } from "./blocks.js";
import { icon } from "./icons.js";
import { prose } from "./recorded.js";

/** `name` is the assessor's field. */
export function markPanel({ name, save, withdraw, move }) {
  let value = null;
  const key = (letter) => h("kbd", letter);
  const button = (selector, onclick, ...label) => h(`button.button${selector}`, { type: "button", onclick }, label);
  const choices = [
    button(".choice.good", () => choose(1), icon("check"), "Right", key("R")),
    button(".choice.bad", () => choose(0), icon("close"), "Wrong", key("W")),
  ];
  const onkeydown = (event) => {
    if (event.key === "Escape") reason.blur();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  };
  const reason = h("textarea", { rows: 3, maxlength: 20_000, placeholder: "What shows it?", onkeydown });
  const saver = h("button.button.primary", "Save and go on", key("↵"));
  const [back, skip] = [button("", () => move(-1), "Back", key("B")), button("", () => move(1), "Skip", key("S"))];
  const [earlier, message] = [h(".earlier"), h("p.saved", { role: "status" })];

  const submit = () => value !== null && save({ value, reason: reason.value.trim() || null });
  const mark = (next) => {
    value = next;
    choices.forEach((choice, index) => choice.setAttribute("aria-pressed", value === 1 - index));
    saver.disabled = value === null;
  };
  const choose = (next) => {
    mark(next);
    reason.focus();
  };
  /** The form follows the standing mark, until something else is entered in it. */
  let filled = null;
  const showEarlier = (standing) => {
    if (reason.value === (filled?.reason ?? "")) reason.value = standing?.reason ?? "";
    if (value === (filled?.value ?? null)) mark(standing?.value ?? null);
    filled = standing;
    fill(earlier, standing && earlierMark(standing, button("", withdraw, "Withdraw")));
  };
  const reset = (standing, { canJudge, canGoBack }) => {
    [filled, value, reason.value] = [null, null, ""];
    showEarlier(standing);
    reason.blur();
    for (const control of [...choices, reason]) control.disabled = !canJudge;
    back.disabled = !canGoBack;
  };
  reset(null, {});
  const controls = [h(".halves", choices), field("Reason", reason), saver, h(".halves", back, skip), message];
  const body = form(".body.stack", submit, controls);
  return {
    element: h("aside.judging", card("Is it right?", [body, earlier, h("footer", field("Reviewing as", name))])),
    choose,
    reset,
    showEarlier,
    say: (content) => fill(message, content),
  };
}

const earlierMark = ({ value, assessor, reason, time }, withdrawal) => [
  h(".row.between", outcome(value), withdrawal),
  prose(reason),
  h("p.muted", `${format.joined(`Marked by ${assessor}`, time && format.exactTime(time))}. Saving replaces it.`),
];
