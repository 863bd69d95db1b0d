"""A simulated agent that notes each event in a ledger of its own, once the SDK call has returned.

Arguments: the ledger's path, a seed, and events a second. It runs until it is killed.
"""

import itertools
import os
import random
import sys
import time

import aer

OPEN_RUNS = 30


def events(chance, note):
    while True:
        investigation = f"INC-{chance.randrange(10**6)}"
        run = aer.start_investigation(investigation, agent=chance.choice("abc"), model=chance.choice("xy"))
        seq = itertools.count()
        yield note(f"{run.run_id}:{next(seq)}")
        for _ in range(chance.randrange(2, 14)):
            call = {"tool": chance.choice("pq"), "input": chance.randrange(2), "output": chance.randbytes(100).hex()}
            run.log_step("Look", tool_calls=[{**call, "error": chance.random() < 0.1 and "refused"}], cost=0.001)
            yield note(f"{run.run_id}:{next(seq)}")
        run.record_verdict("Found", confidence=chance.random(), evidence_chain=["step_001"] * chance.randrange(3))
        yield note(f"{run.run_id}:{next(seq)}")
        run.close(chance.choice(["completed", "completed", "failed"]))
        yield note(f"{run.run_id}:{next(seq)}")
        aer.assess(run, "correct", chance.randrange(2), "script")
        yield note(f"{run.run_id}:assessment")


if __name__ == "__main__":
    ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    chance, rate, began = random.Random(sys.argv[2]), float(sys.argv[3]), time.monotonic()
    runs = [events(chance, lambda line: os.write(ledger, f"{line}\n".encode())) for _ in range(OPEN_RUNS)]
    for number, run in enumerate(itertools.cycle(runs)):
        time.sleep(max(0, began + number / rate - time.monotonic()))  # paces the load; nothing waits on it
        next(run)
