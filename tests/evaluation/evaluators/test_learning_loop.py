import re
import subprocess
import sys

from tests.commands import ROOT


def test_the_example_records_ranks_trains_and_searches(monkeypatch):
    monkeypatch.setenv("AER_STRICT", "1")
    example = [sys.executable, ROOT / "examples" / "learning_loop.py", "--encoder", "none"]
    done = subprocess.run(example, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Saved updates@1" in done.stderr
    unaided, searched = map(float, re.findall(r"search: (\d\.\d)", done.stdout))
    assert unaided < 1.5 < 2.5 < searched
