"""Which labels to check first: those that can change the answer, with a random sample among them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review.labels import labels_of, next_speech
from turnlab.corpus.review.sample import Sample, population

LONG_HOLD, HIDDEN_HOLD, UNCERTAIN, OTHER = "long hold", "possibly a hidden hold", "uncertain", "other"
#: A caller who speaks again within this many seconds of the agent's start may not have finished.
SOON = 2.0
#: A hold up to this long is cut off only by the boldest settings.
_SHORT_HOLD = 0.5
_DOUBTFUL = 0.5
#: Unless told otherwise, one place in this many goes to the random sample, up to its usual size.
_SAMPLE_EVERY, _USUAL_SAMPLE = 3, 100


@dataclass(frozen=True, eq=False)
class Queue:
    """``labels`` has rows of ``labels_of`` in the order of review. They do not mark the ``sample``."""

    labels: pd.DataFrame
    sample: Sample

    @property
    def pauses(self) -> pd.DataFrame:
        return self.labels[self.labels["kind"] == "pause"]


def make_queue(
    corpus: Corpus, count: int | None, sample: int | None, seed: int, *, overlaps: bool = True
) -> Queue:
    """The first ``count`` labels to review, ``sample`` of which are drawn at random.

    A sampled label gets a random place, however much it matters. So the sample stays random for a
    reviewer who stops early.
    """
    if count is not None:
        checks.require_count(count, "count")
    checks.require_count(seed, "seed", least=0)
    labels = by_priority(corpus, seed)
    if not overlaps:
        labels = labels[labels["kind"] == "pause"]
    if labels.empty or labels["start"].isna().any():
        raise TurnlabError(
            f"{corpus.name} has no labels with a start time, so there is nothing to listen to."
        )
    length = min(count or len(labels), len(labels))
    if sample is None:
        sample = min(length // _SAMPLE_EVERY, _USUAL_SAMPLE)
    checks.require_count(sample, "sample", least=0)
    if count is not None and sample > count:
        raise TurnlabError(f"The sample ({sample:,}) is a part of the count ({count:,}). Raise the count.")

    drawn = Sample.draw(population(labels)["id"], sample, salt=f"{seed} {corpus.annotation_version}")
    sampled = drawn.members(labels).index
    places = np.random.default_rng(seed).permutation(min(length, _SAMPLE_EVERY * len(sampled)))
    places = places[: len(sampled)]
    order = np.empty(length, dtype=int)
    order[places] = sampled
    order[np.setdiff1d(np.arange(length), places)] = labels.index.drop(sampled)[: length - len(sampled)]
    return Queue(labels.loc[order].reset_index(drop=True), drawn)


def by_priority(corpus: Corpus, seed: int = 0) -> pd.DataFrame:
    """List the labels of pauses and overlaps in the order in which they are most worth checking.

    Three kinds of label come first, in rotation. One is long holds (pauses within a turn), longest first,
    because they decide how long the agent must wait. Another is ends of turns after which the caller soon
    spoke again, because they may really be holds. The third is the labels that turnlab is least certain of.
    Labels that someone has already reviewed come last.

    Args:
        corpus: The labelled calls.
        seed: The random seed that orders labels of equal priority.

    Returns:
        A row for each label, with its ``kind`` (pause or overlap), ``id``, ``label``, the ``reason`` for that
        label and its ``certainty``. ``why`` says why it is worth checking.
    """
    labels = labels_of(corpus)
    is_pause, length = labels["kind"] == "pause", labels["end"] - labels["start"]
    back_after = next_speech(corpus, labels, "caller") - labels["end"]
    lists = {
        LONG_HOLD: (is_pause & (labels["label"] == "hold") & (length > _SHORT_HOLD), -length),
        HIDDEN_HOLD: (is_pause & (labels["label"] == "end") & (back_after <= SOON), back_after),
        UNCERTAIN: (labels["certainty"] < _DOUBTFUL, labels["certainty"]),
    }
    belongs, keys = zip(*lists.values(), strict=True)
    labels = labels.assign(
        why=np.select(belongs, list(lists), OTHER),
        key=np.select(belongs, keys, labels["certainty"]),
        is_overlap=~is_pause,
        # It breaks ties, and it hides the lists' turns, from which a reviewer could guess the labels.
        lot=[files.hash_values(seed, str(name)) for name in labels["id"]],
    ).sort_values(["key", "is_overlap", "lot"])
    labels["turn"] = labels.groupby(["heard", "why"]).cumcount()
    labels["unlisted"] = labels["why"] == OTHER
    labels = labels.sort_values(["heard", "unlisted", "turn", "lot"], ignore_index=True)
    return labels.drop(columns=["key", "is_overlap", "lot", "turn", "unlisted"])
