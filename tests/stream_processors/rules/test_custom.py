import asyncio
import re
import sys
from pathlib import Path

import pytest

from aer.stream_processors.rules import Finding
from tests.stream_processors.rules.runs import alerts_of, events, fired, rules, step


def test_the_documented_rule_remembers_between_batches():
    page = (Path(__file__).parents[3] / "docs/reference/rules.md").read_text()
    defined = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], defined)
    rule = defined["refund_before_lookup"]
    assert fired(events(step("get_order"), step("refund")), rule) == []
    (alert,) = alerts_of(events(step("ls"), step("refund"), step("refund")), rule)
    assert (alert.rule, alert.severity, alert.step_ids) == ("refund_before_lookup", "warning", ["step_002"])
    assert rules(rule).names[-1] == "refund_before_lookup"


def test_a_rule_sees_the_run_so_far_and_may_return_a_finding():
    def second_step(run, event):
        seen = f"{run.agent} {run.task} {run.tool_call_count} {run.cost} {[call.tool for call in run.recent_calls]}"
        return run.step_count == 2 and Finding(seen, ["step_001"], "critical")

    (alert,) = alerts_of(events(step("a", cost=0.5), step("b"), step("c"), started={"task": "disk"}), second_step)
    assert (alert.message, alert.step_ids, alert.severity) == ("rca disk 2 0.5 ['a', 'b']", ["step_001"], "critical")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (lambda run: 1 / 0, "ZeroDivisionError"),
        (lambda run: sys.exit("\ud800"), "SystemExit"),
        (lambda run: throw(asyncio.CancelledError()), "CancelledError"),
        (lambda run: throw(GeneratorExit()), "GeneratorExit"),
        (lambda run: setattr(run, "tokens", 0), "FrozenInstanceError"),
        (lambda run: run.memory.update(text="x" * 5_000), "over the limit"),
        (lambda run: run.memory.update(seen={1}), "not JSON"),
        (lambda run: True, "returned a bool"),
        (lambda run: Finding("x", "step_001"), "step_ids"),
        (lambda run: Finding("x", severity="loud"), "severity"),
    ],
)
def test_a_broken_rule_is_reported_once_and_the_others_go_on(fault, says):
    def mine(run, event):
        return fault(run)

    broken, loop = alerts_of(events(step("a"), step("a"), step("a")), mine)
    assert (broken.rule, loop.rule) == ("mine:broken", "tool_loop")
    assert says in broken.message


def test_an_interrupt_is_not_the_rules_fault():
    def mine(run, event):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fired(events(), mine)


def stall(run, event): ...
def drift(run, event): ...
def beyond_norm(run, event): ...
def one_argument(run): ...
async def waits(run, event): ...


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        (stall, "already a rule"),
        (drift, "already a rule"),
        (beyond_norm, "already a rule"),
        (one_argument, "two arguments"),
        (waits, "async"),
        (lambda run, event: None, "name"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_at_the_start(rule, says):
    with pytest.raises(ValueError, match=says):
        rules(rule)
