"""Trained heads as a detector, and as a file. The file holds no sound, no encoding and no call's name."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import track_of
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import Heard
from turnlab.detectors.runner import CallRunner
from turnlab.detectors.tuned.encoder import GRAPH_FILE, Encoder, encoding_of, heard_window
from turnlab.detectors.tuned.hearing import chance_of_end, heard_part

MANIFEST = "detector.json"
#: Heads mean something only with the encodings they were trained on, so a change there is a new version.
FORMAT, _FORMAT_VERSION = "turnlab tuned model", 1
_SEALED = ("tail", "heads", "folds")


class TunedModel:
    """A head for new callers, which is the last, and one without each fold of the training callers.

    Args:
        encoder: Whisper's encoder.
        name: The detector's name.
        tail: The seconds of a pause that it hears.
        heads: For each head, a weight for each number of an encoding and then a bias.
        folds: The fold behind each of the training calls' ``marks``.
        training: How many callers, holds and ends it learnt from.
        caveat: Why it may not hold for other people, if there is a reason.
    """

    audio_only = True
    answer_seconds = Encoder.answer_seconds

    def __init__(
        self,
        encoder: Encoder,
        *,
        name: str,
        tail: float,
        heads: list[list[float]],
        folds: dict[str, int],
        training: dict[str, int],
        caveat: str,
    ) -> None:
        self.encoder, self.tail, self.heads, self.folds = encoder, tail, np.array(heads), folds
        self.training, self.caveat = training, caveat
        version = f"heads {files.hash_values(tail, heads, folds)[:16]}"
        languages = "those of its training calls"
        self.facts = dataclasses.replace(
            encoder.facts, name=name, version=version, languages=languages, note=caveat
        )

    def __repr__(self) -> str:
        learnt = ", ".join(f"{count:,} {what}" for what, count in self.training.items())
        return f"<{self.facts.name}: a head on Whisper's encoder, from {learnt}>"

    def query(self, heard: Heard) -> float:
        """The score of the head for new callers, as in a live call."""
        audio = heard_part(heard.caller, heard.sample_rate, heard.time, heard.pause_start, self.tail)
        return chance_of_end(self.heads[-1], self.encoder.encode(audio, heard.sample_rate))

    def answer_all(self, runner: CallRunner, listener: Listener, moments: Sequence[Moment]) -> list[Answer]:
        """A call's scores. A training call gets the head that never heard its caller."""
        head = self.heads[next((self.folds[mark] for mark in marks(runner.call) if mark in self.folds), -1)]
        encoded = runner.ask([heard_window(moment, self.tail) for moment in moments], helper=self.encoder)
        answers = []
        for moment, answer in zip(moments, encoded, strict=True):
            score = chance_of_end(head, encoding_of(answer))
            kept = {key: answer[key] for key in ("compute", "agent_silent", "signal")}
            answers.append({**kept, "time": [moment.time], "value": [score]})
        return answers

    def to_json(self) -> bytes:
        model: dict[str, object] = {"name": self.facts.name, "training": self.training, "caveat": self.caveat}
        model |= {"tail": self.tail, "folds": self.folds, "heads": self.heads.tolist()}
        seal = files.hash_values(*(model[key] for key in _SEALED))
        manifest = {"format": FORMAT, "format_version": _FORMAT_VERSION, "seal": seal, "model": model}
        return json.dumps(manifest, separators=(",", ":")).encode()

    def save(self, folder: str | Path) -> None:
        """Write the detector to a folder, whose path then works wherever a detector's name does.

        Args:
            folder: A new or empty folder.

        Raises:
            TurnlabError: If the folder holds anything. A model is never overwritten.
        """
        folder = Path(folder).expanduser()
        files.require_empty(folder, "a model")
        with files.filling(folder) as scratch:
            files.write_text(scratch / MANIFEST, self.to_json().decode())


def load(
    folder: Path, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1
) -> TunedModel:
    """The model in a folder that ``save`` or an export wrote. An export has the encoder there too."""
    path = folder / MANIFEST
    manifest = files.read_manifest(path, FORMAT, _FORMAT_VERSION)
    if weights is None and (folder / GRAPH_FILE).is_file():
        weights = folder
    encoder = Encoder(weights, device, threads)
    changed = TurnlabError(f"{path} is not as it was saved. Copy it again, or train the model again.")
    try:
        model = manifest["model"]
        if manifest["seal"] != files.hash_values(*(model[key] for key in _SEALED)):
            raise changed
        return TunedModel(encoder, **model)
    except (KeyError, TypeError) as error:
        raise changed from error


def marks(call: Mapping[Any, Any]) -> list[str]:
    """What a training call is known again by: its sound, or else its name and length, as on another line.

    The second hash is short, so that countless names fit it and none can be told from it.
    """
    track = track_of(call, "caller")
    sound = files.hash_values(track.identity() if track else None)
    return [sound[:16], files.hash_values(str(call["call_id"]), round(float(call["duration"]), 2))[:8]]
