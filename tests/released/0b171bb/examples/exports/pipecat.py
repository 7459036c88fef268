# turnlab export, format 2
"""Turn handling for pipecat-ai 1.15.0. NO GUARANTEE: see EVIDENCE.

    aggregators = LLMContextAggregatorPair(context, user_params=user_params())

The replay took the STT service's ttfs_p99_latency to be 1.0 s. That is set on the service.

To roll back, pass PREVIOUS to user_params.

To log each decision for turnlab, pass log="FOLDER" and call="NAME OF THE RECORDING" to user_params. With
long_wait_share=0.05 too, one call in twenty waits 5 s after every turn, and is marked.
"""

# The runtime is imported only after its version has been checked.
# ruff: noqa: E402

import asyncio
import importlib.metadata
import json
import logging
import math
import random
import re
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import quote

SETTING = {
    'vad': {
        'confidence': 0.7,
        'start_secs': 0.2,
        'stop_secs': 0.3,
        'min_volume': 0.6,
    },
    'start': {
        'min_words': 2,
        'use_interim': True,
        'enable_interruptions': True,
    },
    'stop': {
        'user_speech_timeout': 0.9,
        'wait_for_transcript': True,
    },
    'user_turn_stop_timeout': 5.0,
    'assumed': {
        'ttfs_p99_latency': 1.0,
        'release': '1.15',
    },
}

BY_VALUE = {}

PREVIOUS = {
    'vad': {
        'confidence': 0.7,
        'start_secs': 0.2,
        'stop_secs': 0.2,
        'min_volume': 0.6,
    },
    'start': {
        'use_interim': True,
        'enable_interruptions': True,
    },
    'smart_turn': {
        'stop_secs': 1.7,
    },
    'stop': {
        'wait_for_transcript': True,
    },
    'user_turn_stop_timeout': 5.0,
    'assumed': {
        'ttfs_p99_latency': 1.0,
        'release': '1.15',
    },
}

EVIDENCE = {
    'runtime': 'pipecat-ai 1.15.0',
    'turnlab': '0.1.0',
    'guaranteed': False,
    'claim': 'No guarantee: this setting was exported without a measurement.',
}

DETECTOR = {}

RUNTIME = {
    'package': 'pipecat-ai',
    'replayed': '1.15.0',
    'tested': ['1.8.1', '1.12.0', '1.14.0', '1.15.0', '1.17.0', '1.19.0'],
    'known': '',
    'oldest': '1.0.0',
    'because': 'earlier releases were not tried, and handle turns in other ways',
}


def check_runtime(runtime: dict[str, Any]) -> str:
    """Return the installed release. Warn if it is untested, and raise ImportError if it cannot work."""
    package, tested = runtime["package"], runtime["tested"]
    fix = f"pip install {package}=={runtime['replayed']}"
    try:
        installed = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(f"This export needs {package}, which is not installed. Run: {fix}") from None
    if release_numbers(installed) < release_numbers(runtime["oldest"]):
        raise ImportError(
            f"This export cannot work on {package} {installed}. It needs {runtime['oldest']} or later, "
            f"because {runtime['because']}. Run: {fix}"
        )
    if installed not in tested:
        sentences = [
            f"This setting was measured under the rules of {package} {runtime['replayed']}, and is tested on "
            f"{', '.join(tested)}. On {installed}, which is installed, turns may end at other times.",
            runtime["known"],
            f"Check the decision log, or run: {fix}",
        ]
        warnings.warn(" ".join(filter(None, sentences)), RuntimeWarning, stacklevel=2)
    return installed


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


INSTALLED = check_runtime(RUNTIME)

import numpy as np
from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames import frames
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start, user_stop
from pipecat.turns.user_turn_strategies import UserTurnStrategies


logger = logging.getLogger("turnlab.export")


class NoScore(Exception):
    """The detector gave no usable answer. ``cause`` is the word for it in the decision log."""

    def __init__(self, cause: str, problem: str) -> None:
        super().__init__(problem)
        self.cause = cause


#: One step of the VAD, in seconds.
WINDOW = 0.032
#: For the detector, a turn begins with speech that follows at least this many seconds of silence.
TURN_GAP = 2.5


