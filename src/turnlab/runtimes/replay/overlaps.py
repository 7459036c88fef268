"""From a replay's barge-in events to a verdict for each overlap and each turn of the agent."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab.core.outcomes import TEXT_COLUMNS
from turnlab.corpus.corpus import Corpus, refuse_mixes
from turnlab.runtimes.engine.batch import CAUSES, CallBatch
from turnlab.runtimes.engine.core import TIE, Kind
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.replay.recorded import STOP_HORIZON

#: The labels of sounds that should not halt the agent. A halt with no labelled sound is "unlabelled".
FALSE_CAUSES = ("backchannel", "noise", "background", "echo", "unlabelled")
#: A sound can still halt the agent this long after it has ended, through its transcript or its commit.
REACH = 3.0


class Halts(NamedTuple):
    """An entry for each confirmed barge-in."""

    time: np.ndarray
    cause: np.ndarray
    #: The agent turn that it halted, and the overlap to blame (-1 for none).
    turn: np.ndarray
    overlap: np.ndarray
    label: np.ndarray
    #: When the agent went on or stopped for good, and which of those it was.
    until: np.ndarray
    resumed: np.ndarray

    @property
    def false(self) -> np.ndarray:
        return (self.label != "interruption") & (self.label != "ambiguous")


class Overlaps:
    def __init__(self, corpus: Corpus, clock: Clock, batch: CallBatch, agent: pd.DataFrame) -> None:
        def spans(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            call, start, end = (
                clock.numbers(table),
                *(table[e].to_numpy(dtype=float) for e in ("start", "end")),
            )
            origin = batch.origins[call]
            return origin + clock.replayed(call, start), origin + clock.replayed(call, end, ending=True)

        self._corpus = corpus
        order = np.argsort(spans(corpus.overlaps)[0], kind="stable")
        self.overlaps = corpus.overlaps.iloc[order].drop(columns=list(TEXT_COLUMNS), errors="ignore")
        self._start, self._end = spans(self.overlaps)
        self._labels = self.overlaps["label"].to_numpy(dtype=str)
        self._wanted = np.flatnonzero(self._labels == "interruption")
        self._floor = [np.sort(edge) for edge in spans(corpus.turns[corpus.turns["speaker"] == "caller"])]

        origin = batch.origins[agent["call"].to_numpy()]
        self._turn_start, turn_end = (origin + agent[edge].to_numpy() for edge in ("start", "end"))
        self.interruptible = agent["interruptible"].to_numpy(dtype=bool)
        slices = [column for column in corpus.calls if column in corpus.overlaps and column not in agent]
        turns = agent.drop(columns=["call", "speaker", "start", "end", "planned_end"], errors="ignore")
        turns = turns.rename(columns={"recorded_start": "start"})
        self.turns = turns.join(corpus.calls.set_index("call_id")[slices], on="call_id")

        # An echo or a simultaneous start may begin a moment before the turn that it lies over.
        self._turn = np.searchsorted(self._turn_start, self._end, "left") - 1
        begun = np.searchsorted(self._turn_start, self._start + TIE) - 1
        self._turn = np.where(np.append(turn_end, -np.inf)[begun] > self._start, begun, self._turn)
        self._over_agent = np.append(turn_end, -np.inf)[self._turn] > self._start
        self._protected = self._over_agent & ~np.append(self.interruptible, True)[self._turn]

    def halts(self, log: np.ndarray) -> Halts:
        refuse_mixes(self._corpus)
        kind, times = log["kind"], log["time"]
        rows = np.flatnonzero(kind == Kind.CONFIRMED)
        time = times[rows]
        endings = np.flatnonzero((kind == Kind.RESUME) | (kind == Kind.STOP) | (kind == Kind.AGENT_START))
        ending = np.searchsorted(endings, rows)
        resumed = np.append(kind[endings] == Kind.RESUME, False)[ending]
        turn = np.cumsum(kind == Kind.AGENT_START)[rows] - 1

        # Blame goes to an interruption under way, else to the latest sound, else to the caller's turn.
        def latest(among: np.ndarray) -> np.ndarray:
            found = np.append(among, -1)[np.searchsorted(self._start[among], time + TIE) - 1]
            near = time <= np.append(self._end, -np.inf)[found] + REACH
            return np.where(near & (np.append(self._turn, -1)[found] == turn), found, -1)

        wanted = latest(self._wanted)
        overlap = np.where(wanted >= 0, wanted, latest(np.arange(len(self._start))))
        spoke = np.searchsorted(self._floor[0], time + TIE) > np.searchsorted(self._floor[1] + REACH, time)
        label = np.where(
            overlap >= 0, np.append(self._labels, "")[overlap], np.where(spoke, "ambiguous", "unlabelled")
        )
        until = np.where(resumed, np.append(times[endings], np.inf)[ending], np.inf)
        return Halts(time, log["cause"][rows], turn, overlap, label, until, resumed)

    def false_turns(self, halts: Halts) -> np.ndarray:
        return np.bincount(halts.turn[halts.false], minlength=len(self.turns)) > 0

    def stop_times(self, halts: Halts) -> tuple[np.ndarray, np.ndarray]:
        """For each overlap, the seconds until it halted the agent, and whether that was quiet already."""
        first = np.full(len(self._start) + 1, np.inf)
        np.minimum.at(first, halts.overlap, halts.time)
        last = np.searchsorted(halts.time, self._start - TIE) - 1
        quiet = (np.append(halts.turn, -1)[last] == self._turn) & (
            np.append(halts.until, 0)[last] > self._start
        )
        return np.round(first[:-1] - self._start, 5), quiet | ~self._over_agent

    def charged(self, halts: Halts) -> np.ndarray:
        """The stop time of each interruption that met a speaking agent, and NaN for every other overlap."""
        after, quiet = self.stop_times(halts)
        counted = (self._labels == "interruption") & ~quiet & ~self._protected
        return np.where(counted, np.minimum(after, STOP_HORIZON), np.nan)

    def overlap_outcomes(self, halts: Halts) -> pd.DataFrame:
        after, quiet = self.stop_times(halts)
        halted, wanted = np.isfinite(after), self._labels == "interruption"
        verdicts = {
            "ambiguous": self._labels == "ambiguous",
            "uninterruptible": self._protected,
            "false interruption": halted & ~wanted,
            "already quiet": quiet,
            "yielded": wanted & (after < STOP_HORIZON),
            "missed": wanted,
        }
        blamed = pd.DataFrame({"cause": CAUSES[halts.cause], "resumed": halts.resumed}).groupby(halts.overlap)
        found = blamed.agg({"cause": "first", "resumed": "last"}).reindex(range(len(after)))
        return self.overlaps.assign(
            halt=np.where(halted, after, np.nan),
            cause=found["cause"].fillna("none").to_numpy(),
            ending=found["resumed"].map({True: "resumed", False: "stopped"}).fillna("none").to_numpy(),
            verdict=np.select(list(verdicts.values()), list(verdicts), "ignored"),
            stop_time=self.charged(halts),
        ).sort_index()

    def turn_outcomes(self, halts: Halts) -> pd.DataFrame:
        def count(rows: np.ndarray) -> np.ndarray:
            return np.bincount(halts.turn[rows], minlength=len(self.turns))

        causes = {label: count(halts.label == label) for label in FALSE_CAUSES}
        endings = {
            "resumed": count(halts.false & halts.resumed),
            "stopped": count(halts.false & ~halts.resumed),
        }
        return self.turns.assign(**causes, **endings)[self.interruptible].reset_index(drop=True)
