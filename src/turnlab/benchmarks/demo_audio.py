"""Pieces of a corpus's audio, for writing it in a benchmark's schema."""

import functools
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import soundfile

from turnlab.audio.reader import Track, track_of
from turnlab.corpus.corpus import Corpus

RATE = 16_000


def encoded(samples: np.ndarray, kind: str = "WAV") -> bytes:
    """The bytes of a 16-bit file."""
    stream = io.BytesIO()
    soundfile.write(stream, samples, RATE, format=kind, subtype="PCM_16")
    return stream.getvalue()


@functools.lru_cache(maxsize=1)
def _decoded(track: Track | None, duration: float) -> np.ndarray:
    """Seeking in a compressed file costs nearly as much as decoding all of it."""
    return track.read(0.0, duration, RATE) if track else np.zeros(0)


def clip(corpus: Corpus, call_id: str, start: float, end: float, speaker: str = "caller") -> np.ndarray:
    """A stretch of one party's audio."""
    call = corpus.calls.iloc[corpus.calls["call_id"].tolist().index(call_id)]
    return _decoded(track_of(call, speaker), call["duration"])[
        max(round(start * RATE), 0) : round(end * RATE)
    ]


def unanswered(corpus: Corpus, call_id: str, start: float, end: Any, silence: float) -> np.ndarray:
    """The caller's audio up to ``silence`` seconds into the pause ``end``, as if no reply had come.

    From the reply on, the quietest tenth of a second of the caller's line is repeated.
    """
    heard, size = clip(corpus, call_id, start, end.start + min(end.duration, silence)), RATE // 10
    stretches = heard[len(heard) % size :].reshape(-1, size)
    missing = max(round((end.start + silence - start) * RATE) - len(heard), 0)
    return np.append(heard, np.resize(stretches[np.square(stretches).sum(axis=1).argmin()], missing))


def caller_turns(corpus: Corpus, calls: int) -> Iterator[tuple[Any, list[Any]]]:
    """The caller's turns that end cleanly, each with its pauses, in the first so many calls."""
    pauses = corpus.pauses[corpus.pauses["call_id"].isin(corpus.calls["call_id"][:calls])]
    turns = {turn.turn_id: turn for turn in corpus.turns.itertuples()}
    for turn_id, own in pauses.sort_values(["call_id", "start"]).groupby("turn_id", sort=False):
        if own["label"].tolist() == ["hold"] * (len(own) - 1) + ["end"]:
            yield turns[turn_id], list(own.itertuples())
