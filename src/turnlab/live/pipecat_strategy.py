"""An export's stop strategy for Pipecat, and the observer that tells it what happens in the call."""

import asyncio
from typing import Any

from pipecat.frames import frames
from pipecat.turns import user_stop

from .call import Call, Pause
from .prompts import LivePrompt
from .timing import WINDOW


class CallObserver:
    """Tells a ``Call`` of the frames that a stop strategy sees.

    It is no strategy itself, since Pipecat may wait until every strategy of a list has decided.
    """

    def __init__(self, call: Call, context: Any, prompt: LivePrompt) -> None:
        self._call, self._context, self._prompt = call, context, prompt
        self._replies = 0

    def attach(self, strategy: Any) -> None:
        """Look at each frame before ``strategy`` does, and learn from it when a turn or the call ends."""
        call = self._call
        process, stopped, cleanup = (
            strategy.process_frame,
            strategy.handle_user_turn_stopped,
            strategy.cleanup,
        )

        async def observe_and_process(frame: frames.Frame) -> Any:
            with call.falling_back():  # An exception would hide the frame from the strategies.
                self._observe(frame)
            return await process(frame)

        async def log_and_stop() -> None:
            with call.falling_back():
                call.committed()
            await stopped()

        async def close_and_clean_up() -> None:
            with call.falling_back():
                await call.aclose()
            await cleanup()

        strategy.process_frame, strategy.handle_user_turn_stopped = observe_and_process, log_and_stop
        strategy.cleanup = close_and_clean_up

    def _observe(self, frame: frames.Frame) -> None:
        call = self._call
        if isinstance(frame, frames.InputAudioRawFrame):
            call.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            self._prompt.caller_started(frame.start_secs)
            call.speech_started(windows_in(frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._prompt.caller_stopped()
            self._read_replies()
            if call.policies.follows_prompts:
                self._prompt.read(self._messages())
                call.policies.state = self._prompt.current
            call.pause_started(windows_in(frame.stop_secs))
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            is_final = isinstance(frame, frames.TranscriptionFrame)
            self._prompt.caller_said(frame.text)
            call.transcript.said("caller", frame.text, call.now, final=is_final)
        elif isinstance(frame, frames.BotStartedSpeakingFrame):
            self._prompt.agent_started()
            call.transcript.started("agent", call.now, new_turn=False)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._prompt.agent_stopped()
            call.transcript.stopped("agent", call.now)
            self._read_replies()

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
        if not self._call.detector.get("reads_words"):
            return
        texts = [text for role, text in self._messages() if role == "assistant"]
        self._call.transcript.said("agent", " ".join(texts[self._replies :]), self._call.now)
        self._replies = len(texts)


class PolicyStopStrategy(user_stop.BaseUserTurnStopStrategy):
    """Ends the turn when the scores have finished the pause, but between the policy's delay and timeout.

    Like Pipecat's own strategies it then waits for the transcript. Unlike them it holds up no frame while
    the detector works.
    """

    def __init__(self, call: Call, wait_for_transcript: bool) -> None:
        super().__init__()
        self.call = call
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
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._speaking = False
            pause = self.call.pause or self.call.unscored_pause(windows_in(frame.stop_secs))
            self._enter_pause(pause, self._stt_latency)
        elif isinstance(frame, frames.InterimTranscriptionFrame):
            self._finalized = False
        elif isinstance(frame, frames.TranscriptionFrame):
            self._finalized = self._finalized or frame.finalized
            if frame.text.strip():
                self._has_text = True
                if not self._speaking and not self._in_pause:  # The VAD missed these words: no score.
                    self._enter_pause(self.call.unscored_pause(0), 0.0)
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
        if await self.call.is_finished(pause):
            await asyncio.sleep(pause.left_of(self.call.policies.current.delay))
        self._waited = True
        if not await self._end_turn_if_ready():
            await asyncio.sleep(pause.left_of(stt_latency))
            self._stt_waited = True
            await self._end_turn_if_ready()

    async def _end_turn_if_ready(self) -> bool:
        transcribed = self._has_text and (self._finalized or self._stt_waited)
        if not self._waited or (self.wait_for_transcript and not transcribed):
            return False
        self._has_text = False
        self._leave_pause()
        if hasattr(self, "report_user_turn_stopped"):
            await self.report_user_turn_stopped()
        else:  # Its name before 1.15.
            await self.trigger_user_turn_stopped()
        return True


def windows_in(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)
