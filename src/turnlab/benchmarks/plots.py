"""The one figure that the notebooks and the suite's files share."""

import itertools

import pandas as pd
from matplotlib.axes import Axes

from turnlab.benchmarks.results import IN_SAMPLE
from turnlab.plots import style
from turnlab.plots.estimates import forest
from turnlab.report import formatting

_BASELINES = ("silence", "majority")


def forest_plot(rows: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """One headline figure for each subset and model, with its counts and interval. In sample is a ring.

    Args:
        rows: The rows of one ``figure``, from ``Results.headlines`` or a suite's ``cells``.
        title: The plot's title.
        ax: The axes to draw on. By default there is a new figure.

    Returns:
        The axes.
    """
    palette = itertools.cycle(style.PALETTE)
    colour_of = {name: style.GREY if name in _BASELINES else next(palette) for name in rows["model"].unique()}
    labels = []
    for row in rows.to_dict("records"):
        subset, model = style.plain(row["subset"], 40), style.plain(row["model"], 40)
        labels.append(f"{subset}, {model}, {row['measured']}: {formatting.brief(row)}")
    colours, in_sample = list(rows["model"].map(colour_of)), list(rows["measured"] == IN_SAMPLE)
    ax = forest(rows, "estimate", labels, colours, hollow=in_sample, title=title, ax=ax)
    ax.set_xlim(left=min(0.0, rows["low"].min()))
    if len(rows):
        first = rows.iloc[0]
        better = "higher" if first["higher_is_better"] else "lower"
        unit = {"%": "", "/h": ", an hour"}.get(first["unit"], ", s")
        ax.set_xlabel(f"{style.plain(first['figure'])}{unit} ({better} is better)")
        if first["unit"] == "%":
            ax.xaxis.set_major_formatter(style.percent())
    return ax
