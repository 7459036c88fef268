import pytest

from .releases import RELEASES

# A record holds notebooks and Python files, which are data here: neither nbval nor doctest may collect them.
collect_ignore = [release.name for release in RELEASES]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param
