"""What the caller hears: delays, cutoffs, and a stretch of a conversation log."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from turnlab.plots import style
from turnlab.plots.tradeoff import HUMAN_GAP

_LEVELS = {
    "off": ("no speculation", style.RED),
    "thinking": ("the model starts early", style.BLUE),
    "synthesis": ("the model and the synthesiser start early", style.GREEN),
}
_HUMAN: dict[str, Any] = {
    "color": style.GREEN,
    "alpha": 0.07,
    "linewidth": 0,
    "label": "people's usual gap (reference only)",
}
_STAGES = ("transcription", "thinking", "synthesis")
_CALLER, _AGENT = "caller, as detected", "agent audible"
_LANES = (_CALLER, *_STAGES, _AGENT)


def _wide(curves: pd.DataFrame, level: str) -> pd.DataFrame:
    """A row for each setting, from the quickest on, with a column for each statistic and metric."""
    rows = curves[curves["speculation"] == level]
    wide = rows.pivot(index="setting", columns="metric", values=["estimate", "low", "high", "count", "n"])
    return wide.astype("Float64").astype(float).sort_values(("estimate", "endpointing_delay_mean"))


def delays(curves: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Audible delay against endpointing delay, a point for each setting.

    Args:
        curves: The ``curves`` of a ``study``.
        title: The figure's title.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.
    """
    ax = style.axis(ax, title)
    for (level, (label, colour)), size in zip(_LEVELS.items(), (9, 6.5, 4), strict=True):
        wide = _wide(curves, level)
        x, y = (wide["estimate", f"{name}_delay_mean"] for name in ("endpointing", "audible"))
        ax.plot(x, y, "o-", color=colour, markersize=size, label=label)
        ax.vlines(x, wide["low", "audible_delay_mean"], wide["high", "audible_delay_mean"], color=colour)
    ax.axline((0, 0), slope=1, color=style.GREY, linestyle=":", label="if the reply took no time")
    ax.axhspan(0, HUMAN_GAP, **_HUMAN)
    ends = wide["n", "audible_delay_mean"].iloc[0]
    ax.set(
        xlabel=f"Endpointing delay: mean wait until the decision (s), over {ends:,.0f} ends", xlim=(0, None)
    )
    ax.set(ylabel="Audible delay: until the first sound (s)", ylim=(0, None))
    ax.legend(loc="upper left", fontsize=8.5, framealpha=0.95)
    return ax


def cutoffs(curves: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Cutoffs against delay for each setting: as it was decided, and as the caller heard it.

    Args:
        curves: The ``curves`` of a ``study``.
        title: The figure's title.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.
    """
    ax = style.axis(ax, title, height=5.0)
    chosen = curves[curves["chosen"]].iloc[0]
    wide = _wide(curves, chosen["speculation"])
    views = {
        "decided": ("endpointing_delay_mean", "cutoff_rate", style.GREY),
        "heard": ("audible_delay_mean", "heard_cutoff_rate", style.BLUE),
    }
    marks = ", marked with " + ", ".join(re.findall(r"(\w+)=", chosen["setting"]))
    ends = [[wide["estimate", view[axis]] for view in views.values()] for axis in (0, 1)]
    ax.plot(*ends, color=style.GREY, linewidth=0.6, linestyle="--")
    for name, (delay, rate, colour) in views.items():
        x, y = wide["estimate", delay], wide["estimate", rate]
        label = f"as decided{marks}" if name == "decided" else "as heard"
        ax.plot(x, y, "o", color=colour, label=label, clip_on=False)
        ax.vlines(x, wide["low", rate], wide["high", rate], color=colour, alpha=0.5)
        own = wide.loc[chosen["setting"]]
        label = f"your setting as {name}: {own['count', rate]:,.0f} of {own['n', rate]:,.0f} holds"
        point = own["estimate", delay], own["estimate", rate]
        ax.plot(*point, "*", markersize=15, color=colour, mec=style.INK, label=label, clip_on=False)
    places = wide["estimate"][list(views["decided"][:2])].drop_duplicates()
    for setting, (delay, rate) in places.iterrows():
        ax.annotate(
            style.plain(re.sub(r"\w+=", "", setting), 20),
            (delay, rate),
            (8, 4),
            textcoords="offset points",
            fontsize=8.5,
        )
    ax.axvspan(0, HUMAN_GAP, **_HUMAN)
    ax.set(xlabel="Mean wait after the caller has finished (s)", ylabel="Mid-turn pauses cut off")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.yaxis.set_major_formatter(style.percent())
    ax.legend(loc="upper right", fontsize=8.5, framealpha=0.95)
    return ax


def lanes(
    events: pd.DataFrame, start: float, duration: float, *, title: str = "", ax: Axes | None = None
) -> Axes:
    """One call's conversation log around a hold. Work that nobody heard is grey."""
    ax = style.axis(ax, title, height=2.7)
    before, end = 0.5, start + duration + 1.2
    ax.axvspan(0, duration, color=style.INK, alpha=0.06, linewidth=0)
    played = set(events.loc[events["kind"] == "audio_start", "generation"].dropna())
    for lane, began, ended, generation in _spans(events, end):
        if began <= end and ended >= start - before:
            colour = {_CALLER: style.ORANGE, _AGENT: style.BLUE}.get(lane)
            colour = colour or (style.GREEN if generation in played else style.GREY)
            ax.barh(_LANES.index(lane), ended - began, 0.6, began - start, color=colour, edgecolor=colour)
    commits = events.loc[(events["kind"] == "commit") & events["time"].between(start, end), "time"] - start
    for time in commits:
        ax.axvline(time, color=style.RED, linewidth=1)
        ax.annotate("commit", (time, -0.45), (3, 0), textcoords="offset points", color=style.RED, fontsize=8)
    ax.set_yticks(range(len(_LANES)), _LANES)
    ax.set(xlim=(-before, end - start), ylim=(len(_LANES) - 0.5, -0.9))
    ax.set_xlabel("Seconds into the hold. The caller is really silent only in the shaded part.")
    ax.grid(False, axis="y")
    return ax


def _spans(events: pd.DataFrame, end: float) -> Iterator[tuple[str, float, float, object]]:
    """The caller's bar runs from the decision that they speak to the one that they have fallen silent."""
    running: dict[tuple[str, object], float] = {}
    for time, kind, generation, cause in events[["time", "kind", "generation", "cause"]].to_numpy():
        if cause in _STAGES:
            lane = cause
        elif kind.startswith("audio"):
            lane = _AGENT
        else:
            lane = _CALLER
        key = lane, generation if lane in _STAGES else None
        if kind in ("listen", "audio_start", "request", "speculate"):
            running.setdefault(key, time)
        elif key in running and (lane != _CALLER or kind in ("speech_end", "commit", "dropped", "hangup")):
            yield lane, running.pop(key), time, generation
    yield from ((lane, began, end, generation) for (lane, generation), began in running.items())
