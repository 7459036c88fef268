"""The agent's own logs beside a replay: its model's scores, its reply time, and whether the two agree."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import today as findings
from turnlab.analysis.today import ReplyTiming, Today, reply_times, reply_timing
from turnlab.corpus.corpus import Corpus
from turnlab.production import Logs, Running, align

#: A replay agrees with the logs if the mean waits are at most this many seconds apart, and if the counts of
#: cutoffs and of long waits differ by at most the largest of: 2, a quarter of the logged count, and 2% of
#: the holds or 5% of the ends.
_WAITS_APART = 0.2
_COUNTS_APART, _SHARE_OF_COUNT, _SHARE_OF_HOLDS, _SHARE_OF_ENDS = 2, 0.25, 0.02, 0.05
#: A long wait is this many seconds longer than the logs' median wait.
_LONG_WAIT = 1.0
#: The modelled reply time may miss by this many seconds, or by two standard errors of the logged mean.
_REPLIES_APART = 0.3
_FEWEST_REPLIES = 5
_LONGEST_LAG = 3.0
#: Two of the replay's windows, in seconds.
_BEFORE_RESUMING = 0.064

#: Gives a setting's outcomes on the calls. It raises ``TurnlabError`` if the setting's detector is missing.
Replay = Callable[[Today], pd.DataFrame]


class LoggedAgent:
    """The agent that wrote ``logs``, on the pauses of ``corpus``.

    ``outcomes`` has what it did in the calls that its most used setting served. It is None if the logs do
    not fit the recordings.
    """

    def __init__(self, running: Running, logs: Logs, corpus: Corpus) -> None:
        self.running, self._pauses = running, corpus.pauses
        self.outcomes: pd.DataFrame | None = None
        self._scores: pd.DataFrame | None = None
        try:
            deployment = align(logs, corpus)
            deployment.require_agreement()
        except TurnlabError:  # The check reports this, and the production notebook gives the reason.
            return
        calls = deployment.clocks["call_id"][deployment.clocks["log"].isin(running.served)]
        served = deployment.served
        self.outcomes = served[served["call_id"].isin(calls)] if len(calls) else served
        self._scores = deployment.scores

    def with_transcript_lag(self, signals: Mapping[str, Any]) -> Mapping[str, Any]:
        """The options of a ``Replayer``, with the logged lag of transcripts unless they state one."""
        stt, lag = signals.get("stt", {}), self.running.transcript_lag
        if lag is None or not isinstance(stt, Mapping):
            return signals
        return {**signals, "stt": {"lag": min(lag, _LONGEST_LAG), **stt}}

    @property
    def has_scores(self) -> bool:
        return self._scores is not None

    def scores(self) -> tuple[pd.DataFrame, list[Finding]]:
        """The turn model's logged answers in every pause, and a finding if some had to be borrowed.

        A hold that the agent waited out, in a call with logged answers, was over before the model gave one.
        Any other pause without an answer borrows from the logged pause of the same label that is nearest in
        length.
        """
        if self._scores is None or self.outcomes is None:
            raise TurnlabError("The logs have no probabilities of the agent's turn model on these calls.")
        logged, pauses = self._scores[np.isfinite(self._scores["score"])], self._pauses
        is_scored = pauses["pause_id"].isin(logged["pause_id"])
        waited_out = pauses["pause_id"].isin(self.outcomes["pause_id"][self.outcomes["verdict"] == "waited"])
        is_covered = is_scored | (waited_out & pauses["call_id"].isin(pauses["call_id"][is_scored]))
        columns = ["pause_id", "label", "duration"]
        lacking, lenders = (
            pauses[rows][columns].sort_values("duration") for rows in (~is_covered, is_covered)
        )
        pairs = pd.merge_asof(
            lacking, lenders, on="duration", by="label", direction="nearest", suffixes=("", "_of_lender")
        )
        borrowed = pairs.merge(logged.rename(columns={"pause_id": "pause_id_of_lender"}))
        no_answer = pauses[["pause_id"]].assign(time=0.0, score=-np.inf)
        table = pd.concat([no_answer, logged, borrowed[logged.columns]], ignore_index=True)
        # An answer just after a hold still counted, as the agent had not yet heard the caller go on.
        holds = pauses[pauses["label"] == "hold"].set_index("pause_id")["duration"]
        table["time"] = table["time"].clip(
            upper=table["pause_id"].map(holds - _BEFORE_RESUMING).clip(lower=0)
        )

        judged = pauses["label"] != "ambiguous"
        missing, total = int((judged & ~is_covered).sum()), int(judged.sum())
        if missing > total / 2:
            return table, [findings.logged_scores_too_few(missing, total)]
        return table, [findings.logged_scores_borrowed(missing, total)] if missing else []

    def with_fitted_vad(self, today: Today, replay: Replay) -> Today:
        """``today`` with the one of LiveKit's two voice detectors that fits best. Logs name neither."""
        setting = today.policy
        if "vad" not in getattr(setting, "vad_options", ()) or not self._has_waits:
            return today
        if today.sources.keys() & set(setting.vad_options):
            return today
        plugin = type(setting)(**{**setting.changed(), "vad": "plugin", "min_silence_duration": None})
        variants = [
            dataclasses.replace(
                today,
                policy=each,
                previous=today.previous and each,
                sources={**today.sources, "vad": "fitted"},
            )
            for each in (setting, plugin)
        ]
        try:
            return min(variants, key=lambda each: self._agreement(each, replay(each)).distance)
        except TurnlabError:  # The check reports the missing detector.
            return today

    def check(self, served: Today | None, replay: Replay) -> list[Finding]:
        """Whether a replay of the setting that served the calls does what the logs show.

        A check that cannot be made is a blocker, like one that fails.
        """
        if self.outcomes is None:
            return [findings.logs_do_not_fit()]
        if not self._has_waits:
            return [findings.logs_have_no_waits()]
        if served is None:
            return [findings.no_setting_to_check()]
        try:
            replayed = replay(served)
        except TurnlabError:
            if served.detector is None:
                raise
            return [findings.logged_detector_missing(served.detector)]
        agreement = self._agreement(served, replayed)
        if agreement.distance > 1:
            return [findings.replay_differs(*agreement)]
        return [findings.replay_agrees(*agreement), *self._check_reply(replayed)]

    def logged_waits(self) -> list[Finding]:
        """What logs that state no setting do show of it."""
        if self.outcomes is None or not self._has_waits:
            return []
        waits = self.outcomes["latency"].dropna()
        return [findings.logs_state_no_setting(float(waits.median()), len(waits))]

    def reply_timing(self) -> ReplyTiming | None:
        """The parts of the time until the agent's first sound, or None if no reply is timed.

        With preemptive generation, the transcript and the LLM's first token overlap the wait. Their median
        is used, since a few slow answers would make every short wait look free. All the rest is ``speaking``.
        """
        ends = self._replies()
        if ends.empty:
            return None
        preparing = 0.0
        stages = (ends["transcription_delay"].fillna(0) + ends["generation_delay"]).dropna()
        if self.running.preemptive and len(stages):
            preparing = float(stages.median())
        return reply_timing(ends["reply"], ends["latency"], preparing, "logs")

    @property
    def _has_waits(self) -> bool:
        return self.outcomes is not None and bool(self.outcomes["latency"].notna().any())

    def _replies(self) -> pd.DataFrame:
        """The ends with a ``reply``: the seconds until the recording has it, or else until the log does."""
        if self.outcomes is None:
            return pd.DataFrame()
        ends = self.outcomes[self.outcomes["verdict"] == "answered"]
        recorded = reply_times(ends)
        return ends.assign(reply=recorded if recorded.notna().any() else ends["response_delay"]).dropna(
            subset="reply"
        )

    def _check_reply(self, replayed: pd.DataFrame) -> list[Finding]:
        """The modelled reply time over all turns, and after long waits, where preemptive generation shows."""
        timing, ends = self.reply_timing(), self._replies()
        if timing is None or timing.speaking is None or len(ends) < _FEWEST_REPLIES:
            return []
        waits = ends["pause_id"].map(replayed.set_index("pause_id")["latency"])
        modelled = waits.clip(lower=timing.preparing) + timing.speaking
        is_long = np.minimum(waits, ends["latency"]) > ends["latency"].median() + _LONG_WAIT
        for rows, after_long_waits in ((waits.notna(), False), (is_long, True)):
            logged = ends["reply"][rows]
            means = float(modelled[rows].mean()), float(logged.mean())
            if len(logged) >= _FEWEST_REPLIES and abs(means[0] - means[1]) > max(
                _REPLIES_APART, 2 * logged.sem()
            ):
                return [findings.reply_time_differs(*means, len(logged), after_long_waits)]
        return [findings.reply_time_agrees(float(modelled.mean()), float(ends["reply"].mean()), len(ends))]

    def _agreement(self, today: Today, replayed: pd.DataFrame) -> "Agreement":
        assert self.outcomes is not None
        return Agreement.of(replayed, self.outcomes, with_cutoffs=today.setting.logs_cutoffs)


