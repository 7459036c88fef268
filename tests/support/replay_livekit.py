"""Drive a real LiveKit ``AgentSession``, built from turnlab's export, with one call's signals.

Only the models and the devices are scripted: the VAD's network, the STT, the turn model and the speaker.
"""

import asyncio
import contextlib
import functools
import logging
import time
from unittest import mock

import numpy as np
from livekit import rtc
from livekit.agents import Agent, AgentSession, StopResponse, inference, stt
from livekit.agents.voice import io
from livekit.plugins.silero import onnx_model

from tests.support import replay_clock, replay_export
from turnlab.runtimes import export
from turnlab.runtimes.engine.batch import latest

WINDOW, SAMPLES, RATE = 0.032, 512, 16_000
logging.getLogger("livekit.agents").setLevel(logging.ERROR)
_session_once = functools.cache(onnx_model.new_inference_session)


def drive(setting, signals, *, audio=None, own_model=False, code=None, build=None, **options):
    """The session's decisions as (kind, time). ``options`` go to ``session_options``.

    Given ``audio``, LiveKit's own VAD network hears it, and with ``own_model`` the export's detector does.
    ``code`` is an ``Export`` or the path of one. ``build(module, keywords, agent)`` returns the session,
    for a test that sets it up in another way than the export says.
    """
    module = replay_export.load(code or export(setting), signals, own_model=own_model)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(onnx_model, "new_inference_session", _session_once))
        if audio is None:

            def predict(*_):
                return float(signals.speech[round((time.time() - replay_clock.EPOCH) / WINDOW) - 1])

            network = type("Network", (), {"predict": predict, "reset": lambda _: None})
            if hasattr(inference, "VAD"):  # Early releases have only the plugin.
                stack.enter_context(mock.patch.object(inference.vad, "_NativeVAD", network))
            stack.enter_context(mock.patch.object(onnx_model.OnnxModel, "__call__", network.predict))
        return replay_clock.run(_call(module, setting, signals, audio, build or as_documented, options))


def as_documented(module, keywords, agent):
    session = AgentSession(**module.session_options(**keywords))
    module.watch(session)
    return session


async def _call(module, setting, signals, audio, build, options):
    clock = replay_clock.Stopwatch()
    if setting.turn_detection == "text":
        options["detector"] = functools.partial(TextModel, clock, signals)
    has_stt = {} if signals.transcripts is None else {"stt": Recogniser()}
    # Left to itself, LiveKit may turn to its hosted adaptive mode.
    offline = {"turn_handling": {"interruption": {"mode": "vad"}}, "user_away_timeout": None}
    agent = Listener(clock, signals, **options.pop("agent_options", {}))
    session = build(module, offline | has_stt | options, agent)
    session.input.audio = Microphone(clock, len(signals.speech), audio)
    session.output.audio = speaker = Speaker(clock)
    await session.start(agent, record=False)
    assert clock.now() == 0
    for row in [] if signals.agent is None else signals.agent.itertuples():
        await clock.until(row.start)
        await speaker.say(session, row)
    await clock.until(len(signals.speech) * WINDOW)
    decisions = list(clock.decisions)
    await speaker.abandon()
    await session.aclose()
    return decisions


class Microphone(io.AudioInput):
    def __init__(self, clock, windows, audio):
        super().__init__(label="script")
        samples = np.ones(windows * SAMPLES, np.int16) if audio is None else audio
        self.clock, self.windows = clock, enumerate(samples.reshape(-1, SAMPLES), start=1)

    async def __anext__(self):
        for count, window in self.windows:
            await self.clock.until(count * WINDOW)
            return rtc.AudioFrame(window.tobytes(), RATE, 1, SAMPLES)
        raise StopAsyncIteration


class Recogniser(stt.STT):
    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError


