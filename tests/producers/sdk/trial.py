"""One agent through one outage or SIGTERM, with its ledger checked against what its destination holds."""

import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from aer.producers.importers import ImportedRun, ImportOptions, read_runs
from aer.schemas.codec import Decoder
from aer.schemas.events import Event, Step
from aer.schemas.topics import EVENTS
from tests.commands import ROOT
from tests.data import data_dir

_FIELDS = {"intent", "user_message", "agent_message", "tool_calls", "tokens"}


class Fault(NamedTuple):
    """`ending` is exit, sigterm or handled. The outage begins after a share of the steps, given by `outage_at`."""

    ending: str = "exit"
    outage_at: float | None = None
    hangs: bool = False


class Ledger(NamedTuple):
    recorded: set[int]
    longest_call: float
    exit_took: float


def real_steps(count):
    runs = (run for run in read_runs([data_dir() / "tau2-bench"], ImportOptions()) if isinstance(run, ImportedRun))
    steps = (event.payload for run in runs for event, _ in run.events if isinstance(event.payload, Step))
    return [step.model_dump(include=_FIELDS, exclude_none=True) for step in islice(cycle(steps), count)]


def run_trial(sdk, steps, rate, fault, relay, outage_seconds, folder, environment):
    """An outage ends after `outage_seconds`, or with the agent. A hang lasts until the agent has ended."""
    source, ledger = Path(folder, "steps.json"), Path(folder, "ledger")
    source.write_text(json.dumps(steps))
    ledger.write_text("")
    relay.down = fault.outage_at == 0
    command = [sys.executable, "-m", "tests.producers.sdk.paced_agent", sdk, source, ledger, str(rate), fault.ending]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stderr=subprocess.DEVNULL) as agent:
        if fault.outage_at is not None:
            while ledger.read_bytes().count(b"\n") < fault.outage_at * len(steps) and agent.poll() is None:
                time.sleep(0.02)
            relay.hung = fault.hangs
            if not fault.hangs:
                relay.cut()
                try:
                    agent.wait(outage_seconds)
                except subprocess.TimeoutExpired:
                    relay.down = False
        agent.wait()
    ended = time.time()
    relay.hung = relay.down = False
    lines = [line.split() for line in ledger.read_text().splitlines()]
    return Ledger({int(n) for n, _, _ in lines}, max(float(took) for _, took, _ in lines), ended - float(lines[-1][2]))


def numbers_in_kafka(cluster):
    cluster.ensure_topics([EVENTS])
    decoder, starts = Decoder(), dict.fromkeys(range(cluster.partition_count(EVENTS)), 0)
    payloads = (decoder.decode(message.value(), Event).payload for message in cluster.read_to_end(EVENTS, starts))
    return {json.loads(payload.attributes)["number"] for payload in payloads if isinstance(payload, Step)}
