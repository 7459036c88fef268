"""The ``turnlab review`` commands."""

import argparse
from pathlib import Path

from turnlab._base import files
from turnlab._base.wording import counted
from turnlab.corpus import review, storage
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load

_LOAD_OPTIONS = ("caller", "agent", "time_unit")


def _load(source: str, arguments: argparse.Namespace) -> Corpus:
    """A saved corpus has settled the options, which are then meant for the other one."""
    if source == "demo" or (Path(source).expanduser() / storage.MANIFEST).exists():
        return load(source)
    return load(source, **{name: getattr(arguments, name) for name in _LOAD_OPTIONS})


def _save(corpus: Corpus, folder: Path) -> int:
    corpus.save(folder)
    print(f"{corpus.notes[-1]}\nCorpus: {folder}")
    return 0


def export(arguments: argparse.Namespace) -> int:
    """Write labels and audio for a reviewer."""
    files.require_empty(arguments.out, "a review")
    options = {name: getattr(arguments, name) for name in ("format", "count", "hide_labels", "audio")}
    queue = review.export_labels(_load(arguments.corpus, arguments), arguments.out, **options)
    print(
        f"Exported {counted(len(queue), 'label')} of {counted(queue['call_id'].nunique(), 'call')}. "
        f"The reviewer starts with {arguments.out / 'README.md'}."
    )
    return 0


def import_corrections(arguments: argparse.Namespace) -> int:
    """Save the corpus with a reviewer's corrections, as a new annotation version."""
    files.require_empty(arguments.out, "a corpus")
    options = {"version": arguments.annotation_version, "source": arguments.source}
    corrected = review.read_corrections(_load(arguments.corpus, arguments), arguments.folder, **options)
    return _save(corrected, arguments.out)


def agreement(arguments: argparse.Namespace) -> int:
    """Print how far two label sets agree."""
    found = review.agreement(_load(arguments.first, arguments), _load(arguments.second, arguments))
    print(found)
    if arguments.out:
        files.write_csv(arguments.out, found.disagreements)
        print(f"\nDisagreements: {arguments.out}")
    return 0


def reconcile(arguments: argparse.Namespace) -> int:
    """Save a corpus in which the labels that two sets disagree on are ambiguous."""
    files.require_empty(arguments.out, "a corpus")
    sets = _load(arguments.first, arguments), _load(arguments.second, arguments)
    return _save(review.reconcile(*sets, version=arguments.annotation_version), arguments.out)
