"""Scripted runs for `aer demo` that draft a status update in several ways, and keep the best."""

import random

import aer
from aer.demo.fleet import usage

_INCIDENTS = (
    ("checkout-api", "Payments failed", "an expired certificate", "renewed it"),
    ("search", "Searches were slow", "a full disk", "rotated the logs"),
    ("sign-in", "Some people could not sign in", "a bad release", "rolled it back"),
    ("orders-db", "Orders were delayed", "an exhausted connection pool", "raised the limit"),
)
_MODELS = {"scripted-v1": 0.7, "scripted-mini": 0.3}


def record_drafts(seed: int = 7) -> None:
    chance = random.Random(seed)
    for number, incident in enumerate(_INCIDENTS):
        _record(f"SIM-{3001 + number}", *incident, chance)


def _record(investigation_id: str, service: str, effect: str, cause: str, remedy: str, chance: random.Random) -> None:
    task = f"Write a status update for customers about {service}."
    (model,) = chance.choices(list(_MODELS), list(_MODELS.values()))
    labels = {"simulated": "true"}
    with aer.start_investigation(investigation_id, agent="writer", model=model, task="update", labels=labels) as run:

        def draft(branch: aer.Branch, intent: str, text: str) -> str:
            tokens, cost = usage(chance)
            branch.log_step(intent, tokens=tokens, cost=cost)
            return branch.save_artifact(text, name="update", task=task, media_type="text/plain")

        run.log_choice("model", model, _MODELS[model], version=1, probabilities=_MODELS, context={"service": service})
        call = {"tool": "read_incident", "input": {"service": service}, "output": f"{effect}: {cause}"}
        read = run.log_step("Read the incident", tool_calls=[call], observation=f"It was {cause}", user_message=task)
        vague, plain, timeline = (run.fork(name=name) for name in ("reassuring", "plain", "with a timeline"))
        draft(vague, "Reassure the reader", "We have had some issues, and value your patience.")
        vague.reject("It says neither what broke nor why", score=0.2, evaluator="scripted")
        draft(plain, "Say what happened, and why", f"{effect} because of {cause}.")
        plain.keep("It names the effect and the cause", score=0.7, evaluator="scripted")
        timeline.log_step("Fetch the timeline", error="The timeline service timed out")
        timeline.fail("TimeoutError: the timeline service did not answer")
        sorry, fixed = plain.fork(name="apologise"), plain.fork(name="add the remedy")
        draft(sorry, "Add an apology", f"We are deeply sorry. {effect} because of {cause}. We are so very sorry.")
        sorry.reject("Longer, and no more useful", score=0.6, evaluator="scripted")
        best = f"{effect} because of {cause}. We {remedy}, and {service} is working again."
        winner = draft(fixed, "Say what was done", best)
        fixed.keep("It also says that the fault is over", score=0.9, evaluator="scripted")
        run.record_verdict(best, evidence_chain=[read], attributes={"artifact": winner})
