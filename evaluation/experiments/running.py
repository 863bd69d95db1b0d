"""Making an experiment's attempts, and scoring each as it ends."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aer.evaluation import variants
from aer.evaluation.experiments.ledger import Journal
from aer.evaluation.experiments.ledger_budget import unpriced
from aer.evaluation.experiments.rescoring import Job, Marking, Outcome, attempt_of
from aer.evaluation.experiments.running_plan import Plan, Slot
from aer.evaluation.models.chat import ModelUnusable, Reply, Request
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.rerun import rerun
from aer.producers.values import as_text

log = logging.getLogger("aer")


@dataclass
class Runner:
    """`manner` has the keyword arguments of `rerun` that every attempt shares."""

    plan: Plan
    marking: Marking
    manner: Mapping[str, Any]
    _uncounted: set[str] = field(default_factory=set)

    def jobs(self) -> Iterator[Job]:
        for slot in self.plan.done.values():
            self._journal(slot).discard()  # left by a kill just after its run had ended
        shared = {variants.EXPERIMENT: self.plan.name, variants.DATASET: self.plan.dataset.version}
        return (partial(self._attempt, slot, shared | _labels(slot)) for slot in self.plan.to_run)

    def _attempt(self, slot: Slot, labels: Mapping[str, str]) -> Outcome:
        outcome = Outcome(f"{slot.entrant.name} on {slot.case.id}" + f", repeat {slot.repeat}" * (slot.repeat > 1))
        journal, source, variant = self._journal(slot), slot.case.source, slot.entrant.variant
        attempt = partial(rerun, source, variant, partial(self._ask, journal), labels=labels, **self.manner)
        try:
            run = self._paying(slot, attempt) if variant.agent else attempt()
        except ModelUnusable as error:
            self.marking.meter.budget.stop(str(error))
            outcome.stopped = True
            return outcome
        outcome.began = True
        if run.error:
            outcome.errors.append(run.error)
            return outcome
        journal.discard()  # the run has all its replies now
        stored = source if source.run_id else None
        return self.marking.mark(outcome, attempt_of(run, stored, slot.case.expected), self.marking.scorers)

    def _journal(self, slot: Slot) -> Journal:
        return self.marking.ledger.journal(slot.key, [slot.case.source.investigation_id])

    def _ask(self, journal: Journal, request: Request) -> Reply:
        with self.marking.meter.keeping(journal):
            return self.marking.meter(request)

    def _paying(self, slot: Slot, attempt: Callable[[], RecordedRun]) -> RecordedRun:
        """A user's agent asks its own model, so what an attempt cost is known only from what it recorded."""
        budget, name = self.marking.meter.budget, slot.entrant.name
        with budget.reserving(f"an attempt of {name}") as pay:
            run = attempt()
            cost = self._cost(run, slot.entrant.variant.model)
            if cost is not None or not run.error:
                pay(cost or 0.0)
        if cost is None and budget.cap is not None and not run.error and name not in self._uncounted:
            self._uncounted.add(name)
            log.warning("%s recorded no cost and no tokens, so --max-cost cannot count what it spends", name)
        return run

    def _cost(self, run: RecordedRun, asked: str | None) -> float | None:
        model = run.model or asked or "MODEL"
        costs = []
        for part in [*run.steps, run.closed]:
            if part and part.cost is not None:
                costs.append(part.cost)
            elif part and part.tokens and (price := self.marking.meter.price(model)):
                costs.append((part.tokens.input * price[0] + part.tokens.output * price[1]) / 1e6)
            elif part and part.tokens and self.marking.meter.budget.cap is not None:
                self.marking.meter.budget.stop(unpriced(model))
        return sum(costs) if costs else None


def _labels(slot: Slot) -> dict[str, str]:
    labels = {
        variants.VARIANT: slot.entrant.name,
        variants.VARIANT_DIGEST: slot.entrant.digest,
        variants.ROUND: str(slot.round),
        variants.CASE: slot.case.id,
        variants.REPEAT: str(slot.repeat),
        variants.CRITICAL: "true" * slot.case.critical,
        variants.EXPECTED: as_text(slot.case.expected) if slot.case.expected else "",
    }
    return {name: value for name, value in labels.items() if value}
