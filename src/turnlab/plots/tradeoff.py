"""Latency against cutoffs."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.transforms import Bbox, TransformedBbox

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.grid import thin
from turnlab.plots import style

#: People answer each other within about this long (Stivers et al., 2009).
HUMAN_GAP = 0.3
_LABEL_WIDTH = 42
#: The most rows and columns of a heat map.
_MOST_CELLS = 9


def frontier(
    curves: Mapping[str, pd.DataFrame],
    *,
    bands: Mapping[str, pd.DataFrame] | None = None,
    points: pd.DataFrame | None = None,
    menu: pd.DataFrame | None = None,
    budget: float | None = None,
    observed_until: float | None = None,
    palette: style.Palette = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A staircase through the measured points of each frontier.

    Args:
        curves: Each detector's ``Sweep.frontier``, by name.
        bands: Their ``Sweep.band``, to shade.
        points: Rows of ``point`` (a name), ``latency_mean``, ``cutoffs`` and ``holds``, to mark with counts.
        menu: The result of ``analysis.menu``. Its options are marked, and it sets the next two.
        budget: A budget on cutoffs per hold, drawn as a line.
        observed_until: When a recorded bot began to speak. Longer waits are shaded as never observed.
        palette: The lines' colours: a seaborn palette's name, a list, or a colour by name. By default the
            theme's. A line can also be recoloured afterwards, and its band and the legend follow.
        title: Of the figure.
        ax: Where to draw. By default a new figure.

    Returns:
        The axis.
    """
    marked = [] if points is None else points.dropna(subset="latency_mean").to_dict("records")
    if menu is not None:
        marked = _options(menu) + marked
        first = menu.iloc[0]
        observed_until = None if pd.isna(first["observed_until"]) else first["observed_until"]
        if first["budget_metric"] == "cutoff_rate" and first["budget_given"]:
            budget = first["budget"]
    legend_rows = (len(curves) + len(marked) + 3) // 2
    ax = style.axis(ax, title, height=3.2 + 0.18 * legend_rows)
    before, colours = ax.dataLim.frozen(), style.colours(palette)
    for name, curve in curves.items():
        # Silence is drawn wide, so that it shows under a detector that runs along it.
        colour, width = ((style.GREY, 0.6), 4) if name == "silence" else (next(colours), 1.5)
        if isinstance(palette, Mapping):
            colour = palette.get(name, colour)
        label = "silence alone" if name == "silence" else style.plain(name, 36)
        if name != "silence" and "silence" in curves and _steps(curve) == _steps(curves["silence"]):
            label = style.wrapped(f"{label} (same line as silence)", _LABEL_WIDTH)
        marker = "." if len(curve) < 80 else ""
        x, y = np.reshape(_steps(curve), (-1, 2)).T
        (line,) = ax.step(x, y, where="post", color=colour, lw=width, marker=marker, ms=5, label=label)
        line.sticky_edges.x.append(0)
        line.sticky_edges.y.append(0)
        if bands and name in bands:
            band = bands[name]
            low, high = (band[edge].clip(upper=1e3) for edge in ("low", "high"))
            shade = ax.fill_betweenx(
                band["cutoff_rate"], low, high, step="post", color=colour, alpha=0.15, linewidth=0
            )
            ax.add_artist(style.SameColour(line, shade))
    ax.axvspan(0, HUMAN_GAP, color=style.colour(2), alpha=0.07, linewidth=0, label="people's usual gap")
    if budget is not None:
        ax.axhline(budget, color=style.colour(3), linestyle=":", label=f"budget: {100 * budget:g}% cutoffs")

    spare = itertools.cycle("PX^hp")
    for row in marked:
        _mark(ax, row, row.get("marker") or next(spare))
    if hidden := [row for row in marked if "extrapolated" in row]:
        waits, rates = ([row[key] for row in hidden] for key in ("latency_mean", "extrapolated"))
        ax.vlines(waits, [row["cutoffs"] / row["holds"] for row in hidden], rates, style.ink(), ":", lw=1)
        ax.plot(waits, rates, "_", color=style.ink(), label="with hidden holds (estimated)")

    # Far tails say little, so the view ends soon after each curve is within a small cutoff rate.
    tails = [
        c["latency_mean"][c["cutoff_rate"] <= max(c["cutoff_rate"].min(), 0.01)].min()
        for c in curves.values()
    ]
    right = max([1.0, *tails, *(row["latency_mean"] for row in marked)])
    if observed_until is not None and observed_until < 1.08 * right:
        label = "never observed: the bot had begun"
        ax.axvspan(
            observed_until, 1e3, fill=False, hatch="///", color=style.GREY, alpha=0.3, lw=0, label=label
        )
    top = max([0.5, *(row["cutoffs"] / row["holds"] for row in marked)])
    top = max([top, *(row.get("extrapolated", 0) for row in marked)])
    top = max(top, *(c["cutoff_rate"].median() for c in curves.values()))
    style.focus(ax, before, [(0, 0), (1.03 * right, min(1.1 * top, 1.0))])
    ax.set(xlabel="Mean wait after the caller has finished (s)", ylabel="Holds (mid-turn pauses) cut off")
    ax.yaxis.set_major_formatter(style.percent())
    style.legend_below(ax)
    return ax


