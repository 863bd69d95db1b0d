"""Records each lot of runs, and then asks for its steps: `LOTS`. Prints the seconds that each part took."""

import gc
import json
import sys
import time
from pathlib import Path

import aer
from aer.config.settings import load_settings
from aer.operations.connection import Connection
from benchmarks.peers.completeness import check_count, check_views
from benchmarks.peers.workload import record, step_count

if __name__ == "__main__":
    lots, timings, recorded = json.loads(Path(sys.argv[1]).read_text()), [], []
    gc.freeze()
    with Connection(load_settings()) as store:
        store.open()
        for runs in lots:
            began = time.monotonic()
            for run in runs:
                record(run)
            aer.flush()
            spooled, cpu = time.monotonic(), time.process_time()
            ((steps,),) = store.query("SELECT count() FROM steps").rows
            timings.append(
                {"recording": spooled - began, "ingest": time.monotonic() - spooled, "cpu": time.process_time() - cpu}
            )
            recorded += runs
            check_count("aer", "steps", steps, step_count(recorded))
        check_views(lambda sql: store.query(sql).rows, recorded)
        ((alerts,),) = store.query("SELECT count() FROM alerts").rows
    print(json.dumps({"timings": timings, "alerts": alerts}))
