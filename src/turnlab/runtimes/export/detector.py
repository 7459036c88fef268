"""The detector that an export runs: in the agent's process, or behind a sidecar."""

import importlib.resources
import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.detectors.identity import identity
from turnlab.detectors.models import smart_turn
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import END_OF_TURN, Detector, QueriedDetector
from turnlab.detectors.tuned.encoder import GRAPH_FILE
from turnlab.detectors.tuned.model import MANIFEST, TunedModel, load
from turnlab.detectors.tuned.training import Tuned, tuned_part
from turnlab.live.models import checksum
from turnlab.runtimes.replay.turn_model import score_windows

#: The release of Smart Turn that Pipecat's own strategy runs.
STOCK_SHA256 = smart_turn.SHA256["3.2"]


class CannotExport(TurnlabError):
    """An export would not do what was measured. The message gives the reason and the way out."""


def describe(source: Any, detector: Detector, transcript_lag: float) -> dict[str, Any]:
    """The export's ``DETECTOR``: all that the exported code must know to ask it as it was asked here.

    Raises:
        CannotExport: No live agent could run it that way.
    """
    facts, known = detector.facts, identity(source, detector)
    if END_OF_TURN not in facts.signals:
        raise CannotExport(f"{facts.name} does not score pauses, so it cannot end a turn.")
    if facts.channels == "both":
        raise CannotExport(
            f"{facts.name} was measured with the agent's audio too, and neither runtime gives a turn "
            "detector that. Measure a detector that hears only the caller."
        )
    if getattr(unwrapped(detector), "needs_word_times", False):
        raise CannotExport(
            f"{facts.name} was fitted on when words were said, and no runtime gives those times. Live, it "
            "would cut off other callers than it did here. Fit it with features=['prosody'] and inputs that "
            "hear only audio, or use the detector phrase or text for words."
        )
    tuned = tuned_part(detector)
    if isinstance(tuned, Tuned):
        raise CannotExport(
            f"{facts.name} has no head until it is trained. Export a row of a run that tried it, or give "
            "detector=turnlab.detectors.tune(corpus)."
        )
    if known["version"] is None:
        raise CannotExport(
            f"{facts.name} has no version, so the export could not check that its sidecar serves what was "
            "measured. Put it in a file, or declare one: Facts(name=..., version=...)."
        )
    described = {
        **known,
        "streaming": not isinstance(detector, QueriedDetector),
        "hears_audio": facts.channels != "none",
        "reads_words": bool(getattr(detector, "needs_words", False)),
        "context": float(facts.context),
        "lead_in": None if facts.lead_in is None else float(facts.lead_in),
        "score_windows": score_windows(detector, transcript_lag),
    }
    if tuned is not None:
        return {
            **described,
            "weights": GRAPH_FILE,
            "sha256": files.hash_input(tuned.encoder.file()),
            "heads": MANIFEST,
            "heads_sha256": checksum(MANIFEST, tuned.to_json()),
        }
    if model := in_process(detector):
        release = next(
            name for name, sha256 in smart_turn.SHA256.items() if sha256 in str(model.facts.version)
        )
        return {
            **described,
            "weights": f"smart-turn-v{release}-cpu.onnx",
            "sha256": smart_turn.SHA256[release],
        }
    return {**described, "serve": _serve_command(source)}


def in_process(detector: Detector) -> smart_turn.SmartTurn | None:
    """The Smart Turn behind a detector, if an export runs it in the agent's own process."""
    model = unwrapped(detector)
    if not isinstance(model, smart_turn.SmartTurn):
        return None
    same = all(
        getattr(detector.facts, fact) == getattr(model.facts, fact) for fact in ("lead_in", "sample_rate")
    )
    return model if same else None


def files_of(
    described: Mapping[str, Any], detector: Detector | None, beside: Path | None
) -> dict[str, Callable[[], bytes]]:
    """The measured model's files, or those ``beside`` an earlier export, with their licence notice."""
    if "heads" in described:
        tuned = tuned_part(detector)
        model = tuned or saved_model(described, beside or Path())
        assert isinstance(model, TunedModel)
        return {
            described["weights"]: lambda: model.encoder.file().read_bytes(),
            MANIFEST: model.to_json if tuned else ((beside or Path()) / MANIFEST).read_bytes,
            "NOTICE": lambda: _notice("whisper"),
        }
    if "weights" in described:
        return {
            described["weights"]: lambda: _smart_turn_file(described, detector, beside).read_bytes(),
            "NOTICE": lambda: _notice("smart-turn", "whisper"),
        }
    return {}


def saved_model(described: Mapping[str, Any], beside: Path) -> TunedModel:
    """The tuned model that an export in the folder ``beside`` runs.

    Raises:
        TurnlabError: Its file is missing, or is another model's.
    """
    model = load(beside) if (beside / MANIFEST).is_file() else None
    if model is None or model.facts.version != described["version"]:
        raise TurnlabError(
            f"The exported file runs a tuned detector, whose {MANIFEST} is not beside it in {beside}. "
            "Copy it from the folder of the run that wrote the file."
        )
    return model


def _smart_turn_file(described: Mapping[str, Any], detector: Detector | None, beside: Path | None) -> Path:
    """The measured one's checked file, else that from ``beside`` or an installed one."""
    if detector is not None and (model := in_process(detector)):
        return model.weights()[0]
    release = next(name for name, sha256 in smart_turn.SHA256.items() if sha256 == described["sha256"])
    has_file = beside is not None and (beside / described["weights"]).is_file()
    return smart_turn.pinned_weights(beside if has_file else None, release)[0]


def _notice(*models: str) -> bytes:
    folder = importlib.resources.files(__package__).joinpath("notices")
    return b"\n\n".join(folder.joinpath(f"{model}.txt").read_bytes() for model in models)


def _serve_command(source: Any) -> str:
    if isinstance(source, str | Path):
        return f"turnlab serve {shlex.quote(str(source))}"
    if isinstance(source, Mapping) and isinstance(source["detector"], str | Path):
        return f"turnlab serve {shlex.quote(json.dumps(dict(source), default=str))}"
    return "turnlab serve DETECTOR, with its saved folder or its file.py:name"
