# turnlab export, format 2
"""Turn handling for livekit-agents 1.8.10. EVIDENCE states its guarantee.

    session = AgentSession(**session_options(), stt=..., llm=..., tts=...)

To roll back, pass PREVIOUS to session_options.

To log each decision for turnlab, pass log="FOLDER" and call="NAME OF THE RECORDING" to session_options.
With long_wait_share=0.05 too, one call in twenty waits 5 s after every turn, and is marked.
"""

# The runtime is imported only after its version has been checked.
# ruff: noqa: E402

import asyncio
import copy
import importlib.metadata
import json
import logging
import math
import random
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

SETTING = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_detection': 'vad',
    'turn_handling': {
        'endpointing': {
            'mode': 'fixed',
            'min_delay': 2.0,
        },
        'interruption': {
            'enabled': True,
            'mode': 'vad',
            'min_duration': 0.6,
            'min_words': 2,
            'resume_false_interruption': True,
            'false_interruption_timeout': 2.0,
        },
    },
    'aec_warmup_duration': 3.0,
}

BY_VALUE = {}

PREVIOUS = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_detection': 'vad',
    'turn_handling': {
        'endpointing': {
            'mode': 'fixed',
            'min_delay': 0.5,
        },
        'interruption': {
            'enabled': True,
            'mode': 'vad',
            'min_duration': 0.6,
            'min_words': 2,
            'resume_false_interruption': True,
            'false_interruption_timeout': 2.0,
        },
    },
    'aec_warmup_duration': 3.0,
}

EVIDENCE = {
    'runtime': 'livekit-agents 1.8.10',
    'turnlab': '0.1.0',
    'guaranteed': True,
    'claim': ('Use the "guaranteed" option (answer after 2 s of silence, with vad plugin): '
     'with 95% confidence it gives new callers cutoffs in at most 10% of holds (15 '
     'of 415 on these calls), at a mean wait of 2.00 s, against 35.4% (147 of 415) '
     'at 0.58 s today.'),
    'measured': {
        'cutoff_rate': '3.6% (15 of 415 holds)',
        'cutoff_turn_rate': '3.9% (15 of 383 eligible turns)',
        'miss_rate': '0.0% (0 of 368 completed turns)',
        'premature_rate': '0.0% (0 of 368 ends)',
        'timeout_rate': '0.0% (0 of 368 ends)',
        'ambiguous_rate': '3.9% (32 of 815 pauses)',
        'latency_mean': '2.00 s (368 ends)',
        'latency_p50': '2.00 s (368 ends)',
        'latency_p90': '2.01 s (368 ends)',
        'latency_p95': '2.01 s (368 ends)',
    },
    'upper_bound': 0.05523,
    'basis': [
        'Measured on demo (synthetic): 128 calls.',
        ('These calls are synthetic: text-to-speech voices read scripts, and the '
         'scripts made the labels.'),
        ("Three voices cannot stand for real callers, so choose an agent's settings on "
         'recordings of your own.'),
        ('Recorded callers do not react: they neither stop when cut off nor repeat '
         'themselves when ignored. The recording is held at each end until the setting '
         'has decided, for 10 s at most.'),
        'No VAD was run: the labelled sounds stand in for a perfect one.',
        ('Transcript timing is assumed: every word is recognised and arrives 0.2 s '
         'after it ends, labelled echo and background speech included.'),
    ],
}

DETECTOR = {}

