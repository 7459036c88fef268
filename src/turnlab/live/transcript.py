"""The words of a live call, for a detector that reads them."""

from typing import Any

import numpy as np


class Transcript:
    """Both parties' words. A runtime gives no word times, so they are spread evenly over the speech."""

    def __init__(self) -> None:
        self._words: list[dict[str, Any]] = []
        self._interim = ""
        #: For each party, the speech that has no text yet. A span without an end is still going on.
        self._spans: dict[str, list[list[float]]] = {"caller": [], "agent": []}
        self._last_end = {"caller": 0.0, "agent": 0.0}

    def started(self, speaker: str, time: float, *, new_turn: bool) -> None:
        if new_turn:  # What was never transcribed, such as a cough, must not draw later words back.
            self._spans[speaker].clear()
            self._last_end[speaker] = time
        if not self._speaking(speaker):
            self._spans[speaker].append([time])

    def stopped(self, speaker: str, time: float) -> None:
        if self._speaking(speaker):
            self._spans[speaker][-1].append(max(time, self._spans[speaker][-1][0]))

    def said(self, speaker: str, text: str, now: float, *, final: bool = True) -> None:
        """An interim text replaces the one before. Only the caller has those."""
        if speaker == "caller":
            self._interim = "" if final else text
        if not final or not text.split():
            return
        spans = self._spans[speaker]
        # A late text belongs to the speech that is over, and not to any that has begun since.
        covered = [span for span in spans if len(span) == 2] or [[span[0], now] for span in spans]
        self._words += self._spread(speaker, text, covered)
        self._last_end[speaker] = self._words[-1]["end"]
        self._spans[speaker] = [[max(span[0], self._last_end[speaker])] for span in spans if len(span) == 1]

    def words(self, now: float) -> list[dict[str, Any]]:
        spans = [[*span, now][:2] for span in self._spans["caller"]]
        return self._words + self._spread("caller", self._interim, spans)

    def _speaking(self, speaker: str) -> bool:
        return bool(self._spans[speaker]) and len(self._spans[speaker][-1]) == 1

    def _spread(self, speaker: str, text: str, spans: list[list[float]]) -> list[dict[str, Any]]:
        """Each word lies within one span, and the last ends where the speech does."""
        words = text.split()
        spans = spans or [[self._last_end[speaker]] * 2]
        spoken = np.cumsum([max(end - start, 1e-6) for start, end in spans])
        counts = np.diff(np.floor(len(words) * spoken / spoken[-1] + 1e-9), prepend=0).astype(int)
        timed = []
        for (start, end), count in zip(spans, counts, strict=True):
            edges = np.linspace(start, end, count + 1).round(5).tolist()
            timed += [{"speaker": speaker, "start": edges[at], "end": edges[at + 1]} for at in range(count)]
        return [{**times, "text": word} for times, word in zip(timed, words, strict=True)]
