"""The tuned detector's learning curve: whether calls from more people would make it better."""

import numpy as np
import pandas as pd

from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.core.bootstrap import Resampling
from turnlab.core.diagnostics import auc_with_interval
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.trainer.crossfit import Examples
from turnlab.detectors.tuned.encoder import Encoder
from turnlab.detectors.tuned.training import TrainingSet, head_without

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


def learning_curve(corpus: Corpus, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
    """How well ``tuned`` tells ends from holds when it learns from fewer of your callers.

    Each fold is scored by heads that learnt from all the other folds' callers, from a random half of them,
    from a quarter, and so on. Every row is therefore measured on the same pauses, by voices that were held
    out. If the AUC still rises at the last row, more callers are likely to help.

    Args:
        corpus: Labelled calls or clips, with the callers' audio.
        confidence: The level of the intervals.
        seed: The seed of the choice of callers, and of the bootstrap.

    Returns:
        A row for each size: the ``callers`` that a head learnt from, its ``auc`` with ``auc_low`` and
        ``auc_high``, and the ``holds`` and ``ends`` that were scored. The interval resamples the scored
        voices. It leaves out the luck of which callers were learnt from.

    Raises:
        NotEnoughData: With under 3 callers, 10 holds or 10 ends.
        TurnlabError: If the corpus has no audio, or the weights can be neither found nor fetched.
    """
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected a corpus from turnlab.load, not {corpus!r:.80}.")
    resampling = Resampling(confidence, seed=seed)
    data = TrainingSet(corpus, Encoder())
    data.require_enough("tuned")
    examples, rows = data.encoded(), []
    caller, unit, fold = map(data.of_examples, (data.caller_of, data.unit_of, data.fold_of))
    counts = {"holds": data.counts["holds"], "ends": data.counts["ends"]}
    for share in _SHARES:
        try:
            scores, callers = _held_out(examples, caller, unit, fold, share, seed)
        except NotEnoughData:
            if share == 1:
                raise
            continue  # So few callers teach no head, and the curve begins at a larger size.
        auc = auc_with_interval(examples.positive, scores, pd.Series(unit), resampling)
        rows.append({"callers": callers, **auc, **counts})
    return pd.DataFrame(rows)


def _held_out(
    examples: Examples, caller: np.ndarray, unit: np.ndarray, fold: np.ndarray, share: float, seed: int
) -> tuple[np.ndarray, int]:
    """Each example's score from a head on a ``share`` of the other folds' callers, and their mean number."""
    scores, sizes = np.zeros(len(fold)), []
    for number in np.unique(fold):
        own = fold == number
        others = np.random.default_rng([seed, number]).permutation(np.unique(caller[~own]))
        sizes.append(round(share * len(others)))
        head = head_without(~np.isin(caller, others[: sizes[-1]]), examples, unit)
        scores[own] = examples.features.encodings[own] @ head[:-1] + head[-1]
    return scores, round(float(np.mean(sizes)))
