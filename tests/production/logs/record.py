"""Write the logs in this folder with the real LiveKit Agents and Pipecat classes, in real time.

The caller, the models and the devices are scripted. truth.json holds when each commit and reply was seen to
happen, by a stopwatch of our own, in seconds from the start of the call.
"""

import asyncio
import json
import logging
import time
from pathlib import Path
from unittest import mock

FOLDER = Path(__file__).parent
WINDOW, SAMPLES, RATE = 0.032, 512, 16_000
#: A hold that is cut off, an end, a hold that is waited out, and an end.
SPEECH = [(0.5, 1.5), (2.3, 3.3), (6.5, 7.5), (7.85, 8.8)]
LENGTH = 12.0
TRANSCRIPTION, GENERATION, SYNTHESIS, REPLY = 0.3, 0.5, 0.25, 0.5


class Stopwatch:
    def __init__(self):
        self.origin, self.seen = time.time(), {"commit": [], "reply": []}

    async def until(self, seconds):
        await asyncio.sleep(self.origin + seconds - time.time())

    def note(self, kind):
        self.seen[kind].append(round(time.time() - self.origin, 3))


def speech_probabilities():
    for window in range(10_000):
        yield float(any(start <= (window + 0.5) * WINDOW < end for start, end in SPEECH))


