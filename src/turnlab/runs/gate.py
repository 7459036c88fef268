"""``turnlab gate``: may this run be released? docs/runs.md gives the rules file's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import amount, counted
from turnlab.analysis.contrast import contrast
from turnlab.formats.run_folder import Run, open_run
from turnlab.runs import parameters
from turnlab.stats.paired import compare
from turnlab.stats.summary import keys_of, summarize

_KEYS = ("limits", "baseline", "no_regression", "confidence", "max_violations")


@dataclass(frozen=True)
class Check:
    passed: bool
    reason: str


def gate(folder: Path, rules_file: Path) -> list[Check]:
    """Every check that was made. Whatever cannot be measured fails."""
    rules = _read_rules(rules_file)
    run = open_run(folder, check=False)
    if problems := run.problems():
        return [Check(False, problem) for problem in problems]
    found = [*_coverage(run), *_violations(run, rules)]
    if rules["limits"] or rules["no_regression"]:
        if "outcomes" not in run.tables or (outcomes := run.table("outcomes")).empty:
            return [*found, Check(False, "the run has no outcomes to check")]
        for rule in rules["limits"]:
            found += _limit(outcomes, rule, rules["confidence"])
        for rule in rules["no_regression"]:
            found += _regression(run, rules_file.parent / str(rules["baseline"]), rule, rules["confidence"])
    return found


def _read_rules(path: Path) -> dict[str, Any]:
    given = parameters.read_yaml(path)
    parameters.require_keys(given, _KEYS, str(path))
    rules: dict[str, Any] = {"limits": [], "no_regression": [], "confidence": 0.95} | given
    checks.require_share(rules["confidence"], f"{path}: confidence")
    checks.require_count(rules.get("max_violations", 0), f"{path}: max_violations", least=0)
    for section, number, extra in (("limits", "max", ("use",)), ("no_regression", "margin", ())):
        if not isinstance(rules[section], list):
            raise TurnlabError(f"{path}: {section} must be a list, each entry starting with '- metric:'.")
        for rule in rules[section]:
            parameters.require_keys(rule, ("metric", "by", number, *extra), f"{path}, {section}")
            value = rule.get(number, None if number == "max" else 0)
            if "metric" not in rule or not checks.is_number(value) or value < 0:
                raise TurnlabError(
                    f"{path}: {rule} needs a metric, and a {number} that is a number like 0.05."
                )
            if str(rule["metric"]).endswith("_rate") and value > 1:
                raise TurnlabError(
                    f"{path}: {number} {value} is not a share. For {value}%, write {value / 100:g}."
                )
            checks.require_choice(rule.get("use", "high"), f"'use' in {path}", ("high", "estimate"))
    if bool(rules["no_regression"]) != bool(rules.get("baseline")):
        raise TurnlabError(f"{path}: no_regression and baseline (a run folder) go together.")
    if not (rules["limits"] or rules["no_regression"] or "max_violations" in rules):
        raise TurnlabError(f"{path} has no rules, so it would pass anything. Add limits or no_regression.")
    return rules


def _coverage(run: Run) -> Iterator[Check]:
    corpus = run.manifest.get("corpus", {})
    if run.manifest["partial"]:
        yield Check(False, "coverage: the run is partial")
    if corpus.get("excluded"):
        yield Check(False, f"coverage: {counted(corpus['excluded'], 'recording')} excluded")
    if "outcomes" in run.tables:
        labels = run.table("outcomes").reindex(columns=["label"])["label"]
        for label in ("hold", "end"):
            seen, due = int((labels == label).sum()), corpus.get("pauses", {}).get(label, 0)
            yield Check(0 < due <= seen, f"coverage: {seen:,} of {counted(due, label)} have an outcome")


def _violations(run: Run, rules: Mapping[str, Any]) -> Iterator[Check]:
    allowed = rules.get("max_violations", 0)
    if "violations" in run.tables:
        count = len(run.table("violations"))
        yield Check(count <= allowed, f"{counted(count, 'invariant violation')}, of {allowed} allowed")
    elif "max_violations" in rules:
        yield Check(False, "the run did not check invariants")


def _named(row: Mapping[Any, Any], rule: Mapping[str, Any]) -> str:
    return row["metric"] + "".join(f" [{key} = {row[key]}]" for key in keys_of(rule.get("by")))


def _limit(outcomes: pd.DataFrame, rule: Mapping[str, Any], confidence: float) -> Iterator[Check]:
    metric, use = rule["metric"], rule.get("use", "high")
    summary = summarize(outcomes, by=rule.get("by"), confidence=confidence)
    checks.require_choice(metric, "metric", list(summary["metric"].unique()))
    rows = summary[summary["metric"] == metric]
    if not rows["n"].any():
        yield Check(False, f"{metric} is unavailable in this run")
    # A slice with no cases of the kind, such as a task without holds, has nothing to get wrong.
    for row in rows[rows["n"] > 0].to_dict("records"):
        basis = ("" if pd.isna(row["count"]) else f"{row['count']:,} of ") + counted(row["n"], row["per"])
        bound = "no interval" if pd.isna(row["high"]) else f"upper bound {amount(metric, row['high'])}"
        shown = basis if use == "estimate" else f"{basis}; {bound}"
        yield Check(
            row[use] <= rule["max"] + 1e-9,
            f"{_named(row, rule)} is {amount(metric, row['estimate'])} ({shown}); "
            f"the limit is {amount(metric, rule['max'])}",
        )


def _regression(run: Run, baseline: Path, rule: Mapping[str, Any], confidence: float) -> Iterator[Check]:
    metric, margin = rule["metric"], rule.get("margin")
    try:
        sides = contrast(baseline, run.folder)
        comparison = compare(sides.baseline, sides.candidate, by=rule.get("by"), confidence=confidence)
    except TurnlabError as error:
        yield Check(False, f"baseline: {error}")
        return
    rows = comparison[comparison["metric"] == metric].to_dict("records")
    if not rows:
        yield Check(
            False, f"{metric} cannot be compared. {checks.did_you_mean(metric, set(comparison['metric']))}"
        )
    for row in rows:
        interval = " to ".join(amount(metric, row[edge], "+") for edge in ("low", "high"))
        passed = pd.notna(row["high"]) and (
            row["verdict"] != "worse" if margin is None else row["high"] <= margin
        )
        yield Check(
            passed,
            f"{_named(row, rule)} against the baseline: {amount(metric, row['difference'], '+')} "
            f"({interval}, n = {row['n']:,}); "
            + (row["verdict"] if margin is None else f"the margin is {amount(metric, margin)}"),
        )