class DecisionLog:
    """One call's decisions as JSON lines. It holds times and scores, and neither audio nor words."""

    def __init__(self, folder: str | Path, call: str) -> None:
        self._call, self._path = call, Path(folder) / f"{quote(call, safe=' ')}.decisions.jsonl"
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, "call": self._call, **fields}, allow_nan=False)
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
        except OSError as error:  # A full disk must not end the call.
            logger.warning("A decision could not be logged: %s", error)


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


#: A caller who is silent for this many seconds has finished, so this wait cuts no hold short.
LONG_WAIT = 5.0
#: Seconds of audio kept beyond the detector's context.
SPARE_AUDIO = 6.0


class Pause:
    """A silence of the caller, and what the detector has said about it so far."""

    def __init__(self, start: float, began: float, asks: list[float]) -> None:
        #: Its start on the audio's clock, and on the event loop's.
        self.start, self.began = start, began
        #: The audio times at which the detector is still to be asked.
        self.asks = asks
        self.tasks: list[asyncio.Task[None]] = []
        self.answer: dict[str, Any] = {"score": None}
        self.finished = asyncio.Event()
        self.failures: set[str] = set()

    async def is_finished_within(self, timeout: float) -> bool:
        """Wait for a score above the threshold, until ``timeout`` seconds into the pause at most."""
        if not self.finished.is_set():
            try:
                await asyncio.wait_for(self.finished.wait(), self.left_of(timeout))
            except asyncio.TimeoutError:  # noqa: UP041 (before Python 3.11 it is a class of its own)
                return False
        return True

    def left_of(self, wait: float) -> float:
        return max(self.began + wait - asyncio.get_running_loop().time(), 0.0)


