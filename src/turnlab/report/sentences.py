"""Results in a sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import amount, counted, title_of
from turnlab.core.paired import verdict_in_words
from turnlab.core.summary import counts_in_words, hidden_in_words
from turnlab.report import output


def headline(table: pd.DataFrame) -> str:
    """The cutoffs and the latency of a result, in words and with their counts.

    Args:
        table: What ``summarize`` or ``compare`` returns.

    Returns:
        A clause for a summary, and whole sentences for a comparison.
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
    metrics = ["cutoff_rate", "latency_mean"]
    if "more_calls" in comparison:  # On different calls.
        known = set(comparison["metric"])
        cutoffs = "cutoff_turn_rate" if "cutoff_turn_rate" in known else "cutoff_rate"
        metrics = [cutoffs, "heard_turn_rate", "latency_mean" if "latency_mean" in known else "reply_mean"]
    for metric in metrics:
        rows = comparison[comparison["metric"] == metric]
        name = title_of(metric).capitalize()
        if len(rows) == 1:
            row = rows.iloc[0]
            old, new = _side(row, "baseline"), _side(row, "candidate")
            verdict = verdict_in_words(row["verdict"])
            parts.append(f"{name}: {verdict}, {new} against the baseline's {old}.")
            if pd.notna(more := row.get("more_calls")) and more:
                parts.append(f"About {counted(int(more), 'more call')} on each side would settle that.")
        elif len(rows):
            verdicts = [
                f"{verdict_in_words(verdict)} in {count}"
                for verdict, count in sorted(rows["verdict"].value_counts().items())
            ]
            parts.append(f"{name}, of {len(rows)} cohorts: {', '.join(verdicts)}.")
    return " ".join(parts)


def _side(row: pd.Series, side: str) -> str:
    value, count = amount(row["metric"], row[side]), row[f"{side}_count"]
    if hidden := hidden_in_words(row, f"{side}_"):
        return f"about {value} ({count:,} of {row['n']:,} seen, plus an estimated {hidden} that a bot hid)"
    return value if pd.isna(count) else f"{value} ({count:,} of {row.get(f'{side}_n', row['n']):,})"


@contextmanager
def if_enough_data() -> Iterator[None]:
    """Show a ``NotEnoughData`` refusal as a paragraph, and let the notebook go on."""
    try:
        yield
    except NotEnoughData as refusal:
        output.say(refusal)
