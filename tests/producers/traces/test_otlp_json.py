"""OTLP's JSON encoding, as the specification and as libraries have it."""

import base64
import json

import pytest

from aer.producers.otlp.json_encoding import Rejected, make_span, read_spans

TRACE, SPAN = "5B8EFFF798038103D269B633813FC60C", "EEE19B7EC3C1B174"
WIRE = {
    "traceId": TRACE,
    "spanId": SPAN,
    "parentSpanId": "0" * 16,
    "name": "chat",
    "kind": 3,
    "startTimeUnixNano": "1738315800123456789",
    "status": {"code": 2},
    "attributes": [
        {"key": "n", "value": {"intValue": "7"}},
        {
            "key": "deep",
            "value": {"arrayValue": {"values": [{"kvlistValue": {"values": [{"key": "a", "value": {}}]}}]}},
        },
    ],
}


def read(*spans):
    return list(read_spans({"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}))


def test_a_span_is_read_into_plain_values():
    (span,) = read(WIRE)
    assert (span.trace_id, span.span_id, span.parent_span_id) == (TRACE.lower(), SPAN.lower(), None)
    assert (span.span_kind, span.started_at, span.ended_at, span.error) == ("client", 1738315800123456, None, "error")
    assert json.loads(span.attributes) == {"n": 7, "deep": [{"a": None}]}


def test_other_spellings_give_the_same_span():
    other = {
        "trace_id": base64.b64encode(bytes.fromhex(TRACE)).decode(),
        "span_id": base64.urlsafe_b64encode(bytes.fromhex(SPAN)).decode().rstrip("="),
        "name": "chat",
        "kind": "SPAN_KIND_CLIENT",
        "start_time_unix_nano": 1738315800123456789,
        "status": {"code": "STATUS_CODE_ERROR"},
        "attributes": json.loads(json.dumps(WIRE["attributes"]).replace("Value", "_value")),
    }
    assert list(read_spans({"batches": [{"instrumentationLibrarySpans": [{"spans": [other]}]}]})) == read(WIRE)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"traceId": "0" * 32}, "all zeros"),
        ({"spanId": None}, "span id is missing"),
        ({"spanId": "zz"}, "not 8 bytes"),
        ({"traceId": SPAN}, "expected 16"),
        ({"endTimeUnixNano": "soon"}, "'soon' is not a number"),
        ({"events": 3}, "events is not a list"),
    ],
)
def test_a_bad_span_is_rejected_alone(fault, reason):
    bad, good = read(WIRE | fault, WIRE)
    assert (type(bad), good.name) == (Rejected, "chat")
    assert reason in bad.reason


@pytest.mark.parametrize(
    "document", [[], {"messages": []}, {"resourceSpans": 3}, {"resourceSpans": [{"scopeSpans": [1]}]}]
)
def test_another_document_is_refused_before_any_span(document):
    with pytest.raises(ValueError, match="OTLP"):
        read_spans(document)


def test_any_value_is_storable():
    span = make_span(
        trace_id="t", span_id="s", name="\ud800", end_ns=2**64, attributes={"a": float("nan"), "b": b"\xff"}
    )
    assert json.loads(span.model_dump_json())["attributes"] == '{"a":"NaN","b":"base64:/w=="}'
