"""The two sides of a comparison: two settings on one corpus, finished runs, or folders of a bot's calls."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, lab_paths, value_checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, comparing
from turnlab._base.wording import counted, listed
from turnlab.core import paired, unpaired
from turnlab.core.comparison import compare
from turnlab.core.outcomes import evaluate
from turnlab.core.policies import Policy
from turnlab.core.slices import By, keys_of
from turnlab.core.summary import HIDDEN_COLUMNS, summarize
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load
from turnlab.detectors.named_scores import score_all
from turnlab.formats.run_folder import MANIFEST, NOTEBOOK, Run, open_run, paired_outcomes

Side = str | Path | Mapping[str, Any]
#: Stands for the label of a pause that only the other side has.
ABSENT = "absent"
SIDES = ("baseline", "candidate")
#: The verdict between the answers before and after a review. They are no two samples, so nothing is tested.
LABELS_DIFFER = "not tested, as the labels differ"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Contrast:
    """The two sides of a comparison. ``baseline`` and ``candidate`` each have a row for each pause.

    The sides are ``paired`` if they are the same pauses under two settings. Otherwise they are different
    calls. They come from one ``corpus``, or from two ``sources``.

    If a review changed labels between two runs, ``baseline`` and ``candidate`` hold only the pauses that it
    left alone, and ``changes`` lists the others.
    """

    baseline: pd.DataFrame
    candidate: pd.DataFrame
    descriptions: tuple[str, ...]
    title: str
    corpus: Corpus | None = None
    #: Each side's run or calls, and the folder that it was read from.
    sources: tuple[Run | Corpus, ...] = ()
    folders: tuple[Path, ...] = ()
    paired: bool = True
    findings: tuple[Finding, ...] = ()
    #: ``pause_id``, and its label ``before`` and ``after``. Equal labels mean that the pause was retimed.
    changes: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["pause_id", "before", "after"])
    )

    @property
    def runs(self) -> tuple[Run, ...]:
        """The sources that are runs."""
        return tuple(source for source in self.sources if isinstance(source, Run))

    @property
    def horizon(self) -> float:
        """The longest hold in which cutoffs are compared, in seconds. It is infinite if all holds count."""
        return math.inf if self.paired else unpaired.common_horizon(self.baseline, self.candidate)

    def mix(self, columns: Sequence[str], *, seed: int = 0) -> pd.DataFrame:
        """How the kinds of turn differ between the sides.

        Args:
            columns: Columns of both sides, such as "prompt". One with a single value has no rows.
            seed: The seed of the bootstrap.

        Returns:
            A row for each ``column`` and ``value``, with each side's turns and their share. It has
            ``changed`` if the share moved by 10 points and by more than chance, or by 50 points.
        """
        return unpaired.mix(self.baseline, self.candidate, self._varying(columns), seed=seed)

    @property
    def review_summary(self) -> str:
        """What a review did to the labels and to the chosen setting. It is empty if no label changed."""
        if self.changes.empty:
            return ""
        pauses = counted(len(self.baseline) + len(self.changes), "pause")
        before, after = map(_setting_of, self.runs)
        setting = f'The setting changed from "{before}" to "{after}".'
        if before == after:
            setting = f'The setting is still "{after}".'
        return f"The review changed {len(self.changes):,} of {pauses}. {setting}"

    def compare(self, *, by: By = None, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """The table of ``turnlab.analysis.compare`` for the two sides.

        After a review, each side is measured on all of its own labels, as its own report was, and the
        difference has no interval. To compare the settings alone, give ``baseline`` and ``candidate`` to
        ``turnlab.analysis.compare``.

        Args:
            by: A column or several, to give each slice its own rows.
            confidence: The level of the intervals and of the verdicts.
            seed: The seed of the bootstrap.
        """
        if self.changes.empty:
            return compare(
                self.baseline, self.candidate, by=by, paired=self.paired, confidence=confidence, seed=seed
            )
        keys, sides = [*keys_of(by), "metric"], []
        for side, outcomes in zip(SIDES, paired_outcomes(*self.runs), strict=True):
            summary = summarize(outcomes, by=by, seed=seed).set_index(keys)
            names = {column: f"{side}_{column}" for column in ("count", "n", *HIDDEN_COLUMNS)}
            names["estimate"] = side
            sides.append(summary.filter(names).rename(columns=names))
        table = sides[0].join(sides[1], how="inner").reset_index()
        return table[table["metric"].isin(paired.COMPARED)].assign(
            difference=table["candidate"] - table["baseline"],
            low=math.nan,
            high=math.nan,
            verdict=LABELS_DIFFER,
            n=table["candidate_n"],
            groups=self.candidate["group"].nunique(),
        )

    def slices(self, columns: Sequence[str], *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """``compare`` for all calls, and then for each value of each column, in one table.

        Args:
            columns: Such as "prompt" and "language". One that a side lacks, or that has a single value, has
                no rows.
            confidence: The level of the intervals and of the verdicts.
            seed: The seed of the bootstrap.

        Returns:
            The rows of ``compare``, with a first column ``slice``, such as "all" or "prompt: dictation".
        """
        parts = [self.compare(confidence=confidence, seed=seed).assign(slice="all")]
        for column in self._varying(columns):
            table = self.compare(by=column, confidence=confidence, seed=seed)
            parts.append(table.assign(slice=f"{column}: " + table[column].astype(str)).drop(columns=column))
        table = pd.concat(parts, ignore_index=True)
        return table[["slice", *table.columns.drop("slice")]]

    def caveats(self, slices: pd.DataFrame, mix: pd.DataFrame) -> list[Finding]:
        """What limits this comparison, given the results of ``slices`` and ``mix``."""
        found = list(self.findings)
        if "heard_turn_rate" in set(slices["metric"]) and "cutoff_rate" not in set(slices["metric"]):
            found.append(comparing.only_heard_cutoffs())
        elif (horizon := self.horizon) < math.inf:
            sides = self.baseline, self.candidate
            longer = [int(((side["label"] == "hold") & (side["duration"] > horizon)).sum()) for side in sides]
            found.append(comparing.long_holds_left_out(horizon, *longer))
        if changed := list(mix["column"][mix["changed"]].unique()):
            found.append(comparing.mix_changed(changed))
        for metric in self.main_metrics(slices):
            worse = slices["slice"][
                (slices["metric"] == metric) & (slices["verdict"] == paired.WORSE)
            ].tolist()
            if worse and "all" not in worse:
                found.append(comparing.worse_in_slices(metric, worse))
        return found

    def _varying(self, columns: Sequence[str]) -> list[str]:
        old, new = self.baseline, self.candidate
        shared = [column for column in dict.fromkeys(columns) if column in old and column in new]
        return [column for column in shared if pd.concat([old[column], new[column]]).nunique() > 1]

    @staticmethod
    def main_metrics(comparison: pd.DataFrame) -> tuple[str, str]:
        """The measure of cutoffs and the measure of waiting that lead a comparison.

        They are the turns with a cutoff and the latency. Without turns, cutoffs are counted for each
        hold. Without logs they are the cutoffs heard and the wait for the reply.
        """
        measured = set(comparison["metric"])
        if "reply_mean" in measured and "latency_mean" not in measured:
            return "heard_turn_rate", "reply_mean"
        return "cutoff_turn_rate" if "cutoff_turn_rate" in measured else "cutoff_rate", "latency_mean"


def contrast(
    baseline: Side,
    candidate: Side,
    *,
    corpus: str | Path | Corpus = "demo",
    relabelled: bool = False,
    **options: Any,
) -> Contrast:
    """Gather the outcomes of two settings on one corpus, or of two runs or folders of calls.

    Args:
        baseline: A run, a folder of calls that a bot answered, or a mapping of ``detector``, ``threshold``,
            ``delay`` and ``timeout``.
        candidate: The other side. A mapping goes only with a mapping.
        corpus: The calls on which two mappings are evaluated.
        relabelled: Whether to accept two runs on the same calls whose labels differ, as after a review.
        **options: Passed to ``turnlab.load`` with ``corpus``, or with each folder of calls.

    Returns:
        Both sides' outcomes, their descriptions, and any labels that changed.

    Raises:
        TurnlabError: If a setting lacks a part, a run is unfinished or altered, or the sides share most
            of their calls and not all. Also if runs on the same calls have other annotation versions,
            unless ``relabelled`` is set.
    """
    value_checks.require_options_of(load, options)
    for side in (baseline, candidate):
        if not isinstance(side, str | Path | Mapping):
            raise TurnlabError(f"A side is a folder or a setting such as {{timeout: 1.0}}, not {side!r}.")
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
        raise TurnlabError("Give two folders or two settings, not one of each.")
    folders = lab_paths.find(baseline), lab_paths.find(candidate)
    old, new = (_opened(given, options) for given in (baseline, candidate))
    if isinstance(old, Run) and isinstance(new, Run) and _on_same_calls(old, new):
        return dataclasses.replace(_of_runs((old, new), relabelled), folders=folders)
    return _on_other_calls((old, new), folders)


def _opened(given: str | Path, options: Mapping[str, Any]) -> Run | Corpus:
    path = lab_paths.find(given)
    # Recordings may come with a manifest.json of their own.
    if (path / MANIFEST).is_file() and any(
        (path / name).is_file() for name in (NOTEBOOK, "outcomes.parquet")
    ):
        return open_run(path)
    calls = load(given, **options)
    if "bot_start" not in calls.pauses:
        raise TurnlabError(
            f"{given} does not show when a bot spoke, so there is no bot to judge. Give recordings of a "
            "bot's calls, or run the errors notebook with a setting on each side and compare those runs."
        )
    return calls


def _on_same_calls(old: Run, new: Run) -> bool:
    """Whether most pauses of the smaller run are also the other's. Ids alone may recur from week to week."""
    first, second = paired_outcomes(old, new)
    smaller = min(len(first), len(second))
    keys = ["pause_id", "start" if "start" in first and "start" in second else "duration"]
    same_ids = first[keys].astype(str).merge(second[keys].astype(str))
    return 2 * max(len(same_ids), len(_repeated(first, second))) >= smaller