def _steps(curve: pd.DataFrame) -> list[tuple[float, float]]:
    return sorted(zip(curve["latency_mean"], curve["cutoff_rate"], strict=True))


def _options(menu: pd.DataFrame) -> list[dict[str, Any]]:
    """A point for each distinct setting of a menu, the recommended one first."""
    points: dict[object, dict[str, Any]] = {}
    for option, row in menu.sort_values("recommended", ascending=False, kind="stable").iterrows():
        point = {
            "point": f"{option} (recommended)" if row["recommended"] else option,
            "marker": style.MARKERS[str(option)],
            "recommended": row["recommended"],
            "latency_mean": row["latency_mean"],
            "cutoffs": row["holds_cut"],
            "holds": row["holds"],
        }
        if row.get("hidden_count", 0) > 0 and row["budget_metric"] != "cutoff_turn_rate":
            point["extrapolated"] = row["cutoff_rate"]
        points.setdefault((row["detector"], row["policy"]), point)
    return list(points.values())


def _mark(ax: Axes, row: Mapping[Any, Any], shape: str) -> None:
    wait, rate = row["latency_mean"], row["cutoffs"] / row["holds"]
    counts = f"{row['cutoffs']:,.0f} of {row['holds']:,.0f}".replace(" ", "\N{NO-BREAK SPACE}")
    label = f"{style.plain(row['point'], 45)}: {wait:.2f}\N{NO-BREAK SPACE}s, {counts}"
    size, fill = 12 if shape == "*" else 7, style.ink() if row.get("recommended") else style.paper()
    label = style.wrapped(label, _LABEL_WIDTH)
    (marker,) = ax.plot(wait, rate, shape, ms=size, mec=style.ink(), mfc=fill, label=label, zorder=3)
    # A marker on the edge is drawn whole, and one that a zoom leaves out is not drawn.
    marker.set_clip_box(TransformedBbox(Bbox.unit().padded(0.04), ax.transAxes))
    marker.set_in_layout(False)


def heat_map(
    table: pd.DataFrame,
    *,
    value: str = "cutoff_rate",
    cmap: str | Colormap | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A sweep's results by delay and threshold, at one timeout.

    Args:
        table: Rows of ``Sweep.table`` that share a timeout. Of more than nine delays or thresholds, nine are
            drawn, and the axis says so.
        value: "cutoff_rate" or "latency_mean".
        cmap: A colour map. By default it runs from white to a colour of the theme.
        title: Added to the figure's title, which says what is counted.
        ax: Where to draw. By default a new figure.

    Returns:
        The axes.
    """
    checks.require_choice(value, "value", ("cutoff_rate", "latency_mean"))
    if table["timeout"].nunique() != 1:
        raise TurnlabError("A heat map shows one timeout. Sweep with timeouts=[seconds].")
    names = {"threshold": "Threshold: the score must be above it", "delay": "Delay (s)"}
    for column in names:
        levels = np.unique(table[column])
        if len(levels) > _MOST_CELLS:
            table = table[table[column].isin(thin(levels, _MOST_CELLS))]
            names[column] += f" ({_MOST_CELLS} of {len(levels):,} values)"
    cells, first = table.pivot(index="delay", columns="threshold", values=value), table.iloc[0]
    if value == "cutoff_rate":
        counts = table.pivot(index="delay", columns="threshold", values="cutoffs")
        notes = cells.map("{:.0%}\n".format) + counts.map("({:,})".format)
        heading, darkest = f"Cutoffs among {first['holds']:,.0f} holds", style.colour(1)
    else:
        notes = cells.map("{:.2f}".format)
        heading, darkest = f"Mean wait (s) after {first['ends']:,.0f} ends", style.colour(0)
    heading += f", timeout {first['timeout']:g} s"
    ax = style.axis(ax, f"{heading}: {title}" if title else heading, height=1.3 + 0.33 * len(cells))
    cmap = cmap or LinearSegmentedColormap.from_list(value, ["white", darkest])
    mesh = ax.pcolormesh(cells, cmap=cmap, vmin=0, ec=style.paper(), lw=1)
    brightness = mesh.to_rgba(cells.to_numpy())[..., :3] @ [0.3, 0.59, 0.11]
    for (row, column), note in np.ndenumerate(notes.to_numpy()):
        colour = "white" if brightness[row, column] < 0.5 else "black"
        ax.text(column + 0.5, row + 0.5, note, c=colour, size=8.5, ha="center", va="center", in_layout=False)
    ax.set_xticks(np.arange(cells.shape[1]) + 0.5, [f"{level:.3g}" for level in cells.columns])
    ax.set_yticks(np.arange(len(cells)) + 0.5, [f"{delay:g}" for delay in cells.index])
    ax.set(xlabel=names["threshold"], ylabel=names["delay"])
    ax.grid(False)
    return ax
