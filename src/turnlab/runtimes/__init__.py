"""Replay whole calls under the turn-taking rules of a runtime, such as LiveKit or Pipecat.

A replay covers both when the agent answers and when the caller interrupts it (barge-in). The manual is
docs/deploying.md.
"""

from turnlab.runtimes.advice import Advice
from turnlab.runtimes.engine.signals import Signals
from turnlab.runtimes.export.prediction import check_prediction, predicted
from turnlab.runtimes.export.render import export
from turnlab.runtimes.replay.calls import Replay, replay
from turnlab.runtimes.replay.overlap_labels import label_overlaps
from turnlab.runtimes.replay.stt import STT
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import Neutral, OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.settings.vapi import Vapi
from turnlab.runtimes.sweeps.replayer import Replayer

__all__ = [
    "STT",
    "Advice",
    "LiveKit",
    "Neutral",
    "OpenAI",
    "Pipecat",
    "Replay",
    "Replayer",
    "Signals",
    "Vapi",
    "check_prediction",
    "export",
    "label_overlaps",
    "predicted",
    "replay",
    "setting_of",
]
