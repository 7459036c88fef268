"""Estimates with their intervals."""

import pandas as pd
from matplotlib.axes import Axes

from turnlab._base.wording import counted, title_of
from turnlab.plots import style

MOST_ROWS = 40


def _forest(
    rows: pd.DataFrame, value: str, labels: list[str], colours: list[str], title: str, ax: Axes | None
) -> Axes:
    if len(rows) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(rows)})"
    rows, labels, colours = rows[:MOST_ROWS], labels[:MOST_ROWS], colours[:MOST_ROWS]
    ax = style.axis(ax, title, height=1.2 + 0.27 * len(rows))
    places = range(len(rows))
    ax.hlines(places, rows["low"], rows["high"], colors=colours)
    ax.scatter(rows[value], places, c=colours, zorder=3, clip_on=False)
    ax.set_yticks(places, labels, fontsize=9)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    if rows["metric"].str.endswith("_rate").all():
        ax.xaxis.set_major_formatter(style.percent())
    return ax


def _slice_names(rows: pd.DataFrame) -> list[str]:
    """The values of the columns that stand before ``metric``."""
    keys = rows.iloc[:, : rows.columns.get_loc("metric")]
    return [style.plain(", ".join(map(str, values)), 45) or "all" for values in keys.to_numpy()]


def _axis_label(metric: str) -> str:
    return title_of(metric).capitalize() + ("" if metric.endswith("_rate") else " (s)")


def slices(
    summary: pd.DataFrame, *, metric: str = "cutoff_rate", title: str = "", ax: Axes | None = None
) -> Axes:
    """One metric of ``summarize(outcomes, by=...)``, a row per slice, with counts and intervals."""
    rows = summary[(summary["metric"] == metric) & (summary["n"] > 0)]
    labels = [
        f"{name}  ({'' if pd.isna(count) else f'{count:,} of '}{counted(n, per)})"
        for name, count, n, per in zip(_slice_names(rows), rows["count"], rows["n"], rows["per"], strict=True)
    ]
    ax = _forest(rows, "estimate", labels, [style.BLUE] * len(rows), title, ax)
    ax.set_xlabel(f"{_axis_label(metric)}, with its interval")
    ax.set_xlim(left=min(0, rows["low"].min()))
    return ax


def differences(
    comparison: pd.DataFrame, *, metric: str = "latency_mean", title: str = "", ax: Axes | None = None
) -> Axes:
    """One metric of ``compare``, a row per cohort. Left of zero the candidate is better."""
    rows = comparison[comparison["metric"] == metric]
    labels = [
        f"{name}: {v} (n = {n:,})"
        for name, v, n in zip(_slice_names(rows), rows["verdict"], rows["n"], strict=True)
    ]
    colours = [
        {"better": style.BLUE, "worse": style.RED}.get(verdict, style.GREY) for verdict in rows["verdict"]
    ]
    ax = _forest(rows, "difference", labels, colours, title, ax)
    ax.axvline(0, color=style.INK, linewidth=1)
    ax.set_xlabel(f"{_axis_label(metric)}: candidate minus baseline")
    return ax


def calibration(table: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """The result of ``analysis.calibration``. On the diagonal, a score is the chance of an end."""
    ax = style.axis(ax, title, width=7.0)
    if table["score"].between(0, 1).all():
        ax.plot([0, 1], [0, 1], color=style.GREY, linestyle=":", label="a calibrated score")
    ax.vlines(table["score"], table["low"], table["high"], color=style.BLUE, alpha=0.5)
    for row, shade in zip(table.itertuples(), style.PALETTE * len(table), strict=False):
        ax.plot(row.score, row.end_rate, "o", color=shade, label=f"{row.ends:,} ends of {row.n:,}")
    ax.set(xlabel="Mean score in the bin", ylabel="Pauses that were ends", ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(style.percent())
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8.5, frameon=False)
    return ax
