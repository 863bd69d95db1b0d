import pytest

from tests.e2e.fleet.broker import Broker


@pytest.fixture
def admin(kafka, cluster):
    if not kafka.real:
        pytest.skip("the mock cluster deletes neither records nor topics")
    return Broker(cluster)
