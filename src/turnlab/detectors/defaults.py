"""What ``detectors="auto"`` stands for."""

from collections.abc import Callable
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.models.smart_turn import pinned_weights
from turnlab.detectors.tuned.encoder import graph_file
from turnlab.detectors.tuned.training import is_worth_trying

_MAYBE_ENGLISH = r"(en|eng|english)([-_ ].*)?|unknown"
_FIND_WEIGHTS: dict[str, Callable[[None], object]] = {"smart-turn": pinned_weights, "tuned": graph_file}


def is_auto(detectors: Any) -> bool:
    return isinstance(detectors, str) and detectors.strip() == "auto"


def suited(corpus: Corpus, *, train: bool = True) -> list[str]:
    """The built-in detectors that can judge these calls. Without ``train``, only those that are ready."""
    languages = corpus.calls["language"].astype(str)
    names = []
    if corpus.has_audio:
        names.append("smart-turn")
    if train and is_worth_trying(corpus):
        names.append("tuned")
    # A later one is used only if it beats those before. This one is last, as it needs a sidecar when live.
    if not corpus.words.empty and languages.str.fullmatch(_MAYBE_ENGLISH, case=False).any():
        names.append("phrase")
    return names


def available(corpus: Corpus, detectors: Any, *, train: bool = True) -> tuple[Any, dict[str, str]]:
    """A ``detectors`` parameter with "auto" spelt out, and a sentence for each model that it goes without.

    A detector that the user named is never left out: it stops the run where its weights are missing.

    Args:
        corpus: The calls to be scored.
        detectors: As in ``score_all``.
        train: Whether "auto" may stand for a model that has first to be trained on these calls.

    Returns:
        What to give ``score_all``, and those sentences by the model's name.
    """
    if not is_auto(detectors):
        return detectors, {}
    names, missing = suited(corpus, train=train), {}
    for name in [name for name in names if name in _FIND_WEIGHTS]:
        try:
            _FIND_WEIGHTS[name](None)
        except TurnlabError as error:
            missing[name] = f"The detector {name} was not tried, and might have done better. {error}"
    return [name for name in names if name not in missing], missing
