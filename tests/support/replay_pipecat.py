"""Drive a real Pipecat pipeline, built from turnlab's export, with one call's signals.

The STT is scripted, and so are the two networks unless asked otherwise.
The loudness gate hears real samples.
"""

import asyncio
import contextlib
import time
from unittest import mock

import numpy as np
from loguru import logger
from pipecat.audio.turn.smart_turn.base_smart_turn import BaseSmartTurn
from pipecat.audio.vad.vad_analyzer import VADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator

from tests.support import replay_clock, replay_export
from turnlab.runtimes import export
from turnlab.runtimes.engine.batch import latest

try:
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.workers.runner import WorkerRunner
except ImportError:  # Early releases ran tasks.
    from pipecat.pipeline.runner import PipelineRunner
    from pipecat.pipeline.task import PipelineTask as PipelineWorker

    WorkerRunner = None

WINDOW, SAMPLES, RATE = 0.032, 512, 16_000
logger.disable("pipecat")


def drive(setting, signals, audio, *, own_vad=False, own_model=False, code=None, sent=(), **options):
    """The pipeline's decisions as (kind, time). ``options`` go to ``user_params``.

    With ``own_vad``, Pipecat's Silero hears the audio, and with ``own_model`` the export's detector does.
    ``sent`` are further frames, each with its time, and ``states`` are calls of ``switch`` likewise.
    ``code`` is an ``Export`` or the path of one.
    """
    module = replay_export.load(code or export(setting), signals, own_model=own_model)
    stamp = frames.VADUserStoppedSpeakingFrame.__post_init__

    def restamp(frame):
        stamp(frame)
        frame.timestamp = time.time()  # Its default is bound to the real clock.

    with mock.patch.object(frames.VADUserStoppedSpeakingFrame, "__post_init__", restamp):
        call = _call(module, setting, signals, audio, own_vad, own_model, sent, options)
        return replay_clock.run(call, _process_speech_segment=signals.model_lag)


async def _call(module, setting, signals, audio, own_vad, own_model, sent, options):
    clock, script = replay_clock.Stopwatch(), iter(signals.speech.tolist())

    class Vad(VADAnalyzer):
        def num_frames_required(self):
            return SAMPLES

        def voice_confidence(self, buffer):
            return next(script)

    class SmartTurn(BaseSmartTurn):
        def _predict_endpoint(self, audio_array):
            score = float(
                latest(signals.scores["time"].to_numpy(), signals.scores["value"].to_numpy(), clock.now())
            )
            return {"prediction": int(score > 0.5), "probability": score}

    scripted = {} if own_model else {"LocalSmartTurnAnalyzerV3": SmartTurn}
    scripted |= {} if own_vad else {"SileroVADAnalyzer": Vad}
    context, states = LLMContext(), options.pop("states", ())
    holders = [module] if hasattr(module, "params_for") else []
    if not holders or "log" in options:
        holders.append(replay_export.part(module, "pipecat_options"))
    with contextlib.ExitStack() as stack:
        for holder in holders:
            stack.enter_context(mock.patch.dict(vars(holder), scripted))
        params = module.user_params(context=context, **options)
    for at, state in states:
        clock.loop.call_later(at, module.switch, params, state)
    aggregator = LLMUserAggregator(context, params=params)
    aggregator.add_event_handler("on_user_turn_stopped", lambda *_: clock.note("commit"))
    worker = PipelineWorker(
        Pipeline([aggregator]), cancel_on_idle_timeout=False, enable_rtvi=False, enable_turn_tracking=False
    )
    started, bot = asyncio.Event(), []
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    worker.set_reached_downstream_filter((frames.InterruptionFrame,))

    texts = iter([] if signals.agent is None else signals.agent.get("text", []))

    def bot_stops():
        if bot and bot[0]:
            context.add_message({"role": "assistant", "content": bot[0]})
        bot.clear()

    @worker.event_handler("on_frame_reached_downstream")
    async def interrupted(*_):
        if bot:
            bot_stops()
            clock.note("stop")
            await worker.queue_frame(frames.BotStoppedSpeakingFrame())

    async def feed():
        await started.wait()
        clock.origin = clock.loop.time()
        for at, frame in _timeline(setting, signals, audio, sent):
            await clock.until(at)
            if isinstance(frame, frames.BotStartedSpeakingFrame):
                bot[:] = [next(texts, "")]
            elif isinstance(frame, frames.BotStoppedSpeakingFrame):
                bot_stops()
            await worker.queue_frame(frame)
        await asyncio.sleep(1e-3)
        decisions = list(clock.decisions)
        await worker.queue_frame(frames.EndFrame())
        return decisions

    if WorkerRunner is None:
        return (await asyncio.gather(PipelineRunner(handle_sigint=False).run(worker), feed()))[1]
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    return (await asyncio.gather(runner.run(), feed()))[1]


def _timeline(setting, signals, audio, sent):
    timeline = [
        (count * WINDOW, frames.InputAudioRawFrame(window.tobytes(), RATE, 1))
        for count, window in enumerate(np.reshape(audio, (-1, SAMPLES)), start=1)
    ]
    if signals.transcripts is not None:
        timeline.append((0.0, frames.STTMetadataFrame("script", ttfs_p99_latency=setting.ttfs_p99_latency)))
        for row in signals.transcripts.itertuples():
            final = frames.TranscriptionFrame(row.text, "caller", "", finalized=row.finalized)
            timeline.append(
                (row.time, final if row.final else frames.InterimTranscriptionFrame(row.text, "caller", ""))
            )
    for row in [] if signals.agent is None else signals.agent.itertuples():
        timeline += [
            (row.start, frames.BotStartedSpeakingFrame()),
            (row.end, frames.BotStoppedSpeakingFrame()),
        ]
    return sorted([*timeline, *sent], key=lambda entry: entry[0])