async def livekit():
    from livekit import rtc
    from livekit.agents import Agent, AgentSession, inference, llm, stt, tts
    from livekit.agents.cli.log import JsonFormatter
    from livekit.agents.inference import vad
    from livekit.agents.voice import io
    from livekit.agents.voice.report import SessionReport

    class Microphone(io.AudioInput):
        windows = 0

        async def __anext__(self):
            self.windows += 1
            await clock.until(self.windows * WINDOW)
            return rtc.AudioFrame(bytes(2 * SAMPLES), RATE, 1, SAMPLES)

    class Speaker(io.AudioOutput):
        async def capture_frame(self, frame):
            await super().capture_frame(frame)
            clock.note("reply")
            self.on_playback_started(created_at=time.time())
            finished = {"playback_position": REPLY, "interrupted": False}
            asyncio.get_running_loop().call_later(REPLY, lambda: self.on_playback_finished(**finished))

        def flush(self):
            super().flush()

        def clear_buffer(self):
            pass

    class Recogniser(stt.STT):
        _recognize_impl = None

    class Generator(llm.LLM):
        chat = None

    class Synthesiser(tts.TTS):
        synthesize = None

    class Model:
        model = provider = "script"
        unlikely_threshold = mock.AsyncMock(return_value=0.3)
        supports_language = mock.AsyncMock(return_value=True)

        async def predict_end_of_turn(self, chat_ctx, *, timeout=None):
            return 0.8

    class Scripted(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            clock.note("commit")

        async def stt_node(self, audio, model_settings):
            for _, end in SPEECH:
                await clock.until(end + TRANSCRIPTION)
                said = [stt.SpeechData(language="en", text="some words")]
                yield stt.SpeechEvent(type=stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=said)
            await clock.until(LENGTH + 10)

        async def llm_node(self, chat_ctx, tools, model_settings):
            await asyncio.sleep(GENERATION)
            yield "A reply."

        async def tts_node(self, text, model_settings):
            if [piece async for piece in text]:
                await asyncio.sleep(SYNTHESIS)
                yield rtc.AudioFrame(bytes(2 * SAMPLES), RATE, 1, SAMPLES)

    handler = logging.FileHandler(FOLDER / "livekit.log", "w")
    handler.setFormatter(JsonFormatter())
    handler.addFilter(lambda record: setattr(record, "pathname", record.filename) or "eot" in record.msg)
    logging.getLogger("livekit.agents").addHandler(handler)
    logging.getLogger("livekit.agents").setLevel(logging.DEBUG)
    script, events = speech_probabilities(), []
    network = type("Network", (), {"predict": lambda *_: next(script), "reset": lambda _: None})
    with mock.patch.object(vad, "_NativeVAD", network):
        session = AgentSession(
            vad=inference.VAD(model="silero"),
            stt=Recogniser(capabilities=stt.STTCapabilities(streaming=True, interim_results=False)),
            llm=Generator(),
            tts=Synthesiser(
                capabilities=tts.TTSCapabilities(streaming=True), sample_rate=RATE, num_channels=1
            ),
            turn_handling={
                "turn_detection": Model(),
                "endpointing": {"min_delay": 0.6},
                "interruption": {"mode": "vad", "min_duration": 0.1, "resume_false_interruption": False},
                "preemptive_generation": {"enabled": False},
            },
            aec_warmup_duration=None,
        )
        session.on("metrics_collected", lambda event: events.append(event.metrics.model_dump_json()))
        session.input.audio = Microphone(label="script")
        session.output.audio = Speaker(label="script", capabilities=io.AudioOutputCapabilities(pause=False))
        clock = Stopwatch()
        clock.origin += 2  # Time for the session to start.
        await session.start(Scripted(instructions=""), record=False)
        await clock.until(LENGTH)
        await session.aclose()
    report = SessionReport(
        *("AJ_1", "RM_1", "room", session.options, session._recorded_events, session.history),
        audio_recording_started_at=clock.origin,
    )
    (FOLDER / "livekit.json").write_text(json.dumps(report.to_dict(), default=str) + "\n")
    (FOLDER / "livekit-metrics.jsonl").write_text("".join(f"{e}\n" for e in events if "eou_metrics" in e))
    return clock.seen


async def pipecat():
    from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams
    from pipecat.frames import frames
    from pipecat.metrics.metrics import TTFBMetricsData
    from pipecat.observers.speaking_observer import SpeakingObserver
    from pipecat.observers.user_bot_latency_observer import UserBotLatencyObserver
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import (
        LLMUserAggregator,
        LLMUserAggregatorParams,
    )
    from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
    from pipecat.turns.user_turn_strategies import UserTurnStrategies
    from pipecat.workers.runner import WorkerRunner

    script, lines, clock, started = speech_probabilities(), [], Stopwatch(), asyncio.Event()

    class Vad(VADAnalyzer):
        def num_frames_required(self):
            return SAMPLES

        def voice_confidence(self, buffer):
            return next(script)

    strategies = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.4)])
    params = LLMUserAggregatorParams(
        vad_analyzer=Vad(params=VADParams(min_volume=0)), user_turn_strategies=strategies
    )
    aggregator = LLMUserAggregator(LLMContext(), params=params)
    aggregator.add_event_handler("on_user_turn_stopped", lambda *_: clock.note("commit"))
    observers = {"on_speech_event": SpeakingObserver(), "on_latency_breakdown": UserBotLatencyObserver()}
    for event, observer in observers.items():
        observer.add_event_handler(event, lambda _, record: lines.append(record.model_dump_json()))
    worker = PipelineWorker(Pipeline([aggregator]), observers=list(observers.values()), enable_rtvi=False)
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())

    def first_byte(service, seconds):
        return frames.MetricsFrame(
            data=[TTFBMetricsData(processor=f"Scripted{service}Service#0", value=seconds)]
        )

    silence = bytes(2 * SAMPLES)
    timeline = [
        (n * WINDOW, frames.InputAudioRawFrame(silence, RATE, 1)) for n in range(1, int(LENGTH / WINDOW))
    ]
    for _, end in SPEECH:
        said = frames.TranscriptionFrame("some words", "caller", "", finalized=True)
        timeline += [(end + TRANSCRIPTION, said), (end + TRANSCRIPTION, first_byte("STT", TRANSCRIPTION))]
    for _, end in SPEECH[1::2]:
        reply = end + 0.6 + GENERATION + SYNTHESIS
        timeline += [
            (reply - SYNTHESIS, first_byte("LLM", GENERATION)),
            (reply, first_byte("TTS", SYNTHESIS)),
        ]
        timeline += [
            (reply, frames.BotStartedSpeakingFrame()),
            (reply + REPLY, frames.BotStoppedSpeakingFrame()),
        ]

    async def feed():
        await started.wait()
        clock.origin = time.time()
        lines.append(json.dumps({"recording_started_at": clock.origin}))
        for at, frame in sorted(timeline, key=lambda entry: entry[0]):
            await clock.until(at)
            if isinstance(frame, frames.BotStartedSpeakingFrame):
                clock.note("reply")
            await worker.queue_frame(frame)
        await worker.queue_frame(frames.EndFrame())

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), feed())
    (FOLDER / "pipecat.jsonl").write_text("\n".join(lines) + "\n")
    return clock.seen


if __name__ == "__main__":
    truth = {runtime.__name__: asyncio.run(runtime()) for runtime in (livekit, pipecat)}
    (FOLDER / "truth.json").write_text(json.dumps({"speech": SPEECH, **truth}) + "\n")
