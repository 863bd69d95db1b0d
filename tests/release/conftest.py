import pytest

from tests.release.pinned import releases


@pytest.fixture(params=releases(), ids=lambda release: release.commit)
def release(request):
    return request.param
