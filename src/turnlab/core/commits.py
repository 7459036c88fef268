"""Verdicts from a stream of commits, whether a replay made them or a deployed agent logged them.

A commit is the moment at which a runtime declares the caller's turn over. Each pause owns the speech
that leads up to it, and its own silence::

    caller    ========      ===========              agent replies
    pause             hold             end
    owner     |--- the hold ---|------ the end ------------|
                            GRACE                       HORIZON

- A commit in a hold, or up to ``GRACE`` after the caller has resumed, cuts that hold off.
- The first commit after an end answers it. With none before the caller's next turn or the horizon, the
  end is missed.
- A commit in mid-speech makes the pause that closes the utterance a cutoff. But if it is the only answer
  that an end gets, and came at most ``HANDOVER`` too soon, that end is premature.
- Any other commit is stray, and is in no rate.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab.core.outcomes import HORIZON, judge
from turnlab.core.pauses import HANDOVER, holds_and_ends

#: Seconds that a runtime may take to notice that the caller has resumed. Pipecat's defaults take 0.19 s
#: for its VAD alone, and 0.35 to 0.55 s with its loudness gate.
GRACE = 0.5
#: A commit exactly at the horizon is still in time.
_TIE = 1e-7


class Verdicts(NamedTuple):
    """What the commits did. Each array has an entry for each pause, in the table's order."""

    #: Seconds into the pause of its first commit: negative if premature, the horizon if missed, else NaN.
    fire: np.ndarray
    #: The position of the commit that decided the pause, or -1.
    commit: np.ndarray
    #: Commits in the speech that leads up to the pause, and how long before the pause the last came.
    mid_speech: np.ndarray
    before: np.ndarray
    cut: np.ndarray
    missed: np.ndarray
    #: How many commits belong to no pause, such as those on a cough or an echo.
    stray: int

    def answer_times(self, hold: np.ndarray) -> np.ndarray:
        """``fire``, and a negative time for each ``hold`` that was cut off only in mid-speech."""
        return np.where(hold & self.cut & np.isnan(self.fire), -np.round(self.before, 5), self.fire)


class CommitJudge:
    """Divides one timeline among its pauses, once, so that judging a stream of commits is cheap.

    Args:
        pauses: A table with ``label`` and ``duration``, in any order.
        start: When each pause begins, on the clock of the commits.
        turn_start: When the caller's turn that each pause is in begins, on the same clock.

    >>> pauses = pd.DataFrame({"label": ["hold", "end"], "duration": [1.0, 1.2]})
    >>> referee = CommitJudge(pauses, start=np.array([2.0, 5.0]), turn_start=np.array([0.0, 0.0]))
    >>> found = referee.verdicts(np.array([3.4, 5.6]))
    >>> referee.outcomes(found, np.array(["timeout", "model"]))[["fire", "cause", "verdict"]]
       fire    cause   verdict
    0   1.4  timeout    cutoff
    1   0.6    model  answered
    """

    def __init__(self, pauses: pd.DataFrame, start: np.ndarray, turn_start: np.ndarray) -> None:
        self.pauses, self.start = pauses, start
        self.hold, self.end = holds_and_ends(pauses)
        self._order = np.argsort(start, kind="stable")
        earlier, later = self._order[:-1], self._order[1:]

        resumed = start + pauses["duration"].to_numpy(dtype=float)
        until = np.where(self.end, start + HORIZON + _TIE, resumed + GRACE)
        next_turn_begins = self.end[earlier] & (turn_start[later] > start[earlier])
        taken_over = np.where(next_turn_begins, turn_start[later], start[later])
        until[earlier] = np.minimum(until[earlier], taken_over)
        since = turn_start.copy()
        since[later] = np.maximum(since[later], until[earlier])
        #: A pause owns the speech from ``_since`` to its start, and the silence from there to ``_until``.
        self._since, self._until = since, until

    def pause_at(self, times: np.ndarray) -> np.ndarray:
        """For each time, the position of the pause that a decision made then is about, or -1."""
        latest = np.append(-1, self._order)[np.searchsorted(self.start[self._order], times, "right")]
        return np.where(times < np.append(self._until, -np.inf)[latest], latest, -1)

    def in_speech(self, times: np.ndarray) -> np.ndarray:
        """For each time, whether it lies in the speech that leads up to a pause."""
        coming = np.searchsorted(self.start[self._order], times, "right")
        return times >= np.append(self._since[self._order], np.inf)[coming]

    def verdicts(self, times: np.ndarray, noticed: np.ndarray | None = None) -> Verdicts:
        """Judge the commits made at ``times``, which are in rising order.

        ``noticed`` says for each pause whether the runtime heard the utterance before it, where that is
        known. An end whose last words it did not hear is missed, whatever it committed.
        """
        padded = np.append(times, np.inf)
        first = np.searchsorted(times, self.start)
        in_speech = first - np.searchsorted(times, self._since)
        in_silence = np.searchsorted(times, self._until) - first
        before = np.where(in_speech > 0, self.start - padded[first - 1], np.nan)

        fired = in_silence > 0
        premature = self.end & ~fired & (before <= HANDOVER)
        if noticed is not None:
            fired &= noticed | ~self.end
            premature &= noticed
        mid_speech = in_speech - premature
        missed = self.end & ~fired & ~premature
        cut = (self.hold & fired) | ((self.hold | self.end) & (mid_speech > 0))

        commit = np.where(fired, first, np.where(premature | (self.hold & cut), first - 1, -1))
        fire = np.where(fired | premature, np.round(padded[commit] - self.start, 5), np.nan)
        fire[missed] = HORIZON
        stray = len(times) - int(in_speech.sum() + in_silence.sum())
        return Verdicts(fire, commit, mid_speech, before, cut, missed, stray)

    def outcomes(
        self, found: Verdicts, causes: np.ndarray, *, if_waited: str = "none", if_missed: str = "no commit"
    ) -> pd.DataFrame:
        """The table of ``turnlab.evaluate``, with ``mid_speech``, for the result of ``verdicts``.

        ``causes`` has a word for each commit. A pause that no commit decided gets ``if_missed`` if it is
        an end, and otherwise ``if_waited``. A hold cut off only in mid-speech has a negative ``fire``.
        """
        deadline = self.pauses.reindex(columns=["latest"])["latest"].astype(float)
        pauses = self.pauses.assign(latest=deadline.mask(self.end & deadline.isna(), HORIZON))
        cause = np.where(found.missed, if_missed, np.append(causes, if_waited)[found.commit])
        table = judge(pauses, found.answer_times(self.hold), cause)
        table["verdict"] = table["verdict"].mask(found.missed, "missed").mask(found.cut, "cutoff")
        table["mid_speech"] = found.mid_speech
        return table
