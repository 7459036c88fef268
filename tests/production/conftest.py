import pytest

from tests.production.calls import make, write
from tests.tuning.test_run import notebook  # noqa: F401


@pytest.fixture(scope="module")
def corpus():
    return make("a")


@pytest.fixture
def reported(notebook, tmp_path):  # noqa: F811
    """Runs the production notebook on some calls and these records of a log."""

    def run(corpus, *records, **given):
        corpus.save(tmp_path / "calls")
        log = write(tmp_path / "a.jsonl", *records)
        return notebook("production", corpus=str(tmp_path / "calls"), logs=str(log), **given)

    return run
