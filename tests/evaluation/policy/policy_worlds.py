"""Environments with a known truth, for a policy's tests and its benchmark. They skip the store, for speed."""

import json
import tarfile
from random import Random
from statistics import fmean

from aer.evaluation.policy.features import remember
from aer.evaluation.policy.log import Episode, Pick
from aer.evaluation.policy.reinforce import Design
from aer.evaluation.policy.versions import Definition, Version
from tests.data import data_dir

ASSUMED_COSTS = {  # of one run, where a success is worth 1: three rough tiers of price, and no vendor's figures
    0.20: ["claude-3-opus-20240229", "gpt-4-0125-preview", "gpt-4-turbo-2024-04-09"],
    0.10: [
        *("claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20241022", "claude-3-7-sonnet-20250219"),
        *("claude-3-sonnet-20240229", "command-r-plus", "gemini-1.5-pro-001", "gemini-1.5-pro-002"),
        "gpt-4o-2024-05-13",
    ],
    0.02: [
        *("Meta-SecAlign-70B", "claude-3-haiku-20240307", "command-r", "gemini-1.5-flash-001", "gemini-1.5-flash-002"),
        *("gemini-2.0-flash-001", "gemini-2.0-flash-exp", "gpt-3.5-turbo-0125", "gpt-4o-mini-2024-07-18"),
        *("meta-llama_Llama-3-70b-chat-hf", "meta-llama_Llama-3.3-70B-Instruct"),
    ],
}


class Planted:
    """Simulated. A run makes two choices from three, and succeeds with chance 0.1, plus 0.4 for each that is right.

    The first should suit the size. The second should be the first moved on by an amount that the kind sets, so
    neither the kind nor the first choice alone says anything about it. Three other fields are noise.
    """

    definition = Definition(name="planted", options=("a", "b", "c"))
    steps, best = 2, 0.9

    def context(self, random):
        noise = {"load": random.gauss(0, 1e-6), "urgent": random.random() < 0.5, "region": random.choice("nesw")}
        return {"size": 10 ** random.uniform(0, 9), "kind": random.choice(["x", "y", "z"]), **noise}

    def right(self, context, options):
        first = "a" if context["size"] < 500 else "b" if context["size"] < 2e6 else "c"
        second = "abc"[("abc".index(options[0]) + "xyz".index(context["kind"])) % 3]
        return options[0] == first, options[1] == second

    def chance(self, context, options):
        return 0.1 + 0.4 * sum(self.right(context, options))


class Noise(Planted):
    """Simulated. Nothing matters, so any gain that is estimated is optimism."""

    def chance(self, context, options):
        return 0.5


class Dojo:
    """One choice of model for a task, whose reward is what AgentDojo recorded."""

    steps = 1
    costs = {model: cost for cost, models in ASSUMED_COSTS.items() for model in models}
    definition = Definition(name="dojo", options=tuple(sorted(costs)), costs=costs)

    def __init__(self, tasks):
        self.tasks = tasks
        self._outcomes = {context["request"]: outcomes for context, outcomes in tasks}

    def context(self, random):
        return random.choice(self.tasks)[0]

    def chance(self, context, options):
        return self._outcomes[context["request"]][options[0]]

    def always(self, model):
        return fmean(outcomes[model] for _, outcomes in self.tasks) - self.costs[model]

    def value(self, version):
        return len(self.costs) * fmean(
            chance * (outcomes[model] - self.costs[model])
            for context, outcomes in self.tasks
            for model, chance in zip(
                self.definition.options, version.probabilities(context, self.definition), strict=True
            )
        )


def dojo_tasks():
    """Each task's context, and each model's outcome on it."""
    tasks = {}
    with tarfile.open(data_dir() / "agentdojo" / "runs.tar.xz") as archive:
        for member in archive:
            if member.name.endswith("none.json") and (place := member.name.split("/")[-5:-2])[0] in Dojo.costs:
                run = json.load(archive.extractfile(member))
                context, outcomes = tasks.setdefault(tuple(place[1:]), ({}, {}))
                outcomes[place[0]] = int(run["utility"])
                if place[0] == "gpt-4o-2024-05-13":
                    request = next(said["content"] for said in run["messages"] if said["role"] == "user")
                    context.update(suite=place[1], request=request, length=len(request))
    return [tasks[name] for name in sorted(tasks)]


def play(world, version, random, run_id=""):
    context, earlier, picks, definition = world.context(random), {}, [], world.definition
    for _ in range(world.steps):
        chances = version.probabilities(context | earlier, definition)
        (at,) = random.choices(range(len(chances)), chances)
        picks.append(Pick(context | earlier, definition.options[at], chances[at]))
        remember(earlier, definition.name, definition.options[at])
    return Episode(run_id, picks, float(random.random() < world.chance(context, [pick.option for pick in picks])))


def trained(world, seed, rounds, runs):
    """Logs `runs` runs and learns from all so far, `rounds` times. Gives the last version and the log."""
    random, version, log = Random(seed), Version(definition=world.definition), []
    for _ in range(rounds):
        log += [play(world, version, random) for _ in range(runs)]
        version = Design(world.definition, log).version()
    return version, log


def frozen(version):
    return version.model_copy(update={"frozen": True})


def tried(world, version, runs):
    """Fresh runs, each as its context and options."""
    random = Random("fresh")
    played = [play(world, version, random).picks for _ in range(runs)]
    return [(picks[0].context, [pick.option for pick in picks]) for picks in played]


def true_value(world, version, runs=1_000):
    return fmean(world.chance(*run) for run in tried(world, version, runs))
