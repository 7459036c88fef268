import os

import pytest

from tests.support.paths import SHARED

#: nbval's replacements, in turn. A digit in an absolute path tells only where the checkout is.
NUMBERS_ONLY = {
    r"(?<![\w./])/\w\S*": "",
    r"(?s).*?((?:(?<!\w)[-−])?\d+(?:[.,]\d+)*|\Z)": r"\1 ",
    r" +\Z": "",
}


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        reason = "no reference data: set TURNLAB_SHARED to the folder that holds data/ and golden/"
        if os.environ.get("TURNLAB_REQUIRE_SHARED"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TURNLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def demo():
    import turnlab

    return turnlab.load("demo")


def pytest_collectstart(collector):
    """nbval compares the numbers in each output's plain text, in their order, and none of the words."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "stderr")
        collector.sanitize_patterns |= NUMBERS_ONLY
