import pytest

from tests.fleet.broker import Broker


@pytest.fixture
def admin(kafka, cluster):
    if not kafka.real:
        pytest.skip("the mock cluster deletes neither records nor topics")
    return Broker(cluster)
