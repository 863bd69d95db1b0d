"""An agent that traces with OpenTelemetry: `LOTS URL flat|nested`. Prints what `aer_agent` does."""

import gc
import json
import sys
import time
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import set_span_in_context

from benchmarks.peers.workload import spans

if __name__ == "__main__":
    path, url, shape = sys.argv[1:]
    lots = [[list(spans(run, flat=shape == "flat")) for run in runs] for runs in json.loads(Path(path).read_text())]
    provider, spent = TracerProvider(), []
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=120), max_queue_size=10**6))
    tracer = provider.get_tracer("benchmark")
    gc.freeze()
    for traces in lots:
        began = time.process_time()
        for *children, (root_name, root_attributes) in traces:
            root = tracer.start_span(root_name, attributes=root_attributes)
            inside = set_span_in_context(root)
            for name, attributes in children:
                tracer.start_span(name, inside, attributes=attributes).end()
            root.end()
        if not provider.force_flush(600_000):
            sys.exit("force_flush() timed out")
        spent.append(time.process_time() - began)
    print(json.dumps(spent))
