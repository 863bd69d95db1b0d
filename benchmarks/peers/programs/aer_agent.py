"""An agent that records with aer: `LOTS`. Prints the CPU seconds of each lot of runs, through its flush."""

import gc
import json
import sys
import time
from pathlib import Path

import aer
from benchmarks.peers.workload import record

if __name__ == "__main__":
    lots, spent = json.loads(Path(sys.argv[1]).read_text()), []
    gc.freeze()  # the collector's walks through the workload are no cost of recording
    for runs in lots:
        began = time.process_time()
        for run in runs:
            record(run)
        if not aer.flush(timeout=600):
            sys.exit("aer.flush() says that not everything was kept")
        spent.append(time.process_time() - began)
    print(json.dumps(spent))