class Call:
    """Keeps the caller's audio, asks the detector in each pause, and logs what is decided.

    Its clock is the seconds of audio heard so far, which is also the clock of the call's recording.

    Args:
        header: What the log says about the runtime, the detector and the measured setting.
        scorer: The detector, or None if none is asked.
        log: A folder for the decision log. Without it nothing is written.
        call: The name of the call's recording, without its extension. The log needs it.
        long_wait_share: The share of calls, drawn at random, in which every turn gets ``long_wait``.
        long_wait: Seconds. The log marks such a call, whose holds the agent has not cut short.
        language: The call's language, for a detector that takes one.
    """

    def __init__(
        self,
        header: dict[str, Any],
        scorer: Any = None,
        *,
        log: str | Path | None = None,
        call: str | None = None,
        long_wait_share: float = 0.0,
        long_wait: float = LONG_WAIT,
        language: str = "unknown",
    ) -> None:
        if log is not None and not call:
            raise ValueError("The log needs call=, the name of this call's recording without its extension.")
        if not 0 <= long_wait_share <= 1:
            raise ValueError(f"long_wait_share is from 0 to 1 (0.05 means 5%), not {long_wait_share!r}.")
        if not 0 < long_wait <= 60:
            raise ValueError(f"long_wait is seconds, up to 60, not {long_wait!r}.")
        if long_wait_share and log is None:
            raise ValueError("long_wait_share needs log=, which marks the calls that got the long wait.")
        self.scorer, self.language, self.transcript = scorer, language, Transcript()
        self.log = None if log is None else DecisionLog(log, str(call))
        #: The wait of every turn, if this call was drawn for the long one.
        self.long_wait = long_wait if random.SystemRandom().random() < long_wait_share else None
        self._header = {"format": "turnlab-decisions", "version": 1, **header, "long_wait": False}
        if long_wait_share:
            self._header["long_wait_share"] = long_wait_share
        if self.long_wait:
            self._header |= {"long_wait": True, "long_wait_s": long_wait}

        #: A score above it finishes a pause.
        self.threshold = math.inf
        self.now = 0.0
        self.pause: Pause | None = None
        self._audio, self._rate = bytearray(), 0
        self._frame_seconds = self._frame_arrived = self._turn_start = 0.0
        self._speech_end = -math.inf

    def hear(self, pcm: bytes, rate: int, channels: int) -> None:
        """Take a frame of the caller's 16-bit audio. It never waits for the detector."""
        if not self._rate and self.log:
            self.log.write("call", **self._header)
        if rate != self._rate:
            self._audio, self._rate = bytearray(), rate
        samples = np.frombuffer(pcm, np.int16)[::channels]
        self._frame_seconds, self._frame_arrived = len(samples) / rate, asyncio.get_running_loop().time()
        self.now += self._frame_seconds
        if self.scorer:
            self._audio += samples.tobytes()
            del self._audio[: -2 * round((DETECTOR["context"] + SPARE_AUDIO) * rate)]
            self._ask_if_due()

    def speech_started(self, windows_ago: int) -> None:
        self._leave_pause()
        onset = self._windows_ago(windows_ago)
        new_turn = onset - self._speech_end >= TURN_GAP
        if new_turn:
            self._turn_start = onset
        self._speech_end = math.inf
        self.transcript.started("caller", onset, new_turn=new_turn)
        self.transcript.stopped("agent", self.now)  # How much longer it goes on depends on the barge-in.

    def pause_started(self, windows_ago: int, *, ask_once: bool = False) -> Pause:
        """The detector is asked now, or at each of its score points, unless the caller goes on."""
        self._leave_pause()
        self._speech_end = start = self._windows_ago(windows_ago)
        self.transcript.stopped("caller", start)
        windows = []
        if self.scorer:
            points = [windows_ago] if ask_once else DETECTOR["score_windows"]
            windows = sorted({max(point, windows_ago) for point in points})
        began = asyncio.get_running_loop().time() - windows_ago * WINDOW
        self.pause = pause = Pause(start, began, [start + window * WINDOW for window in windows])
        self._ask_if_due()
        return pause

    def scored(self, pause: Pause, score: float | None, time: float, seconds: float) -> None:
        """Take the answer for the audio up to ``time``. None is an abstention."""
        if pause.finished.is_set():
            return
        pause.answer = {"score": score, "score_time": round(time, 5), "inference_s": round(seconds, 5)}
        if self.long_wait:
            self._record("wait", "long_wait", pause)
        elif score is not None and score > self.threshold:
            pause.asks.clear()
            pause.finished.set()
        else:
            self._record("wait", "abstained" if score is None else "score", pause)

    def committed(self) -> None:
        if self.long_wait:
            cause = "long_wait"
        elif self.pause is None:
            cause = "transcript"
        else:
            cause = "score" if self.pause.finished.is_set() else "timeout"
        self._record("commit", cause, self.pause)
        self._leave_pause()

    async def aclose(self) -> None:
        self._leave_pause()
        if self.scorer:
            await self.scorer.aclose()

    def _windows_ago(self, count: int) -> float:
        return max(math.floor(self.now / WINDOW + 1e-4) - count, 0) * WINDOW

    def _leave_pause(self) -> None:
        if self.pause:
            for task in self.pause.tasks:
                task.cancel()
        self.pause = None

    def _ask_if_due(self) -> None:
        pause = self.pause
        while pause and pause.asks and pause.asks[0] <= self.now + 1e-6:
            pause.tasks.append(asyncio.create_task(self._ask(pause, self._query(pause, pause.asks.pop(0)))))

    def _query(self, pause: Pause, time: float) -> dict[str, Any]:
        """What the detector may know at ``time``, cut as it was when it was measured."""
        start = max((pause.start if DETECTOR["streaming"] else time) - DETECTOR["context"], 0.0)
        if DETECTOR["lead_in"] is not None:
            start = max(start, self._turn_start - DETECTOR["lead_in"])
        last = len(self._audio) // 2 - round((self.now - time) * self._rate)
        count = min(round((time - start) * self._rate), last) if DETECTOR["hears_audio"] else 0
        return {
            "start": round(time - count / self._rate, 6),
            "time": round(time, 5),
            "turn_start": round(self._turn_start, 5),
            "pause_start": round(pause.start, 5),
            "sample_rate": self._rate,
            "caller": np.frombuffer(self._audio[2 * (last - count) : 2 * last], np.int16),
            "language": self.language,
            "words": self.transcript.words(self.now),
        }

    async def _ask(self, pause: Pause, query: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        asked = loop.time()
        try:
            score = await self.scorer.score(query)
        except Exception as error:  # Whatever went wrong, the turn waits for its timeout.
            cause = error.cause if isinstance(error, NoScore) else "error"
            if cause not in pause.failures:
                pause.failures.add(cause)
                logger.warning(
                    "%s gave no score, so the turn may wait for its timeout: %s", DETECTOR["name"], error
                )
                self._record("wait", cause, pause)
        else:
            self.scored(pause, score, query["time"], loop.time() - asked)

    def _record(self, action: str, cause: str, pause: Pause | None) -> None:
        if self.log is None:
            return
        since_frame = min(asyncio.get_running_loop().time() - self._frame_arrived, self._frame_seconds)
        known = {"score": None} if pause is None else {**pause.answer, "speech_end": round(pause.start, 5)}
        self.log.write("decision", time=round(self.now + since_frame, 5), action=action, cause=cause, **known)


class Scorer:
    """This export was measured with no detector that it could run."""

    def __init__(self, *location: Any) -> None:
        raise TypeError("This setting has a turn model. Pass detector=, a function that builds it.")


def user_params(
    setting: dict[str, Any] = SETTING,
    *,
    context: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> LLMUserAggregatorParams:
    """The user aggregator's parameters for one call. Make new ones for each call.

    Args:
        setting: SETTING, PREVIOUS or an entry of BY_VALUE.
        context: The call's ``LLMContext``, for a detector that reads what the agent said.
        weights: Smart Turn's file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    scorer, detector = None, None
    if "policy" in setting:
        location = weights if "weights" in DETECTOR else sidecar
        scorer = Scorer(location) if location else Scorer()
        detector = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
        if DETECTOR["reads_words"] and context is None:
            logger.warning("%s was measured with the agent's words. Pass context=.", DETECTOR["name"])
    elif "smart_turn" in setting:
        detector = {"name": "smart-turn", "version": None}
    policy = policy_of(setting)
    header = {"runtime": "pipecat", "runtime_version": INSTALLED, "detector": detector, "setting": policy}
    call = Call(header, scorer, **options)
    if policy["threshold"] is not None:
        call.threshold = policy["threshold"]

    start = start_strategies(setting["start"])
    if call.scorer or call.log:
        if not hasattr(user_start.BaseUserTurnStartStrategy, "handle_user_turn_stopped"):
            raise ImportError(f"The decision log needs pipecat-ai 1.6.0 or later, not {INSTALLED}.")
        start.insert(0, CallObserver(call, context))
    return LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(params=VADParams(**setting["vad"])),
        user_turn_strategies=UserTurnStrategies(start=start, stop=[stop_strategy(setting, call)]),
        user_turn_stop_timeout=max(setting["user_turn_stop_timeout"], call.long_wait or 0.0),
    )


def start_strategies(options: dict[str, Any]) -> list[Any]:
    if "min_words" in options:
        return [user_start.MinWordsUserTurnStartStrategy(**options)]
    return [
        user_start.VADUserTurnStartStrategy(enable_interruptions=options["enable_interruptions"]),
        user_start.TranscriptionUserTurnStartStrategy(**options),
    ]


def stop_strategy(setting: dict[str, Any], call: Call) -> Any:
    wait_for_transcript = setting["stop"]["wait_for_transcript"]
    if call.long_wait:
        return PolicyStopStrategy(call, call.long_wait, call.long_wait, wait_for_transcript)
    if policy := setting.get("policy"):
        return PolicyStopStrategy(call, policy["delay"], policy["timeout"], wait_for_transcript)
    if "smart_turn" in setting:
        model = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))
        if call.log:
            report_scores(model, call)
        return user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=model, **setting["stop"])
    return user_stop.SpeechTimeoutUserTurnStopStrategy(**setting["stop"])


def report_scores(model: Any, call: Call) -> None:
    """Have Pipecat's own Smart Turn tell the log its scores. Its metrics would come after the commit."""
    analyze = model.analyze_end_of_turn

    async def analyze_and_report() -> Any:
        state, metrics = await analyze()
        if metrics and call.pause:
            call.scored(call.pause, metrics.probability, call.now, metrics.e2e_processing_time_ms / 1000)
        return state, metrics

    model.analyze_end_of_turn = analyze_and_report


def policy_of(setting: dict[str, Any]) -> dict[str, Any]:
    """The setting's threshold, and its waits from the end of speech."""
    if "policy" in setting:
        return setting["policy"]
    silence = windows_in(setting["vad"]["stop_secs"]) * WINDOW
    if "smart_turn" in setting:
        wait = max(math.ceil(setting["smart_turn"]["stop_secs"] * 1000 / 32), 1) * WINDOW
        return {"threshold": 0.5, "delay": round(silence, 9), "timeout": round(silence + wait, 9)}
    timeout = round(silence + setting["stop"]["user_speech_timeout"], 9)
    return {"threshold": None, "delay": timeout, "timeout": timeout}


def windows_in(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)


class CallObserver(user_start.BaseUserTurnStartStrategy):
    """Tells ``Call`` what happens. As a start strategy it sees every frame, but it starts nothing."""

    def __init__(self, call: Call, context: Any) -> None:
        super().__init__()
        self._call, self._context, self._replies = call, context, 0

    async def process_frame(self, frame: frames.Frame) -> None:
        call = self._call
        if isinstance(frame, frames.InputAudioRawFrame):
            call.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            call.speech_started(windows_in(frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._read_replies()
            call.pause_started(windows_in(frame.stop_secs))
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            call.transcript.said(
                "caller", frame.text, call.now, final=isinstance(frame, frames.TranscriptionFrame)
            )
        elif isinstance(frame, frames.BotStartedSpeakingFrame):
            call.transcript.started("agent", call.now, new_turn=False)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            call.transcript.stopped("agent", call.now)
            self._read_replies()

    async def handle_user_turn_stopped(self) -> None:
        self._call.committed()

    async def cleanup(self) -> None:
        await self._call.aclose()

    def _read_replies(self) -> None:
        messages = [] if self._context is None else self._context.get_messages()
        texts = [m.get("content") for m in messages if isinstance(m, dict) and m.get("role") == "assistant"]
        new = [text for text in texts[self._replies :] if isinstance(text, str)]
        self._call.transcript.said("agent", " ".join(new), self._call.now)
        self._replies = len(texts)


class PolicyStopStrategy(user_stop.BaseUserTurnStopStrategy):
    """Ends the turn ``delay`` after the speech if a score passes the threshold, and else after ``timeout``.

    Like Pipecat's own strategies it then waits for the transcript. Unlike them it holds up no frame while
    the detector works.
    """

    def __init__(self, call: Call, delay: float, timeout: float, wait_for_transcript: bool) -> None:
        super().__init__()
        self._call, self._delay, self._timeout = call, delay, timeout
        self.wait_for_transcript = wait_for_transcript
        self._stt_latency = 0.0
        self._speaking = self._has_text = False
        self._in_pause = self._waited = self._stt_waited = self._finalized = False
        self._task: asyncio.Task[None] | None = None

    async def process_frame(self, frame: frames.Frame) -> None:
        if isinstance(frame, frames.STTMetadataFrame):
            self._stt_latency = frame.ttfs_p99_latency
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            self._speaking = True
            self._leave_pause()
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame) and self._call.pause:
            self._speaking = False
            self._enter_pause(self._call.pause, self._stt_latency)
        elif isinstance(frame, frames.InterimTranscriptionFrame):
            self._finalized = False
        elif isinstance(frame, frames.TranscriptionFrame):
            self._finalized = self._finalized or frame.finalized
            if frame.text.strip():
                self._has_text = True
                if not self._speaking and not self._in_pause:  # The VAD missed these words: no score.
                    self._enter_pause(Pause(self._call.now, asyncio.get_running_loop().time(), []), 0.0)
                await self._end_turn_if_ready()
        elif type(frame).__name__ == "TranscriptionFinalizedFrame":  # Only newer releases have it.
            self._finalized = True
            await self._end_turn_if_ready()

    async def handle_user_turn_started(self) -> None:
        self._has_text = False

    async def handle_user_turn_stopped(self) -> None:
        self._has_text = False
        self._leave_pause()

    async def cleanup(self) -> None:
        self._leave_pause()

    def _enter_pause(self, pause: Pause, stt_latency: float) -> None:
        self._in_pause, self._task = True, asyncio.create_task(self._wait_out(pause, stt_latency))

    def _leave_pause(self) -> None:
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
        self._task = None
        self._in_pause = self._waited = self._stt_waited = self._finalized = False

    async def _wait_out(self, pause: Pause, stt_latency: float) -> None:
        if await pause.is_finished_within(self._timeout):
            await asyncio.sleep(pause.left_of(self._delay))
        self._waited = True
        if not await self._end_turn_if_ready():
            await asyncio.sleep(pause.left_of(stt_latency))
            self._stt_waited = True
            await self._end_turn_if_ready()

    async def _end_turn_if_ready(self) -> bool:
        transcribed = self._has_text and (self._finalized or self._stt_waited)
        if not self._waited or (self.wait_for_transcript and not transcribed):
            return False
        await self.handle_user_turn_stopped()
        if hasattr(self, "report_user_turn_stopped"):
            await self.report_user_turn_stopped()
        else:  # Its name before 1.15.
            await self.trigger_user_turn_stopped()
        return True
