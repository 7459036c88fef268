"""The detectors that a notebook's ``detectors`` parameter asks for, each with its scores."""

import dataclasses
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files, lab_paths, privacy, value_checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.private import with_real_ids
from turnlab.detectors.defaults import available, is_auto, suited
from turnlab.detectors.protocol import Detector
from turnlab.detectors.recorded import Recorded
from turnlab.detectors.registry import Source, declared, resolve
from turnlab.detectors.scoring import score
from turnlab.detectors.tuned.model import findings_on
from turnlab.detectors.tuned.training import TrainingSet, Tuned, tuned_part
from turnlab.formats import read_scores

SILENCE = "silence"
_SCORE_FILES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
#: Options of ``score`` that an entry may set for itself.
_OWN_OPTIONS = ("at", "transcript_lag", "charge_compute", "repetition")


@dataclass(frozen=True)
class _Entry:
    name: str
    source: Path | Recorded | Detector
    options: dict[str, Any] = field(default_factory=dict)


def score_all(
    corpus: Corpus,
    detectors: Source | Iterable[Source] | None = "auto",
    **options: Any,
) -> dict[str, pd.DataFrame | None]:
    """Score a corpus with several detectors.

    The first detector that drifts is scored once more after the others, and its facts say how far it moved.

    Args:
        corpus: The calls.
        detectors: One entry, a list, or names between commas. An entry is anything that ``turnlab.score``
            takes, the path of a scores table, or a mapping with a model's ``outputs``. "auto" alone is
            ``phrase`` if the corpus has words that may be English, Smart Turn if it has audio, and ``tuned``
            if its callers have 10 voices or more. A warning says why one is left out. As an
            entry of a list "auto" is only Smart Turn.
        **options: Those of ``turnlab.score``.

    Returns:
        A table of scores for each detector's name, after ``"silence": None``, which is always there as the
        baseline. A table's ``attrs["facts"]`` are its detector's.

    Raises:
        TurnlabError: If an entry is unknown, two share a name, or one cannot score this corpus.

    >>> import turnlab as tl
    >>> list(score_all(tl.load("demo", limit=1), ["phrase"]))
    ['silence', 'phrase']
    """
    value_checks.require_options_of(score, options)
    detectors, missing = available(corpus, detectors)
    for reason in missing.values():
        warnings.warn(str(reason), stacklevel=2)
    entries = [_entry(source, options) for source in _lineup(corpus, detectors)]
    names = [SILENCE, *(entry.name for entry in entries)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise _named_twice(twice[0])
    tables = [_scores(corpus, entry) for entry in entries]
    _repeat_baseline(corpus, entries, tables)
    found: dict[str, pd.DataFrame | None] = {SILENCE: None}
    for entry, table in zip(entries, tables, strict=True):
        name = f"{entry.name} (fallback)" if "fallback" in table.attrs else entry.name
        found[name] = table
    return found


def runnable(corpus: Corpus, detectors: Source | Iterable[Source] | None) -> dict[str, Source]:
    """The detectors that can be run, from a ``detectors`` parameter.

    Args:
        corpus: The calls, which decide what "auto" means.
        detectors: As in ``score_all``.

    Returns:
        Each entry under its detector's name, in a form that ``resolve`` takes.

    Raises:
        TurnlabError: If an entry is read from files, two share a name, or there is none.
    """
    found: dict[str, Source] = {}
    for source in _lineup(corpus, detectors, train=False):
        entry = _entry(source, {})
        if isinstance(entry.source, Path | Recorded):
            raise TurnlabError(f"{entry.name} is read from files, so there is no detector to run.")
        if entry.name in found:
            raise _named_twice(entry.name)
        if isinstance(source, Mapping):
            found[entry.name] = {key: value for key, value in source.items() if key not in _OWN_OPTIONS}
        else:
            found[entry.name] = source
    if not found:
        raise TurnlabError(
            "There is no detector to run. Name one, such as phrase for a corpus without audio."
        )
    return found


def sources_by_name(corpus: Corpus, detectors: Source | Iterable[Source] | None) -> dict[str, Any]:
    """The entries of a ``detectors`` parameter, for a replay. One read from files gives its scores."""
    found = {}
    for source in _lineup(corpus, detectors):
        entry = _entry(source, {})
        if entry.name in found:
            raise _named_twice(entry.name)
        if entry.options:
            raise TurnlabError(
                f"A runtime decides when {entry.name} is asked. Leave out {', '.join(entry.options)}."
            )
        found[entry.name] = _scores(corpus, entry) if isinstance(entry.source, Path | Recorded) else source
    return found


def source_of(corpus: Corpus, detectors: Source | Iterable[Source] | None, name: str) -> Source | None:
    """The entry of a ``detectors`` parameter that ``score_all`` calls ``name``. None for silence alone.

    >>> import turnlab as tl
    >>> source_of(tl.load("demo", limit=1), ["phrase", "scores/mine.csv"], "mine")
    'scores/mine.csv'
    """
    for source in _lineup(corpus, detectors):
        if _entry(source, {}).name == name:
            return source
    return None


def cautions(corpus: Corpus, detectors: Source | Iterable[Source] | None) -> list[Finding]:
    """What to know before shipping the tuned models among ``detectors``, such as that they heard few voices.

    Args:
        corpus: The calls, on which ``tuned`` is trained. No model is run.
        detectors: As in ``score_all``.

    Returns:
        Findings, each with the name of its ``detector`` among its values.
    """
    found: list[Finding] = []
    for entry in (_entry(source, {}) for source in _lineup(corpus, detectors)):
        tuned = None if isinstance(entry.source, Path | Recorded) else tuned_part(entry.source)
        if isinstance(tuned, Tuned):
            examples = TrainingSet(corpus, tuned.encoder)
            found += findings_on(entry.name, examples.summary(), examples.tail)
        elif tuned is not None:
            found += findings_on(entry.name, tuned.training, tuned.tail)
    return found


def _named_twice(name: str) -> TurnlabError:
    return TurnlabError(f"Two detectors are named {name!r}. Give one its own: {{detector: ..., name: ...}}.")


def _lineup(corpus: Corpus, detectors: Source | Iterable[Source] | None, *, train: bool = True) -> list[Any]:
    """``listed_sources``, but "auto" alone is every built-in detector that suits the calls."""
    return suited(corpus, train=train) if is_auto(detectors) else listed_sources(corpus, detectors)


def listed_sources(corpus: Corpus, detectors: Source | Iterable[Source] | None) -> list[Any]:
    """The entries of a ``detectors`` parameter, without silence alone."""
    if isinstance(detectors, str) and not Path(detectors).exists():
        detectors = [name.strip() for name in detectors.split(",")]
    single = isinstance(detectors, str | Mapping | pd.DataFrame) or not isinstance(detectors, Iterable)
    entries: list[Any] = [detectors] if single else [*detectors]  # type: ignore[misc]
    meant = {"auto": "smart-turn" if corpus.has_audio else None, "": None, "none": None, SILENCE: None}
    entries = [meant.get(entry, entry) if isinstance(entry, str) else entry for entry in entries]
    return [entry for entry in entries if entry is not None]


def _entry(source: Any, shared: dict[str, Any]) -> _Entry:
    given = dict(source) if isinstance(source, Mapping) else {"detector": source}
    if "outputs" in given:
        recorded = Recorded.of(given)
        return _Entry(recorded.facts.name, recorded)
    path = given.get("detector")
    if isinstance(path, str | Path) and str(path).lower().endswith(_SCORE_FILES):
        if unused := given.keys() - {"detector", "name"}:
            raise TurnlabError(f"{path} is a table of scores, and takes a name but no {sorted(unused)[0]!r}.")
        return _Entry(str(given.get("name", Path(path).stem)), lab_paths.find(path))
    own = {option: given.pop(option) for option in _OWN_OPTIONS if option in given}
    detector = resolve(given)
    again = f" (repetition {own['repetition']})" if own.get("repetition") and "name" not in given else ""
    return _Entry(detector.facts.name + again, detector, shared | own)


def _scores(corpus: Corpus, entry: _Entry) -> pd.DataFrame:
    facts: dict[Any, Any]
    if isinstance(entry.source, Path):
        scores = privacy.aliased(read_scores(entry.source))
        facts = {"execution": "read from a file", "version": files.hash_file(entry.source)}
        if entry.source.suffix.lower() == ".parquet":  # A run's table keeps its detector's caveat.
            stored = pd.read_parquet(entry.source, columns=[]).attrs.get("facts", {})
            if stored.get("note"):
                facts["note"] = stored["note"]
    elif isinstance(entry.source, Recorded):
        scores = privacy.aliased(entry.source.scores(with_real_ids(corpus)))
        facts = entry.source.described()
    else:
        scores = score(corpus, entry.source, **entry.options)
        facts = scores.attrs.get("facts") or declared(entry.source.facts)
    if "fallback" in scores.attrs:
        facts["fallback"] = scores.attrs["fallback"]
    if abstained := int((scores["score"] == -math.inf).sum()):
        facts["abstained"] = f"{abstained:,} of {len(scores):,}"
    scores.attrs["facts"] = facts
    return scores


def _repeat_baseline(corpus: Corpus, entries: list[_Entry], tables: list[pd.DataFrame]) -> None:
    """A baseline that moved while the candidates were scored would pass for a difference between them."""
    models: list[Any] = [entry.source for entry in entries]
    drifting = [
        n for n, model in enumerate(models[:-1]) if not isinstance(model, Path) and model.facts.drifts
    ]
    if not drifting:
        return
    entry, before = entries[drifting[0]], tables[drifting[0]]
    # Filed under the whole line-up, so that a new candidate is followed by a new repeat.
    lineup = files.hash_values([(one.name, t.attrs["facts"]) for one, t in zip(entries, tables, strict=True)])
    repetition = f"{entry.options.get('repetition', 0)} after {lineup}"
    after = _scores(corpus, dataclasses.replace(entry, options=entry.options | {"repetition": repetition}))
    # Paired by their order in the pause, since charged compute times differ.
    old, new = (table.assign(nth=table.groupby("pause_id").cumcount()) for table in (before, after))
    both = old.merge(new, on=["pause_id", "nth"], how="outer")
    moved = both[both["score_x"] != both["score_y"]]
    largest = f", by up to {(moved['score_x'] - moved['score_y']).abs().max():.3g}" if len(moved) else ""
    before.attrs["facts"]["drift"] = f"{len(moved):,} of {len(both):,} scores changed{largest}"
