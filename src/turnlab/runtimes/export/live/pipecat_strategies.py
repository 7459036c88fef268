"""An export's own two turn strategies for Pipecat."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from pipecat.frames import frames
from pipecat.turns import user_start, user_stop

from turnlab.runtimes.export.live.call import Call, Pause
from turnlab.runtimes.export.live.parts import WITH_CURVE, WITH_PROMPTS, WITH_SWITCH, WITH_WORDS
from turnlab.runtimes.export.live.states import prompt_after, setting_for
from turnlab.runtimes.export.live.timing import WINDOW


class CallObserver(user_start.BaseUserTurnStartStrategy):
    """Tells ``Call`` what happens. As a start strategy it sees every frame, but it starts nothing."""

    def __init__(self, call: Call, context: Any) -> None:
        super().__init__()
        self._call, self._context = call, context
        if WITH_WORDS:
            self._replies = 0
        if WITH_PROMPTS:
            #: It is told, as each pause begins, what the agent has asked.
            self.on_prompt: Callable[[str], None] | None = None

    async def process_frame(self, frame: frames.Frame) -> None:
        with self._call.falling_back():  # An exception would hide the frame from the other strategies.
            self._observe(frame)

    def _observe(self, frame: frames.Frame) -> None:
        call = self._call
        if isinstance(frame, frames.InputAudioRawFrame):
            call.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            call.speech_started(windows_in(frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            if WITH_WORDS:
                self._read_replies()
            if WITH_PROMPTS and self.on_prompt:
                self.on_prompt(prompt_after(self._messages()))
            call.pause_started(windows_in(frame.stop_secs))
        if WITH_WORDS:
            self._observe_words(frame)

    def _observe_words(self, frame: frames.Frame) -> None:
        call = self._call
        if isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            call.transcript.said(
                "caller", frame.text, call.now, final=isinstance(frame, frames.TranscriptionFrame)
            )
        elif isinstance(frame, frames.BotStartedSpeakingFrame):
            call.transcript.started("agent", call.now, new_turn=False)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            call.transcript.stopped("agent", call.now)
            self._read_replies()

    async def handle_user_turn_stopped(self) -> None:
        with self._call.falling_back():
            self._call.committed()

    async def cleanup(self) -> None:
        with self._call.falling_back():
            await self._call.aclose()

    def _messages(self) -> list[tuple[Any, str]]:
        """Each message's role and text."""
        found = []
        for message in [] if self._context is None else self._context.get_messages():
            if isinstance(message, dict):
                content = message.get("content") or ""
                if not isinstance(content, str):
                    content = " ".join(part.get("text", "") for part in content)
                found.append((message.get("role"), content))
        return found

    def _read_replies(self) -> None:
        texts = [text for role, text in self._messages() if role == "assistant"]
        self._call.transcript.said("agent", " ".join(texts[self._replies :]), self._call.now)
        self._replies = len(texts)


class PolicyStopStrategy(user_stop.BaseUserTurnStopStrategy):
    """Ends the turn when the scores have finished the pause, but between the policy's delay and timeout.

    Like Pipecat's own strategies it then waits for the transcript. Unlike them it holds up no frame while
    the detector works.
    """

    def __init__(self, call: Call, policy: dict[str, Any], wait_for_transcript: bool) -> None:
        super().__init__()
        self._call = call
        self._use(policy)
        self.wait_for_transcript = wait_for_transcript
        self._stt_latency = 0.0
        self._speaking = self._has_text = False
        self._in_pause = self._waited = self._stt_waited = self._finalized = False
        self._task: asyncio.Task[None] | None = None

    if WITH_SWITCH:

        def switch(self, value: str) -> None:
            """Take the waits that were chosen for this value."""
            if value != self._call.state and not self._call.long_wait:
                self._use(setting_for(value)["policy"])
            self._call.state = value

    def _use(self, policy: dict[str, Any]) -> None:
        self._delay, self._timeout = policy["delay"], policy["timeout"]
        self._call.threshold = math.inf if policy.get("threshold") is None else policy["threshold"]
        if WITH_CURVE:
            self._call.curve = policy.get("curve", [])

    async def process_frame(self, frame: frames.Frame) -> None:
        if isinstance(frame, frames.STTMetadataFrame):
            self._stt_latency = frame.ttfs_p99_latency
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            self._speaking = True
            self._leave_pause()
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._speaking = False
            pause = self._call.pause or self._call.unscored_pause(windows_in(frame.stop_secs))
            self._enter_pause(pause, self._stt_latency)
        elif isinstance(frame, frames.InterimTranscriptionFrame):
            self._finalized = False
        elif isinstance(frame, frames.TranscriptionFrame):
            self._finalized = self._finalized or frame.finalized
            if frame.text.strip():
                self._has_text = True
                if not self._speaking and not self._in_pause:  # The VAD missed these words: no score.
                    self._enter_pause(self._call.unscored_pause(0), 0.0)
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


def windows_in(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)