class Agreement(NamedTuple):
    """A replay and the logs on the same pauses. Each pair has the replay's figure first."""

    waits: tuple[float, float]
    long_waits: tuple[int, int]
    long_wait: float
    ends: int
    cutoffs: tuple[int, int] | None
    holds: int

    @staticmethod
    def of(replayed: pd.DataFrame, logged: pd.DataFrame, *, with_cutoffs: bool) -> "Agreement":
        """Of two tables of outcomes."""
        logged = logged.set_index("pause_id")
        sides = [replayed.set_index("pause_id").loc[logged.index], logged]
        ends, holds = logged["latency"].notna(), logged["label"] == "hold"
        long_wait = float(logged["latency"].median()) + _LONG_WAIT
        waits = [float(side["latency"][ends].mean()) for side in sides]
        long_waits = [int((side["latency"][ends] > long_wait).sum()) for side in sides]
        cutoffs = [int((side["verdict"][holds] == "cutoff").sum()) for side in sides]
        return Agreement(
            (waits[0], waits[1]),
            (long_waits[0], long_waits[1]),
            long_wait,
            int(ends.sum()),
            (cutoffs[0], cutoffs[1]) if with_cutoffs else None,
            int(holds.sum()),
        )

    @property
    def distance(self) -> float:
        """How far apart they are on the worst of the three figures, in tolerances."""
        distances = [
            abs(self.waits[0] - self.waits[1]) / _WAITS_APART,
            _apart(*self.long_waits, _SHARE_OF_ENDS * self.ends),
        ]
        if self.cutoffs is not None:
            distances.append(_apart(*self.cutoffs, _SHARE_OF_HOLDS * self.holds))
        return max(distances)


def _apart(replayed: int, logged: int, allowed: float) -> float:
    return abs(replayed - logged) / max(_COUNTS_APART, _SHARE_OF_COUNT * logged, allowed)
