"""A deployed agent beside the frontier, and its delays."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from turnlab._base.wording import counted
from turnlab.plots import style, tradeoff
from turnlab.production.deployment import DELAYS


def deployed(
    curves: Mapping[str, pd.DataFrame],
    point: pd.DataFrame,
    summary: pd.DataFrame,
    delays: pd.DataFrame,
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """The frontiers, a star where the agent decides with its intervals, and a ring where it is heard.

    Args:
        curves: For each detector's name, its frontier.
        point: The agent's row of ``analysis.points``.
        summary: The deployment's ``summary()``.
        delays: The deployment's ``delays()``.
        title: The figure's title.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.
    """
    ax = tradeoff.frontier(curves, points=point, title=title, ax=ax)
    rate, wait = (summary.set_index("metric").loc[metric] for metric in ("cutoff_rate", "latency_mean"))
    ax.vlines(wait["estimate"], rate["low"], rate["high"], color=style.INK, linewidth=1)
    ax.hlines(rate["estimate"], wait["low"], wait["high"], color=style.INK, linewidth=1)
    means = delays[delays["metric"] == "latency_mean"].set_index("delay")
    measured = [DELAYS[key] for key in ("audible_delay", "response_delay") if DELAYS[key] in means.index]
    if measured:
        name = measured[0]
        heard = means.loc[name]
        label = f"{name}: {heard['estimate']:.2f} s, {counted(heard['n'], 'end')}"
        ax.hlines(rate["estimate"], wait["estimate"], heard["estimate"], color=style.INK, linestyle=":", lw=1)
        ax.plot(
            heard["estimate"],
            rate["estimate"],
            "o",
            ms=9,
            mec=style.INK,
            mfc="white",
            label=label,
            clip_on=False,
        )
        ax.set_xlim(right=max(ax.get_xlim()[1], 1.08 * heard["estimate"]))
    ax.legend(loc="upper center", bbox_to_anchor=(0.45, -0.2), ncols=2, fontsize=8.5, frameon=False)
    return ax


def delays(outcomes: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """How many ends were decided, and how many answered aloud, within each wait.

    Args:
        outcomes: A deployment's outcomes.
        title: The figure's title.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.
    """
    ax = style.axis(ax, title, height=3.8)
    ends = outcomes[outcomes["label"] == "end"]
    lines = {"latency": style.BLUE, "response_delay": style.GREY, "audible_delay": style.ORANGE}
    for column, colour in lines.items():
        if len(known := ends[column].dropna()):
            ax.ecdf(known, color=colour, label=f"{DELAYS[column]} ({counted(len(known), 'end')})")
    ax.set(xlabel="Time after the caller has finished (s)", ylabel="Ends within this time", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(style.percent())
    ax.legend(loc="lower right", fontsize=8.5)
    return ax
