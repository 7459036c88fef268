"""Training the ``tuned`` detector on a corpus."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import cache, files
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.wording import counted
from turnlab.core.folds import group_kfold
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector, Heard
from turnlab.detectors.runner import Questions, answer_calls
from turnlab.detectors.trainer import crossfit, head
from turnlab.detectors.trainer.fingerprints import WHOLE, FoldIndex, call_marks
from turnlab.detectors.trainer.folds import linked_calls
from turnlab.detectors.trainer.storage import TUNED, Stored
from turnlab.detectors.trainer.voices import voices
from turnlab.detectors.tuned.encoder import Encoder, encoding_of
from turnlab.detectors.tuned.model import FEWEST_VOICES, TunedModel
from turnlab.detectors.tuned.pauses import LabelledPauses

#: The fewest callers, and holds and ends each, to train at all.
_LEAST = (3, 10)
#: The fewest holds and ends each for "auto" to try it.
_WORTH_TRYING = 20
#: "auto" also needs holds from so many voices, and ends too, so that no fold takes them all away.
_SOURCES_OF_EACH = 5
#: More folds leave each head more callers. With many pauses that gains little, and takes long.
_MANY_PAUSES, _FOLDS, _FOLDS_OF_MANY = 1000, 10, 5
_MOST_PAUSES = 5000
#: A runtime's moments must keep this share of the ends. Its VAD is late, and a recording may stop too soon.
_SHARE_OF_ENDS = 0.75
_SEED = 0


class Tuned:
    """The ``tuned`` detector before it has heard a corpus. Scoring one, or replaying it, trains it.

    Args:
        weights: The folder that holds ``model.safetensors`` of openai/whisper-tiny, or an export's encoder.
            By default it is looked for in ``TURNLAB_WEIGHTS``, then on Hugging Face.
        device: "cpu" or "cuda".
        threads: Threads for one answer. One is best for a corpus, since calls run side by side.
    """

    audio_only = True
    answer_seconds = Encoder.answer_seconds

    def __init__(self, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1) -> None:
        self.encoder = Encoder(weights, device, threads)
        self.facts = dataclasses.replace(
            self.encoder.facts, version=None, languages="those of its training calls"
        )

    def query(self, heard: Heard) -> float:
        raise TurnlabError(
            "it has no head until it is trained on your calls. Save one with "
            "turnlab.detectors.tune(corpus).save(FOLDER), and name that folder here."
        )


def tune(
    corpus: Corpus, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1
) -> TunedModel:
    """Train the ``tuned`` detector, to keep it or to score other calls.

    Args:
        corpus: Labelled calls or clips, with the callers' audio.
        weights: The folder that holds ``model.safetensors`` of openai/whisper-tiny. By default it is looked
            for in ``TURNLAB_WEIGHTS``, then on Hugging Face.
        device: "cpu" or "cuda".
        threads: Threads for one answer.

    Returns:
        A detector with ``save(folder)``. It scores a training call with a head that never heard its caller.
        Its ``findings`` say what to know before it is shipped, such as that it heard few voices.

    Raises:
        NotEnoughData: With under 3 callers, 10 holds or 10 ends.
        TurnlabError: If the corpus has no audio, or the weights can be neither found nor fetched.
    """
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected a corpus from turnlab.load, not {corpus!r:.80}.")
    return train(Tuned(weights=weights, device=device, threads=threads), corpus)


def tuned_part(detector: Detector | None) -> Tuned | TunedModel | None:
    """The tuned detector behind ``detector``, trained or not, if it is one."""
    model = unwrapped(detector)
    if detector is None or not isinstance(model, Tuned | TunedModel):
        return None
    if dataclasses.replace(detector.facts, name=model.facts.name) != model.facts:
        raise TurnlabError(f"{detector.facts.name} must hear what it is trained on, so it takes no facts.")
    return model


def train(
    detector: Detector, corpus: Corpus, asked: Sequence[Questions] = (), *, jobs: int | None = None
) -> TunedModel:
    """Train on the moments at which a runtime ``asked``. Where those are too few, on the labelled ones."""
    encoder, name = unwrapped(detector).encoder, detector.facts.name
    data = TrainingSet(corpus, encoder, asked)
    data.require_enough(name)
    unit, fold = data.of_examples(data.unit_of), data.of_examples(data.fold_of)
    heads = _cached_heads(data.encoded(jobs), unit, fold)
    calls = corpus.calls.to_dict("records")
    stored = Stored.of(
        model={"name": name, "kind": TUNED, "seconds": encoder.seconds, "tail": data.tail},
        training=data.summary(),
        weights={number: {"head": line} for number, line in heads.items()},
        fold_index=FoldIndex.of((mark, data.fold_of[c["call_id"]]) for c in calls for mark in call_marks(c)),
    )
    return TunedModel(encoder, stored)


class TrainingSet:
    """The holds and ends of a corpus that a head can learn from, and how they are split into folds."""

    def __init__(self, corpus: Corpus, encoder: Encoder, asked: Sequence[Questions] = ()) -> None:
        if not corpus.has_audio or "start" not in corpus.pauses:
            raise TurnlabError(f"tuned learns from the callers' audio, and corpus {corpus.name!r} has none.")
        pauses = LabelledPauses(corpus)
        self._corpus, self._encoder, self.tail = corpus, encoder, pauses.tail
        self.caller_of = linked_calls(corpus, ["group"])
        windows, examples = pauses.examples(pauses.as_labelled(), encoder)
        live_windows, live = pauses.examples(asked, encoder)
        keeps_ends = live["is_end"].sum() >= _SHARE_OF_ENDS * examples["is_end"].sum()
        if keeps_ends and _is_enough(self._counts(live)):
            windows, examples = live_windows, live
        self._windows, self._examples = _sample(windows, examples)
        self.counts = self._counts(self._examples)

    def _counts(self, examples: pd.DataFrame) -> dict[str, int]:
        ends = int(examples["is_end"].sum())
        callers = examples["call_id"].map(self.caller_of).nunique()
        return {"callers": callers, "holds": len(examples) - ends, "ends": ends}

    @property
    def has_enough_pauses(self) -> bool:
        return min(self.counts["holds"], self.counts["ends"]) >= _WORTH_TRYING

    @property
    def is_worth_trying(self) -> bool:
        """Whether "auto" includes the tuned detector."""
        is_varied = self.has_enough_pauses and self.voices >= FEWEST_VOICES
        return is_varied and self._can_split(self.unit_of, _SOURCES_OF_EACH)

    def require_enough(self, name: str) -> None:
        if not _is_enough(self.counts):
            callers, cases = _LEAST
            found = ", ".join(counted(count, what.removesuffix("s")) for what, count in self.counts.items())
            raise NotEnoughData(
                f"{name} learns from {callers} or more callers, with {cases} holds and {cases} ends among "
                f"them, and {self._corpus.name!r} has {found} to learn from. Add calls, or use smart-turn.",
                self.counts["callers"],
            )

    def of_examples(self, by_call: pd.Series) -> np.ndarray:
        return self._examples["call_id"].map(by_call).to_numpy()

    @functools.cached_property
    def voices(self) -> int:
        return pd.Series(self.of_examples(voices(self._corpus))).nunique()

    @functools.cached_property
    def _by_voice(self) -> bool:
        """Whether there are enough voices to hold each out in turn."""
        return self._can_split(linked_calls(self._corpus, ["group"], by_voice=True), _LEAST[0])

    @functools.cached_property
    def unit_of(self) -> pd.Series:
        """The calls that share a fold: those of a caller, and of a voice and a script while enough remain."""
        if "script" in self._corpus.calls:
            by_script = linked_calls(self._corpus, ["group", "script"], by_voice=self._by_voice)
            if self._can_split(by_script, _FOLDS):
                return by_script
        return linked_calls(self._corpus, ["group"], by_voice=self._by_voice)

    def _can_split(self, unit_of: pd.Series, parts: int) -> bool:
        """Whether so many units have holds, and so many have ends."""
        kinds = self._examples["is_end"].groupby(self.of_examples(unit_of)).agg(["any", "all"])
        return bool(min(kinds["any"].sum(), (~kinds["all"]).sum()) >= parts)

    @functools.cached_property
    def fold_of(self) -> pd.Series:
        unit = self.unit_of.to_numpy()
        taught = np.unique(self.of_examples(self.unit_of))
        folds = min(len(taught), _FOLDS if len(self._examples) <= _MANY_PAUSES else _FOLDS_OF_MANY)
        return pd.Series(group_kfold(unit, folds, _SEED, filler=~np.isin(unit, taught)), self.unit_of.index)

    def summary(self) -> dict[str, Any]:
        """What a model stores of its training."""
        by_voice = {"voices": self.voices, "folds_by_voice": self._by_voice}
        return self.counts | by_voice | {"synthetic": bool(self._corpus.synthetic)}

    def encoded(self, jobs: int | None = None) -> crossfit.Examples:
        answers = answer_calls(self._encoder, self._windows, lag=0.0, jobs=jobs)
        features = head.Encoded(np.array([encoding_of(answer) for call in answers for answer in call]))
        is_end = self._examples["is_end"].to_numpy()
        return crossfit.Examples(features, is_end, np.full(len(is_end), np.inf), crossfit.ONE_TIME)


def head_without(left_out: np.ndarray, examples: crossfit.Examples, unit: np.ndarray) -> np.ndarray:
    """A head with its calibration folded in, so that a live call needs one dot product."""
    weights = crossfit.train_without(left_out, [head], examples, unit, _SEED).weights
    slope, shift = crossfit.slope_and_shift(weights)
    line = slope * weights["head"]
    line[-1] += shift
    return line.astype(np.float32)


def _cached_heads(examples: crossfit.Examples, unit: np.ndarray, fold: np.ndarray) -> dict[int, np.ndarray]:
    """A head without each fold, and that of all. They are fitted once for the same examples and code."""
    given = (examples.features.encodings, examples.positive, unit, fold)
    code = [files.hash_file(Path(file)) for file in (__file__, head.__file__, crossfit.__file__)]
    path = cache.entry("heads", code, [hashlib.sha256(part.tobytes()).hexdigest() for part in given])
    numbers, heads = [*range(fold.max() + 1), WHOLE], cache.read(path)
    if heads is None:
        heads = [head_without(fold == number, examples, unit).tolist() for number in numbers]
        cache.write(path, heads)
    return dict(zip(numbers, np.array(heads, np.float32), strict=True))


def _is_enough(counts: dict[str, int]) -> bool:
    callers, cases = _LEAST
    return counts["callers"] >= callers and min(counts["holds"], counts["ends"]) >= cases


def _sample(windows: list[Questions], examples: pd.DataFrame) -> tuple[list[Questions], pd.DataFrame]:
    """Of a large corpus, pauses at random. More would cost memory and time, and teach a line little."""
    if len(examples) <= _MOST_PAUSES:
        return windows, examples
    kept = np.random.default_rng(_SEED).permutation(len(examples)) < _MOST_PAUSES
    is_kept = iter(kept)
    fewer = [dataclasses.replace(one, moments=[m for m in one.moments if next(is_kept)]) for one in windows]
    return [one for one in fewer if one.moments], examples[kept]
