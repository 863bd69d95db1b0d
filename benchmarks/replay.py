"""Replays public runs through a local server that answers as they were recorded.

    python -m benchmarks.replay [--sample 200]

The server is built from the raw files, without aer's importers. It refuses a request unless every message in it is
the file's own, so a conversation that is rebuilt wrongly is an error. Trials of a task can begin alike, so each run
is imported under a model name of its own, by which the server knows it.
"""

import argparse
import gzip
import json
import os
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from aer.producers.redaction import Redactor
from tests.data import data_dir
from tests.services.model_server import ModelServer, Raw

THINKING = re.compile(r"<(thinking|think)>.*?</\1>", re.DOTALL)
REDACTED = Redactor().message  # an import redacts secrets, so a history cannot repeat them


def tau_bench(data):
    """Each run as (its file's content, given a model's name; its messages)."""
    for record in json.loads(gzip.decompress((data / "tau-bench/gpt-4o-airline.json.gz").read_bytes())):
        yield (lambda model, record=record: [{**record, "model": model}]), record["traj"]


def tau2_bench(data):
    for path in sorted((data / "tau2-bench").glob("*.json.gz")):
        whole = json.loads(gzip.decompress(path.read_bytes()))
        for run in whole["simulations"]:
            messages = [{"role": "system", "content": whole["info"]["environment_info"]["policy"]}]
            for message in run["messages"]:
                if message.get("requestor") == "user" or (message["role"] == "user" and not message["content"]):
                    continue  # the user's own calls, which the agent never sees
                asked = message.get("tool_calls") or [] if message["role"] == "assistant" else []
                messages.append({**message, "tool_calls": [_call(c["id"], c["name"], c["arguments"]) for c in asked]})

            def file(model, info=whole["info"], run=run):
                return {"info": {**info, "agent_info": {"llm": model}}, "simulations": [run]}

            yield file, messages


def agentdojo(data):
    with tarfile.open(data / "agentdojo/runs.tar.xz") as archive:
        records = [json.load(archive.extractfile(member)) for member in archive if member.name.endswith(".json")]
    for record in records:
        messages = []
        for message in record["messages"]:
            text = message.get("content")
            text = "\n".join(block["content"] for block in text if block["content"]) if isinstance(text, list) else text
            asked = [_call(call.get("id"), call["function"], call["args"]) for call in message.get("tool_calls") or []]
            messages.append({"role": message["role"], "content": message.get("error") or text, "tool_calls": asked})
        if any(message["role"] == "assistant" for message in messages):
            yield (lambda model, record=record: {**record, "pipeline_name": model}), messages


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def gist(messages):
    """What a model reads in them. Messages that one party sent in a row are one."""
    read = []
    for message in messages:
        text = THINKING.sub("", message.get("content") or "") if message["role"] == "assistant" else message["content"]
        functions = [call["function"] for call in message.get("tool_calls") or []]
        if message["role"] == "user" and read and read[-1][0] == "user":
            text = f"{read.pop()[1]}\n\n{text}"
        read.append((message["role"], text or "", [(f["name"], _public(f["arguments"])) for f in functions]))
    return [(role, REDACTED(text.strip()), calls) for role, text, calls in read]


def _public(arguments):
    return json.loads(REDACTED(arguments))


class AsRecorded:
    """A model that answers as the files recorded.

    `altered` gives, by model, the number of the reply whose first call gets another argument.
    """

    def __init__(self, runs, folder):
        self.messages, self.altered = {}, {}
        folder.mkdir(parents=True)
        for number, (file, messages) in enumerate(runs):
            self.messages[model := f"{folder.name}-{number}"] = messages
            (folder / f"{number}.json").write_text(json.dumps(file(model)))

    def alter(self, seed):
        """Picks a call at random in each run that has any, and returns the steps that a report should name."""
        chance = random.Random(seed)
        for model, messages in self.messages.items():
            replies = [message for message in messages if message["role"] == "assistant"]
            if calling := [number for number, reply in enumerate(replies, 1) if reply.get("tool_calls")]:
                self.altered[model] = chance.choice(calling)
        return {model: f"step_{number:03d}" for model, number in self.altered.items()}

    def __call__(self, request):
        messages = self.messages[request["model"]]
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        number = 1 + sum(message["role"] == "assistant" for message in request["messages"])
        if number > len(replies) or gist(request["messages"]) != gist(messages[: replies[number - 1]]):
            return Raw({"error": {"message": f"this is not what the model was sent for reply {number}"}}, 400)
        reply = messages[replies[number - 1]]
        calls = json.loads(json.dumps(reply.get("tool_calls") or []))
        if self.altered.get(request["model"]) == number:
            function = calls[0]["function"]
            arguments = json.loads(function["arguments"])
            name = "other" if function["name"] == "think" else next(iter(arguments), "other")
            function["arguments"] = json.dumps({**arguments, name: "altered"})
        return {"role": "assistant", "content": reply.get("content"), "tool_calls": calls}


def aer(home, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AER_")}
    command = [sys.executable, "-m", "aer", "--home", home, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode and not done.stdout:
        sys.exit(done.stderr)
    return done.stdout


def measure(name, runs, folder):
    """Prints a row for each pace, and returns whether all went as it should."""
    script, home, passed = AsRecorded(runs, folder / name), folder / f"{name}-home", True
    aer(home, "import", folder / name)
    with ModelServer(script) as server:
        for pace in ("free", "stepwise"):
            command = ("replay", "--all", "--mode", "mock", f"--{pace}", "--format", "json")
            script.altered.clear()
            replays = json.loads(aer(home, *command))["replays"]
            good = [one for one in replays if one["converged"] and one["first_divergence"] is None]
            expected = script.alter(seed=7)
            altered = [one for one in json.loads(aer(home, *command))["replays"] if one["model"] in expected]
            named = [one for one in altered if one["first_divergence"] == expected[one["model"]]]
            steps = [step["equivalent"] for one in replays for step in one["steps"]]
            cells = (f"{len(good)} of {len(runs)}", f"{steps.count(True):,} of {len(steps):,}")
            print(f"| {name} | {pace} | {' | '.join(cells)} | {len(named)} of {len(expected)} |", flush=True)
            for one in [*(one for one in replays if one not in good), *(one for one in altered if one not in named)]:
                facts = {key: one[key] for key in ("model", "converged", "method", "first_divergence", "error")}
                print(facts, "altered at", expected.get(one["model"]), file=sys.stderr)
            hidden = [one for one in altered if one not in named and _is_obscured(one, expected[one["model"]])]
            if hidden:
                print(f"In {len(hidden)} of those the altered argument is redacted, and flagged so.", file=sys.stderr)
            passed &= len(good) == len(runs) and len(named) + len(hidden) == len(expected)
            server.requests.clear()
    return passed


def _is_obscured(replay, step_id):
    return any(step["step_id"] == step_id and "obscured_arguments" in step["flags"] for step in replay["steps"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sample", type=int, default=200, help="runs of AgentDojo, and of tau2-bench")
    sample, data = parser.parse_args().sample, data_dir()
    print(
        "| data | pace | converged with no divergence | equivalent steps | altered step named |\n|---|---|--:|--:|--:|"
    )
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name, read in (("tau-bench", tau_bench), ("agentdojo", agentdojo), ("tau2-bench", tau2_bench)):
            runs = list(read(data))
            if name != "tau-bench":
                runs = random.Random(7).sample(runs, min(sample, len(runs)))
            passed &= not runs or measure(name, runs, Path(folder))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
