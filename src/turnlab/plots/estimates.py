"""Estimates with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from turnlab._base.findings.core import hidden_in_words
from turnlab._base.wording import counted, title_of
from turnlab.core.slices import ENOUGH_CASES
from turnlab.plots import style

MOST_ROWS = 48
_LABEL_WIDTH = 36


def forest(
    rows: pd.DataFrame,
    value: str,
    labels: Sequence[str],
    colours: Sequence[ColorType],
    *,
    hollow: Sequence[bool] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A forest plot: each row's ``value`` as a dot, on a line from its ``low`` to its ``high``.

    ``hollow`` marks the rows to draw as rings. An interval with no upper end runs past all the others.
    """
    if len(rows) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(rows)})"
    rows, labels, colours = rows[:MOST_ROWS], labels[:MOST_ROWS], colours[:MOST_ROWS]
    faces = [style.paper() if hollow and hollow[place] else colour for place, colour in enumerate(colours)]
    labels = ["\n".join(style.wrapped(line, _LABEL_WIDTH) for line in label.split("\n")) for label in labels]
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    ax = style.axis(ax, title, height=1.1 + (0.1 + 0.15 * lines) * len(rows))
    places, known = range(len(rows)), rows[[value, "high"]].to_numpy(dtype=float)
    right = 1.05 * known[np.isfinite(known)].max(initial=0.01)
    ax.hlines(places, rows["low"], rows["high"].clip(upper=right), colors=list(colours))
    ax.scatter(rows[value], places, facecolors=faces, edgecolors=list(colours), zorder=3, clip_on=False)
    ax.set_yticks(places, labels)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    if np.isinf(known).any():
        ax.set_xlim(right=right)
    return ax


def _slice_names(rows: pd.DataFrame) -> list[str]:
    """The values of the columns that stand before ``metric``."""
    keys = rows.iloc[:, : rows.columns.get_loc("metric")]
    return [style.plain(", ".join(map(str, values)), 45) or "all" for values in keys.to_numpy()]


def _counts(row: Mapping[Any, Any]) -> str:
    cases = counted(row["n"], row["per"])
    if pd.isna(row["count"]):
        return cases
    hidden = hidden_in_words(row)
    return f"{row['count']:,} of {cases}" + (f", + {hidden} hidden" if hidden else "")


def _label_axis(ax: Axes, metric: str, ending: str) -> None:
    name = title_of(metric).capitalize()
    if metric.endswith("_rate"):
        ax.xaxis.set_major_formatter(style.percent())
    else:
        name += " (s)"
    ax.set_xlabel(name + ending)


def slices(
    summary: pd.DataFrame, *, metric: str = "cutoff_rate", title: str = "", ax: Axes | None = None
) -> Axes:
    """One metric of ``summarize(outcomes, by=...)``, a row per slice with its counts, the worst first.

    A slice of under ten cases is grey and comes last, as one event would change its place. A slice of one
    caller has no interval, so it is grey too, and its line spans the chart.

    Args:
        summary: The table that ``summarize`` returns.
        metric: The metric to draw. Slices without a case of it are left out.
        title: The figure's title.
        ax: The axes to draw on. By default there is a new figure.

    Returns:
        The axes.
    """
    rows = summary[(summary["metric"] == metric) & (summary["n"] > 0)]
    rows = rows.assign(enough=rows["n"] >= ENOUGH_CASES)
    rows = rows.sort_values(["enough", "estimate"], ascending=False, kind="stable")
    named = zip(_slice_names(rows), rows.to_dict("records"), strict=True)
    labels = [f"{name}\n{_counts(row)}" for name, row in named]
    # One caller gives no interval, and a bare dot would look the most certain of all.
    colours = [style.GREY if weak else style.colour(0) for weak in rows["low"].isna() | ~rows["enough"]]
    rows = rows.fillna({"low": 0, "high": 1 if metric.endswith("_rate") else np.inf})
    ax = forest(rows, "estimate", labels, colours, title=title, ax=ax)
    _label_axis(ax, metric, ", with its interval")
    ax.update_datalim([(0, 0)])
    ax.collections[-1].sticky_edges.x.append(0)
    ax.autoscale_view()
    return ax


def differences(
    comparison: pd.DataFrame, *, metric: str = "latency_mean", title: str = "", ax: Axes | None = None
) -> Axes:
    """One metric of ``compare``, a row per cohort. Left of zero the candidate is better.

    Args:
        comparison: The table that ``compare`` or ``fitting.gains`` returns.
        metric: The metric to draw. A row without a clear verdict is grey.
        title: The figure's title.
        ax: The axes to draw on. By default there is a new figure.

    Returns:
        The axes.
    """
    rows = comparison[comparison["metric"] == metric]
    labels = [
        f"{name} (n = {n:,})\n{v}"
        for name, v, n in zip(_slice_names(rows), rows["verdict"], rows["n"], strict=True)
    ]
    colours = [
        {"better": style.colour(0), "worse": style.colour(3)}.get(verdict, style.GREY)
        for verdict in rows["verdict"]
    ]
    ax = forest(rows, "difference", labels, colours, title=title, ax=ax)
    ax.axvline(0, color=style.ink(), linewidth=1)
    _label_axis(ax, metric, ":\ncandidate minus baseline")
    return ax


def calibration(table: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """A reliability diagram. On the diagonal, a score is the chance of an end.

    Args:
        table: The table that ``analysis.calibration`` returns.
        title: The figure's title.
        ax: The axes to draw on. By default there is a new figure.

    Returns:
        The axes.
    """
    ax = style.axis(ax, title, height=3.4)
    if table["score"].between(0, 1).all():
        ax.plot([0, 1], [0, 1], color=style.GREY, linestyle=":", label="a calibrated score")
    ax.vlines(table["score"], table["low"], table["high"], color=style.colour(0), alpha=0.5)
    for row, shade in zip(table.itertuples(), style.colours(), strict=False):
        ax.plot(row.score, row.end_rate, "o", color=shade, label=f"{row.ends:,} ends of {row.n:,}")
    ax.set(xlabel="Mean score in the bin", ylabel="Pauses that were ends", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(style.percent())
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False)
    return ax
