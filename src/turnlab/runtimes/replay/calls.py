"""Replaying a corpus: its signals are made once, and then any setting is cheap."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.menu_table import FEWEST_WAITS
from turnlab.core.bootstrap import divide
from turnlab.core.outcomes import HORIZON
from turnlab.core.policies import Curve
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import Detector
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.formats.logs.setting import LOGGED_MODEL
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.replay import recorded
from turnlab.runtimes.replay.barge_in import BargeIn
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.replay.endpoints import Endpoints
from turnlab.runtimes.replay.interruption_scores import interruption_trace
from turnlab.runtimes.replay.overlaps import Overlaps
from turnlab.runtimes.replay.pipecat_vad import PipecatSilero
from turnlab.runtimes.replay.stt import STT, WORDS_A_SECOND
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import EngineRun, Setting, play, require_setting

Source: TypeAlias = str | Path | Detector | pd.DataFrame
_USUAL_STT = STT()

_WAITED_FOR = {
    "silence": "the VAD to report silence",
    "delay": "the delay",
    "short_delay": "the delay after a short utterance",
    "timeout": "the timeout, as the model did not say finished",
    "model": "the model's answer",
    "transcript": "the transcript",
    "stt": "the STT's end of turn",
    "stt_wait": "the STT's declared latency",
    "watchdog": "the watchdog",
    "release": "the button's release",
    "never committed": "a commit that never came",
}
_ON_A_CURVE = "the curve's wait, or the model's answer if that came later"


class PreparedCalls:
    """The calls of a corpus, with the signals that a replay needs. docs/deploying.md says more.

    Args:
        corpus: Whole calls, from ``turnlab.load``.
        runtime: Any setting of the runtime in question, so that Silero is run the way it runs it.
        vad: A detector with a speech signal. "auto" is Silero. With None, the labels stand in for one.
        stt: The assumed timing of transcripts, or its options. With None there are no transcripts.
        detector: Answers the settings that ask a model: a detector, its name, a scores table or its
            file. "auto" is Smart Turn if there is audio.
        model_lag: Seconds from a query of the model to its answer. "measured" charges a built-in model
            a fixed time, the same on every machine, and times any other detector on this one.
        interruption: Scores for adaptive barge-in: a detector, a table or its file.

    Raises:
        TurnlabError: The corpus has only a table of pauses, or an argument is not valid.
    """

    def __init__(
        self,
        corpus: Corpus,
        *,
        runtime: Setting | None = None,
        vad: str | Detector | None = "auto",
        stt: STT | Mapping[str, Any] | None = _USUAL_STT,
        detector: Source | None = "auto",
        model_lag: float | str = 0.0,
        interruption: Source | None = None,
    ) -> None:
        if not isinstance(corpus, Corpus):
            raise TurnlabError(f"A replay takes a corpus from turnlab.load, not {type(corpus).__name__}.")
        if isinstance(stt, Mapping):
            for name in stt:
                checks.require_choice(name, "option of the STT", list(vars(_USUAL_STT)))
            stt = STT(**stt)
        if stt is not None and not isinstance(stt, STT):
            raise TurnlabError(f"stt must be STT(lag=...) or None, not {stt!r}.")
        if corpus.segments.empty:
            raise TurnlabError(
                f"{corpus.name} has no segments, and a replay takes whole calls. Give recordings or timed "
                "transcripts. For a table of pauses, use the frontier notebook or turnlab.sweep."
            )
        if isinstance(detector, str) and detector == "auto":
            detector = "smart-turn" if corpus.has_audio else None
        if runtime is not None:
            require_setting(runtime)
        self.corpus, self.stt = corpus, stt
        if vad == "auto" and not corpus.has_audio:
            vad = None
        elif vad == "auto":
            vad = PipecatSilero() if runtime is not None and runtime.resets_vad else "silero"
        self._vad = vad
        self.clock = clock = Clock(corpus)
        transcript_lag = stt.lag if stt else TRANSCRIPT_LAG
        self.model = None if detector is None else TurnModel(corpus, clock, detector, transcript_lag)
        self.detector = None if self.model is None else self.model.name
        self._measures_lag = isinstance(model_lag, str) and model_lag.strip().lower() == "measured"
        given_lag: Any = 0.0 if self._measures_lag else model_lag
        scores = None if interruption is None else interruption_trace(corpus, clock, interruption)
        agent = recorded.agent_speech(corpus, clock)
        calls = recorded.signals_of(
            corpus,
            clock,
            agent,
            vad=self._vad,
            stt=stt,
            interruption=scores,
            model_lag=given_lag,
            with_texts=runtime is None or runtime.reads_texts,
        )
        #: Each call's signals, on the replay's clock.
        self.signals = dict(zip(corpus.calls["call_id"], calls, strict=True))
        self._given_lag = given_lag
        self.batch = CallBatch(calls, self.model, recorded=clock.recorded, model_lag=lambda: self.model_lag)
        self.endpoints = Endpoints(corpus, clock, self.batch)
        self.overlaps = Overlaps(corpus, clock, self.batch, agent)

    def __repr__(self) -> str:
        return f"<Replayer of {self.corpus.title}: {len(self.signals):,} calls>"

    def replay(self, setting: Setting) -> "Replay":
        """Replay every call under ``setting``. Raises ``TurnlabError`` if it needs a missing signal."""
        return Replay(self, require_setting(setting), play(setting, self.batch))

    @property
    def model_lag(self) -> float:
        """The seconds that each answer of the turn model is charged."""
        if self._measures_lag and self.model is not None:
            return self.model.measured_lag
        return self._given_lag

    @property
    def can_tune_barge_in(self) -> bool:
        """Whether callers are heard apart from the agent, and interrupt it often enough to tune that."""
        enough = (self.overlaps.overlaps["label"] == "interruption").sum() >= FEWEST_WAITS
        return bool(enough and self.overlaps.interruptible.any() and not self.corpus.mixes)

    def assumptions(self, setting: Setting) -> list[str]:
        """What a report on this replay must state."""
        said = [
            "Recorded callers do not react: they neither stop when cut off nor repeat themselves when "
            "ignored. The recording is held at each end until the setting has decided, "
            f"for {HORIZON:g} s at most."
        ]
        if setting.approximate:
            said += setting.notes()
        if setting.resets_vad and self._vad == "silero":
            said.append("Silero's state was never cleared as Pipecat clears it: give Replayer a runtime.")
        if self._vad is None:
            said.append("No VAD was run: the labelled sounds stand in for a perfect one.")
        said.append("There is no STT, so nothing is transcribed." if self.stt is None else str(self.stt))
        if self.stt is not None and self.corpus.words.empty:
            said.append(
                "These calls have no word times, so words are spread evenly over the speech, "
                f"{WORDS_A_SECOND:g} a second where there is no text."
            )
        if setting.has_model and self.detector == LOGGED_MODEL:
            said.append("Your turn model's answers, and when they came, are taken from the logs.")
        elif setting.has_model:
            answers = f"in {self.model_lag:g} s" if self.model_lag else "at once"
            if self._measures_lag and self.model and self.model_lag:
                source = "as timed on this machine" if self.model.is_timed else "a fixed assumption"
                answers += f" ({source}; model_lag sets your server's time)"
            said.append(f"The turn model is {self.detector}, taken to answer {answers}.")
        if getattr(setting, "adapter", None) and self.model and self.model.reads_word_times:
            said.append(
                "A runtime gives no word times, so the model gets the words spread evenly over the speech, "
                "as it will live. It may do worse here than in a sweep, which has the true times."
            )
        return said


class Replay:
    """What an agent with one setting would have done in each of your calls, as ``replay`` returns it.

    ``outcomes`` has a row for each pause, ``barge_in`` covers the sounds made while the agent spoke, and
    ``events`` has every decision. In each table, ``attrs["runtime"]`` names the runtime and the version whose
    rules were replayed.
    """

    def __init__(self, replayer: PreparedCalls, setting: Setting, played: EngineRun) -> None:
        self.setting, self.calls, self._played = setting, replayer, played

    def __repr__(self) -> str:
        return f"<Replay of {self.calls.corpus.title} under {self.setting}>"

    @functools.cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event of the runtime, such as a commit: its decision that the turn is over.

        The columns are ``call_id``, ``time``, ``kind``, ``cause``, ``generation`` and ``replay_time``.
        ``time`` is in seconds of the recording, so a slow commit can come later than the start of the
        recorded reply. ``replay_time`` also counts the waits that the replay adds at the ends of turns, and
        never decreases within a call.
        """
        batch, log = self.calls.batch, self._played.log
        calls, events = batch.call_of(log["time"]), batch.events(log)
        events["replay_time"] = events["time"]
        events["time"] = np.round(self.calls.clock.recorded(calls, events["time"].to_numpy()), 5)
        events.insert(0, "call_id", self.calls.corpus.calls["call_id"].to_numpy()[calls])
        return self._stamped(events)

    @functools.cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row for each pause, with whether and when the agent answered, as from ``turnlab.evaluate``."""
        return self._stamped(self.calls.endpoints.outcomes(self._played))

    @functools.cached_property
    def barge_in(self) -> BargeIn:
        """What stopped the agent while it spoke.

        Its ``overlaps`` has a row for each sound during the agent's speech. Its ``turns`` has a row for each
        turn of the agent that could be interrupted, with a count of the false interruptions.
        """
        judge = self.calls.overlaps
        halts = judge.halts(self._played.log)
        return BargeIn(
            self._stamped(judge.overlap_outcomes(halts)), self._stamped(judge.turn_outcomes(halts))
        )

    def assumptions(self) -> str:
        """Say in a few sentences which runtime's rules were replayed, and what had to be assumed."""
        rules = f"Replayed under the rules of {self.setting.version}."
        return " ".join([rules, *self.calls.assumptions(self.setting)])

    def waits(self) -> pd.DataFrame:
        """Break down the ends of turns by what the agent was waiting for before it answered.

        Returns:
            A row for each ``cause``. ``waited_for`` is the cause in words, and ``option`` is the option that
            controls it. ``ends`` counts the turns, and ``latency_mean`` is their mean wait in seconds.
            ``latency_in_vad`` is the part of it that passed before the voice activity detector began to count
            silence.
        """
        ends = self.outcomes[self.outcomes["label"] == "end"].reindex(
            columns=["cause", "latency", "vad_silence"]
        )
        parts = {"latency_mean": ("latency", "mean"), "latency_in_vad": ("vad_silence", "mean")}
        table = ends.groupby("cause").agg(ends=("cause", "size"), **parts).reset_index()
        table["latency_in_vad"] = table["latency_in_vad"].round(2) + 0.0  # Never a negative zero.
        table.insert(1, "option", table["cause"].map(self.setting.knobs))
        table.insert(3, "of", len(ends))
        table.insert(1, "waited_for", table["cause"].map(_WAITED_FOR))
        if isinstance(self.setting.nominal_policy, Curve):
            table.loc[table["cause"] == "model", ["waited_for", "option"]] = _ON_A_CURVE, "curve"
        return table.sort_values("ends", ascending=False, kind="stable", ignore_index=True)

    def defects(self) -> pd.DataFrame:
        """Count the faults that show only when whole calls are replayed, such as a turn that is never ended.

        Returns:
            A row for each ``defect`` that this setting can have, with its ``count`` out of ``n`` and its
            ``rate``.
        """
        table = self.outcomes
        end, commits = table["label"] == "end", int((self.events["kind"] == "commit").sum())
        stray = self.calls.endpoints.verdicts(self._played).stray
        found = [
            ("never committed", (table["cause"] == "never committed").sum(), end.sum(), "end"),
            ("commit in mid-speech", (table["mid_speech"] > 0).sum(), len(table), "utterance"),
            ("commit outside the caller's turns", stray, commits, "commit"),
        ]
        if "heard" in table:
            found.append(("missed by the VAD", (~table["heard"]).sum(), len(table), "utterance"))
        if "clipped" in table:
            found.append(("clipped onset", (table["clipped"] > 0).sum(), table["heard"].sum(), "utterance"))
        defects = pd.DataFrame(found, columns=["defect", "count", "n", "per"])
        return defects.assign(rate=divide(defects["count"].to_numpy(), defects["n"].to_numpy()))

    def _stamped(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["runtime"] = self.setting.version
        return table


def replay(corpus: Corpus, setting: Setting, **options: Any) -> Replay:
    """Work out what an agent with this setting would have done in each of your recorded calls.

    Each call is run from start to end through turnlab's model of the runtime's turn-taking rules.

    Args:
        corpus: The calls, as ``turnlab.load`` returns them. They must be whole calls, and not separate clips.
        setting: The runtime and its options, such as ``LiveKit(min_delay=0.8)``.
        **options: Keyword arguments of ``Replayer``, such as ``detector``. To try several settings, create
            one ``Replayer`` and reuse it, which prepares the calls only once.

    Returns:
        A ``Replay``, with its ``outcomes``, ``barge_in`` and ``events``.

    Raises:
        TurnlabError: If the corpus has no whole calls, or the setting needs a signal that is missing, such as
            transcripts or a detector's scores.
    """
    return PreparedCalls(corpus, **{"runtime": setting, **options}).replay(setting)
