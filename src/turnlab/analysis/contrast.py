"""The two sides of a comparison: two finished runs, or two settings on one corpus."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.analysis.tables import stack
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load
from turnlab.detectors.named_scores import score_all
from turnlab.endpointing.outcomes import evaluate
from turnlab.endpointing.policy import Policy
from turnlab.formats.run_folder import Run, open_run, paired_outcomes
from turnlab.stats.summary import By, summarize

Side = str | Path | Mapping[str, Any]
#: Stands for the label of a pause that only the other side has.
ABSENT = "absent"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Contrast:
    """Outcomes to pass to ``compare``, and where they came from: ``corpus``, or two ``runs``.

    Where a review changed labels between two runs, ``baseline`` and ``candidate`` hold only the pauses that
    it left alone. ``changes`` lists the others, and ``summaries`` measures each run on all its own labels.
    """

    baseline: pd.DataFrame
    candidate: pd.DataFrame
    descriptions: tuple[str, ...]
    title: str
    corpus: Corpus | None = None
    runs: tuple[Run, ...] = ()
    #: ``pause_id``, and its label ``before`` and ``after``. Equal labels mean that the pause was retimed.
    changes: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["pause_id", "before", "after"])
    )

    def summaries(self, *, by: By = None, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """Each side's cutoffs and mean latency on all of its own pauses and labels, unpaired.

        Args:
            by: A column or several, to give each slice its own rows.
            confidence: The level of the intervals.
            seed: The seed of the bootstrap.

        Returns:
            Rows of ``summarize``, with "before" for the baseline and "after" for the candidate in ``labels``.
        """
        sides = [run.table("outcomes") for run in self.runs] or [self.baseline, self.candidate]
        before, after = (summarize(side, by=by, confidence=confidence, seed=seed) for side in sides)
        table = stack({"before": before, "after": after}, "labels")
        table = table[table["metric"].isin(["cutoff_rate", "cutoff_turn_rate", "latency_mean"])]
        return table.sort_values("metric", kind="stable", ignore_index=True)


def contrast(
    baseline: Side,
    candidate: Side,
    *,
    corpus: str | Path | Corpus = "demo",
    relabelled: bool = False,
    **options: Any,
) -> Contrast:
    """Gather the outcomes of two finished runs, or of two settings on one corpus.

    Args:
        baseline: A run folder, or a mapping of ``detector``, ``threshold``, ``delay`` and ``timeout``.
        candidate: The other side, of the same kind.
        corpus: The calls on which two mappings are evaluated.
        relabelled: Whether to accept two runs on the same calls whose labels differ, as after a review.
        **options: Passed to ``turnlab.load`` with ``corpus``.

    Returns:
        Both sides' outcomes, their descriptions, and any labels that changed.

    Raises:
        TurnlabError: If a setting lacks a part, a run is unfinished or altered, or the runs are on other
            calls. Also if they have other annotation versions, unless ``relabelled`` is set.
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
    return _of_runs(baseline, candidate, relabelled)


def _of_runs(baseline: str | Path, candidate: str | Path, relabelled: bool) -> Contrast:
    runs = open_run(lab_paths.find(baseline)), open_run(lab_paths.find(candidate))
    old, new = (run.manifest.get("corpus", {}) for run in runs)
    alike = {"annotation_version": "annotation version", "calls": "coverage, in calls,"}
    if relabelled:
        del alike["annotation_version"]
    for key, what in alike.items():
        if old.get(key) != new.get(key):
            raise TurnlabError(
                f"These runs cannot be compared: the {what} is {old.get(key)!r} in {baseline} and "
                f"{new.get(key)!r} in {candidate}. Run both on the same labelled calls."
            )
    title = old.get("name", "")
    if old.get("synthetic") or new.get("synthetic"):
        title += " (synthetic)"
    outcomes = paired_outcomes(*runs)
    sides = Contrast(
        baseline=outcomes[0],
        candidate=outcomes[1],
        descriptions=tuple(
            f"run {run.folder.name} ({run.manifest.get('setting', {}).get('text')})" for run in runs
        ),
        title=title,
        runs=runs,
    )
    same_labels = all(old.get(key) == new.get(key) for key in ("annotation_version", "label_hash"))
    return _without_changes(sides) if relabelled and not same_labels else sides


def _without_changes(sides: Contrast) -> Contrast:
    """Set aside the pauses whose label or length differs, and those that only one side has."""
    old, new = sides.baseline, sides.candidate
    if len(old) != len(new) and any("private" in run.manifest for run in sides.runs):
        raise TurnlabError(
            f"These runs have {len(old):,} and {len(new):,} pauses. A private run numbers its pauses, so "
            "they cannot be matched once one is added or removed. Compare runs that are not private."
        )
    unit = "call_id" if "call_id" in old and "call_id" in new else "group"
    if strays := sorted(set(old[unit]) ^ set(new[unit]), key=str):
        raise TurnlabError(
            f"These runs are not on the same calls: only one of them has {listed(strays)}. "
            "Run both on the same calls; their labels may differ."
        )
    columns = ["pause_id", "label", "duration"]
    both = old[columns].merge(new[columns], "outer", on="pause_id", suffixes=("_old", "_new"))
    changed = (both["label_old"] != both["label_new"]) | (both["duration_old"] != both["duration_new"])
    if changed.all():
        raise TurnlabError(
            "These runs have no pause in common with the same label and length, so one is not a review of "
            "the other. Run both on the same calls, loaded with the same options."
        )
    changes = both.loc[changed, ["pause_id", "label_old", "label_new"]].reset_index(drop=True)
    changes = changes.set_axis(["pause_id", "before", "after"], axis=1).fillna(ABSENT)
    old, new = (side[~side["pause_id"].isin(changes["pause_id"])] for side in (old, new))
    return dataclasses.replace(sides, baseline=old, candidate=new, changes=changes)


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
