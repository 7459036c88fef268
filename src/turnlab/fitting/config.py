"""What a fitted model is made of, apart from its weights."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import END_OF_TURN, Detector

BARGE_IN = "barge-in"
KINDS = ("linear", "recurrent", BARGE_IN)
FEATURES = ("timing", "words", "prosody", "encoder")


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelConfig:
    name: str
    kind: str
    features: tuple[str, ...]
    transcript_lag: float
    languages: str
    #: Other detectors, whose scores are features.
    inputs: tuple[Detector, ...] = ()

    def __post_init__(self) -> None:
        checks.require_choice(self.kind, "kind of model", KINDS)
        for feature in self.features:
            checks.require_choice(feature, "feature", FEATURES)
        if not checks.is_number(self.transcript_lag) or not 0 <= self.transcript_lag <= 2:
            raise TurnlabError(f"transcript_lag is seconds, from 0 to 2, not {self.transcript_lag!r}.")
        if not self.features and not self.inputs:
            raise TurnlabError(
                "A model needs something to go by: timed words, the caller's audio, or inputs."
            )
        if self.inputs and self.kind == BARGE_IN:
            raise TurnlabError("A barge-in model takes no inputs: they score pauses, not overlaps.")
        if "encoder" in self.features and self.kind == BARGE_IN:
            raise TurnlabError("A barge-in model cannot use the encoder, which hears only pauses.")
        names = [detector.facts.name for detector in self.inputs]
        for facts in (detector.facts for detector in self.inputs):
            if names.count(facts.name) > 1:
                raise TurnlabError(f"Two inputs are named {facts.name!r}. Give each a name of its own.")
            if END_OF_TURN not in facts.signals:
                raise TurnlabError(f"{facts.name} does not score pauses, so it cannot be an input.")

    @property
    def reads_words(self) -> bool:
        return "timing" in self.features or "words" in self.features

    def stored(self) -> dict[str, object]:
        """As JSON, with each input's name and version in its place."""
        plain = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return plain | {"inputs": {detector.facts.name: detector.facts.version for detector in self.inputs}}


def features_for(corpus: Corpus, wanted: str | Iterable[str] | None) -> tuple[str, ...]:
    """The features asked for, or else all that the corpus allows except the slow encoder."""
    words = bool((corpus.words["speaker"] == "caller").any())
    possible = {"timing": words, "words": words, "prosody": corpus.has_audio, "encoder": corpus.has_audio}
    if wanted is None:
        return tuple(feature for feature in FEATURES if possible[feature] and feature != "encoder")
    listed = [wanted] if isinstance(wanted, str) else list(wanted)
    for feature in listed:
        checks.require_choice(feature, "feature", FEATURES)
        if not possible[feature]:
            need = "the caller's timed words" if feature in ("timing", "words") else "the caller's audio"
            raise TurnlabError(f"The {feature!r} features need {need}, which {corpus.name!r} lacks.")
    return tuple(feature for feature in FEATURES if feature in listed)