RUNTIME = {
    'package': 'livekit-agents',
    'replayed': '1.8.10',
    'tested': ['1.6.10', '1.7.1', '1.8.0', '1.8.10'],
    'known': '',
    'oldest': '1.5.0',
    'because': 'earlier releases have no turn_handling',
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
from livekit.agents import inference
from livekit.agents.voice import turn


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


try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

#: LiveKit asks an audio detector after this many silent windows, and needs a VAD that waits as long.
ASKED_AFTER = 8


def session_options(
    setting: dict[str, Any] = SETTING,
    *,
    detector: Callable[..., Any] | None = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The keywords of ``AgentSession`` for one call. Make new ones for each call.

    Args:
        setting: SETTING, PREVIOUS or an entry of BY_VALUE.
        detector: Builds a turn detector of your own from ``unlikely_threshold=``, in place of this file's.
            A threshold does not carry over to another model, LiveKit's own included.
        weights: Smart Turn's file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    handling = copy.deepcopy(setting["turn_handling"])  # A session changes the dicts that it is given.
    mode, scorer, measured = setting["turn_detection"], None, None
    if mode == "audio" and detector is None:
        location = weights if "weights" in DETECTOR else sidecar
        scorer = Scorer(location) if location else Scorer()
        measured = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
    header = {"runtime": "livekit", "runtime_version": INSTALLED, "detector": measured}
    call = Call({**header, "setting": policy_of(setting)}, scorer, **options)

    if call.log and not scorer:
        waits_enough = windows_in(setting["vad"]["min_silence_duration"]) >= ASKED_AFTER
        if mode != "vad" or not waits_enough or not hasattr(turn, "TurnDetectionEvent"):
            raise ValueError(
                "The decision log needs this file's own turn detector, or turn_detection='vad' with a "
                "min_silence_duration of 0.25 or more, on livekit-agents 1.6.1 or later. Use LiveKit's "
                "session reports instead."
            )
    if call.log or scorer:
        handling["turn_detection"] = PolicyDetector(call, setting)
    elif mode in ("vad", "stt"):
        handling["turn_detection"] = mode
    elif detector is None:
        raise TypeError("This setting has a text model. Pass detector=, a function that builds it.")
    elif "threshold" in setting["detector"]:
        raise TypeError("This setting was measured with this file's own turn detector. Leave detector= out.")
    else:
        handling["turn_detection"] = detector(**setting["detector"])
    if call.long_wait:
        handling["endpointing"] = {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}
    return {
        "vad": make_vad(setting["vad_kind"], setting["vad"]),
        "turn_handling": handling,
        "aec_warmup_duration": setting["aec_warmup_duration"],
    }


def watch(session: Any) -> None:
    """Pass the session's words on to a detector that reads them. Call it before the session starts."""
    if not isinstance(session.turn_detection, PolicyDetector):
        return
    call = session.turn_detection.call

    @session.on("user_input_transcribed")
    def caller_said(event: Any) -> None:
        call.transcript.said("caller", event.transcript, call.now, final=event.is_final)

    @session.on("agent_state_changed")
    def agent_changed(event: Any) -> None:
        if event.new_state == "speaking":
            call.transcript.started("agent", call.now, new_turn=False)
        else:
            call.transcript.stopped("agent", call.now)

    @session.on("conversation_item_added")
    def agent_said(event: Any) -> None:
        if getattr(event.item, "role", None) == "assistant":
            call.transcript.said("agent", event.item.text_content or "", call.now)


def switch(session: Any, value: str) -> None:
    """Take the waits that were chosen for this value, in the middle of a call."""
    setting, detector = BY_VALUE.get(value, SETTING), session.turn_detection
    if isinstance(detector, PolicyDetector):
        if detector.call.long_wait:
            return
        detector.use(setting)
    elif "detector" in setting:
        detector.update_options(**setting["detector"])
    session.update_options(endpointing_opts=setting["turn_handling"]["endpointing"])


def make_vad(kind: str, options: dict[str, Any]) -> Any:
    if kind == "builtin":
        return inference.VAD(**options)
    if silero is None:
        raise ImportError("This setting has the plugin's VAD. Run: pip install livekit-plugins-silero")
    return silero.VAD.load(**options)


def policy_of(setting: dict[str, Any]) -> dict[str, Any] | None:
    """The setting's threshold, and its waits from the end of speech, if those are fixed."""
    waits, model = setting["turn_handling"]["endpointing"], setting.get("detector", {})
    if setting["turn_detection"] == "stt" or waits["mode"] == "dynamic":
        return None
    delay = round(max(waits["min_delay"], windows_in(setting["vad"]["min_silence_duration"]) * WINDOW), 9)
    threshold = model.get("threshold", model.get("unlikely_threshold"))
    return {"threshold": threshold, "delay": delay, "timeout": max(waits.get("max_delay", 0.0), delay)}


def windows_in(seconds: float) -> int:
    """Windows until their sum reaches ``seconds``, added up in floats as LiveKit does."""
    count, total = 1, WINDOW
    while total < seconds:
        count, total = count + 1, total + WINDOW
    return count


class PolicyDetector:
    """An audio turn detector for LiveKit, and also its stream.

    It answers 1 when a score passes the threshold, and 0 if none has by ``max_delay``. So it always
    answers: LiveKit would take a failed or late model for the end of the turn.
    """

    provider, is_fallback = "turnlab", False
    prediction_timeout = 120.0

    def __init__(self, call: Call, setting: dict[str, Any]) -> None:
        self.call, self.model = call, DETECTOR["name"] if call.scorer else "silence"
        self._start_windows = windows_in(setting["vad"]["min_speech_duration"])
        self._verdict: asyncio.Task[Any] | None = None
        self.use(setting)

    def use(self, setting: dict[str, Any]) -> None:
        model = setting.get("detector", {})
        self._timeout = setting["turn_handling"]["endpointing"].get("max_delay", 0.0)
        self._ask_once = "unlikely_threshold" in model
        if self._ask_once:  # By LiveKit's own rule, a score equal to the threshold is enough.
            self.call.threshold = math.nextafter(model["unlikely_threshold"], -math.inf)
        else:
            self.call.threshold = model.get("threshold", math.inf)

    def stream(self, **options: Any) -> "PolicyDetector":
        return self

    async def supports_language(self, language: Any) -> bool:
        return True

    async def unlikely_threshold(self, language: Any) -> float:
        return 0.5

    async def backchannel_threshold(self, language: Any) -> None:
        return None

    def push_audio(self, frame: Any) -> None:
        self.call.hear(bytes(frame.data), frame.sample_rate, frame.num_channels)

    def predict(self) -> "asyncio.Future[Any]":
        pause = self.call.pause_started(ASKED_AFTER, ask_once=self._ask_once)
        self._verdict = asyncio.create_task(self._judge(pause))
        return self._verdict

    def cancel_inference(self, *, timed_out: bool = False) -> None:
        """LiveKit calls this whenever the caller starts to speak."""
        self._drop_verdict()
        self.call.speech_started(self._start_windows)

    def flush(self, reason: str | None = None) -> None:
        if reason == "turn committed":
            self.call.committed()

    def end_input(self) -> None:
        self._drop_verdict()

    async def aclose(self) -> None:
        self._drop_verdict()
        await self.call.aclose()

    def _drop_verdict(self) -> None:
        if self._verdict:
            self._verdict.cancel()
        self._verdict = None

    async def _judge(self, pause: Pause) -> Any:
        finished = not self.call.scorer or await pause.is_finished_within(self._timeout)
        return turn.TurnDetectionEvent("eot_prediction", float(finished), time.time())
