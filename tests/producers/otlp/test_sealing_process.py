import json
import os
import re
import signal

import pytest

from aer.producers.otlp import sealing_process, second_process
from aer.producers.otlp.requests import seal_request
from aer.producers.privacy import Privacy
from aer.producers.redaction import Redactor
from tests.commands import eventually
from tests.producers.otlp.spans import looping_trace, request

BODY = json.dumps(request([*looping_trace(1, "ticket T-12, password=hunter2 " + "and so on " * 1_000), 7])).encode()


@pytest.mark.skipif(os.cpu_count() == 1, reason="there is no second process on one core")
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_second_process_seals_as_the_first_does_and_its_end_loses_nothing(monkeypatch, caplog, fate):
    if fate == signal.SIGSTOP:
        monkeypatch.setattr(second_process, "_PATIENCE_SECONDS", 2)
    privacy = Privacy(redactor=Redactor(patterns=[("ticket", re.compile(r"T-\d+"))]))
    expected, here = seal_request(BODY, True, privacy), []
    assert (len(expected.events), len(expected.rejected)) == (8, 1)
    assert not re.search(b"hunter2|T-12", b"".join(each.message for each in expected.events))
    monkeypatch.setattr(sealing_process, "seal_request", lambda *_: here.append(1) or expected)
    sealing = sealing_process.Sealer(privacy, share=True)

    def sealed_elsewhere():
        here.clear()
        taken = sealing.seal(BODY, True)
        assert (taken, [each.key for each in taken.events]) == (expected, [each.key for each in expected.events])
        return not here

    eventually(sealed_elsewhere)
    with pytest.raises(ValueError, match="Expecting"):
        sealing.seal(BODY[:-1], True)
    assert sealed_elsewhere()
    sealing.second.process.send_signal(fate)
    assert not sealed_elsewhere()
    assert sealing.second.process.returncode == -signal.SIGKILL
    assert "own process" in caplog.text
