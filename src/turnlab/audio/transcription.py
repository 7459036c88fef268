"""Words and their times from Whisper, which is an optional extra."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from turnlab._base import cache
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import Track

_RATE = 16_000
#: Whisper hears 30 s at a time, and invents words in a long silence.
_LONGEST_PIECE, _LONGEST_GAP, _MARGIN = 28.0, 1.5, 0.1
_CACHE_VERSION = 1
_one_at_a_time = threading.Lock()


def words(track: Track, spans: Sequence[Sequence[float]], model: str) -> pd.DataFrame:
    """``start``, ``end`` and ``text`` of the words in ``spans``, which are in order.

    Whisper's times run on across pauses, so each word is moved into the span that it overlaps most.
    """
    path = cache.entry("words", _CACHE_VERSION, track.identity(), spans, model)
    if (found := cache.read(path)) is None:
        found = [word for piece in _pieces(spans) for word in _transcribe(track, piece, model)]
        cache.write(path, found)
    return pd.DataFrame(found, columns=["start", "end", "text"])


def _pieces(spans: Sequence[Sequence[float]]) -> Iterator[list[tuple[float, float]]]:
    piece: list[tuple[float, float]] = []
    for start, last in spans:
        while start < last:
            end = min(last, start + _LONGEST_PIECE)
            if piece and (start - piece[-1][1] > _LONGEST_GAP or end - piece[0][0] > _LONGEST_PIECE):
                yield piece
                piece = []
            piece.append((start, end))
            start = end
    if piece:
        yield piece


def _transcribe(track: Track, piece: list[tuple[float, float]], model: str) -> Iterator[list[Any]]:
    first, last = piece[0][0] - _MARGIN, piece[-1][1] + _MARGIN
    # Nobody says ten tokens a second: the limit stops Whisper when it repeats itself.
    limit = {"max_new_tokens": 20 + round(10 * (last - first)), "num_beams": 1}
    with _one_at_a_time:
        heard = _pipeline(model)(
            track.read(first, last, _RATE), return_timestamps="word", generate_kwargs=limit
        )
    for chunk in heard["chunks"]:
        start, end = (last if time is None else first + time for time in chunk["timestamp"])
        low, high = max(piece, key=lambda span: min(span[1], end) - max(span[0], start))
        start, end = (round(min(max(time, low), high), 3) for time in (start, max(start, end)))
        if text := chunk["text"].strip():
            yield [start, end, text]


@functools.cache
def _pipeline(model: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise TurnlabError("transcribe needs turnlab's whisper extra.") from error
    transformers.logging.set_verbosity_error()
    try:
        return transformers.pipeline("automatic-speech-recognition", model=model)
    except (OSError, ValueError) as error:
        raise TurnlabError(
            f"The model {model!r} cannot be loaded: {error} Name a Whisper model such as "
            "openai/whisper-tiny, or a folder that holds one."
        ) from error
