import pytest

from tests.production.calls import make


@pytest.fixture(scope="module")
def corpus():
    return make("a")
