import os

import pytest

from tests.support.paths import SHARED

#: Words that are results, as numbers are: a comparison's verdict, a direction, and the row that is chosen.
VERDICTS = (
    *("better", "worse", "no clear difference", "too few"),
    *("sooner", "later", "fewer", "shorter", "longer", "higher", "lower", "no guarantee", "guaranteed"),
    *("simplest", "balanced", "faster", "slower", "safer", "True", "False"),
)
#: nbval's replacements, in turn. A digit in an absolute path tells only where the checkout is.
RESULTS_ONLY = {
    r"(?<![\w./])/\w\S*": "",
    rf"(?s).*?((?:(?<!\w)[-−])?\d+(?:[.,]\d+)*|\b(?i:{'|'.join(VERDICTS)})\b|\Z)": r"\1 ",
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
    """nbval compares the numbers and verdicts in each output's plain text, in order, and no other word."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "stderr")
        collector.sanitize_patterns |= RESULTS_ONLY
