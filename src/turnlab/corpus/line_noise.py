"""Telling a bot's channel from a caller's by the silence on it.

A bot's voice is recorded as it is synthesised, with digital silence between its phrases. A caller's comes
through a microphone or a line, which is never that quiet unless a noise gate has been at work.
"""

import math
from collections.abc import Sequence

import numpy as np

#: In dB below full scale: a line's noise is above the first, and digital silence below the second.
LINE_NOISE, DIGITAL_SILENCE = -80.0, -90.0


def has_line_noise(envelope: np.ndarray) -> bool:
    return _floor(envelope) > LINE_NOISE


def side_of_bot(envelopes: Sequence[np.ndarray]) -> int | None:
    """Which of two channels falls to digital silence while the other has a line's noise, if either does."""
    for side in (0, 1):
        if _floor(envelopes[side]) < DIGITAL_SILENCE and has_line_noise(envelopes[1 - side]):
            return side
    return None


def _floor(envelope: np.ndarray) -> float:
    return float(np.percentile(envelope, 20)) if len(envelope) else math.nan
