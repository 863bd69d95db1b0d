"""OpenAI and Anthropic conversations: a bare list of messages, or an object that holds one."""

from typing import Any

from aer.producers.importers.chats.messages import text_of
from aer.producers.importers.chats.steps import read_conversation, time_of, tokens_of
from aer.producers.importers.chats.transcript import Transcript
from aer.producers.importers.files.entries import Entry
from aer.producers.importers.outcomes import BadRecord
from aer.producers.importers.scalars import content_id, first, mapping, unique_id

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")
_MAPPED = ("messages", "model", "system", "tools", "functions", "usage", "investigation_id", "task", "task_id")


def is_message_list(record: dict[str, Any]) -> bool:
    return "messages" in record


def read_message_list(entry: Entry) -> Transcript:
    record = entry.value
    talk = read_conversation(messages := record["messages"])
    if not messages:
        raise BadRecord("its list of messages is empty")
    return Transcript(
        source=dialect(record),
        digest=content_id(record),
        own_id=unique_id(first(record, "id", "run_id")),
        talk=talk,
        investigation_id=record.get("investigation_id"),
        agent=record["agent"] if isinstance(record.get("agent"), str) else None,
        model=record.get("model") or next(filter(None, (message.get("model") for message in messages)), None),
        suite=record.get("suite"),
        task=first(record, "task_id", "task"),
        labels={"source_id": first(record, "id", "run_id"), "trial": record.get("trial")},
        system_prompt=text_of(record.get("system")),
        tools=first(record, "tools", "functions"),
        started_at=record.get("started_at") or time_of(record) or time_of(messages[0]),
        ended_at=record.get("ended_at") or time_of(messages[-1]),
        tokens=tokens_of(record.get("usage")),
        error=record.get("error"),
        given={name: value for name, value in record.items() if name not in _MAPPED},
    )


def dialect(record: dict[str, Any]) -> str:
    """Tells OpenAI's messages from Anthropic's. Plain text messages are the same in both, and count as OpenAI's."""
    contents = (message.get("content") for message in record["messages"])
    blocks = (mapping(block).get("type") for content in contents if isinstance(content, list) for block in content)
    return "anthropic" if "system" in record or any(kind in _ANTHROPIC_BLOCKS for kind in blocks) else "openai"
