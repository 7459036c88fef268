"""The kinds of problem, each with its fix."""

import math
from dataclasses import dataclass

SILENT_CHANNEL = "silent channel"
CHANNEL_DIES = "channel dies"
NEVER_QUIET = "never quiet"
CUT_SHORT = "cut short"
AUDIO_MISSING = "audio missing"
LENGTHS_DIFFER = "lengths differ"
OUT_OF_STEP = "out of step"
TIME_INSERTED = "time inserted"
TIME_REMOVED = "time removed"
BOTH_ON_ONE = "both on one channel"
SWAPPED = "sides swapped"
COPY = "copy"

_STATE_OFFSET = "say how late in the calls table's caller_offset or agent_offset column"
FIXES = {
    SILENT_CHANNEL: "Check that the recorder takes both parties' tracks, or remove the call.",
    CHANNEL_DIES: "Export the call again. If the sound is still missing, check the recorder.",
    NEVER_QUIET: (
        "Record the party's own track, before music or background sound is mixed in, or add a label file "
        "with times and no text."
    ),
    CUT_SHORT: "Download or export the file again.",
    AUDIO_MISSING: "Download or export the file again.",
    LENGTHS_DIFFER: f"If one file starts late, {_STATE_OFFSET}. If they start together, put 0 there.",
    OUT_OF_STEP: f"If one track starts late, {_STATE_OFFSET}. Otherwise record both on one clock, in stereo.",
    TIME_INSERTED: "Record at the carrier, or with a recorder that keeps to the packets' own timestamps.",
    TIME_REMOVED: "Turn off the recorder's trimming of silence.",
    BOTH_ON_ONE: "Record each party alone on a channel, or add a label file that says who speaks when.",
    SWAPPED: "Give this call's caller, such as left or right, in the calls table's caller column.",
    COPY: "Delete the copy.",
}

Span = tuple[float, float]
WHOLE_CALL: tuple[Span, ...] = ((0.0, math.inf),)


@dataclass(frozen=True)
class Problem:
    """``finding`` is a sentence or two. Nothing in the ``unjudged`` stretches can be labelled."""

    call_id: str
    kind: str
    finding: str
    unjudged: tuple[Span, ...] = ()
    #: For a copy, the call that it is a copy of.
    original: str | None = None
    #: Too little to call the recording broken. It gets a note, and no row in ``Corpus.health``.
    slight: bool = False

    @property
    def detail(self) -> str:
        """What was found, and the fix."""
        return f"{self.finding} {FIXES[self.kind]}"
