"""How far two label sets agree, and one set made from both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.core import bootstrap
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review.labels import KINDS, labels_of
from turnlab.corpus.review.revision import revise

#: Labels with different ids are of the same moment if they start within this many seconds.
SAME_MOMENT = 0.1


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well two sets of labels for the same calls agree, as ``agreement`` returns it.

    Attributes:
        table: A row for pauses and one for overlaps, with the counts, the ``agreement_rate``, and Cohen's
            ``kappa`` with its confidence interval.
        pairs: A row for each pause or overlap that was compared, with its ``first`` and its ``second`` label.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows of ``pairs`` whose two labels differ."""
        return self.pairs[self.pairs["first"] != self.pairs["second"]]

    def __repr__(self) -> str:
        parts = []
        for row in self.table.itertuples():
            pairs = self.pairs[self.pairs["kind"] == row.kind]
            kappa = "is undefined with a single label" if np.isnan(row.kappa) else f"{row.kappa:.2f}"
            if not np.isnan(row.low):
                kappa += f" ({row.low:.2f} to {row.high:.2f}, from {counted(row.groups, 'group')})"
            parts.append(
                f"{row.kind.capitalize()}s: {row.agreed:,} of {row.compared:,} agree "
                f"({row.agreement_rate:.1%}); Cohen's kappa {kappa}.\nNot compared: {row.only_first:,} "
                f"in the first set only, and {row.only_second:,} in the second only.\n"
                f"{pd.crosstab(pairs['first'], pairs['second'])}"
            )
        return "\n\n".join(parts)


def agreement(first: Corpus, second: Corpus, *, confidence: float = 0.95, seed: int = 0) -> Agreement:
    """Measure how well two sets of labels for the same calls agree.

    It gives the share of labels that agree, and Cohen's kappa, which corrects that share for agreement by
    chance. Kappa's confidence interval comes from a bootstrap over whole callers.

    Labels are matched by their id, or else by their start time. In a corpus that was reviewed, only the
    labels that the reviewer answered are compared. The others are copies of the original, and would inflate
    the agreement.

    Args:
        first: A labelled corpus.
        second: The same calls with other labels.
        confidence: The confidence level of kappa's interval, such as 0.95.
        seed: The random seed of the bootstrap.

    Returns:
        An ``Agreement``, with the figures for pauses and for overlaps, and every pair of labels.

    Raises:
        TurnlabError: If the two sets have no label in common to compare.
    """
    checks.require_share(confidence, "confidence")
    checks.require_count(seed, "seed", least=0)
    sets = labels_of(first), labels_of(second)
    pairs = _pair(*sets)
    pairs = pairs[pairs["reviewed"] & pairs["reviewed_second"]]
    if pairs.empty:
        raise TurnlabError(f"{first.name} and {second.name} have no label in common that both have judged.")
    rows = []
    for kind, own in pairs.groupby("kind"):
        agreed = int((own["first"] == own["second"]).sum())
        judged = [int((labels["reviewed"] & (labels["kind"] == kind)).sum()) for labels in sets]
        counts = {"compared": len(own), "agreed": agreed, "agreement_rate": agreed / len(own)}
        alone = {"only_first": judged[0] - len(own), "only_second": judged[1] - len(own)}
        rows.append({"kind": kind, **counts, **_kappa(own, KINDS[str(kind)], confidence, seed), **alone})
    columns = ["kind", "id", "call_id", "start", "first", "second"]
    return Agreement(pd.DataFrame(rows[::-1]), pairs[columns].reset_index(drop=True))


def reconcile(first: Corpus, second: Corpus, *, version: str | None = None) -> Corpus:
    """Merge two sets of labels for the same calls, and mark those that they disagree on as "ambiguous".

    Ambiguous labels are left out of the metrics. A label that was reviewed only in ``second`` is taken from
    there. All ids and times come from ``first``.

    Args:
        first: A labelled corpus.
        second: The same calls with other labels.
        version: A name for the merged set of labels, which is stored as its annotation version. By default it
            is derived from the version of ``first``.

    Returns:
        A new corpus with the merged labels. ``first`` and ``second`` are not changed.

    Raises:
        TurnlabError: If the two have no label in common.
    """
    labels = labels_of(first)
    pairs = _pair(labels, labels_of(second))
    if pairs.empty:
        raise TurnlabError(f"{first.name} and {second.name} have no label in common.")
    pairs = pairs[pairs["reviewed_second"]]
    differing = pairs[pairs["first"] != pairs["second"]]
    disputed = differing["reviewed"]
    changes = differing[["kind", "id"]].assign(
        label=differing["second"].mask(disputed, "ambiguous"),
        label_source=differing["label_source_second"].mask(disputed),
        certainty=np.where(disputed, 0.0, 1.0),
        start=np.nan,
        end=np.nan,
    )
    note = (
        f"two label sets disagreed on {disputed.sum():,} of {counted(pairs['reviewed'].sum(), 'label')}, "
        "which are now ambiguous."
    )
    return revise(first, changes, pd.concat([labels[labels["reviewed"]], pairs]), version, note)


def _pair(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The first set's rows that have a counterpart, whose columns end in ``_second``."""
    key, suffixes = ["kind", "call_id"], ("", "_second")
    first, second = (labels.astype({"call_id": str, "kind": str}) for labels in (first, second))
    first, second = (labels.assign(row=labels.index, key=labels["id"].map(str)) for labels in (first, second))
    by_id = first.merge(second, on=[*key, "key"], suffixes=suffixes)
    first, second = (
        labels.drop(by_id[column]).dropna(subset="start").sort_values("start")
        for labels, column in ((first, "row"), (second, "row_second"))
    )
    second = second.assign(start_second=second["start"])
    near = pd.merge_asof(
        first, second, on="start", by=key, tolerance=SAME_MOMENT, direction="nearest", suffixes=suffixes
    ).dropna(subset="row_second")
    near = near.iloc[np.argsort((near["start"] - near["start_second"]).abs(), kind="stable")]
    pairs = pd.concat([by_id, near.drop_duplicates("row_second")]).sort_values("row", ignore_index=True)
    return pairs.astype({"reviewed_second": bool}).rename(
        columns={"label": "first", "label_second": "second"}
    )


def _kappa(pairs: pd.DataFrame, labels: tuple[str, ...], confidence: float, seed: int) -> dict[str, float]:
    group, block, draws = bootstrap.Resampling(seed=seed).of_groups(pairs["group"])
    first, second = (pd.Index(labels).get_indexer(pairs[side]) for side in ("first", "second"))
    confusion = np.zeros((draws.shape[1], len(labels), len(labels)))
    np.add.at(confusion, (block, first, second), 1)

    def kappa(weights: np.ndarray) -> np.ndarray:
        """For each row of the blocks' ``weights``. It is NaN where both sets use a single label."""
        counts = np.tensordot(weights, confusion, axes=1)
        total, agreed = counts.sum(axis=(1, 2)), np.trace(counts, axis1=1, axis2=2)
        by_chance = (counts.sum(axis=1) * counts.sum(axis=2)).sum(axis=1) / total
        return bootstrap.divide(agreed - by_chance, total - by_chance)

    low, high = bootstrap.percentiles(kappa(draws), len(confusion), confidence)
    estimate = kappa(np.ones((1, len(confusion)))).item()
    return {"kappa": estimate, "low": low, "high": high, "groups": int(group.max()) + 1}
