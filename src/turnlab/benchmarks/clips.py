"""The calls table of a benchmark that is a folder of clips."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from turnlab.audio.reader import open_audio


def audio_columns(paths: Iterable[Path]) -> pd.DataFrame:
    """``caller_audio``, ``duration`` and ``sample_rate``, from each file's header."""
    rows = []
    for path in paths:
        with open_audio(path) as sound:
            rows.append((str(path.absolute()), sound.frames / sound.samplerate, sound.samplerate))
    return pd.DataFrame(rows, columns=["caller_audio", "duration", "sample_rate"])
