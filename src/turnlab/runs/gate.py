"""``turnlab gate``: may this run be released? docs/runs.md lists the checks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import value_checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab._base.findings import runs as findings
from turnlab._base.findings.core import counts_in_words
from turnlab._base.wording import amount, counted
from turnlab.analysis.contrast import contrast
from turnlab.core import paired, unpaired
from turnlab.core.bootstrap import Resampling
from turnlab.core.guarantee import unclear_callers
from turnlab.core.summary import summarize
from turnlab.formats.run_folder import Run, open_run, paired_outcomes
from turnlab.runs.rules import Limit, NoRegression, Rules, read_rules
from turnlab.runs.subject import Subject, subject_of

#: Without a rule, this share of the calls may have a health problem. Up to 2% of sound calls are flagged,
#: so a limit of none would fail most large corpora.
UNHEALTHY_SHARE = 0.05
#: Without a rule, this share of a deployed agent's pauses must have an outcome, as live logs lose a few
#: records. In any other run, all must.
LIVE_COVERAGE = 0.98


@dataclass(frozen=True)
class Check:
    """One test that the gate made. As with a ``Finding``, programs read its ``code`` and ``values``."""

    code: str
    passed: bool
    reason: str
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    """What was checked, every check that was made, and notes on what could not be."""

    subject: Subject
    checks: list[Check]
    notes: list[Finding]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __str__(self) -> str:
        subject = self.subject
        lines = [
            f"Checked:  {subject.description}",
            f"Setting:  {subject.setting}",
            f"Detector: {subject.detector}",
        ]
        if subject.passed_over:
            lines.append(subject.passed_over)
        lines += [f"{'pass' if check.passed else 'FAIL'}  {check.reason}" for check in self.checks]
        lines += [f"note  {note}" for note in self.notes]
        failures = sum(not check.passed for check in self.checks)
        outcome = "Gate passed" if self.passed else "Gate failed"
        if subject.passed_over:
            outcome += " for the recommendation, which is not the given setting"
        return "\n".join([*lines, f"{outcome}: {failures} of {len(self.checks)} checks failed."])


def gate(folder: Path, rules_file: Path) -> Verdict:
    """Check the run in ``folder`` against a rules file. Whatever a rule asks for and is missing fails.

    Raises:
        TurnlabError: If the folder holds no run, or the rules have a mistake.
    """
    rules = read_rules(rules_file)
    run = open_run(folder, check=False)
    subject = subject_of(run.manifest)
    if problems := run.problems():
        return Verdict(
            subject, [Check("invalid_run", False, problem, {"problem": problem}) for problem in problems], []
        )
    checks = [*_blockers(run), *_coverage(run, rules), *_health(run, rules), *_violations(run, rules)]
    notes = at_level(run.findings, "caution")
    if rules.limits or rules.no_regression:
        checks += _metrics(run, rules, rules_file.parent)
        if doubt := _doubt_about_callers(run, rules):
            # An upper bound speaks of new callers. A comparison on the same calls can do without their names.
            if doubt.code == "callers_unclear" or any(limit.use == "high" for limit in rules.limits):
                checks.append(Check(doubt.code, False, f"callers: {doubt}", doubt.values))
            else:
                notes.append(doubt)
        if left_out := _long_wait_calls(run):
            notes.append(findings.long_wait_left_out(left_out))
    if rules.baseline and "outcomes" in run.tables:
        notes += _changed_mix(run, rules_file.parent / rules.baseline)
    if "health" not in run.manifest.get("corpus", {}) and rules.max_unhealthy is None:
        notes.append(findings.health_not_checked())
    return Verdict(subject, checks, notes)


def _blockers(run: Run, title: str = "blocker") -> list[Check]:
    """A run that says that its own figures cannot be trusted fails, whatever the rules are."""
    return [
        Check("blocker", False, f"{title}: {blocker}", {"blocker": blocker.code})
        for blocker in at_level(run.findings, "blocker")
    ]


def _coverage(run: Run, rules: Rules) -> Iterator[Check]:
    corpus = run.manifest.get("corpus", {})
    if sample := corpus.get("sample"):
        found = f"a random sample of {sample['callers']:,} of {counted(sample['of_callers'], 'caller')}"
        share = 1 if rules.min_coverage is None else rules.min_coverage
        enough = sample["callers"] >= share * sample["of_callers"] - 1e-9
        yield Check(
            "sample_coverage",
            enough,
            f"coverage: {found}; {100 * share:g}% must be measured (see min_coverage)",
            {**sample, "least": share},
        )
    elif run.manifest["partial"]:
        yield Check("partial_run", False, "coverage: the run is partial")
    if excluded := corpus.get("excluded"):
        yield Check(
            "unreadable_calls",
            False,
            f"coverage: {counted(excluded, 'unreadable recording')} left out",
            {"calls": excluded},
        )
    if "outcomes" in run.tables:
        least = rules.min_coverage
        if least is None:
            least = LIVE_COVERAGE if subject_of(run.manifest).origin == "deployed" else 1
        needed = f"; {100 * least:g}% must" if least < 1 else ""
        labels = run.table("outcomes").reindex(columns=["label"])["label"]
        for label in ("hold", "end"):
            seen, due = int((labels == label).sum()), corpus.get("pauses", {}).get(label, 0)
            enough = due > 0 and seen >= least * due - 1e-9
            yield Check(
                "coverage",
                enough,
                f"coverage: {seen:,} of {counted(due, label)} have an outcome{needed}",
                {"label": label, "seen": seen, "due": due, "least": least},
            )


def _health(run: Run, rules: Rules) -> Iterator[Check]:
    corpus = run.manifest.get("corpus", {})
    if "health" not in corpus:
        if rules.max_unhealthy is not None:
            yield Check("health_unknown", False, "health: the run did not check its recordings")
        return
    unhealthy, problems = corpus["health"]["calls"], corpus["health"]["problems"]
    if rules.max_unhealthy is None:
        allowed = int(UNHEALTHY_SHARE * corpus["calls"] + 1e-9)
        limit = (
            f"{allowed:,} ({UNHEALTHY_SHARE:.0%} of {counted(corpus['calls'], 'call')}; see max_unhealthy)"
        )
    else:
        allowed = rules.max_unhealthy
        limit = f"{allowed:,} (of {counted(corpus['calls'], 'call')})"
    found = f"{counted(unhealthy, 'recording')} with a problem"
    if problems:
        found += f" ({', '.join(f'{problem}: {count:,}' for problem, count in problems.items())})"
    yield Check(
        "health",
        unhealthy <= allowed,
        f"health: {found}; the limit is {limit}",
        {"unhealthy": unhealthy, "allowed": allowed, "problems": problems},
    )


def _violations(run: Run, rules: Rules) -> Iterator[Check]:
    if "violations" in run.tables:
        count, allowed = len(run.table("violations")), rules.max_violations or 0
        yield Check(
            "violations",
            count <= allowed,
            f"{counted(count, 'invariant violation')}, of {allowed} allowed",
            {"count": count, "allowed": allowed},
        )
        if rules.max_violations is not None and _only_simulated(run):
            yield Check(
                "only_simulated",
                False,
                "only turnlab's reference agent was checked for violations. To check yours, give the run "
                "logs, conversation_log or controller",
            )
    elif rules.max_violations is not None:
        yield Check("violations_unknown", False, "the run did not check invariants")


def _only_simulated(run: Run) -> bool:
    given = run.manifest.get("parameters", {})
    own = [given[name] for name in ("logs", "conversation_log", "controller") if name in given]
    return bool(own) and not any(own)


def _metrics(run: Run, rules: Rules, rules_folder: Path) -> Iterator[Check]:
    if "outcomes" not in run.tables or (outcomes := run.table("outcomes")).empty:
        yield Check("no_outcomes", False, "the run has no outcomes to check")
        return
    outcomes = outcomes[~_long_wait(run, outcomes)]
    if outcomes.empty:
        yield Check(
            "only_long_wait",
            False,
            "every call was served with the long wait, and none with the deployed setting",
        )
        return
    for limit in rules.limits:
        _require_slices(run, limit)
        yield from _limit(outcomes, limit, rules.confidence, _seed(run))
    for rule in rules.no_regression:
        yield from _regression(run, rules_folder / str(rules.baseline), rule, rules.confidence)


def _doubt_about_callers(run: Run, rules: Rules) -> Finding | None:
    """Intervals resample callers, so they are too narrow if one person passes for several."""
    uses_intervals = rules.no_regression or any(limit.use == "high" for limit in rules.limits)
    return unclear_callers(run.table("outcomes")) if uses_intervals and "outcomes" in run.tables else None


def _seed(run: Run) -> int:
    """The run's own seed, so that the gate's intervals are those of its report."""
    seed = run.manifest.get("parameters", {}).get("seed")
    return seed if isinstance(seed, int) and seed >= 0 else 0


def _long_wait(run: Run, outcomes: pd.DataFrame) -> pd.Series:
    """The outcomes of live calls that were served with the long wait, and so not by the deployed setting."""
    if "long_wait" not in outcomes or subject_of(run.manifest).origin != "deployed":
        return pd.Series(False, index=outcomes.index)
    return outcomes["long_wait"].fillna(False).astype(bool)


def _long_wait_calls(run: Run) -> int:
    if "outcomes" not in run.tables:
        return 0
    outcomes = run.table("outcomes")
    return int(outcomes[_long_wait(run, outcomes)].reindex(columns=["call_id"])["call_id"].nunique())


def _require_slices(run: Run, rule: Limit) -> None:
    for column in rule.by:
        if column in run.manifest.get("private", {}).get("withheld_columns", []):
            raise TurnlabError(
                f"A rule slices by {column!r}, and this private run withheld that column. "
                "Name it in the run's slice_by or by to keep it."
            )


def _named(row: Mapping[Any, Any], by: list[str]) -> str:
    return row["metric"] + "".join(f" [{key} = {row[key]}]" for key in by)


def _limit(outcomes: pd.DataFrame, rule: Limit, confidence: float, seed: int) -> Iterator[Check]:
    metric = rule.metric
    summary = summarize(outcomes, by=rule.by, confidence=confidence, seed=seed)
    value_checks.require_choice(metric, "metric", list(summary["metric"].unique()))
    rows = summary[summary["metric"] == metric]
    if metric == "timeout_rate" and (outcomes["cause"] == "logged").any():
        yield Check(
            "cause_not_logged",
            False,
            f"{metric} is unavailable: the logs do not say why the agent answered",
            {"metric": metric},
        )
        return
    if not rows["n"].any():
        yield Check("metric_unavailable", False, f"{metric} is unavailable in this run", {"metric": metric})
    # A slice with no cases of the kind, such as a task without holds, has nothing to get wrong.
    for row in rows[rows["n"] > 0].to_dict("records"):
        basis = counts_in_words(row)
        if rule.use == "high":
            basis += (
                "; no interval" if pd.isna(row["high"]) else f"; upper bound {amount(metric, row['high'])}"
            )
        yield Check(
            "limit",
            row[rule.use] <= rule.max + 1e-9,
            f"{_named(row, rule.by)} is {amount(metric, row['estimate'])} ({basis}); "
            f"the limit is {amount(metric, rule.max)}",
            {**row, "max": rule.max, "use": rule.use},
        )


def _comparisons(baseline: Path, run: Run, by: list[str], confidence: float) -> dict[str, pd.DataFrame]:
    """The run against the baseline, without what either served with the long wait, by what is compared."""
    sides = contrast(open_run(baseline).folder, run.folder)
    old, new = paired_outcomes(*sides.runs)
    long = _long_wait(sides.runs[0], old), _long_wait(run, new)
    resampling = Resampling(confidence, seed=_seed(run))
    if sides.paired:
        left_out = pd.concat([old["pause_id"][long[0]], new["pause_id"][long[1]]])
        old, new = (side[~side["pause_id"].isin(left_out)] for side in (old, new))
        return {"": paired.compare(old, new, resampling, by=by)}
    old, new = old[~long[0]], new[~long[1]]
    horizon = unpaired.common_horizon(old, new)
    # Each rule stands alone. Widening the intervals for all of them together would let more through.
    common = unpaired.compare(old, new, resampling, by=by, joint=False)
    if math.isinf(horizon):
        return {" on other calls": common}
    is_cutoff = common["metric"].str.startswith("cutoff")
    found = {" on other calls": common[~is_cutoff]}
    found[f" on other calls, in the holds up to {horizon:.1f} s that both bots could see"] = common[is_cutoff]
    if unpaired.seen_until(new) < unpaired.seen_until(old):
        # The quicker bot hid more, which flatters it. If it is worse even so, it is worse.
        raw = unpaired.compare(old, new, resampling, by=by, joint=False, horizon=math.inf)
        found[" on other calls, in all the holds that were seen"] = raw[
            raw["metric"].str.startswith("cutoff")
        ]
    return found


def _regression(run: Run, baseline: Path, rule: NoRegression, confidence: float) -> Iterator[Check]:
    metric = rule.metric
    try:
        comparisons = _comparisons(baseline, run, rule.by, confidence)
    except TurnlabError as error:
        yield Check("baseline_unusable", False, f"baseline: {error}")
        return
    yield from _blockers(open_run(baseline), "blocker in the baseline")
    every = [
        row | {"scope": scope} for scope, table in comparisons.items() for row in table.to_dict("records")
    ]
    rows = [row for row in every if row["metric"] == metric]
    if not rows:
        hint = value_checks.did_you_mean(metric, list(dict.fromkeys(row["metric"] for row in every)))
        yield Check(
            "metric_not_comparable", False, f"{metric} cannot be compared. {hint}", {"metric": metric}
        )
    for row in rows:
        if rule.margin is not None:
            passed, conclusion = row["high"] <= rule.margin, f"the margin is {amount(metric, rule.margin)}"
        else:
            passed, conclusion = pd.notna(row["high"]) and row["verdict"] != paired.WORSE, row["verdict"]
            untested = row["groups"] < paired.fewest_groups(confidence) and row["verdict"] != paired.WORSE
            if untested and row["difference"] > 1e-9:
                passed, conclusion = False, f"worse on these calls, and {paired.TOO_FEW} whether by chance"
        interval = " to ".join(amount(metric, row[edge], "+") for edge in ("low", "high"))
        if pd.isna(row["high"]):
            interval = "no interval"
        cases = f"{row['candidate_n']:,} against {row['baseline_n']:,}" if row["scope"] else f"{row['n']:,}"
        yield Check(
            "no_regression",
            passed,
            f"{_named(row, rule.by)} against the baseline{row['scope']}: "
            f"{amount(metric, row['difference'], '+')} ({interval}, n = {cases}); {conclusion}",
            row,
        )


def _changed_mix(run: Run, baseline: Path) -> list[Finding]:
    """A note on the kinds of turn whose share differs from the baseline's."""
    try:
        sides = contrast(open_run(baseline).folder, run.folder)
    except TurnlabError:  # The rule's own check gives the reason.
        return []
    known = [
        name
        for name in ("prompt", "language", "condition")
        if name in sides.baseline and name in sides.candidate
    ]
    changed = sides.mix([] if sides.paired else known, seed=_seed(run)).query("changed")
    return [
        findings.mix_changed(row["column"], row["value"], row["candidate_share"], row["baseline_share"])
        for row in changed.to_dict("records")
    ]
