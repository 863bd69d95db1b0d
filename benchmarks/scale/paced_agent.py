"""Records real runs at a steady pace: `STEPS RATE`. Then it waits to be ended, so that its memory can still be read."""

import signal
import sys
import time

import aer
from benchmarks.peers.workload import endless_runs, record

if __name__ == "__main__":
    (steps, rate), recorded, began = map(int, sys.argv[1:]), 0, time.monotonic()
    for run in endless_runs():
        if recorded >= steps:
            break
        record(run)
        recorded += len(run["steps"])
        time.sleep(max(0, began + recorded / rate - time.monotonic()))
    if not aer.flush(timeout=600):
        sys.exit("aer.flush() says that not everything was kept")
    print("flushed", flush=True)
    signal.pause()
