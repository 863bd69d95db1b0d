import json
from pathlib import Path

from aer.config.settings import load_settings
from aer.producers.importers import ImportOptions, read_runs
from aer.producers.privacy import UNCHANGED
from aer.schemas.signing import check_signature
from tests.commands import rows, run_cli, sql
from tests.producers.importers.samples import chat, write
from tests.producers.redaction.secrets import BODY, KEY

STRICT = {"capture": "hash", "signing_key": "k"}


def sources():
    stray = {"role": "tool", "tool_call_id": "none", "content": "RAW"}
    write(Path("in/chat.json"), [*chat(f"Use {KEY}"), stray])
    write(Path("in/folder/envelope.json"), {"run_id": "r1", "trigger": {"summary": KEY}})
    write(Path("in/folder/steps.jsonl"), json.dumps({"intent": KEY, "tool_calls": [{"tool": "a", "output": "RAW"}]}))
    write(Path("in/folder/extras.jsonl"), json.dumps({"kind": "pin", "name": "set", "reason": KEY}))
    return Path("in")


def test_the_policy_applies_to_imports_and_changes_no_id():
    policies = (UNCHANGED, load_settings(STRICT).privacy)
    plain, strict = (list(read_runs([sources()], ImportOptions(privacy=privacy))) for privacy in policies)
    assert len(strict) == 2
    for before, after in zip(plain, strict, strict=True):
        assert before.source_digest == after.source_digest
        assert [event.event_id for event, _ in before.events] == [event.event_id for event, _ in after.events]
        for text in (BODY.encode(), b"RAW"):
            assert any(text in message for _, message in before.events)
            assert not any(text in message for _, message in after.events)
        assert [check_signature(event, ["k"]) for event, _ in after.events if event.payload.kind == "closed"] == [
            "valid"
        ]


def test_runs_imported_unredacted_are_already_imported_and_so_are_their_exports(monkeypatch):
    monkeypatch.setenv("AER_REDACT_SECRETS", "false")
    assert rows("import", sources())[0]["imported"] == 2
    run_cli("export", "-o", "out")
    monkeypatch.delenv("AER_REDACT_SECRETS")
    Path("aer.toml").write_text("capture = 'hash'\nsigning_key = 'k'")
    new = write(Path("new.json"), chat(f"Now use {KEY}"))
    assert rows("import", "in", "out", new) == [{"imported": 1, "already_imported": 4, "steps": 2, "problems": 0}]
    assert sql("SELECT count() FROM steps WHERE user_message = 'Now use [redacted:api-key]'") == [(1,)]
