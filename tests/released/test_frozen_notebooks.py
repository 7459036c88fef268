"""A release's own notebooks run against today's library. What they say may change."""

import shutil

import pytest

from . import notebooks

FROZEN = notebooks.frozen()


@pytest.mark.parametrize(("release", "name"), FROZEN, ids=[f"{one.name}-{name}" for one, name in FROZEN])
def test_a_frozen_notebook_runs(release, name, tmp_path):
    notebooks.run(shutil.copytree(release / "notebooks", tmp_path / "notebooks"), name, tmp_path / "out")
