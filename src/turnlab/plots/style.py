"""What all figures share. Colours, fonts and grids come from the theme, such as ``seaborn.set_theme``'s."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Bbox, ScaledTranslation
from matplotlib.typing import ColorType

#: For baselines, and for what is too uncertain to stress. It shows on a light theme and on a dark one.
GREY = "#8c8c8c"
#: Each row of a menu has its own marker, in every figure.
MARKERS = {
    "today": "o",
    "simplest": "p",
    "faster": "<",
    "balanced": "*",
    "safer": "v",
    "budget": "D",
    "guaranteed": "s",
}
#: Inches. Text of 9 points on a figure this wide can still be read on a phone.
WIDTH = 5.4

#: As in seaborn: the name of a palette, a list of colours, or a colour for each name.
Palette: TypeAlias = str | Sequence[ColorType] | Mapping[str, ColorType] | None


def colours(palette: Palette = None) -> Iterator[ColorType]:
    """A palette's colours, over and over. Those of the theme stand in for None and for a mapping."""
    if isinstance(palette, str):
        import seaborn  # It takes a second to import.

        return itertools.cycle(seaborn.color_palette(palette))
    if palette and not isinstance(palette, Mapping):
        return itertools.cycle(palette)
    return itertools.cycle(pyplot.rcParams["axes.prop_cycle"].by_key().get("color", [ink()]))


def colour(position: int) -> ColorType:
    """The theme's colour at this position. 0 is for results, 1 for holds, 2 for the agent, 3 for errors."""
    return next(itertools.islice(colours(), position, None))


def ink() -> ColorType:
    """The theme's colour of text."""
    return pyplot.rcParams["text.color"]


def paper() -> ColorType:
    """The theme's colour behind the data."""
    return pyplot.rcParams["axes.facecolor"]


def axis(ax: Axes | None, title: str, width: float = WIDTH, height: float = 4.0) -> Axes:
    """``ax``, or the axes of a new figure. An empty ``title`` leaves the one that it has."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    if title:
        ax.set_title(plain(title), wrap=True)
    return ax


def focus(ax: Axes, before: Bbox, corners: Sequence[tuple[float, float]]) -> None:
    """Show ``corners`` and the data from ``before``, whatever else has been drawn since.

    Fixed limits that start at zero would break a log scale. This leaves the axes to scale themselves.
    """
    ax.dataLim.set_points(np.array(before.get_points()))
    ax.update_datalim(corners)
    ax.autoscale_view()


def legend_below(ax: Axes) -> None:
    """A legend in two columns under the axes, where it covers nothing. It follows recoloured lines."""
    under_the_label = ax.transAxes + ScaledTranslation(-0.6, -0.42, ax.figure.dpi_scale_trans)
    drawn, _ = ax.get_legend_handles_labels()
    legend = ax.legend(
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=under_the_label,
        ncols=2,
        fontsize="small",
        frameon=False,
        labelspacing=0.35,
        columnspacing=1,
        handlelength=1.4,
    )
    for line, sample in zip(drawn, legend.legend_handles, strict=True):
        if isinstance(line, Line2D):
            ax.add_artist(SameColour(line, sample))


class SameColour(Artist):
    """Draws nothing, but gives ``follower`` the colour that ``line`` has whenever the figure is drawn."""

    zorder = -1

    def __init__(self, line: Line2D, follower: Any) -> None:
        super().__init__()
        self._line, self._follower = line, follower
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        self._follower.set_color(self._line.get_color())


def wrapped(text: str, width: int) -> str:
    """A label on as many lines as it needs."""
    return textwrap.fill(text, width, break_on_hyphens=False)


def plain(text: object, most: int = 140) -> str:
    r"""Text of yours, such as the name of a folder, made safe for a title, a tick or a legend.

    Matplotlib reads what lies between two dollar signs as a formula, and hides a legend's entry that starts
    with an underscore. The result is drawn as it was written, on one line of at most ``most`` characters.

    >>> print(plain("from $5 to $10"))
    from \$5 to \$10
    """
    line = " ".join(str(text).split())
    if len(line) > most:
        line = line[: most - 1] + "…"
    if line.startswith("_"):
        line = f" {line}"
    return line.replace("$", r"\$") if pyplot.rcParams["text.parse_math"] else line


def percent() -> PercentFormatter:
    return PercentFormatter(1)
