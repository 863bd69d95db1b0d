"""Records the same steps with aer or with the stock OpenTelemetry SDK, and keeps a ledger that neither can touch.

python -m tests.producers.sdk.paced_agent SDK STEPS_FILE LEDGER_FILE RATE ENDING
"""

import json
import os
import signal
import sys
import time
from pathlib import Path


def with_aer():
    import aer

    run = aer.start_investigation(agent="paced")
    return lambda number, step: run.log_step(**step, attributes={"number": number})


def with_opentelemetry():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()  # which flushes at exit
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("paced")

    def record(number, step):
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in step.items()}
        tracer.start_span("step", attributes={**texts, "number": number}).end()

    return record


def main(sdk, steps, ledger, rate, ending):
    if ending == "handled":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    steps = json.loads(Path(steps).read_text())
    record = with_aer() if sdk == "aer" else with_opentelemetry()
    began = time.monotonic()
    with Path(ledger).open("a", buffering=1) as lines:
        for number, step in enumerate(steps):
            time.sleep(max(0, began + number / float(rate) - time.monotonic()))
            called = time.perf_counter()
            record(number, step)
            print(number, time.perf_counter() - called, time.time(), file=lines)
    if ending != "exit":
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(*sys.argv[1:])
