"""Results in a sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import amount, counted, title_of
from turnlab.report import output
from turnlab.stats.paired import verdict_in_words


def headline(table: pd.DataFrame) -> str:
    """The cutoffs and the latency in the result of ``summarize`` or of ``compare``, in words.

    Args:
        table: A summary, or a comparison with or without cohorts.

    Returns:
        A clause for a summary, and a sentence for each metric of a comparison.
    """
    return _comparison(table) if "verdict" in table else _summary(table)


def _summary(summary: pd.DataFrame) -> str:
    cutoffs, turns, latency = (
        summary[summary["metric"] == metric].iloc[0]
        for metric in ("cutoff_rate", "cutoff_turn_rate", "latency_mean")
    )
    cut = (
        f"{cutoffs['count']:,} of {counted(cutoffs['n'], 'hold')} are cut off"
        if cutoffs["n"]
        else "there is no hold"
    )
    if cutoffs["n"]:
        cut += f" ({cutoffs['estimate']:.1%}"
        cut += f", touching {turns['count']:,} of {counted(turns['n'], 'turn')})" if turns["n"] else ")"
    wait = f"the mean wait is {latency['estimate']:.2f} s" if latency["n"] else "there is no end to time"
    return f"{cut} and {wait}"


def _comparison(comparison: pd.DataFrame) -> str:
    parts = []
    for metric in ("cutoff_rate", "latency_mean"):
        rows = comparison[comparison["metric"] == metric]
        name = title_of(metric).capitalize()
        if len(rows) == 1:
            row = rows.iloc[0]
            old, new = (
                amount(metric, row[side])
                + ("" if pd.isna(row[f"{side}_count"]) else f" ({row[f'{side}_count']:,} of {row['n']:,})")
                for side in ("baseline", "candidate")
            )
            verdict = verdict_in_words(row["verdict"])
            parts.append(f"{name}: {verdict}, {new} against {old}.")
        elif len(rows):
            verdicts = [
                f"{verdict_in_words(verdict)} in {count}"
                for verdict, count in sorted(rows["verdict"].value_counts().items())
            ]
            parts.append(f"{name}, of {len(rows)} cohorts: {', '.join(verdicts)}.")
    return " ".join(parts)


@contextmanager
def if_enough_data() -> Iterator[None]:
    """Show a ``NotEnoughData`` refusal as a paragraph, and let the notebook go on."""
    try:
        yield
    except NotEnoughData as refusal:
        output.say(refusal)
