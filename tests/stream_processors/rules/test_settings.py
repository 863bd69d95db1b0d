import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from aer.stream_processors.rules import RuleSettings
from tests.stream_processors.rules.runs import alerts_of, events, step


def test_an_agents_table_changes_only_what_it_names():
    tables = {"tool_loop": {"calls": 2, "severity": "info"}, "agents": {"rca": {"tool_loop": {"calls": 3}}}}
    for agent, steps in (("rca", 3), ("other", 2)):
        (alert,) = alerts_of(events(*[step("a")] * 4, agent=agent), **tables)
        assert (alert.severity, len(alert.step_ids)) == ("info", steps)


@pytest.mark.parametrize(
    ("table", "place"),
    [
        ({"tool_lop": {}}, "tool_lop"),
        ({"tool_loop": {"calls": 1}, "agents": {"a": {}}}, "tool_loop.calls"),
        ({"stall": {"after": "0s"}}, "stall.after"),
        ({"cost_budget": {"limit": float("nan")}}, "cost_budget.limit"),
        ({"agents": {"a": {"stall": {"severity": "loud"}}}}, "agents.a.stall.severity"),
        ({"agents": {"a": {"custom": []}}}, "agents.a.custom"),
        ({"step_budget": {"limit": True}}, "step_budget.limit"),
        ({"cost_budget": {"limit": True}}, "cost_budget.limit"),
        ({"stall": {"after": True}}, "stall.after"),
        ({"unsupported_verdict": {"confidence": False}}, "unsupported_verdict.confidence"),
        ({"tool_errors": {"steps": 6, "within_steps": 2}}, "tool_errors"),
        ({"tool_errors": {"steps": 4}, "agents": {"a": {"tool_errors": {"within_steps": 3}}}}, "agents"),
        ({"custom": ["rules.py"]}, "custom"),
    ],
)
def test_a_bad_setting_is_named_once(table, place):
    with pytest.raises(ValidationError) as caught:
        RuleSettings.model_validate(table)
    assert [".".join(fault["loc"]) for fault in caught.value.errors()] == [place]


def test_the_documented_settings_are_valid_and_survive_being_dumped():
    page = (Path(__file__).parents[3] / "docs/reference/rules.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        settings = RuleSettings.model_validate(tomllib.loads(example)["rules"])
        assert RuleSettings.model_validate(settings.model_dump()) == settings != RuleSettings()


def test_an_agents_steps_are_checked_against_the_window_that_it_inherits():
    tables = {"tool_errors": {"within_steps": 10}, "agents": {"a": {"tool_errors": {"steps": 6}}}}
    assert RuleSettings.model_validate(tables).of("a").tool_errors.steps == 6
