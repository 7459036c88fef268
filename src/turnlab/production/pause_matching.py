"""Where in a call's pauses its logged commits and probabilities fall. All times are on the call's clock."""

import numpy as np
import pandas as pd

from turnlab.corpus.labelling import HANDOVER
from turnlab.endpointing.outcomes import HORIZON

#: A runtime needs about this long to notice that the caller has resumed, and may commit until then.
NOTICING = 0.3
IN_SPEECH, ELSEWHERE = "mid-speech", "no turn of the caller"


class Call:
    def __init__(self, pauses: pd.DataFrame, turns: pd.DataFrame, duration: float) -> None:
        self.pauses, self.duration = pauses.sort_values("start"), duration
        self.start = self.pauses["start"].to_numpy(dtype=float)
        self.label = self.pauses["label"].to_numpy(dtype=object)
        self.replies = np.sort(turns["start"][turns["speaker"] == "agent"].to_numpy(dtype=float))
        first_pause = self.pauses.groupby("turn_id", dropna=False)["start"].transform("min")
        opened = self.pauses["turn_id"].map(turns.set_index("turn_id")["start"]).astype(float)
        #: When the turn of each pause began.
        self.opened = opened.fillna(first_pause).to_numpy()
        following = np.append(self.opened[1:], duration + HORIZON)[: len(self.start)]
        resumed = self.start + self.pauses["duration"].to_numpy(dtype=float) + NOTICING
        #: Until when a decision is about each pause: after a turn's last, until the caller's next turn.
        self.reach = np.where(following > self.start, following, resumed)

    def pause_at(self, times: np.ndarray) -> np.ndarray:
        """The position of the pause that each time is about, or -1."""
        latest = np.searchsorted(self.start, times, "right") - 1
        return np.where(times < np.append(self.reach, -np.inf)[latest], latest, -1)

    def place(self, commits: pd.DataFrame) -> pd.DataFrame:
        """The commits in order, each with its ``place``, and the ``pause_id`` if it decided a pause."""
        commits = commits.sort_values("commit")
        times = commits["commit"].to_numpy()
        about = self.pause_at(times)
        decided = np.where(pd.Series(about).duplicated(), -1, about)
        places = np.append(self.label, ELSEWHERE)[decided]
        coming = np.searchsorted(self.start, times, "right")
        for row in np.flatnonzero((about < 0) & (coming < len(self.start)))[::-1]:
            pause, time = coming[row], times[row]
            if self.opened[pause] > time:
                continue
            places[row] = IN_SPEECH
            if self.label[pause] == "end" and pause not in decided and self.start[pause] - time <= HANDOVER:
                decided[row], places[row] = pause, "end"  # Just too soon, and the only answer that it got.
        places[np.isnan(times)] = "unknown"
        ids = np.append(self.pauses["pause_id"].to_numpy(dtype=object), [None])
        return commits.assign(place=places, pause_id=ids[decided])

    def measured(self, commits: pd.DataFrame) -> np.ndarray:
        """Marks the pauses of turns without a commit of unknown time, which might have been a cutoff."""
        near = commits["logged_at"][commits["commit"].isna()].to_numpy()
        if not ((near >= 0) & (near <= self.duration + HORIZON)).all():
            return np.zeros(len(self.start), dtype=bool)
        turn = np.searchsorted(self.opened, near, "right") - 1
        return ~np.isin(self.opened, self.opened[turn[turn >= 0]])

    def audible_delays(self) -> np.ndarray:
        """For each end, the time until the agent's next turn starts on the recording."""
        after = np.maximum(self.start - HANDOVER, self.opened)
        reply = np.append(self.replies, np.inf)[np.searchsorted(self.replies, after)]
        return np.where((self.label == "end") & (reply < self.reach), reply - self.start, np.nan)

    def scores(self, predictions: pd.DataFrame) -> pd.DataFrame:
        times = predictions["time"].to_numpy()
        pause = self.pause_at(times)
        inside = pause >= 0
        return pd.DataFrame(
            {
                "pause_id": self.pauses["pause_id"].to_numpy()[pause[inside]],
                "time": (times[inside] - self.start[pause[inside]]).round(6),
                "score": predictions["probability"].to_numpy()[inside],
            }
        ).query("time <= @HORIZON")
