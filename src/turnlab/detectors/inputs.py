"""What a detector is given: the call up to a moment, and nothing after it."""

import functools
import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import soxr

from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import Track, caller_alone, open_audio, track_of
from turnlab.detectors.protocol import Facts, Heard

WORD_COLUMNS = ["speaker", "start", "end", "text"]
WITHOUT_AUDIO = (
    "Silence alone works without: pass scores=None to sweep, or detectors=[] to a notebook. "
    "A detector that reads only words and timing declares channels='none'."
)
_TIE = 1e-6
_TONE_SECONDS = 0.1


@dataclass(frozen=True)
class Moment:
    """A time at which a detector is asked. All are on the call's clock."""

    time: float
    start: float = 0.0
    turn_start: float = 0.0
    pause_start: float = 0.0
    #: From here on the real call is withheld: the reply has not come and the caller is silent.
    silent_from: float = math.inf


def window_start(facts: Facts, end: float, turn_start: float) -> float:
    """Where the history of a detector with these facts begins, when it reaches up to ``end``."""
    start = max(end - facts.context, 0.0)
    if facts.lead_in is not None:
        start = max(start, turn_start - facts.lead_in)
    return start


class Listener:
    """One call as a detector with these facts hears it."""

    def __init__(self, call: Mapping[Any, Any], words: pd.DataFrame, facts: Facts, lag: float) -> None:
        self.call, self.facts, self.lag = call, facts, lag
        self._furthest: dict[float, float] = {}
        self._decoded: dict[Track, tuple[float, np.ndarray]] = {}
        self._words = [words[column].tolist() for column in WORD_COLUMNS]
        self.caller = caller_alone(call) if facts.channels != "none" else None
        self.agent = track_of(call, "agent") if facts.channels == "both" else None
        if facts.channels != "none" and self.caller is None:
            raise TurnlabError(
                f"{facts.name} needs audio, and call {call['call_id']!r} has none for the caller. "
                f"{WITHOUT_AUDIO}"
            )

    def audio_identity(self) -> list[object]:
        """The content of the channels that the detector hears."""
        return [track.identity() if track else None for track in (self.caller, self.agent)]

    def identity(self) -> list[object]:
        """Everything about the call that can change an answer."""
        content = [self.audio_identity(), self._words, self.call["language"], self.lag]
        if self.caller is None and not self._words[0]:
            content.append(self.call["call_id"])  # Or all such calls would share one ever-growing file.
        return content

    @functools.cached_property
    def rate(self) -> int:
        """The sample rate that the detector is given, or 0 if it takes no audio and names none."""
        if self.facts.sample_rate is not None:
            return self.facts.sample_rate
        return 0 if self.caller is None else self._own_rates[self.caller]

    @functools.cached_property
    def _own_rates(self) -> dict[Track, int]:
        rates = {}
        for track in filter(None, (self.caller, self.agent)):
            with open_audio(track.path) as sound:
                rates[track] = int(sound.samplerate)
        return rates

    def expect(self, moments: Iterable[Moment]) -> None:
        """Moments that share a start will share one decoding, which is dear for a compressed file."""
        for moment in moments:
            until = min(moment.time, moment.silent_from)
            self._furthest[moment.start] = max(until, self._furthest.get(moment.start, until))

    @functools.cached_property
    def words(self) -> pd.DataFrame:
        return spoken_words(zip(*self._words, strict=True))

    @functools.cached_property
    def _word_ends(self) -> np.ndarray:
        return self.words["end"].to_numpy()

    def hear(self, moment: Moment) -> Heard:
        real_until = min(moment.time, moment.silent_from)
        length = round((moment.time - moment.start) * self.rate)
        caller = agent = np.zeros(0, dtype=np.float32)
        if self.caller is not None:
            caller = self._read(self.caller, moment.start, real_until)[:length]
            caller = np.concatenate([caller, self._line_noise(caller, length - len(caller))])
        if self.facts.channels == "both":
            agent = self._read(self.agent, moment.start, real_until)[:length]
            agent = np.pad(agent, (0, length - len(agent)))
        spoken_by = min(moment.time - self.lag, moment.silent_from) + _TIE
        arrived = self._word_ends.searchsorted(spoken_by, side="right")
        return Heard(
            caller=caller,
            agent=agent,
            sample_rate=self.rate,
            start=moment.start,
            time=moment.time,
            words=self.words.iloc[:arrived].copy(),
            turn_start=moment.turn_start,
            pause_start=moment.pause_start,
            language=self.call["language"],
        )

    def _read(self, track: Track | None, start: float, end: float) -> np.ndarray:
        if track is None:
            return np.zeros(0, dtype=np.float32)
        own = self._own_rates[track]
        length = max(round((end - track.offset) * own) - round((start - track.offset) * own), 0)
        begins, samples = self._decoded.get(track, (None, np.zeros(0)))
        if begins != start or len(samples) < length:
            samples = track.read(start, max(end, self._furthest.get(start, end)), own)
            self._decoded[track] = (start, samples)
        # Cut before it is resampled, so that nothing after the end can leak into it.
        return samples[:length] if own == self.rate else soxr.resample(samples[:length], own, self.rate)

    def _line_noise(self, past: np.ndarray, length: int) -> np.ndarray:
        """The caller's silence, from the quietest stretch so far. Zeros would betray that a turn ended."""
        size = round(_TONE_SECONDS * self.rate)
        if not length or len(past) < size:
            return np.zeros(length, dtype=np.float32)
        stretches = past[len(past) % size :].reshape(-1, size)
        return np.resize(stretches[np.square(stretches).sum(axis=1).argmin()], length)


def spoken_words(words: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Rows of speaker, start, end and text as a detector gets them: in the order of their ends.

    The text is in lower case without punctuation, which would give away where sentences end.
    """
    rows = [(speaker, start, end, _spoken_form(text)) for speaker, start, end, text in words]
    table = pd.DataFrame(sorted(rows, key=lambda row: row[2]), columns=WORD_COLUMNS)
    return table if rows else table.astype({"speaker": str, "start": float, "end": float, "text": str})


@functools.lru_cache(maxsize=50_000)
def _spoken_form(text: Any) -> str:
    text = "" if pd.isna(text) else str(text).replace("’", "'")
    kept = (c for c in text.lower() if c in "'-" or not unicodedata.category(c).startswith("P"))
    return "".join(kept).strip()
