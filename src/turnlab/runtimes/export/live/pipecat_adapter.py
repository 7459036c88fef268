"""An export's entry point for Pipecat, and its two strategies."""

import asyncio
import math
from pathlib import Path
from typing import Any

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames import frames
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start, user_stop
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from turnlab.runtimes.export.live.call import Call, Pause
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.no_detector import Scorer
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import DETECTOR, INSTALLED, SETTING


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
