"""Results in a sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from turnlab._base.errors import NotEnoughData
from turnlab._base.findings.core import counts_in_words, hidden_in_words
from turnlab._base.wording import amount, counted, title_of
from turnlab.analysis.contrast import LABELS_DIFFER, Contrast
from turnlab.core.paired import verdict_in_words
from turnlab.report import output
from turnlab.report.formatting import further_calls


def headline(table: pd.DataFrame) -> str:
    """Put a result's cutoff rate and latency into words, with the counts behind them.

    Args:
        table: The result of ``turnlab.summarize`` or of ``turnlab.analysis.compare``.

    Returns:
        For a summary, a clause to put into a sentence of your own. For a comparison, whole sentences.
    """
    return _comparison(table) if "verdict" in table else _summary(table)


def _summary(summary: pd.DataFrame) -> str:
    cutoffs, turns, latency = (
        summary[summary["metric"] == metric].iloc[0]
        for metric in ("cutoff_rate", "cutoff_turn_rate", "latency_mean")
    )
    cut = "there is no hold"
    if hidden_in_words(cutoffs):
        cut = f"about {cutoffs['estimate']:.1%} of holds are cut off ({counts_in_words(cutoffs)})"
        cut += f", touching about {turns['estimate']:.1%} of turns," if turns["n"] else ""
    elif cutoffs["n"]:
        cut = (
            f"{cutoffs['count']:,} of {counted(cutoffs['n'], 'hold')} are cut off ({cutoffs['estimate']:.1%}"
        )
        cut += f", touching {turns['count']:,} of {counted(turns['n'], 'turn')})" if turns["n"] else ")"
    wait = f"the mean wait is {latency['estimate']:.2f} s" if latency["n"] else "there is no end to time"
    return f"{cut} and {wait}"


def _comparison(comparison: pd.DataFrame) -> str:
    parts = []
    for metric in Contrast.main_metrics(comparison):
        rows = comparison[comparison["metric"] == metric]
        name = title_of(metric).capitalize()
        if len(rows) == 1:
            parts.append(f"{name}: {_change(rows.iloc[0])}")
            if plan := further_calls(rows.iloc[0].to_dict()):
                parts.append(f"{plan[0].upper()}{plan[1:]}.")
        elif len(rows):
            verdicts = [
                f"{verdict_in_words(verdict)} in {count}"
                for verdict, count in sorted(rows["verdict"].value_counts().items())
            ]
            parts.append(f"{name}, of {len(rows)} cohorts: {', '.join(verdicts)}.")
    return " ".join(parts)


def _change(row: pd.Series) -> str:
    old, new = _side(row, "baseline"), _side(row, "candidate")
    if row["verdict"] == LABELS_DIFFER:
        return f"{old} before, and {new} after."
    return f"{verdict_in_words(row['verdict'])}, {new} against the baseline's {old}."


def _side(row: pd.Series, side: str) -> str:
    value, count = amount(row["metric"], row[side]), row[f"{side}_count"]
    cases = row.get(f"{side}_n", row["n"])
    if hidden := hidden_in_words(row, f"{side}_"):
        return f"about {value} ({count:,} of {cases:,} seen, plus an estimated {hidden} that a bot hid)"
    return value if pd.isna(count) else f"{value} ({count:,} of {cases:,})"


@contextmanager
def if_enough_data() -> Iterator[None]:
    """Let a notebook go on when there are too few calls for one of its steps.

    Use it as ``with report.if_enough_data():``. If the block raises ``NotEnoughData``, the rest of the block
    is skipped and the error's message is shown as a paragraph.
    """
    try:
        yield
    except NotEnoughData as refusal:
        output.say(refusal)
