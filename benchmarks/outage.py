"""aer beside the stock OpenTelemetry SDK: the same real steps at the same pace, through the same faults.

python -m benchmarks.outage [--steps 10000] [--rate 1000] [FAULT ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from aer.producers.transport.cluster import Cluster
from tests.producers.sdk.trial import Fault, numbers_in_kafka, real_steps, run_trial
from tests.services.maven_broker import MavenBroker
from tests.services.relay import Relay

OUTAGE_SECONDS = 5
FAULTS = {
    "none": Fault(),
    "outage": Fault(outage_at=0.2),
    "sigterm": Fault("sigterm"),
    "sigterm-handled": Fault("handled"),
    "sigterm-in-outage": Fault("sigterm", outage_at=0.6),
    "hang-at-exit": Fault(outage_at=0.9, hangs=True),
}


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    numbers: set[int] = set()

    def do_POST(self) -> None:
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) == size:
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                fields = (field for scope in resource.scope_spans for span in scope.spans for field in span.attributes)
                self.numbers.update(field.value.int_value for field in fields if field.key == "number")
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("faults", nargs="*", default=list(FAULTS), metavar="FAULT", help=", ".join(FAULTS))
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=1_000, help="steps a second")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("AER_", "OTEL_")) and name != "AER_TEST_DATA"]:
        del os.environ[name]
    steps, failed = real_steps(options.steps), False
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    with Relay(f"127.0.0.1:{receiver.server_port}") as to_receiver, Relay() as to_kafka:
        # The broker names the relay as its address, so that no client can go round it.
        broker = MavenBroker({"advertised.listeners": f"PLAINTEXT://{to_kafka.address}"})
        to_kafka.target, to_kafka.hung = broker.bootstrap, False
        environment = {"AER_KAFKA": to_kafka.address, "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{to_receiver.address}"}
        print(f"{'fault':18} {'sdk':14} recorded  undelivered at exit    lost  longest call  exit took")
        with broker:
            for name in options.faults:
                for sdk, relay in (("opentelemetry", to_receiver), ("aer", to_kafka)):
                    with tempfile.TemporaryDirectory() as folder:
                        own = {**environment, "AER_HOME": folder, "AER_TOPIC_PREFIX": name}
                        Receiver.numbers.clear()
                        ledger = run_trial(sdk, steps, options.rate, FAULTS[name], relay, OUTAGE_SECONDS, folder, own)
                        at_exit = arrived = Receiver.numbers
                        if sdk == "aer":
                            at_exit = numbers_in_kafka(cluster := Cluster(to_kafka.address, prefix=name))
                            ship = [sys.executable, "-m", "aer", "ship"]
                            subprocess.run(ship, env=os.environ | own, check=True, stdout=subprocess.DEVNULL)
                            arrived = numbers_in_kafka(cluster)
                    lost = len(ledger.recorded - arrived)
                    failed |= bool(lost) and (sdk == "aer" or name == "none")
                    print(
                        f"{name:18} {sdk:14} {len(ledger.recorded):8,} {len(ledger.recorded - at_exit):20,} {lost:7,}"
                        f" {ledger.longest_call * 1_000:10.1f} ms {ledger.exit_took:8.1f} s",
                        flush=True,
                    )
    sys.exit(failed)


if __name__ == "__main__":
    main()