def _repeated(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The pauses of those calls of ``second`` that ``first`` has too, under any id, going by their times."""
    if not all({"call_id", "start"} <= set(side) for side in (first, second)):
        return second[:0]
    known, own = (
        (side["start"].astype(str) + "+" + side["duration"].astype(str)).groupby(side["call_id"]).agg(tuple)
        for side in (first, second)
    )
    return second[second["call_id"].isin(own.index[own.isin(set(known)) & (own.map(len) > 1)])]


def _on_other_calls(sources: tuple[Run | Corpus, ...], folders: tuple[Path, ...]) -> Contrast:
    tables, descriptions, findings = [], [], []
    origins = [_origin(source) for source in sources]
    for name, source, origin in zip(SIDES, sources, origins, strict=True):
        if isinstance(source, Corpus):
            table, description = source.pauses, f"the bot recorded in {source.title}"
        elif origin == "recommended" and "deployed" in origins:
            table = source.table("outcomes").drop(columns="verdict")
            description = f"the bot recorded in the calls of run {source.folder.name}"
            findings.append(comparing.proposed_setting_not_used(name))
        else:
            table, description = source.table("outcomes"), _described(source)
            if origin != "deployed":
                findings.append(comparing.side_is_replayed(name))
        if "long_wait" in table and (long := table["long_wait"].fillna(False).astype(bool)).any():
            findings.append(comparing.long_wait_calls_left_out(name, table["call_id"][long].nunique()))
            table = table[~long]
        tables.append(table)
        descriptions.append(description)
    repeated = _repeated(*tables)
    if len(repeated) and 2 * len(repeated) >= min(map(len, tables)):
        raise TurnlabError(
            f"Both sides have {counted(repeated['call_id'].nunique(), 'call')}, such as "
            f"{listed(repeated['call_id'].unique(), most=2)}. A bot answered each call with one setting, so "
            "keep the calls from before a change apart from those after it."
        )
    if len(repeated):
        findings.append(comparing.calls_on_both_sides(repeated["call_id"].nunique()))
        tables = [tables[0].drop(_repeated(*tables[::-1]).index), tables[1].drop(repeated.index)]
    return Contrast(
        baseline=tables[0],
        candidate=tables[1],
        descriptions=tuple(descriptions),
        title=" against ".join(_title(source) for source in reversed(sources)),
        sources=sources,
        folders=folders,
        paired=False,
        findings=tuple(findings),
    )


def _origin(source: Run | Corpus) -> str | None:
    if isinstance(source, Corpus) or source.manifest.get("notebook") == "production":
        return "deployed"
    return source.manifest.get("results", {}).get("origin")


def _title(source: Run | Corpus) -> str:
    if isinstance(source, Corpus):
        return source.title
    facts = source.manifest.get("corpus", {})
    return facts.get("name", "") + (" (synthetic)" if facts.get("synthetic") else "")


def _setting_of(run: Run) -> str:
    stated = (run.manifest.get("setting") or {}).get("text") or run.manifest.get("results", {}).get("setting")
    return stated or "a setting that is not recorded"


def _described(run: Run) -> str:
    return f"run {run.folder.name} ({_setting_of(run)})"


def _of_runs(runs: tuple[Run, Run], relabelled: bool) -> Contrast:
    baseline, candidate = (run.folder for run in runs)
    old, new = (run.manifest.get("corpus", {}) for run in runs)
    alike = {"annotation_version": "annotation version", "calls": "coverage, in calls,"}
    if relabelled:
        del alike["annotation_version"]
    for key, what in alike.items():
        if old.get(key) != new.get(key):
            raise TurnlabError(
                f"These runs cannot be compared: the {what} is {old.get(key)!r} in {baseline} and "
                f"{new.get(key)!r} in {candidate}. Run both on the same labelled calls, or on "
                "calls that they do not share."
            )
    title = old.get("name", "")
    if old.get("synthetic") or new.get("synthetic"):
        title += " (synthetic)"
    outcomes = paired_outcomes(*runs)
    sides = Contrast(
        baseline=outcomes[0],
        candidate=outcomes[1],
        descriptions=tuple(map(_described, runs)),
        title=title,
        sources=runs,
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
