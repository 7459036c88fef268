"""The command and the package start without the heavy libraries, and every name is still there."""

import importlib
import subprocess
import sys

import pytest

import turnlab
from tests.support.small_notebooks import write_notebook

HEAVY = {"numpy", "pandas", "papermill", "nbformat", "pydantic", "joblib", "IPython", "matplotlib"}


def printed_by(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def imported_by(*arguments):
    code = f"""import contextlib, sys, turnlab.cli
with contextlib.suppress(SystemExit):
    turnlab.cli.main({list(map(str, arguments))})
print(*sys.modules)"""
    return set(printed_by(code).splitlines()[-1].split())


@pytest.mark.parametrize("arguments", ["--help", "run frontier -p max_cutof 0.1 --out unused"])
def test_help_and_a_refusal_import_nothing_heavy(arguments):
    assert not imported_by(*arguments.split()) & HEAVY


def test_the_runner_leaves_tables_and_figures_to_the_kernel(tmp_path):
    notebook = write_notebook(tmp_path / "own.ipynb", "seed = 0")
    assert not imported_by("run", notebook, "--out", tmp_path / "out") & {"pandas", "matplotlib", "IPython"}
    assert (tmp_path / "out" / "report.html").exists()


def test_names_and_subpackages_are_there_after_a_bare_import():
    code = """import turnlab as tl
assert {*tl.__all__, "analysis", "__version__"} <= set(dir(tl))
assert tl.analysis.compare and tl.runs.open_run and tl.detectors.score_all and tl.formats.read_table
from turnlab import *
print(load.__name__, hasattr(tl, "lod"), hasattr(tl, "a.b"))"""
    assert printed_by(code) == "load False False\n"
    assert all(callable(getattr(turnlab, name)) for name in turnlab.__all__)


@pytest.mark.parametrize("first", ["audio.reader", "corpus.corpus", "detectors", "formats", "core.summary"])
def test_any_part_can_be_the_first_import(first, monkeypatch):
    """A circle of imports shows only when it is entered at the wrong place."""
    others = {name: module for name, module in sys.modules.items() if name.partition(".")[0] != "turnlab"}
    own = {name: module for name, module in sys.modules.items() if name not in others}
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    try:
        for name in own:
            del sys.modules[name]
        assert importlib.import_module(f"turnlab.{first}")
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "turnlab"]:
            del sys.modules[name]
        sys.modules.update(own)
