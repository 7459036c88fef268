"""Figures of the public benchmarks. Each draws rows that ``turnlab.benchmarks`` has computed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes

from turnlab.benchmarks.results import IN_SAMPLE
from turnlab.plots import style, tradeoff
from turnlab.plots.estimates import forest
from turnlab.report import formatting

_BASELINES = ("silence", "majority")


def _colours(models: pd.Series) -> dict[str, str]:
    shades = iter(style.PALETTE * len(models))
    return {name: style.GREY if name in _BASELINES else next(shades) for name in models.unique()}


def _name(text: object) -> str:
    return style.plain(text, 40).lstrip("_")  # A legend drops labels that start with an underscore.


def _label_axis(axis: Any, row: Mapping[Any, Any]) -> None:
    better = "higher" if row["higher_is_better"] else "lower"
    unit = {"%": "", "/h": ", an hour"}.get(row["unit"], ", s")
    axis.set_label_text(f"{style.plain(row['figure'])}{unit} ({better} is better)")
    if row["unit"] == "%":
        axis.set_major_formatter(style.percent())


def estimates(rows: pd.DataFrame, *, by: str = "subset", title: str = "", ax: Axes | None = None) -> Axes:
    """One headline figure for each model and value of ``by``, with its counts and interval."""
    shown, colour_of = rows.to_dict("records"), _colours(rows["model"])
    labels = [f"{_name(r[by])}, {_name(r['model'])}, {r['measured']}: {formatting.brief(r)}" for r in shown]
    colours = [colour_of[row["model"]] for row in shown]
    in_sample = [row["measured"] == IN_SAMPLE for row in shown]
    ax = forest(rows, "estimate", labels, colours, hollow=in_sample, title=title, ax=ax)
    ax.set_xlim(left=min(0.0, rows["low"].min()))
    if shown:
        _label_axis(ax.xaxis, shown[0])
    return ax


def frontiers(
    frontier: pd.DataFrame, points: pd.DataFrame, *, title: str = "", ax: Axes | None = None
) -> Axes:
    """eot-bench's frontiers in one language, with rings on the four leaderboard points."""
    curves = {
        str(name): own.rename(columns={"mean_latency": "latency_mean"})
        for name, own in frontier.groupby("model", sort=False)
    }
    holds, ends = (frontier[column].max() for column in ("n_hold_spans", "n_eot_spans"))
    ax = tradeoff.frontier(curves, title=f"{title}: {holds:,} holds, {ends:,} ends, in sample", ax=ax)
    ax.plot(
        points["mean_latency"],
        points["cutoff_rate"],
        "o",
        mec=style.INK,
        mfc="none",
        label="leaderboard points",
    )
    ax.set_xlim(right=min(ax.get_xlim()[1], max(1.0, 1.5 * points["mean_latency"].max())))
    ax.set_ylim(top=max(ax.get_ylim()[1], 1.08 * points["cutoff_rate"].max()))
    ax.legend(loc="upper right", fontsize=8.5, framealpha=0.95)
    return ax


def heat_map(rows: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """One headline figure by model and subset. Darker is worse."""
    order = {"index": rows["model"].unique(), "columns": rows["subset"].unique()}
    text = [formatting.brief(row).replace(" (", "\n(") for row in rows.to_dict("records")]
    cells, notes = (
        rows.assign(text=text).pivot(index="model", columns="subset", values=values).reindex(**order)
        for values in ("estimate", "text")
    )
    width, height = max(style.WIDTH, 2.0 + 0.8 * cells.shape[1]), 1.2 + 0.5 * len(cells)
    ax = style.axis(ax, f"{rows['figure'].iloc[0]}, {rows['measured'].iloc[0]}: {title}", width, height)
    colours = seaborn.light_palette(style.ORANGE, as_cmap=True, reverse=bool(rows["higher_is_better"].any()))
    limits = {"vmin": 0.0, "vmax": np.nan_to_num(cells.to_numpy(dtype=float)).max() or 1.0}
    words = {"annot": notes.fillna(""), "fmt": "", "annot_kws": {"size": 8, "color": style.INK}}
    seaborn.heatmap(cells.astype(float), cmap=colours, cbar=False, linewidths=1, ax=ax, **words, **limits)
    for row, column in np.argwhere(cells.isna().to_numpy()):
        ax.text(
            column + 0.5, row + 0.5, notes.fillna("unrun").iat[row, column], ha="center", va="center", size=7
        )
    ax.set_xticks(np.arange(cells.shape[1]) + 0.5, map(_name, cells.columns), rotation=0)
    ax.set_yticks(np.arange(len(cells)) + 0.5, map(_name, cells.index), rotation=0)
    ax.set(xlabel="", ylabel="")
    ax.grid(False)
    return ax


def points(
    rows: pd.DataFrame,
    x: str,
    y: str,
    *,
    sweep: pd.DataFrame | None = None,
    budget: float | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Each model as a point with its intervals, on two headline figures. Points are never joined.

    ``sweep`` adds TurnBench's rows as a dot for each threshold, and ``budget`` a limit on ``x``.
    """
    ax, colours = style.axis(ax, title, height=5.2), _colours(rows["model"])
    if sweep is not None and len(sweep):
        for name, own in sweep.groupby("model", sort=False):
            ax.plot(own["fp_rate"], own["recall"], ".", color=colours.get(name), alpha=0.3, ms=4)
    across, up = (rows[rows["figure"] == figure].to_dict("records") for figure in (x, y))
    for one, other in zip(across, up, strict=True):
        colour = colours[one["model"]]
        ax.hlines(other["estimate"], one["low"], one["high"], color=colour, alpha=0.6, linewidth=1)
        ax.vlines(one["estimate"], other["low"], other["high"], color=colour, alpha=0.6, linewidth=1)
        label = (
            f"{_name(one['model'])}, {one['measured']}: {formatting.brief(other)} at {formatting.brief(one)}"
        )
        look = {"ms": 11, "mfc": "none"} if one["measured"] == IN_SAMPLE else {"ms": 7}
        ax.plot(one["estimate"], other["estimate"], "o", color=colour, label=label, clip_on=False, **look)
    if budget is not None:
        ax.axvline(budget, color=style.RED, linestyle=":", label=f"budget: {100 * budget:g}%")
    for axis, drawn in ((ax.xaxis, across), (ax.yaxis, up)):
        if drawn:
            _label_axis(axis, drawn[0])
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(loc="upper left", bbox_to_anchor=(0, -0.14), fontsize=8.5, frameon=False)
    return ax


def confusion(counts: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """One model's confusion matrix, shaded by the share of each row."""
    order = {"index": counts["state"].unique(), "columns": counts["predicted"].unique()}
    cells = counts.pivot(index="state", columns="predicted", values="count").reindex(**order)
    totals = cells.sum(axis=1)
    ax = style.axis(ax, title, height=1.3 + 0.45 * len(cells))
    shares = cells.div(totals.clip(lower=1), axis=0)
    seaborn.heatmap(
        shares, annot=cells, fmt=",", cmap="Blues", vmin=0, vmax=1, cbar=False, linewidths=1, ax=ax
    )
    ax.set_yticks(
        np.arange(len(cells)) + 0.5, [f"{state} ({total:,})" for state, total in totals.items()], rotation=0
    )
    ax.set(xlabel="Predicted", ylabel="Gold")
    ax.grid(False)
    return ax
