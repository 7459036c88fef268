"""The look that all figures share, applied without touching the user's own settings."""

import textwrap
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation

#: seaborn's "colorblind" palette. Importing seaborn for it would load scipy.stats, which takes a second.
PALETTE = [
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
]
BLUE, ORANGE, GREEN, RED = PALETTE[:4]
GREY, INK = "#8c8c8c", "#222222"
LABEL_COLOURS = {"hold": ORANGE, "end": BLUE, "ambiguous": GREY}
#: Each row of a menu has its own marker, in every figure.
MARKERS = {
    "today": "o",
    "default": "o",
    "faster": "<",
    "balanced": "*",
    "safer": "v",
    "budget": "D",
    "guaranteed": "s",
}
#: Inches. Text of 9 points on a figure this wide can still be read on a phone.
WIDTH = 5.4
_LOOK: dict[Any, Any] = {
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": "#cccccc",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8e8e8",
    "xtick.bottom": False,
    "ytick.left": False,
}


def axis(ax: Axes | None, title: str, width: float = WIDTH, height: float = 4.0) -> Axes:
    if ax is None:
        with pyplot.rc_context(_LOOK):
            _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.grid(True, color=_LOOK["grid.color"])
    ax.set_title(plain(title), loc="left", fontsize=10, wrap=True)
    return ax


def legend_below(ax: Axes) -> None:
    """A legend in two columns under the axis's label, where it covers nothing."""
    under_the_label = ax.transAxes + ScaledTranslation(-0.6, -0.42, ax.figure.dpi_scale_trans)
    ax.legend(
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=under_the_label,
        ncols=2,
        fontsize=8,
        frameon=False,
        labelspacing=0.35,
        columnspacing=1,
        handlelength=1.4,
    )


def wrapped(text: str, width: int) -> str:
    """A label on as many lines as it needs."""
    return textwrap.fill(text, width, break_on_hyphens=False)


def plain(text: object, most: int = 140) -> str:
    """Users' text, kept from being read as a formula or from crowding out the figure."""
    line = " ".join(str(text).split())
    line = line if len(line) <= most else line[: most - 1] + "…"
    return line.replace("$", r"\$") if pyplot.rcParams["text.parse_math"] else line


def percent() -> PercentFormatter:
    return PercentFormatter(1)
