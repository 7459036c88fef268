"""What ``detectors="auto"`` stands for."""

from collections.abc import Callable
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import detectors as say
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.models.smart_turn import pinned_weights
from turnlab.detectors.tuned.encoder import Encoder, graph_file
from turnlab.detectors.tuned.model import FEWEST_VOICES
from turnlab.detectors.tuned.training import TrainingSet

_MAYBE_ENGLISH = r"(en|eng|english)([-_ ].*)?|unknown"
_FIND_WEIGHTS: dict[str, Callable[[None], object]] = {"smart-turn": pinned_weights, "tuned": graph_file}


def is_auto(detectors: Any) -> bool:
    return isinstance(detectors, str) and detectors.strip() == "auto"


def suited(corpus: Corpus, *, train: bool = True) -> list[str]:
    """The built-in detectors that can judge these calls. Without ``train``, only those that are ready."""
    return _suited(corpus, train)[0]


def _suited(corpus: Corpus, train: bool) -> tuple[list[str], dict[str, Finding]]:
    names, left_out = ["smart-turn"] if corpus.has_audio else [], {}
    if train and corpus.has_audio and "start" in corpus.pauses and not corpus.pauses.empty:
        examples = TrainingSet(corpus, Encoder())
        if examples.is_worth_trying:
            names.append("tuned")
        elif examples.has_enough_pauses and examples.voices < FEWEST_VOICES:
            left_out["tuned"] = say.too_few_voices("tuned", examples.voices, FEWEST_VOICES)
    # A later one is used only if it beats those before. This one is last, as it needs a sidecar when live.
    languages = corpus.calls["language"].astype(str)
    if not corpus.words.empty and languages.str.fullmatch(_MAYBE_ENGLISH, case=False).any():
        names.append("phrase")
    return names, left_out


def available(corpus: Corpus, detectors: Any, *, train: bool = True) -> tuple[Any, dict[str, Finding]]:
    """A ``detectors`` parameter with "auto" spelt out, and the reason for each model that is left out.

    A default model is left out if its weights cannot be fetched, and ``tuned`` if the callers have under 10
    voices. A detector that the user named is never left out: missing weights then stop the run.

    Args:
        corpus: The calls to be scored.
        detectors: As in ``score_all``.
        train: Whether "auto" may stand for a model that has first to be trained on these calls.

    Returns:
        What to give ``score_all``, and a finding for each model that was left out, by its name.
    """
    if not is_auto(detectors):
        return detectors, {}
    names, missing = _suited(corpus, train)
    for name in [name for name in names if name in _FIND_WEIGHTS]:
        try:
            _FIND_WEIGHTS[name](None)
        except TurnlabError as error:
            missing[name] = say.weights_missing(name, str(error))
    return [name for name in names if name not in missing], missing
