import pytest

from tests.data import data_dir
from tests.e2e.fuzz.harness import fuzz


@pytest.mark.parametrize(("target", "count"), [("spool", 300), ("wire", 500), ("importers", 200)])
def test_no_input_causes_a_crash_a_hang_or_runaway_memory(target, count):
    if target == "importers":
        data_dir()
    cases, failure = fuzz(target, 0, count)
    assert failure is None, failure
    assert cases > count
