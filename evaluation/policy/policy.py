"""The policy as an agent uses it. Choosing needs only the base install, and neither the store nor the network."""

import random
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import ValidationError

from aer.analytics.queries.runs import RunFilter
from aer.analytics.reports.parts.report import Report
from aer.evaluation.policy import log
from aer.evaluation.policy.features import Context, remember
from aer.evaluation.policy.saved import SavedPolicy, first_fault
from aer.evaluation.policy.versions import Definition, Version
from aer.producers import wiring
from aer.producers.replay import replay_context
from aer.producers.sdk.mistakes import mistakes
from aer.producers.sdk.recorder import recorder
from aer.producers.sdk.run import Run
from aer.producers.values import plain
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Result
from aer.sinks.registry import default_home

T = TypeVar("T")
_CHECK_SECONDS = 1.0
_unseeded = random.SystemRandom()  # forked workers would all repeat a generator's sequence
_earlier: "weakref.WeakKeyDictionary[Run, dict[str, Any]]" = weakref.WeakKeyDictionary()


@dataclass
class Choice(Generic[T]):
    """What a policy picked. `option` is the name of what was picked, and `value` what the policy was given for it."""

    policy: str
    option: str
    value: T
    probability: float
    probabilities: dict[str, float]
    version: int
    context: dict[str, Any]
    _recorded: bool = field(default=False, repr=False, compare=False)

    def record(self, run: Run) -> None:
        """Puts a choice that was made before its run began on that run."""
        with recorder.lock:
            if self._recorded:
                mistakes.report(f"a choice of the policy {self.policy} was already recorded; choose again for each use")
                return
            self._recorded = True
            remember(_earlier.setdefault(_checked(run), {}), self.policy, self.option)
            run.log_choice(
                self.policy,
                self.option,
                self.probability,
                version=str(self.version),
                probabilities=self.probabilities,
                context=self.context,
            )


class Policy(Generic[T]):
    """Picks one of `options` from a context, and learns from the runs' assessments which to pick.

    A run's reward is its assessment named `reward`, less the `costs` of the options that it used.
    """

    def __init__(
        self,
        name: str,
        options: Mapping[str, T] | Sequence[str],
        *,
        reward: str = "correct",
        costs: Mapping[str, float] | None = None,
        explore: float = 0.1,
        seed: int | None = None,
        home: str | Path | None = None,
    ) -> None:
        names = list(options) if isinstance(options, Mapping) else options
        given = {"name": name, "options": names, "reward": reward, "costs": costs or {}, "explore": explore}
        try:
            self._definition = Definition.model_validate(given)
        except ValidationError as error:
            raise BadInput(f"the policy {name!r:.120} cannot be made: {first_fault(error)}") from None
        self.name = name
        self._values: dict[str, T] = dict(options) if isinstance(options, Mapping) else {}
        self._home = None if home is None else Path(home).expanduser().absolute()
        self._random = None if seed is None else random.Random(seed)
        self._version = Version(definition=self._definition)
        self._defined = False
        self._next_check = float("-inf")

    @property
    def version(self) -> int:
        return self._current().number

    @property
    def frozen(self) -> bool:
        return self._current().frozen

    def choose(self, context: Context | None = None, *, run: Run | None = None) -> Choice[T]:
        """Picks an option, and records that on `run`, whose earlier choices join the context.

        Without a run, call the choice's `record` later. The enclosing run is never assumed: a choice made inside it is
        as likely to be for a child.
        """
        if not isinstance(seen := plain({} if context is None else context), dict):
            raise BadInput(f"a context is a dict, such as {{'request': text}}, and not a {type(context).__name__}")
        version, names = self._current(), self._definition.options
        with recorder.lock:
            seen |= {} if run is None else _earlier.get(_checked(run), {})
            chances = dict(zip(names, version.probabilities(seen, self._definition), strict=True))
            (option,) = (self._random or _unseeded).choices(names, list(chances.values()))
            value = cast(T, self._values.get(option, option))
            choice = Choice(self.name, option, value, chances[option], chances, version.number, seen)
            if run is not None:
                choice.record(run)
        return choice

    def learn(self, **filters: Any) -> Report:
        """Fits a new version to the stored runs and their assessments, and saves it. Needs the server extra."""
        found = log.read(_Store(), self._definition, _filter(filters))  # this names the extra if it is missing
        from aer.evaluation.policy.learning import learn

        report = learn(self._with_definition(), self._definition, found)
        self.reload()
        return report

    def estimate(self, **filters: Any) -> Report:
        """What it would earn, from the stored runs alone. Needs the server extra."""
        found = log.read(_Store(), self._definition, _filter(filters))
        from aer.evaluation.policy.reporting import estimate_report

        return estimate_report(self._definition, self._saved().latest(self._definition), found)

    def freeze(self, frozen: bool = True, *, version: int | None = None) -> None:
        """Stops learning and exploring, in every process: it then always picks the option that it rates highest."""
        freeze(self._with_definition(), self._definition, frozen, version)
        self.reload()

    def reload(self) -> None:
        """Takes the latest saved version now. Choosing looks for one by itself, once a second."""
        saved = self._saved()
        with recorder.lock:
            if max(saved.numbers(), default=0) != self._version.number:
                self._version = saved.latest(self._definition)

    def _current(self) -> Version:
        """The version to choose with, reloaded now and then.

        Trouble with the files is a warning, since the agent can go on with the version that it has.
        """
        with recorder.lock:
            if time.monotonic() >= self._next_check:
                self._next_check = time.monotonic() + _CHECK_SECONDS
                try:
                    if not self._defined and not replay_context.is_agents():
                        self._defined = True
                        with suppress(OSError):  # a read-only home can still supply versions
                            self._with_definition()
                    self.reload()
                except (OSError, BadInput) as error:
                    mistakes.report(f"the policy {self.name} goes on with version {self._version.number}: {error}")
            return self._version

    def _saved(self) -> SavedPolicy:
        """Its files. The home is found late, since a policy is often made before `aer.configure` is called."""
        return SavedPolicy(self._home or default_home(), self.name)

    def _with_definition(self) -> SavedPolicy:
        (saved := self._saved()).define(self._definition)
        return saved


def freeze(saved: SavedPolicy, definition: Definition, frozen: bool, number: int | None) -> Version:
    latest = saved.latest(definition)
    source = latest if number is None else saved.version(number)
    if source.number == latest.number and latest.frozen == frozen:
        return latest
    if not source.runs:
        raise BadInput(f"the policy {saved.name} has learned nothing yet; run `aer policy learn {saved.name}` first")
    return saved.add(source.model_copy(update={"frozen": frozen}), after=latest)


class _Store:
    """The store that `aer.sql` reads."""

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Result:
        rows = wiring.sql(sql, parameters)
        return Result(rows.columns, [list(row.values()) for row in rows])


def _filter(filters: Mapping[str, Any]) -> RunFilter:
    if unknown := filters.keys() - RunFilter.__dataclass_fields__.keys():
        raise BadInput(f"{min(unknown)} is not a filter of runs; use ones such as agent, agent_version or labels")
    return RunFilter(**filters)


def _checked(run: Run) -> Run:
    if not isinstance(run, Run):
        raise BadInput(f"a choice is recorded on a run from aer.start_investigation, not on a {type(run).__name__}")
    return run
