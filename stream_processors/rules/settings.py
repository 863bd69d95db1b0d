"""The [rules] table of aer.toml."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from aer.schemas.fields import MAX_COUNT, Name, Probability, Seconds
from aer.schemas.monitoring import Severity

MAX_CUSTOM_RULES = 32
_Limit = Annotated[int, Field(ge=1, le=MAX_COUNT)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Rule(_Table):
    enabled: bool = True
    severity: Severity = "warning"

    @field_validator("*", mode="before")
    @classmethod
    def _only_enabled_is_a_switch(cls, value: object, info: ValidationInfo) -> object:
        """Refuses a boolean in any field but `enabled`. A number's field would otherwise read true as 1."""
        if isinstance(value, bool) and info.field_name != "enabled":
            raise ValueError("cannot be true or false; to turn the rule on or off, set enabled")
        return value


class ToolLoop(Rule):
    calls: int = Field(default=3, ge=2, le=100_000)
    ignore: tuple[Name, ...] = ()


class ToolCycle(Rule):
    rounds: int = Field(default=3, ge=2, le=100_000)
    ignore: tuple[Name, ...] = ()


class ToolErrors(Rule):
    steps: int = Field(default=3, ge=1, le=20)
    within_steps: int = Field(default=5, ge=1, le=100_000)

    def check(self, where: str = "") -> None:
        """Checks that `steps` fits in `within_steps`.

        Not a validator, because an agent's table may set one number and inherit the other.
        """
        if self.steps > self.within_steps:
            raise ValueError(f"{where}steps ({self.steps}) cannot be more than within_steps ({self.within_steps})")


class Stall(Rule):
    after: Seconds = 300

    @field_validator("after")
    @classmethod
    def _positive(cls, after: float) -> float:
        if after < 0.001:
            raise ValueError("must be at least 1ms; to turn the rule off, set enabled = false")
        return after


class CountBudget(Rule):
    limit: _Limit | None = None


class CostBudget(Rule):
    limit: Annotated[float, Field(gt=0, le=10**9)] | None = None


class PlanThrashing(Rule):
    revisions: int = Field(default=3, ge=1, le=20)
    within_steps: int = Field(default=5, ge=1, le=100_000)


class ToolNotPermitted(Rule):
    severity: Severity = "critical"
    scopes: dict[Name, tuple[Name, ...]] = {}
    allow: tuple[Name, ...] = ()


class UnsupportedVerdict(Rule):
    confidence: Probability = 0.8


class AnswerOverwritten(Rule):
    answer_chars: int = Field(default=80, ge=1, le=1_000_000)
    bookkeeping: tuple[Name, ...] = (
        "write_todo*",
        "update_todo*",
        "todo*",
        "update_plan",
        "write_plan",
        "TaskUpdate",
        "save_memory",
        "add_memory",
        "update_memory",
        "manage_memory",
        "memory",
        "remember",
    )
    filler: tuple[Name, ...] = ()


class AgentRules(_Table):
    """The built-in rules as they apply to one agent."""

    tool_loop: ToolLoop = Field(default_factory=ToolLoop)
    tool_cycle: ToolCycle = Field(default_factory=ToolCycle)
    tool_errors: ToolErrors = Field(default_factory=ToolErrors)
    stall: Stall = Field(default_factory=Stall)
    step_budget: CountBudget = Field(default_factory=CountBudget)
    token_budget: CountBudget = Field(default_factory=CountBudget)
    cost_budget: CostBudget = Field(default_factory=CostBudget)
    plan_thrashing: PlanThrashing = Field(default_factory=PlanThrashing)
    tool_not_permitted: ToolNotPermitted = Field(default_factory=ToolNotPermitted)
    unsupported_verdict: UnsupportedVerdict = Field(default_factory=UnsupportedVerdict)
    missing_evidence: Rule = Field(default_factory=Rule)
    answer_overwritten: AnswerOverwritten = Field(default_factory=AnswerOverwritten)


class RuleSettings(AgentRules):
    custom: tuple[str, ...] = Field(default=(), max_length=MAX_CUSTOM_RULES)
    agents: dict[Name, AgentRules] = {}

    @field_validator("tool_errors")
    @classmethod
    def _can_fire(cls, rule: ToolErrors) -> ToolErrors:
        rule.check()
        return rule

    @field_validator("custom")
    @classmethod
    def _name_functions(cls, custom: tuple[str, ...]) -> tuple[str, ...]:
        for entry in custom:
            module, _, function = entry.partition(":")
            if not all(part.isidentifier() for part in (*module.split("."), function)):
                raise ValueError(f'expected "module:function", such as "my_rules:no_refunds", not {entry!r}')
        return custom

    @field_validator("agents")
    @classmethod
    def _inherit(cls, agents: dict[str, AgentRules], info: ValidationInfo) -> dict[str, AgentRules]:
        """Fills what an agent's table leaves out from the general table, not from the defaults."""
        general = {name: rule for name, rule in info.data.items() if isinstance(rule, Rule)}
        merged = {
            agent: AgentRules.model_validate(
                {
                    name: rule.model_copy(update=getattr(own, name).model_dump(exclude_unset=True))
                    for name, rule in general.items()
                }
            )
            for agent, own in agents.items()
        }
        for agent, rules in merged.items():
            rules.tool_errors.check(f"in {agent}.tool_errors, ")
        return merged

    def of(self, agent: str) -> AgentRules:
        return self.agents.get(agent, self)
