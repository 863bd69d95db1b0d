import pytest

pytest.register_assert_rewrite("tests.release.going_on", "tests.release.pinned")
