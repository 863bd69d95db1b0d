"""A backlog's events go to the store apart from what the stages make of them. The store must end up the same."""

from contextlib import closing

import pytest

from aer.config.settings import load_settings
from aer.producers.chain import Sealed, seal
from aer.producers.otlp.json_encoding import read_spans
from aer.producers.otlp.sealing import seal_span
from aer.producers.privacy import Privacy
from aer.producers.spool.writer import Spool
from aer.runtime.pipeline import OpenStore
from aer.schemas.events import Erase, Event
from aer.schemas.parts import ToolCall
from aer.sinks.clickhouse.staging import batch
from aer.stream_processors.hosts import embedded_host
from tests.producers.otlp.spans import looping_trace, request
from tests.runs import T0, make_run, step


def looping(name, **fields):
    steps = [step(n, tool_calls=[ToolCall(tool="df", input="{}")], **fields) for n in (1, 2, 3)]
    return make_run(*steps, run_id=f"run-{name}", investigation_id=name)


@pytest.fixture
def take_in(monkeypatch):
    """Takes in events as a backlog of several parts, and gives the runs in each view."""
    monkeypatch.setattr(embedded_host, "_BACKLOG", 1)
    monkeypatch.setattr(embedded_host, "_DECODED_AT_ONCE", 4)
    monkeypatch.setattr(batch, "WORTH_STAGING", 1)

    def taken(sealed):
        spool = Spool(opened.settings.store_spool)
        spool.append(sealed)
        spool.close_segment()
        views = ("events", "runs", "alerts", "dead_letters")
        column = dict.fromkeys(views, "run_id") | {"dead_letters": "source"}
        return {
            view: sorted(row[0] for row in opened.query(f"SELECT {column[view]} FROM {view}").rows) for view in views
        }

    with closing(OpenStore(load_settings())) as opened:
        yield taken


def test_a_backlog_raises_its_alerts_and_keeps_the_first_of_two_events_with_one_id(take_in):
    run = looping("a")
    found = take_in([*run, *run[:2], Sealed(run[0].event, b"not Avro"), looping("a", intent="forged")[1]])
    assert len(found.pop("dead_letters")) == 2
    assert found == {"events": ["run-a"] * 5, "runs": ["run-a"], "alerts": ["run-a"]}


def test_an_erasure_in_a_backlog_reaches_what_was_made_of_the_events_before_it(take_in):
    spans = [seal_span(span, Privacy()) for span in read_spans(request(looping_trace(1, conversation="gone")))]
    erase = seal(Event(event_id="erase:1", investigation_id="gone", time=T0, payload=Erase()))
    found = take_in([*looping("gone"), *spans, *looping("kept"), erase])
    assert found == {"events": ["run-kept"] * 5, "runs": ["run-kept"], "alerts": ["run-kept"], "dead_letters": []}
