"""``fit``: train a detector, and score each training call with a model that never saw it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, parallel
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import detectors as say
from turnlab.core.folds import group_kfold, label_strata, split_columns
from turnlab.corpus.corpus import Corpus, label_hash
from turnlab.corpus.utterances import TIE
from turnlab.detectors.registry import Source, declared
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.detectors.trainer.fingerprints import WHOLE, FoldIndex, call_marks
from turnlab.detectors.trainer.folds import linked_calls
from turnlab.detectors.trainer.storage import Stored
from turnlab.fitting.config import BARGE_IN, ModelConfig, features_for
from turnlab.fitting.detector import BargeInModel, PauseModel, detector_for, reader_for
from turnlab.fitting.fallback import CalibratedInput
from turnlab.fitting.loading import detectors_of
from turnlab.fitting.model import Model
from turnlab.fitting.pauses import input_name

_FEWEST_UNITS, _FEWEST_CASES, _MOST_FOLDS = 6, 20, 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit:
    """A ``detector`` for new calls, and out-of-fold ``scores`` for the training calls.

    ``scores`` has ``pause_id`` (``overlap_id`` for barge-in), ``time`` and ``score``. ``folds`` gives each
    training call's fold, ``description`` says how the model was made, and ``findings`` what to beware of.
    """

    detector: PauseModel | BargeInModel
    scores: pd.DataFrame
    folds: pd.DataFrame
    description: str
    findings: tuple[Finding, ...]
    _training: dict[str, object]

    def __repr__(self) -> str:
        return f"<Fit: {self.description}>"

    def save(self, folder: str | Path) -> None:
        """Write the detector to a folder, whose path then works wherever a detector's name does.

        Args:
            folder: A new or empty folder.

        Raises:
            TurnlabError: If the folder holds anything. A model is never overwritten.
        """
        weights = {fold: model.weights for fold, model in self.detector.models.items()}
        Stored.of(self.detector.config.stored(), self._training, weights, self.detector.fold_index).save(
            folder
        )


def fit(
    corpus: Corpus,
    kind: str = "linear",
    *,
    features: str | Iterable[str] | None = None,
    inputs: Source | Iterable[Source] = (),
    split_by: str | Iterable[str] | None = None,
    folds: int = 5,
    transcript_lag: float = TRANSCRIPT_LAG,
    name: str | None = None,
    seed: int = 0,
) -> Fit:
    """Train and calibrate a detector on your calls, and score each of them with a model that never saw it.

    Args:
        corpus: Labelled calls.
        kind: "linear" or "recurrent" for an end-of-turn model, or "barge-in" for a classifier of overlaps.
        features: Any of "timing", "words", "prosody" and "encoder" (Whisper's, as in ``tuned``). By default
            the first three, as far as the corpus allows.
        inputs: Other detectors whose scores it may use. It falls back on the best of them unless the
            calls clearly show something better.
        split_by: Columns of the calls whose values stay within one fold, as ``group`` always does. By
            default ``script``, if there is one. So does each voice, where there are enough for the folds.
        folds: From 2 to 20.
        transcript_lag: Seconds from a word's end until it arrives.
        name: The detector's name. By default "fitted-" and its kind.
        seed: The seed of the folds and of the training.

    Returns:
        The detector for new calls, the out-of-fold scores, the folds, and how it was made.

    Raises:
        NotEnoughData: With under 20 cases of a class, or fewer independent groups than 6 or ``folds``.
        TurnlabError: If an option is unknown, or the corpus lacks the words or audio that it needs.
    """
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected a corpus from turnlab.load, not {corpus!r:.80}.")
    checks.require_count(folds, "folds", least=2)
    checks.require_count(seed, "seed", least=0)
    if folds > _MOST_FOLDS:
        raise TurnlabError(f"folds is {folds:,}, past the limit of {_MOST_FOLDS}. Each is a model to keep.")
    config = ModelConfig(
        name=name or f"fitted-{kind}",
        kind=kind,
        features=features_for(corpus, features),
        transcript_lag=transcript_lag,
        languages=", ".join(sorted(map(str, corpus.calls["language"].unique()))),
        inputs=detectors_of(inputs),
    )
    columns = split_columns(corpus.calls, split_by)
    unit_of = linked_calls(corpus, columns, by_voice=True)
    by_voice = corpus.has_audio and unit_of.nunique() >= max(folds, _FEWEST_UNITS)
    if not by_voice:
        unit_of = linked_calls(corpus, columns)
    _require_units(unit_of.nunique(), folds, columns)
    counts = _require_cases(corpus, kind)

    reader = reader_for(config)
    rows, examples, marks = reader.gather(corpus)
    unit, labelled = rows["call_id"].map(unit_of).to_numpy(), (rows["label"] != "ambiguous").to_numpy()
    _require_units(len(np.unique(unit[labelled])), folds, columns)
    strata = label_strata(unit, examples.positive)
    fold = group_kfold(unit, folds, seed, strata=strata)
    # One calibration for all folds, or their scores together would not be in the input's order.
    numbers, positive = examples.features.numbers[labelled], examples.positive[labelled]
    input_names = {reader.names.index(input_name(other)): other.facts.name for other in config.inputs}
    calibrated = [CalibratedInput.fit(numbers, column, positive) for column in input_names]

    def train(without: int) -> Model:
        return Model.train(config, ~labelled | (fold == without), examples, unit, calibrated, seed)

    left_out = [*range(folds), WHOLE]
    # One at a time, because torch's random state belongs to the whole process.
    trained = parallel.ordered_map(train, left_out, title=config.name, unit="model", jobs=1, local=True)
    models = dict(zip(left_out, trained, strict=True))
    unseen = np.zeros(examples.running.shape)
    for number in range(folds):
        unseen[fold == number] = models[number].probabilities(
            examples.features[fold == number], examples.times
        )

    fold_of = dict(zip(rows["call_id"], fold.tolist(), strict=True))
    for call in corpus.calls.to_dict("records"):
        marks.setdefault(call["call_id"], set()).update(call_marks(call))
    fold_index = FoldIndex.of((mark, number) for call, number in fold_of.items() for mark in marks[call])
    detector = detector_for(config, models, fold_index)
    if kind == BARGE_IN:
        scores = rows[["overlap_id", "time"]].assign(score=unseen[:, 0])
    else:
        row, tick = np.nonzero(examples.running)
        ids = rows["pause_id"].to_numpy()[row]
        scores = pd.DataFrame({"pause_id": ids, "time": examples.times[tick], "score": unseen[row, tick]})
    scores.attrs["facts"] = declared(detector.facts)
    sources = ", ".join([*config.features, *(other.facts.name for other in config.inputs)])
    apart = [*columns, "voice"] if by_voice else columns
    made = (
        f"{config.name} learnt from {' and '.join(f'{n:,} {what}' for what, n in counts.items())}, going by "
        f"{sources}. It was cross-fitted in {folds} folds that share no {' and no '.join(apart)}."
    )
    return Fit(
        detector=detector,
        scores=scores,
        folds=pd.DataFrame({"call_id": list(fold_of), "fold": list(fold_of.values())}),
        description=made + _fallback_note(models, input_names),
        findings=tuple(_findings(corpus, config)),
        _training={
            **{"corpus": corpus.title, "label_hash": label_hash(corpus), "calls": len(fold_of), **counts},
            **{"split_by": columns, "folds": folds, "seed": seed},
        },
    )


def _require_units(count: int, folds: int, columns: list[str]) -> None:
    if count < (needed := max(folds, _FEWEST_UNITS)):
        fix = "Add calls, or split by fewer columns." if len(columns) > 1 else "Add calls."
        raise NotEnoughData(
            f"Cross-fitting takes {needed} or more sets of calls that share no {' and no '.join(columns)}, "
            f"and these make {count}. {fix}",
            count,
            needed,
        )


def _require_cases(corpus: Corpus, kind: str) -> dict[str, int]:
    if kind == BARGE_IN:
        label = corpus.overlaps["label"]
        found = {"interruptions": label == "interruption"}
        found["other overlaps"] = ~label.isin(["interruption", "ambiguous"])
    else:
        found = {f"{name}s": corpus.pauses["label"] == name for name in ("hold", "end")}
    counts = {what: int(rows.sum()) for what, rows in found.items()}
    for what, count in counts.items():
        if count < _FEWEST_CASES:
            raise NotEnoughData(
                f"A {kind} model takes {_FEWEST_CASES} or more {what}, and {corpus.name!r} has {count}.",
                corpus.calls["group"].nunique(),
            )
    return counts


def _fallback_note(models: Mapping[int, Model], input_names: Mapping[int, str]) -> str:
    """How far the model for new calls, and those of the folds, moved away from their inputs."""
    whole = models[WHOLE]
    if whole.input is None:
        return ""
    name = input_names[whole.input.column]
    moved = sum(model.learnt_weight > 0 for fold, model in models.items() if fold != WHOLE)
    if whole.learnt_weight:
        note = f" It starts from {name}, and gives what it learnt a weight of {whole.learnt_weight:.0%}."
    else:
        note = f" These calls show no clear gain over {name}, so it ranks new pauses exactly as that does."
    return f"{note} In {moved} of {len(models) - 1} folds it moved away from its input."


def _findings(corpus: Corpus, config: ModelConfig) -> list[Finding]:
    found = []
    if corpus.synthetic:
        found.append(say.learnt_synthetic_voices(config.name))
    if config.kind == BARGE_IN and (corpus.calls["label_source"] == "rule").any():
        found.append(say.learnt_labelling_rule(config.name))
    if config.kind != BARGE_IN and config.reads_words:
        words = corpus.words.loc[corpus.words["speaker"] == "caller", ["call_id", "start", "end"]]
        pauses = corpus.pauses[["call_id", "start"]]
        sides = (
            table.astype({"call_id": str, "start": float}).sort_values("start") for table in (pauses, words)
        )
        last = pd.merge_asof(*sides, on="start", by="call_id", allow_exact_matches=False)
        if (late := int((last["end"] > last["start"] + TIE).sum())) > 0.02 * len(last):
            found.append(say.words_end_late(config.name, late, len(last)))
    return found
