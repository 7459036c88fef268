"""A call's logged commits and probabilities, matched with its pauses. All times are on the call's clock."""

import numpy as np
import pandas as pd

from turnlab.core.commits import GRACE, CommitJudge
from turnlab.core.outcomes import HORIZON
from turnlab.core.pauses import HANDOVER
from turnlab.formats.logs.validation import STAGES

IN_SPEECH, ELSEWHERE = "mid-speech", "no turn of the caller"
#: The causes of a commit whose log gives none, and of a pause without a commit.
UNSTATED_CAUSE, NO_COMMIT = "logged", "no commit"
#: Why a turn cannot be judged.
UNPLACED = "the log does not fit the recording there"
UNTIMED = "the time of a commit is missing or impossible"
UNLOGGED = "the recording has a reply that the log has no commit for"
RESUMED = "the caller spoke again before the agent's wait was over"


class LoggedCall:
    """One call's ``pauses`` and ``turns``, with the ``commits`` that the agent logged in it.

    ``unplaced`` has the ``earliest`` and the ``latest`` time of the speech before each commit that could
    not be put on the call's clock. ``longest_wait`` is the seconds within which the agent commits as a rule.
    """

    def __init__(
        self,
        pauses: pd.DataFrame,
        turns: pd.DataFrame,
        commits: pd.DataFrame,
        unplaced: pd.DataFrame | None = None,
        longest_wait: float = 0.0,
    ) -> None:
        self._longest_wait = longest_wait
        self._pauses, self._turns = pauses.sort_values("start"), turns
        self._start = self._pauses["start"].to_numpy(dtype=float)
        first_pause = self._pauses.groupby("turn_id", dropna=False)["start"].transform("min")
        turn_start = self._pauses["turn_id"].map(turns.set_index("turn_id")["start"]).astype(float)
        self._turn_start = turn_start.fillna(first_pause).to_numpy(dtype=float)
        self._judge = CommitJudge(self._pauses, self._start, self._turn_start)
        self._untimed = commits["logged_at"][commits["commit"].isna()].to_numpy(dtype=float)

        self._in_doubt, lost = np.zeros(len(self._start), dtype=bool), []
        for row, span in ({} if unplaced is None else unplaced.to_dict("index")).items():
            spoken = (self._turn_start < span["latest"]) & (self._start > span["earliest"])
            # With no speech of the caller there, the runtime heard an echo or a noise, on a sound clock.
            if spoken.any():
                self._in_doubt |= spoken
                lost.append(row)
        self._lost = commits.loc[lost, "commit"].dropna().to_numpy(dtype=float)
        commits = commits.assign(commit=commits["commit"].mask(commits.index.isin(lost)))
        self._commits = commits.sort_values("commit", ignore_index=True)  # Those of unknown time come last.
        self._found = self._judge.verdicts(self._commits["commit"].dropna().to_numpy(dtype=float))

    def placed_commits(self) -> pd.DataFrame:
        """The commits in order, each with its ``place``, and the ``pause_id`` if it decided a pause."""
        times = self._commits["commit"].to_numpy(dtype=float)
        places = np.where(self._judge.in_speech(times), IN_SPEECH, ELSEWHERE).astype(object)
        places[np.isnan(times)] = "unknown"
        pause_ids = np.full(len(times), None, dtype=object)
        decided = self._found.commit >= 0
        pause_ids[self._found.commit[decided]] = self._pauses["pause_id"].to_numpy()[decided]
        in_pause = decided & np.isfinite(self._found.fire)
        places[self._found.commit[in_pause]] = self._pauses["label"].to_numpy()[in_pause]
        return self._commits.assign(place=places, pause_id=pause_ids)

    def outcomes(self) -> pd.DataFrame:
        """The pauses that the log can judge, with their verdicts and delays, under the corpus's index."""
        causes = [cause if isinstance(cause, str) else UNSTATED_CAUSE for cause in self._commits["cause"]]
        table = self._judge.outcomes(
            self._found, np.array(causes, dtype=str), if_waited=NO_COMMIT, if_missed=NO_COMMIT
        )
        decisive = self._commits.reindex(self._found.commit).set_axis(table.index)
        table["audible_delay"] = self._audible_delays()
        table["response_delay"] = (decisive["reply_start"] - self._start).round(6)
        table["logged_latency"] = decisive["endpointing_delay"].where(self._judge.end)
        table[list(STAGES)] = decisive[list(STAGES)]
        return table[self._reasons() == ""]

    def left_out(self) -> pd.DataFrame:
        """The ``call_id`` and ``turn_id`` of each turn that the log cannot judge, with the ``problem``."""
        table = self._pauses[["call_id", "turn_id"]].assign(problem=self._reasons())
        return table[table["problem"] != ""].drop_duplicates("turn_id")

    def scores(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The probabilities that were logged in a pause, as a table of scores."""
        times = predictions["time"].to_numpy()
        pause = self._judge.pause_at(times)
        inside = pause >= 0
        scores = pd.DataFrame(
            {
                "pause_id": self._pauses["pause_id"].to_numpy()[pause[inside]],
                "time": (times[inside] - self._start[pause[inside]]).round(6),
                "score": predictions["probability"].to_numpy()[inside],
            }
        )
        return scores[scores["time"] <= HORIZON]

    def _reasons(self) -> np.ndarray:
        """For each pause, why the log cannot judge it, or an empty string."""
        reasons = [
            self._in_unplaced_turn(),
            self._in_untimed_turn(),
            self._answered_unlogged(),
            self._resumed(),
        ]
        return np.select(reasons, [UNPLACED, UNTIMED, UNLOGGED, RESUMED], "")

    def _resumed(self) -> np.ndarray:
        """An end with no commit is no miss if the caller went on too soon for one. Its wait is unknown."""
        silence = self._pauses["duration"].to_numpy(dtype=float)
        return self._found.missed & (silence < self._longest_wait + GRACE)

    def _in_turns_of(self, marked: np.ndarray) -> np.ndarray:
        return np.isin(self._turn_start, self._turn_start[marked])

    def _in_unplaced_turn(self) -> np.ndarray:
        """Besides the turns in doubt, a missed end may have been answered by a commit that was lost."""
        lost_in = np.isin(np.arange(len(self._start)), self._judge.pause_at(self._lost))
        return self._in_turns_of(self._in_doubt | (lost_in & self._found.missed))

    def _in_untimed_turn(self) -> np.ndarray:
        """A commit of unknown time might have been a cutoff. If nothing hints at the time, in any turn."""
        if np.isnan(self._untimed).any():
            return np.ones(len(self._start), dtype=bool)
        pause = np.searchsorted(self._turn_start, self._untimed, "right") - 1
        return self._in_turns_of(pause[pause >= 0])

    def _answered_unlogged(self) -> np.ndarray:
        """An end that the agent answered was not missed, unless the log shows a commit past the horizon.

        Its wait is unknown. The turn's holds are still judged if the log has a commit in one of them.
        """
        agent = self._turns[self._turns["speaker"] == "agent"].sort_values("end")
        coming = np.searchsorted(agent["end"].to_numpy(dtype=float), self._start, "right")
        reply = np.append(agent["start"].to_numpy(dtype=float), np.inf)[coming]
        next_turn = np.append(self._turn_start, np.inf)[1:]
        times = self._commits["commit"].dropna().to_numpy(dtype=float)
        late_commit = np.searchsorted(times, reply) > np.searchsorted(times, self._start)
        ends = self._found.missed & (reply < next_turn) & ~late_commit
        return ends | (self._in_turns_of(ends) & ~self._in_turns_of(self._found.cut))

    def _audible_delays(self) -> np.ndarray:
        """For each end, the time until the agent's turn starts on the recording, if it is the next to."""
        replies = np.sort(self._turns["start"][self._turns["speaker"] == "agent"].to_numpy(dtype=float))
        earliest = np.maximum(self._start - HANDOVER, self._turn_start)
        reply = np.append(replies, np.inf)[np.searchsorted(replies, earliest)]
        next_turn = np.append(self._turn_start, np.inf)[1:]
        return np.where(self._judge.end & (reply < next_turn), reply - self._start, np.nan)
