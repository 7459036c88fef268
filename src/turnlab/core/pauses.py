"""The table of pauses, which everything in the core reads. It has a row for each silence of a caller.

==============  ==========================================================================================
``pause_id``    Names the pause. No two rows share one.
``group``       The caller, or the call if callers are unknown. Intervals resample whole groups.
``duration``    Seconds until the caller or the other party spoke.
``label``       "hold" if the caller went on, "end" if the turn was over, and otherwise "ambiguous".
==============  ==========================================================================================

These columns are optional, and any others are carried along so that results can be sliced by them.

==============  ==========================================================================================
``turn_id``     The caller's turn that the pause is in. Rates per turn need it.
``min_hold``    Shorter silences were not recorded, so no shorter wait can be judged. By default 0.2 s.
``bot_start``   Seconds into the pause at which a recorded bot began to speak. See ``hidden_holds``.
``earliest``    For an end, seconds into the pause before which an answer is premature. By default 0.
``latest``      For an end, seconds into the pause after which an answer is missed. By default no limit.
==============  ==========================================================================================
"""

import numpy as np
import pandas as pd

from turnlab._base import checks

PAUSE_LABELS = ("hold", "end", "ambiguous")
#: Seconds. A shorter silence is not recorded as a pause, unless the table has its own ``min_hold``.
MIN_HOLD = 0.2
#: Seconds. The same speaker resuming later than this may be starting a new turn.
LONGEST_HOLD = 5.0
#: Seconds. A reply that starts at most this long before the caller stops is an eager answer to that end.
HANDOVER = 1.0


def check_pauses(pauses: pd.DataFrame, name: str = "pauses") -> None:
    """Raise a ``TurnlabError`` that names the rows, unless the table is as this module describes."""
    checks.require_columns(pauses, name, ["pause_id", "group", "duration", "label"])
    checks.require_unique(pauses, "pause_id", name)
    checks.require_filled(pauses, "group", name, "pause_id")
    checks.require_among(pauses, "label", PAUSE_LABELS, name, "pause_id")
    duration = checks.numbers(pauses, "duration", name, "pause_id")
    checks.refuse_rows(pauses, duration < 0, name, "negative duration", ["pause_id", "duration"])
    window = {
        column: checks.numbers(pauses, column, name, "pause_id", optional=True)
        for column in ("earliest", "latest")
        if column in pauses
    }
    if "latest" in window:
        backwards = window["latest"] < np.nan_to_num(window.get("earliest", 0.0))
        checks.refuse_rows(pauses, backwards, name, "latest is before earliest", ["pause_id", *window])


def holds_and_ends(pauses: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: the rows that are holds, and those that are ends."""
    label = pauses["label"]
    return (label == "hold").to_numpy(dtype=bool), (label == "end").to_numpy(dtype=bool)


def min_hold_of(pauses: pd.DataFrame) -> float:
    """The shortest wait that these pauses can judge. In tables that were joined, the largest limit counts.

    >>> min_hold_of(pd.DataFrame({"min_hold": [0.2, 0.6]})), min_hold_of(pd.DataFrame({"duration": [1.0]}))
    (0.6, 0.2)
    """
    if "min_hold" not in pauses or pauses.empty:
        return MIN_HOLD
    limits = checks.numbers(pauses, "min_hold", "pauses", "pause_id", optional=True)
    return float(np.nan_to_num(limits, nan=MIN_HOLD).max())
