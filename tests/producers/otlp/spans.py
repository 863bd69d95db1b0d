"""A scripted agent's trace, as OTLP JSON."""

import json

import urllib3

from aer.schemas.fields import now


def wire_span(trace, number, parent, start, end, began=None, **attributes):
    nanos = (began or now() - 60_000_000) * 1_000
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(nanos + start * 10**9),
        "endTimeUnixNano": str(nanos + end * 10**9),
        "attributes": [
            {"key": f"gen_ai.{key}", "value": {"intValue": str(v)} if isinstance(v, int) else {"stringValue": v}}
            for key, v in attributes.items()
        ],
    }


def looping_trace(trace, said="Looking", conversation=None):
    """Three model calls, each asking for the same tool call, which also has a span; then an answer; the root last."""
    began, spans = now() - 60_000_000, []
    for n in range(4):
        asked = [{"type": "tool_call", "id": f"c{n}", "name": "grep", "arguments": {"q": said}}] if n < 3 else []
        reply = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": said}, *asked]}])
        model = {"operation.name": "chat", "usage.input_tokens": 100, "output.messages": reply}
        spans.append(wire_span(trace, 10 + n, 1, 2 * n, 2 * n + 1, began, **model))
        tool = {"operation.name": "execute_tool", "tool.name": "grep", "tool.call.id": f"c{n}"}
        tool |= {"tool.call.arguments": json.dumps({"q": said}), "tool.call.result": f"no {said}"}
        spans += [wire_span(trace, 20 + n, 1, 2 * n + 1, 2 * n + 2, began, **tool)] * bool(asked)
    root = {"operation.name": "invoke_agent", "agent.name": "finder", "usage.input_tokens": 400}
    root |= {"conversation.id": conversation} if conversation else {}
    return [*spans, wire_span(trace, 1, None, 0, 9, began, **root)]


def request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def post(url, spans):
    response = urllib3.request("POST", f"{url}/v1/traces", json=request(spans), retries=False, timeout=120)
    assert (response.status, response.json()) == (200, {})
