"""The two sides of a comparison: two finished runs, or two settings on one corpus."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load
from turnlab.detectors.named_scores import score_all
from turnlab.endpointing.outcomes import evaluate
from turnlab.endpointing.policy import Policy
from turnlab.formats.run_folder import Run, open_run

Side = str | Path | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Contrast:
    """Outcomes to pass to ``compare``, and where they came from: ``corpus``, or two ``runs``."""

    baseline: pd.DataFrame
    candidate: pd.DataFrame
    descriptions: tuple[str, ...]
    title: str
    corpus: Corpus | None = None
    runs: tuple[Run, ...] = ()


def contrast(
    baseline: Side, candidate: Side, *, corpus: str | Path | Corpus = "demo", **options: Any
) -> Contrast:
    """Each side is a run folder, or a mapping of ``detector``, ``threshold``, ``delay`` and ``timeout``.

    Mappings are evaluated on ``corpus``, which is loaded with ``options``. Runs with another coverage
    or annotation version are refused.
    """
    for side in (baseline, candidate):
        if not isinstance(side, str | Path | Mapping):
            raise TurnlabError(f"A side is a run folder or a setting such as {{timeout: 1.0}}, not {side!r}.")
    if isinstance(baseline, Mapping) and isinstance(candidate, Mapping):
        data = corpus if isinstance(corpus, Corpus) else load(corpus, **options)
        outcomes, descriptions = zip(*(_evaluated(data, side) for side in (baseline, candidate)), strict=True)
        return Contrast(
            baseline=outcomes[0],
            candidate=outcomes[1],
            descriptions=descriptions,
            title=data.title,
            corpus=data,
        )
    if isinstance(baseline, Mapping) or isinstance(candidate, Mapping):
        raise TurnlabError("Give two run folders or two settings, not one of each.")

    runs = open_run(baseline), open_run(candidate)
    old, new = (run.manifest.get("corpus", {}) for run in runs)
    for key, what in {"annotation_version": "annotation version", "calls": "coverage, in calls,"}.items():
        if old.get(key) != new.get(key):
            raise TurnlabError(
                f"These runs cannot be compared: the {what} is {old.get(key)!r} in {baseline} and "
                f"{new.get(key)!r} in {candidate}. Run both on the same labelled calls."
            )
    return Contrast(
        baseline=runs[0].table("outcomes"),
        candidate=runs[1].table("outcomes"),
        descriptions=tuple(
            f"run {run.folder.name} ({run.manifest.get('setting', {}).get('text')})" for run in runs
        ),
        title=f"{old.get('name', '')}{' (synthetic)' * any(side.get('synthetic') for side in (old, new))}",
        runs=runs,
    )


def _evaluated(data: Corpus, side: Mapping[str, Any]) -> tuple[pd.DataFrame, str]:
    for key in side:
        checks.require_choice(key, "part of a setting", ("detector", "threshold", "delay", "timeout"))
    name, scores = list(score_all(data, [side.get("detector", "silence")]).items())[-1]
    needed = ["timeout"] if scores is None else ["threshold", "delay", "timeout"]
    if missing := [key for key in needed if key not in side]:
        raise TurnlabError(f"The setting {dict(side)} needs a {' and a '.join(missing)}.")
    timeout = side["timeout"]
    policy = (
        Policy(None, timeout, timeout)
        if scores is None
        else Policy(side["threshold"], side["delay"], timeout)
    )
    return evaluate(data.pauses, scores, policy), f"{name}: {policy}"
