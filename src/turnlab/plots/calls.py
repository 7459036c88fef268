"""What a corpus looks like: its pauses, and the two timelines of a call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter
from matplotlib.typing import ColorType

from turnlab.audio.reader import Track, track_of
from turnlab.corpus.corpus import Corpus
from turnlab.plots import style

_ENVELOPE_STEPS = 560


def _label_colours() -> dict[str, ColorType]:
    return {"hold": style.colour(1), "end": style.colour(0), "ambiguous": style.GREY}


def pause_lengths(pauses: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """The lengths of holds, and the silence observed after ends, on a log scale."""
    ax = style.axis(ax, title, height=3.6)
    edges = np.geomspace(0.1, 10, 41)
    for label, colour in _label_colours().items():
        lengths = pauses["duration"][pauses["label"] == label].clip(edges[0], edges[-1])
        name = f"{label} ({len(lengths):,})"
        ax.hist(lengths, edges.tolist(), histtype="stepfilled", fc=(colour, 0.25), ec=colour, label=name)
    ax.set_xscale("log")
    ax.set_xticks([0.1, 0.2, 0.5, 1, 2, 5, 10], ["≤ 0.1", "0.2", "0.5", "1", "2", "5", "≥ 10"])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="Silence until someone spoke (s)", ylabel="Pauses")
    ax.legend()
    return ax


def timeline(
    corpus: Corpus,
    call_id: str,
    *,
    start: float = 0.0,
    end: float | None = None,
    marks: Mapping[str, float] | None = None,
    trace: pd.DataFrame | None = None,
    private: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Where each party makes sound, and below that who holds the turn and how each pause is labelled.

    ``marks`` names moments on the call's clock, and ``trace`` is a detector's. ``private`` leaves out
    the waveforms.
    """
    part = corpus.select([call_id])
    (call,) = part.calls.to_dict("records")
    end = (
        call["duration"] if end is None else min(end, max([call["duration"], *(marks or {}).values()]) + 0.2)
    )
    title = f"{call_id} (synthetic)" if corpus.synthetic else call_id
    is_new = ax is None
    ax, alarm = style.axis(ax, "", height=2.3), style.colour(3)
    if is_new:
        # The labels are always the same, and fitting the margins to them would double the time to draw.
        figure = ax.get_figure(root=True)
        assert figure is not None
        figure.set_layout_engine("none")
        ax.set_position((0.18, 0.2, 0.8, 0.58))
    ax.set_title(style.plain(title, 60), loc="left", fontsize=9, y=1.16)
    for speaker, row, colour in [("caller", 2, style.ink()), ("agent", 1, style.colour(2))]:
        spoken, turns = (table[table["speaker"] == speaker] for table in (part.segments, part.turns))
        ax.broken_barh(_spans(spoken), (row - 0.42, 0.84), color=colour, alpha=0.13, linewidth=0)
        if not private and (track := track_of(call, speaker)):
            height = 0.42 * _envelope(track, start, end)
            ax.fill_between(
                np.linspace(start, end, len(height)), row - height, row + height, color=colour, lw=0.2
            )
        ax.broken_barh(_spans(turns), (row * 0.4 - 0.69, 0.28), color=colour, alpha=0.75, linewidth=0)

    visible = part.pauses[
        (part.pauses["start"] < end) & (part.pauses["start"] + part.pauses["duration"] >= start)
    ]
    for label, colour in _label_colours().items():
        if len(own := visible[visible["label"] == label]):
            spans = list(zip(own["start"], own["duration"].clip(lower=(end - start) / 200), strict=True))
            ax.broken_barh(spans, (1.58, 0.84), color=colour, alpha=0.55, linewidth=0, label=label)
    overlaps = part.overlaps[part.overlaps["start"].between(start, end)].sort_values("start")
    # Sounds of one kind that are close together share a name, as two names would run into each other.
    crowded = overlaps.groupby("label")["start"].diff() < 0.3 * (end - start)
    for overlap in overlaps[~crowded].itertuples():
        # A name that would run off the right edge ends there instead.
        at, side = (end, "right") if end - overlap.start < 0.2 * (end - start) else (overlap.start, "left")
        ax.text(at, 2.45, str(overlap.label), fontsize=8, color=alarm, ha=side, va="bottom", clip_on=True)
    if trace is not None:
        own = trace[trace["call_id"] == call_id]
        ax.plot(own["time"], 1.58 + 0.84 * own["value"], color=style.colour(4), linewidth=1, label="detector")
    for (name, time), dashes in zip((marks or {}).items(), ["-", "--", ":", "-."] * 9, strict=False):
        ax.axvline(time, color=alarm, linestyle=dashes, label=style.plain(name))

    ax.set_yticks(
        [2, 1, 0.25, -0.15],
        ["caller's sound", "agent's sound", "caller's turn", "agent's turn"],
        fontsize=8.5,
    )
    ax.set(xlim=(start, end), ylim=(-0.4, 2.75), xlabel="Time in the call (s)")
    ax.grid(False, axis="y")
    if ax.get_legend_handles_labels()[0]:
        tight: dict[str, Any] = {
            "columnspacing": 0.8,
            "handlelength": 1,
            "handletextpad": 0.4,
            "borderpad": 0,
        }
        ax.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=5, fontsize=8.5, frameon=False, **tight)
    return ax


def _spans(table: pd.DataFrame) -> list[tuple[float, float]]:
    return list(zip(table["start"], table["end"] - table["start"], strict=True))


def _envelope(track: Track, start: float, end: float) -> np.ndarray:
    """Peaks from 0 to 1. The square root keeps quiet sounds visible."""
    samples = np.abs(track.read(start, end, 8000))
    if not len(samples):
        return np.zeros(_ENVELOPE_STEPS)
    peaks = np.maximum.reduceat(samples, np.arange(_ENVELOPE_STEPS) * len(samples) // _ENVELOPE_STEPS)
    return np.sqrt(peaks / max(peaks.max(), 0.05))
