"""Every name, parameter and flag of a release still works, and the checks notice when one does not."""

import argparse
import copy
import dataclasses
import shutil

import nbformat
import pytest

import turnlab as tl
from turnlab import benchmarks, detectors, runtimes

from . import commands, names, notebooks
from .releases import FOLDER, ROOT, read_json


def test_public_names_keep_their_signatures(surface):
    found = names.breaks(surface["names"])
    assert not found, "\n".join(found)


def test_the_helpers_of_its_notebooks_take_the_same_calls(surface):
    assert list(notebooks.helper_breaks(surface["helpers"])) == []


def test_notebooks_keep_their_parameters(surface):
    assert list(notebooks.parameter_breaks(surface["parameters"], ROOT / "notebooks")) == []


def test_commands_keep_their_flags(surface):
    assert list(commands.breaks(surface["commands"])) == []


@pytest.fixture
def first():
    """The surface of the first release, against which things are taken away below."""
    return read_json(FOLDER / "d32ee29" / "surface.json")


@pytest.mark.parametrize(
    ("owner", "name", "path"),
    [
        (tl, "sweep", "turnlab.sweep"),
        (tl.Corpus, "select", "Corpus.select"),
        (tl.Corpus, "has_audio", "Corpus.has_audio"),
        (benchmarks.turnbench, "gold", "turnlab.benchmarks.turnbench.gold"),
    ],
)
def test_a_name_that_goes_is_noticed(first, monkeypatch, owner, name, path):
    monkeypatch.delattr(owner, name)
    monkeypatch.delattr(owner, "__getattr__", raising=False)  # It would import the name again.
    assert f"{path} is gone" in names.breaks(first["names"])


def test_a_method_that_goes_from_a_result_is_noticed(first, monkeypatch):
    monkeypatch.delattr(type(runtimes.export(runtimes.OpenAI())), "save")
    assert "Export.save is gone" in names.breaks(first["names"])


@pytest.mark.parametrize(
    ("trace", "problem"),
    [
        (lambda corpus, detector: None, "the parameter jobs is gone"),
        (lambda calls, detector, *, jobs=None: None, "the parameter corpus is gone"),
        (lambda detector, corpus, *, jobs=None: None, "the parameter corpus is no longer at position 1"),
        (lambda corpus, *, detector, jobs=None: None, "the parameter detector is no longer at position 2"),
        (lambda corpus, detector, *, jobs: None, "the parameter jobs is newly required"),
        (lambda corpus, detector, side, *, jobs=None: None, "the parameter side is newly required"),
    ],
)
def test_a_changed_signature_is_noticed(first, monkeypatch, trace, problem):
    monkeypatch.setattr(detectors, "trace", trace)
    assert f"turnlab.detectors.trace: {problem}" in names.breaks(first["names"])


def test_additions_and_another_kind_of_class_are_no_break(first, monkeypatch):
    class Policy:
        def __init__(self, threshold, delay, timeout, name=None):
            self.threshold, self.delay, self.timeout, self.name = threshold, delay, timeout, name

    before = names.breaks(first["names"])
    Policy.__module__ = "turnlab"
    Policy.__annotations__ = dict.fromkeys(("threshold", "delay", "timeout"), float)
    monkeypatch.setattr(tl, "Policy", Policy)
    monkeypatch.setattr(detectors, "trace", lambda corpus, detector=None, jobs=None, *, side="caller": None)
    assert names.breaks(first["names"]) == before


def test_a_field_that_goes_is_noticed(first, monkeypatch):
    policy = dataclasses.make_dataclass("Policy", ["threshold", "delay"])
    policy.__module__ = "turnlab"
    monkeypatch.setattr(tl, "Policy", policy)
    assert [why for why in names.breaks(first["names"]) if "Policy" in why] == [
        "turnlab.Policy: the parameter timeout is gone",
        "Policy.timeout is gone",
    ]


def test_a_helper_that_goes_or_changes_is_noticed(first, monkeypatch):
    from turnlab.report import runtimes as show

    monkeypatch.setattr(show, "export", lambda advice, prefix="": None)
    recorded = first["helpers"] | {"turnlab.report:runtimes.forgotten": []}
    found = "\n".join(notebooks.helper_breaks(recorded))
    assert "turnlab.report:runtimes.forgotten is gone" in found
    assert "runtimes.export(_, previous): got an unexpected keyword argument 'previous'" in found


def test_a_notebook_or_its_parameter_that_goes_is_noticed(first, tmp_path):
    folder = shutil.copytree(FOLDER / "d32ee29" / "notebooks", tmp_path / "notebooks")
    (folder / "start.ipynb").unlink()
    notebook = nbformat.read(folder / "frontier.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("max_cutoff", "budget")
    nbformat.write(notebook, folder / "frontier.ipynb")
    assert list(notebooks.parameter_breaks(first["parameters"], folder)) == [
        "frontier: the parameter max_cutoff is gone",
        "the notebook start is gone",
    ]


@pytest.mark.parametrize(
    ("name", "change", "problem"),
    [
        ("--jobs", "--workers", "turnlab batch --jobs is gone"),
        ("--hide-labels", "--blind", "turnlab review export --hide-labels is gone"),
        ("--jobs", {"required": True}, "turnlab batch --jobs is newly required"),
        ("--jobs", {"nargs": 2}, "turnlab batch --jobs takes 2 values, and took 1"),
    ],
)
def test_a_flag_that_goes_or_changes_is_noticed(first, monkeypatch, name, change, problem):
    add = argparse.ArgumentParser.add_argument

    def add_changed(parser, *flags, **options):
        if name not in flags:
            return add(parser, *flags, **options)
        if isinstance(change, str):
            return add(parser, change, **options)
        return add(parser, *flags, **options | change)

    monkeypatch.setattr(argparse.ArgumentParser, "add_argument", add_changed)
    assert problem in commands.breaks(first["commands"])


def test_a_subcommand_or_an_argument_that_goes_is_noticed(first):
    recorded = copy.deepcopy(first["commands"])
    recorded["turnlab forgotten"] = recorded["turnlab init"]
    recorded["turnlab validate"]["most"] = 99
    assert list(commands.breaks(recorded)) == [
        "turnlab validate takes another number of arguments",
        "turnlab forgotten is gone",
    ]
