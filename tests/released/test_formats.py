"""What a release stored opens whole: every field and value that it read itself comes back."""

import dataclasses

import pytest

import turnlab as tl

from . import reading
from .releases import FOLDER, RELEASES, read_json

RECORDS = [path for release in RELEASES for path in sorted(release.glob("opened/*.json"))]


def losses(record):
    found = reading.opened(record.parents[1] / "examples", record.stem)
    return list(reading.losses(read_json(record), found, record.stem))


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_stored_example_opens_whole(record):
    assert losses(record) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda found: {"pauses": found.pauses.drop(columns="situation")}, "corpus.pauses.situation is gone"),
        (lambda found: {"excluded": ()}, "corpus.excluded.broken.wav: it has no samples is gone"),
        (lambda found: {"min_hold": 0.2}, "corpus.min_hold is 0.2, and was 0.15"),
        (lambda found: {"words": found.words[1:]}, "corpus.words.text has"),
        (
            lambda found: {"turns": found.turns.assign(end=found.turns["end"] - 1e-3)},
            "corpus.turns.end[0] is",
        ),
    ],
)
def test_a_stored_field_that_goes_is_noticed(monkeypatch, change, problem):
    load = tl.load
    monkeypatch.setattr(tl, "load", lambda source: dataclasses.replace(load(source), **change(load(source))))
    assert problem in "\n".join(losses(FOLDER / "d32ee29" / "opened" / "corpus.json"))


def test_a_further_field_is_no_loss():
    assert list(reading.losses({"a": [{"b": 1.0}]}, {"a": [{"b": 1, "c": 2}], "d": 3}, "file")) == []
