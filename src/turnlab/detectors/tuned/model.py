"""Trained heads as a detector."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import soxr

from turnlab._base.findings import Finding, at_level
from turnlab._base.findings import detectors as say
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import Heard
from turnlab.detectors.runner import CallRunner
from turnlab.detectors.trainer import storage
from turnlab.detectors.trainer.fingerprints import WHOLE, call_marks
from turnlab.detectors.trainer.storage import MANIFEST as MANIFEST
from turnlab.detectors.tuned.encoder import GRAPH_FILE, Encoder, encoding_of
from turnlab.live.hearing import Head, chance_of_end

#: With fewer voices than this, a head learns those voices and not how people end a turn.
FEWEST_VOICES = 10
#: Up to about so many callers, more of them still make a head clearly better.
_FEW_CALLERS = 30


class TunedModel:
    """The trained ``tuned`` detector: a head for new callers, and one without each fold of the others.

    Attributes:
        training: How many ``callers``, ``voices``, ``holds`` and ``ends`` it learnt from.
        findings: What to know before it is shipped, such as that it heard few voices.
    """

    audio_only = True
    answer_seconds = Encoder.answer_seconds

    def __init__(self, encoder: Encoder, stored: storage.Stored) -> None:
        self.encoder, self._stored, self._head = encoder, stored, Head(json.loads(stored.content))
        self.tail, self.training = self._head.tail, stored.training
        self.findings = findings_on(stored.model["name"], stored.training, self.tail)
        self.facts = dataclasses.replace(
            encoder.facts,
            name=stored.model["name"],
            version=f"heads {stored.seal[:16]}",
            languages="those of its training calls",
            note=" ".join(map(str, at_level(self.findings, "caution"))),
        )

    def __repr__(self) -> str:
        learnt = ", ".join(f"{self.training[what]:,} {what}" for what in ("callers", "holds", "ends"))
        return f"<{self.facts.name}: a head on Whisper's encoder, from {learnt}>"

    def query(self, heard: Heard) -> float:
        """The score of the head for new callers, by the code that an export runs."""
        session, rate = self.encoder.load(), heard.sample_rate
        return self._head.score(session, heard.caller, rate, heard.time, heard.pause_start, soxr.resample)

    def answer_all(self, runner: CallRunner, listener: Listener, moments: Sequence[Moment]) -> list[Answer]:
        """A call's scores. A training call gets the head that never heard its caller."""
        weights = self._stored.weights
        head = weights.get(self._stored.fold_index.fold(call_marks(runner.call)), weights[WHOLE])["head"]
        encoded = runner.ask([self.encoder.window(one, self.tail) for one in moments], helper=self.encoder)
        answers = []
        for moment, answer in zip(moments, encoded, strict=True):
            score = chance_of_end(head, encoding_of(answer))
            kept = {key: answer[key] for key in ("compute", "agent_silent", "signal")}
            answers.append({**kept, "time": [moment.time], "value": [score]})
        return answers

    def to_json(self) -> bytes:
        """The content of its ``detector.json``."""
        return self._stored.content

    def save(self, folder: str | Path) -> None:
        """Write the detector to a folder, whose path then works wherever a detector's name does.

        Args:
            folder: A new or empty folder.

        Raises:
            TurnlabError: If the folder holds anything. A model is never overwritten.
        """
        self._stored.save(folder)


def load(
    folder: Path, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1
) -> TunedModel:
    """The model in a folder that ``save`` or an export wrote. An export has the encoder there too."""
    stored = storage.read(folder)
    if weights is None and (folder / GRAPH_FILE).is_file():
        weights = folder
    return TunedModel(Encoder(weights, device, threads, stored.model["seconds"]), stored)


def findings_on(name: str, training: Mapping[str, Any], tail: float) -> tuple[Finding, ...]:
    """What to say of a model with this ``training``. The first format counted no voices, and kept a text."""
    found = []
    if training.get("caveat"):
        found.append(say.saved_caution(name, training["caveat"]))
    elif training.get("voices", FEWEST_VOICES) < FEWEST_VOICES:
        found.append(say.learnt_few_voices(name, training["voices"], training["folds_by_voice"]))
    elif training.get("synthetic"):
        found.append(say.learnt_synthetic_voices(name))
    elif training["callers"] < _FEW_CALLERS:
        found.append(say.learnt_few_callers(name, training["callers"]))
    if not tail:
        found.append(say.silence_not_heard(name))
    return tuple(found)
