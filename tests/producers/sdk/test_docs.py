import re
import subprocess
import sys
from pathlib import Path

from tests.commands import ROOT, sql


def test_the_sdk_pages_examples_run_without_a_mistake(monkeypatch):
    monkeypatch.setenv("AER_STRICT", "1")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.DOTALL)
    Path("test_page.py").write_text("\n\n".join(examples))
    done = subprocess.run([sys.executable, "-m", "pytest", "test_page.py"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    assert sql("SELECT investigation_id, run_count, step_count, status FROM investigations ORDER BY 1") == [
        ("INC-7", 1, 2, "completed"),
        ("INC-8", 1, 1, "completed"),
        ("INC-9", 3, 1, "completed"),
    ]
