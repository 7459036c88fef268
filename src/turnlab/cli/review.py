"""The ``turnlab review`` commands."""

import argparse
import inspect
import shlex
from pathlib import Path
from typing import Any

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus import review, storage
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load
from turnlab.corpus.review.page import PAGE
from turnlab.parameters import values
from turnlab.report.commands import command
from turnlab.report.review import LOAD_FLAGS, load_flags


def export(arguments: argparse.Namespace) -> int:
    """Write the page, labels and audio for a reviewer."""
    source, out = arguments.corpus, arguments.out
    files.require_empty(out, "a review")
    names = ("format", "count", "hide_labels", "audio", "sample", "seed")
    queue = review.export_labels(_load(source, arguments), out, **{n: getattr(arguments, n) for n in names})
    print(f"Exported {counted(len(queue), 'label')} of {counted(queue['call_id'].nunique(), 'call')}.")
    if (out / PAGE).exists():
        print(f"To review by ear, open or send {out / PAGE}. Put the answers.json from it in {out}.")
    print(f"For Audacity or Praat, the reviewer starts with {out / 'README.md'}.")
    corrected = f"{files.safe_name(Path(source).resolve().stem)}-reviewed"
    words = ["review", "import", source, str(out), *load_flags(_options(source, arguments))]
    print(f"Then:\n  {command([*words, '--out', corrected], dict(arguments.parameter), None)}")
    return 0


def import_corrections(arguments: argparse.Namespace) -> int:
    """Save the corpus with a reviewer's corrections, and say how to see what they change."""
    source, out = arguments.corpus, arguments.out
    files.require_empty(out, "a corpus")
    options = {"version": arguments.annotation_version, "source": arguments.source}
    _save(review.read_corrections(_load(source, arguments), arguments.folder, **options), out)

    name, choices = files.safe_name(out.resolve().name), dict(arguments.parameter)
    sides = {
        "before": {"corpus": source, "load_options": _options(source, arguments), **choices},
        "after": {"corpus": out, **choices},
    }
    print("To see the answer before and after the corrections:")
    runs = []
    for when, parameters in sides.items():
        line = command(["run", "frontier"], parameters, Path("runs", f"{name}-{when}"))
        runs.append(shlex.split(line)[-1])  # Its --out, which has a number if the plain name is taken.
        print(f"  {line}")
    print(f"  {command(['run', 'compare'], {'baseline': runs[0], 'candidate': runs[1]}, Path('runs', name))}")
    return 0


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
    _save(review.reconcile(*sets, version=arguments.annotation_version), arguments.out)
    return 0


def _load(source: str, arguments: argparse.Namespace) -> Corpus:
    return load(source, **_options(source, arguments))


def _options(source: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of ``load``. A saved corpus has settled the flags, which are then for the other one."""
    more = values.as_kind(values.from_text(arguments.load_options or "{}"))
    if not isinstance(more, dict):
        raise TurnlabError(f'--load-options takes a mapping such as "{{min_hold: 0.3}}", not {more!r}.')
    for name in more:
        checks.require_choice(name, "load option", list(inspect.signature(load).parameters)[1:])
    if source == "demo" or (Path(source).expanduser() / storage.MANIFEST).exists():
        return more
    flags = {name: getattr(arguments, name) for name in LOAD_FLAGS if getattr(arguments, name) is not None}
    return flags | more


def _save(corpus: Corpus, folder: Path) -> None:
    corpus.save(folder)
    print(f"{corpus.notes[-1]}\nCorpus: {folder}")