class Listener(Agent):
    def __init__(self, clock, signals, **options):
        super().__init__(instructions="", **options)
        self.clock, self.signals = clock, signals

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.clock.note("commit")
        raise StopResponse

    async def stt_node(self, audio, model_settings):
        """Words that end in a window which LiveKit has muted are not recognised."""
        muted, kinds = [], stt.SpeechEventType

        async def listen():
            async for frame in audio:
                muted.append(not any(frame.data))

        listening = asyncio.create_task(listen())
        tables = [table for table in (self.signals.transcripts, self.signals.stt_turns) if table is not None]
        try:
            for row in sorted(
                (row for table in tables for row in table.itertuples()), key=lambda row: row.time
            ):
                await self.clock.until(row.time)
                timed, now = not np.isnan(row.speech_end), self.clock.loop.time()
                if hasattr(row, "kind"):
                    kind = kinds.END_OF_SPEECH if row.kind == "end" else kinds.START_OF_SPEECH
                    ended = self.clock.origin + row.speech_end if timed else None
                    yield speech_event(type=kind, created_at=now, speech_end_time=ended)
                elif not (timed and any(muted[int(row.speech_end / WINDOW - 1e-6) :][:1])):
                    said = stt.SpeechData(
                        language="en", text=row.text, end_time=row.speech_end if timed else 0
                    )
                    kind = kinds.FINAL_TRANSCRIPT if row.final else kinds.INTERIM_TRANSCRIPT
                    yield speech_event(type=kind, created_at=now, alternatives=[said])
            await listening
        finally:
            listening.cancel()


def speech_event(**fields):
    """Earlier releases have fewer fields, and their providers could not send the others."""
    known = stt.SpeechEvent.__dataclass_fields__
    return stt.SpeechEvent(**{name: value for name, value in fields.items() if name in known})


class TextModel:
    model = provider = "script"

    def __init__(self, clock, signals, *, unlikely_threshold):
        self.clock, self.signals, self.threshold = clock, signals, unlikely_threshold

    def score(self):
        scores = self.signals.scores
        return float(latest(scores["time"].to_numpy(), scores["value"].to_numpy(), self.clock.now()))

    async def unlikely_threshold(self, language):
        return self.threshold

    async def supports_language(self, language):
        return True

    async def predict_end_of_turn(self, chat_ctx, *, timeout=None):
        score = self.score()
        await asyncio.sleep(self.signals.model_lag)
        return score


class Speaker(io.AudioOutput):
    """Plays each utterance until its recorded end, or if it is paused then, until it is resumed."""

    def __init__(self, clock):
        super().__init__(label="script", capabilities=io.AudioOutputCapabilities(pause=True))
        self.clock, self.handle, self.abandoned = clock, None, set()
        self.paused = self.loaded = self.started = self.overdue = False

    async def say(self, session, row):
        async def sound():
            yield rtc.AudioFrame(bytes(2 * SAMPLES), RATE, 1, SAMPLES)

        await self.abandon()
        self.overdue = False
        text = getattr(row, "text", "")
        options = {} if row.interruptible else {"allow_interruptions": False}
        self.handle = handle = session.say(
            text or "...", audio=sound(), add_to_chat_ctx=bool(text), **options
        )
        handle.add_done_callback(self._done)
        self.clock.loop.call_later(row.end - row.start, self._run_out, handle)

    async def abandon(self):
        """End an utterance that is still waiting to be played, as the recording has moved on."""
        if self.handle and not self.handle.done():
            self.abandoned.add(self.handle)
            await self.handle.interrupt(force=True)

    def _done(self, handle):
        if handle.interrupted and handle not in self.abandoned:
            self.clock.note("stop")

    def _run_out(self, handle):
        if handle is self.handle and not handle.done():
            self.overdue = True
            if not self.started and not self.paused:
                self.abandoned.add(handle)
                handle.interrupt(force=True)
            self._play()

    def _play(self):
        if self.loaded and not self.paused and not self.started:
            self.started = True
            self.on_playback_started(created_at=self.clock.loop.time())
        if self.loaded and not self.paused and self.overdue:
            self._finish(interrupted=False)

    def _finish(self, *, interrupted):
        self.loaded = self.started = False
        self.on_playback_finished(playback_position=0.0, interrupted=interrupted)

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.loaded = True
        self._play()

    def flush(self):
        super().flush()

    def clear_buffer(self):
        if self.loaded:
            self._finish(interrupted=True)

    def pause(self):
        if not self.paused:
            self.clock.note("pause")
        self.paused = self.handle

    def resume(self):
        if self.paused and not self.paused.interrupted:
            self.clock.note("resume")
        self.paused = False
        self._play()
