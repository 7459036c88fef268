"""Smart Turn with the export's own arithmetic.

The export computes the features with numpy, and ``turnlab.score`` with torch. They agree to about 1e-5, but
the model's int8 steps can turn that into 0.1 of a score. So the replay takes the export's.
"""

import dataclasses
from typing import Any

from turnlab.detectors.models.smart_turn import SmartTurn
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector, Heard
from turnlab.runtimes.export.live.smart_turn import log_mel


def in_process(detector: Detector) -> SmartTurn | None:
    """The Smart Turn behind a detector, if an export runs it in the agent's own process."""
    model = unwrapped(detector)
    if not isinstance(model, SmartTurn):
        return None
    same = all(
        getattr(detector.facts, fact) == getattr(model.facts, fact) for fact in ("lead_in", "sample_rate")
    )
    return model if same else None


def as_exported(detector: Detector) -> Detector:
    """The detector as an export runs it. Any but Smart Turn runs unchanged, behind a sidecar."""
    model = in_process(detector)
    return detector if model is None else _Exported(detector, model)


class _Exported:
    audio_only = True

    def __init__(self, detector: Detector, model: SmartTurn) -> None:
        self._model = model
        self.facts = dataclasses.replace(detector.facts, version=f"{model.facts.version}, numpy features 1")

    def load(self) -> Any:
        return self._model.load()

    def query(self, heard: Heard) -> float:
        (output,) = self.load().run(None, {"input_features": log_mel(heard.caller)[None]})
        return float(output[0, 0])
