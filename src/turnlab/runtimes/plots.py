"""Barge-in: the time until the agent stops, against false interruptions."""

import itertools

import pandas as pd
from matplotlib.axes import Axes

from turnlab.plots import style


def barge_in(
    table: pd.DataFrame,
    frontier: pd.DataFrame,
    *,
    menu: pd.DataFrame,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Every setting of a barge-in sweep, and a staircase through its frontier.

    Args:
        table: The sweep's ``table``.
        frontier: Its ``frontier()``.
        menu: The sweep's ``menu``. Its rows are marked, and so is a budget that the user gave.
        title: Of the figure.
        ax: Where to draw. By default a new figure.

    Returns:
        The axis.
    """
    budget = menu.attrs["budget"] if menu.attrs["budget_given"] else None
    marked = menu.sort_values("recommended", ascending=False, kind="stable").drop_duplicates("policy")
    ax = style.axis(ax, title, height=4.6)
    x, y = "stop_time_mean", "false_interruption_rate"
    misses = table["missed"] > 0
    for rows, shape, label in ((~misses, "o", "misses no interruption"), (misses, "x", "misses some")):
        if rows.any():
            label = f"a setting that {label}"
            ax.plot(
                table[x][rows],
                table[y][rows],
                shape,
                ms=4,
                color=style.GREY,
                alpha=0.55,
                label=label,
                clip_on=False,
            )
    ordered = frontier.sort_values(x)
    ax.step(ordered[x], ordered[y], where="post", color=style.BLUE, label="the best of them")
    if budget is not None:
        ax.axhline(
            budget, color=style.RED, linestyle=":", label=f"budget: {100 * budget:g}% of the agent's turns"
        )
    for (option, row), shape in zip(marked.iterrows(), itertools.cycle("*osD^v")):
        name = f"{option} (recommended)" if row["recommended"] else option
        label = (
            f"{style.plain(name, 45)}: {row[x]:.2f} s over {row['interruptions']:,} interruptions, "
            f"{row['false_interruptions']:,} of {row['agent_turns']:,} turns"
        )
        label = style.wrapped(label, 72)
        size, fill = (15, style.INK) if shape == "*" else (8, "white")
        ax.plot(row[x], row[y], shape, ms=size, mec=style.INK, mfc=fill, label=label, clip_on=False)
    ax.set(
        xlim=(0, 1.05 * max(1.0, table[x].max())),
        ylim=(0, min(1.02, 1.15 * max(budget or 0.1, table[y].max()))),
    )
    ax.set(xlabel="Mean time from a real interruption until the agent stops (s)")
    ax.set(ylabel="Agent turns falsely interrupted")
    ax.yaxis.set_major_formatter(style.percent())
    ax.legend(loc="upper left", bbox_to_anchor=(-0.14, -0.2), fontsize=8.5, frameon=False, labelspacing=0.35)
    return ax
