"""Deletes the events topic under an agent, a worker and a sink, and times their return once it is back.

python -m benchmarks.deleted_topic [--rounds N]
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path

import aer
from aer.producers.transport.cluster import Cluster
from tests.commands import Services, drained, eventually, sql
from tests.e2e.fleet.broker import Broker
from tests.services.maven_broker import MavenBroker

RUNS_A_ROUND = 20
SECONDS_GONE = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        bootstrap = running.enter_context(MavenBroker()).bootstrap
        running.enter_context(chdir(folder))
        for name in [name for name in os.environ if name.startswith("AER_")]:
            del os.environ[name]
        os.environ.update(AER_HOME=str(folder / "home"), AER_KAFKA=bootstrap, AER_PARTITIONS="4")
        services = running.enter_context(Services(folder, show_logs=False))
        services.serve()
        services.start("process")
        broker = Broker(Cluster(bootstrap, partitions=4))
        _record_until_counted(RUNS_A_ROUND)
        for number in range(2, options.rounds + 2):
            eventually(drained)
            broker.delete("events")
            time.sleep(SECONDS_GONE)
            broker.create("events")
            began = time.monotonic()
            _record_until_counted(number * RUNS_A_ROUND)
            print(f"stored and counted {time.monotonic() - began:.1f} s after the topic was back", flush=True)


def _record_until_counted(total: int) -> None:
    for _ in range(RUNS_A_ROUND):
        with aer.start_investigation(agent="rca") as run:
            run.log_step()
    counts = "SELECT (SELECT count() FROM steps), (SELECT sum(runs) FROM metrics WHERE window_size = '1d')"
    eventually(lambda: sql(counts), [(total, total)], seconds=600)


if __name__ == "__main__":
    main()
