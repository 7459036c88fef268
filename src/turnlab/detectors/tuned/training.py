"""Training the ``tuned`` detector on a corpus."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.wording import counted
from turnlab.core.folds import group_kfold, linked_groups, split_columns
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector, Heard
from turnlab.detectors.runner import Questions, answer_calls
from turnlab.detectors.tuned.caveat import caveat
from turnlab.detectors.tuned.encoder import Encoder, encoding_of
from turnlab.detectors.tuned.heads import cached_heads
from turnlab.detectors.tuned.model import TunedModel, marks
from turnlab.detectors.tuned.pauses import LabelledPauses

#: The fewest callers, and holds and ends each: to train at all, and for "auto" to try it.
_LEAST, _WORTH_TRYING = (3, 10), (10, 20)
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


def is_worth_trying(corpus: Corpus) -> bool:
    """Whether "auto" includes it."""
    if not corpus.has_audio or "start" not in corpus.pauses or corpus.pauses.empty:
        return False
    pauses = LabelledPauses(corpus)
    return _has(_counts(pauses.examples(pauses.as_labelled())[1], _callers(corpus)), *_WORTH_TRYING)


def train(
    detector: Detector, corpus: Corpus, asked: Sequence[Questions] = (), *, jobs: int | None = None
) -> TunedModel:
    """Train on the moments at which a runtime ``asked``. Where those are too few, on the labelled ones."""
    untrained, name = unwrapped(detector), detector.facts.name
    if not corpus.has_audio or "start" not in corpus.pauses:
        raise TurnlabError(f"{name} learns from the callers' audio, and corpus {corpus.name!r} has none.")
    pauses, caller_of = LabelledPauses(corpus), _callers(corpus)
    windows, examples = pauses.examples(pauses.as_labelled())
    live_windows, live = pauses.examples(asked)
    keeps_ends = live["is_end"].sum() >= _SHARE_OF_ENDS * examples["is_end"].sum()
    if keeps_ends and _has(_counts(live, caller_of), *_LEAST):
        windows, examples = live_windows, live
    _require_enough(_counts(examples, caller_of), name, corpus)
    windows, examples = _sample(windows, examples)

    answers = answer_calls(untrained.encoder, windows, lag=0.0, jobs=jobs)
    encodings = np.array([encoding_of(answer) for call in answers for answer in call])
    counts = _counts(examples, caller_of)
    fold_of = _folds(corpus, caller_of, examples)

    fold = examples["call_id"].map(fold_of).to_numpy()
    heads = cached_heads(encodings, examples["is_end"].to_numpy(), fold, int(fold_of.max()) + 1)
    calls = corpus.calls.to_dict("records")
    return TunedModel(
        untrained.encoder,
        name=name,
        tail=pauses.tail,
        heads=heads,
        folds=dict(sorted((mark, int(fold_of[call["call_id"]])) for call in calls for mark in marks(call))),
        training=counts,
        caveat=caveat(corpus, counts["callers"]),
    )


def _callers(corpus: Corpus) -> pd.Series:
    """A number for each call's caller. Two copies of a recording have one caller, whatever their names."""
    calls = corpus.calls.assign(sound=[marks(call)[0] for call in corpus.calls.to_dict("records")])
    calls = calls.sort_values("call_id")
    return pd.Series(linked_groups(calls, ["group", "sound"]), calls["call_id"])


def _folds(corpus: Corpus, caller_of: pd.Series, examples: pd.DataFrame) -> pd.Series:
    """Each call's fold. Calls from one script share one too, where that still leaves enough to split."""
    calls = corpus.calls.set_index("call_id").loc[caller_of.index].assign(group=caller_of)
    unit = pd.Series(linked_groups(calls.reset_index(), split_columns(calls, None)), caller_of.index)
    if examples["call_id"].map(unit).nunique() < _FOLDS:
        unit = caller_of
    taught = examples["call_id"].map(unit).unique()
    folds = min(len(taught), _FOLDS if len(examples) <= _MANY_PAUSES else _FOLDS_OF_MANY)
    return pd.Series(group_kfold(unit.to_numpy(), folds, _SEED, filler=~np.isin(unit, taught)), unit.index)


def _counts(examples: pd.DataFrame, caller_of: pd.Series) -> dict[str, int]:
    ends = int(examples["is_end"].sum())
    return {
        "callers": examples["call_id"].map(caller_of).nunique(),
        "holds": len(examples) - ends,
        "ends": ends,
    }


def _has(counts: dict[str, int], callers: int, cases: int) -> bool:
    return counts["callers"] >= callers and min(counts["holds"], counts["ends"]) >= cases


def _require_enough(counts: dict[str, int], name: str, corpus: Corpus) -> None:
    if not _has(counts, *_LEAST):
        callers, cases = _LEAST
        found = ", ".join(counted(count, what.removesuffix("s")) for what, count in counts.items())
        raise NotEnoughData(
            f"{name} learns from {callers} or more callers, with {cases} holds and {cases} ends among them, "
            f"and {corpus.name!r} has {found} to learn from. Add calls, or use smart-turn.",
            counts["callers"],
        )


def _sample(windows: list[Questions], examples: pd.DataFrame) -> tuple[list[Questions], pd.DataFrame]:
    """Of a large corpus, pauses at random. More would cost memory and time, and teach a line little."""
    if len(examples) <= _MOST_PAUSES:
        return windows, examples
    kept = np.random.default_rng(_SEED).permutation(len(examples)) < _MOST_PAUSES
    is_kept = iter(kept)
    fewer = [dataclasses.replace(one, moments=[m for m in one.moments if next(is_kept)]) for one in windows]
    return [one for one in fewer if one.moments], examples[kept]
