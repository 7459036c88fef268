"""Where the cutoffs gather: a chart for each way to slice, and under it clips of each slice."""

import functools
import html
from collections.abc import Sequence
from typing import Any

import pandas as pd

from turnlab import plots
from turnlab._base import files
from turnlab.analysis.failures import worst_cases
from turnlab.corpus.corpus import Corpus
from turnlab.report import listening, output
from turnlab.stats.summary import counts_in_words, summarize

#: Of a column's slices, this many of the worst get a clip. Each adds about 70 kB to the report.
_MOST_HEARD = 12


def slices(
    corpus: Corpus,
    outcomes: pd.DataFrame,
    by: Sequence[str],
    *,
    cases: int = 3,
    private: bool = False,
    seed: int = 0,
) -> None:
    """Show each column's slices, the worst first and on one scale, with their worst cutoffs to hear.

    The column ``length`` alone has a scale of its own.

    Args:
        corpus: The calls that the outcomes are of.
        outcomes: What ``evaluate`` or a replay returns.
        by: The columns to slice by. Each one's summary is stored as ``by_COLUMN``.
        cases: How many clips the worst slice of a column gets. The others get one.
        private: Whether to leave out the audio and the words.
        seed: Of the intervals' resampling.
    """
    if absent := [column for column in by if column not in outcomes]:
        output.say(f"These calls have no column called {' or '.join(absent)} to slice by.")
    summaries = {column: summarize(outcomes, by=column, seed=seed) for column in by if column in outcomes}
    rates = {column: _cutoff_rates(summary) for column, summary in summaries.items()}
    varied = [column for column, rows in rates.items() if len(rows) > 1]
    # The longest holds are nearly all cut off, and on their scale the other charts could not be read.
    on_one_scale = [column for column in varied if column != "length"]
    right = max((rates[column][["estimate", "high"]].max().max() for column in on_one_scale), default=0)

    numbered = outcomes.reset_index(drop=True)

    @functools.cache
    def heard(row: int) -> str:
        return listening.case_html(corpus, numbered.loc[row].to_dict(), private=private, slice_by=varied)

    for column, rows in rates.items():
        name = files.safe_name(f"by_{column}")
        output.table(name, summaries[column], show=False)
        if column not in varied:
            if len(rows):
                output.say(f"Every hold has the same {column}: {rows[column].iloc[0]}.")
            continue
        ax = plots.slices(summaries[column], title=f"By {column}: {corpus.title}")
        if column in on_one_scale and right > 0:
            ax.set_xlim(0, min(1.04 * right, 1.0))
        output.figure(name, ax)
        with_cutoffs = rows[rows["count"] > 0].to_dict("records") if cases else []
        for rank, row in enumerate(with_cutoffs[:_MOST_HEARD]):
            own = numbered[_is(numbered[column], row[column])]
            clips = [heard(index) for index in worst_cases(own, count=1 if rank else cases).index]
            title = f"{column} {row[column]}: {row['estimate']:.0%} cut off ({counts_in_words(row)})"
            is_first = column == varied[0] and rank == 0
            output.show(
                f'<details class="turnlab-slice"{" open" if is_first else ""}>'
                f"<summary>{'See' if private else 'Hear'} {html.escape(title)}</summary>"
                f"{''.join(clips)}</details>",
                title,
            )
        if len(with_cutoffs) > _MOST_HEARD:
            output.say(f"Only the worst {_MOST_HEARD} of these {len(with_cutoffs):,} slices have a clip.")


def _cutoff_rates(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary[(summary["metric"] == "cutoff_rate") & (summary["n"] > 0)]
    return rows.sort_values("estimate", ascending=False, kind="stable")


def _is(values: pd.Series, value: Any) -> pd.Series:
    return values.isna() if pd.isna(value) else values.eq(value).fillna(False)
