"""Cross-validation by group: making folds, and judging a pick on the groups that had no part in it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from turnlab._base import checks

Pick = TypeVar("Pick")


def group_kfold(
    group: np.ndarray,
    folds: int,
    seed: int,
    *,
    strata: np.ndarray | None = None,
    filler: np.ndarray | None = None,
) -> np.ndarray:
    """Shuffle the groups, and assign them to the folds in turn.

    Args:
        group: Each row's group. Only the groups' sorted order matters, not that of the rows.
        folds: How many folds to make. With fewer groups than that, the last folds are empty.
        seed: The seed of the shuffle.
        strata: A number for each row, the same within a group. Each stratum is spread evenly over the folds.
        filler: Marks the rows of groups that are not shuffled, and top up the folds in their sorted order.

    Returns:
        Each row's fold, from 0.

    >>> group_kfold(np.array(["ann", "ann", "bo", "cy", "di"]), folds=2, seed=0).tolist()
    [1, 1, 0, 0, 1]
    """
    _, first_row, number = np.unique(group, return_index=True, return_inverse=True)
    stratum = np.zeros(len(first_row)) if strata is None else strata[first_row]
    last = np.zeros(len(first_row), dtype=bool) if filler is None else filler[first_row]
    random = np.random.default_rng(seed)
    shuffled = [random.permutation(np.flatnonzero(~last & (stratum == one))) for one in np.unique(stratum)]
    order = np.concatenate([*shuffled, np.flatnonzero(last)])
    return (np.argsort(order) % folds)[number]


def label_strata(group: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """For each row, whether its group has both labels (0), negatives only (1) or positives only (2)."""
    number = np.unique(group, return_inverse=True)[1]
    share = np.bincount(number, positive) / np.bincount(number)
    return np.select([share == 0, share == 1], [1, 2], 0)[number]


def held_out(
    fold: np.ndarray,
    pick: Callable[[np.ndarray], Pick],
    judge: Callable[[np.ndarray, Pick], pd.DataFrame],
) -> pd.DataFrame:
    """Every row's outcome under what was picked without its fold.

    Args:
        fold: Each row's fold.
        pick: Chooses a policy or a model from the rows of a mask.
        judge: Gives the outcomes of the rows of a mask under that choice.

    Returns:
        The outcomes of each fold in turn.
    """
    return pd.concat([judge(fold == one, pick(fold != one)) for one in np.unique(fold)])


def best_within_budget(aim: np.ndarray, cost: np.ndarray, budget: float) -> np.ndarray:
    """The index, along the last axis, of the first candidate with the lowest ``aim`` within the budget.

    Where no ``cost`` is within the budget, the candidates that exceed it least stand in.

    >>> best_within_budget(np.array([3, 2, 1]), np.array([[0, 5, 9], [7, 8, 9]]), budget=5).tolist()
    [1, 0]
    """
    excess = np.maximum(cost - budget, 0.0)
    return np.where(excess == excess.min(axis=-1, keepdims=True), aim, np.inf).argmin(axis=-1)


def split_columns(calls: pd.DataFrame, split_by: str | Iterable[str] | None) -> list[str]:
    """``group``, and the columns asked for. By default that is ``script``, where the calls have one."""
    if split_by is None:
        split_by = ["script"] if "script" in calls else []
    columns = list(dict.fromkeys(["group", *([split_by] if isinstance(split_by, str) else split_by)]))
    for column in columns:
        checks.require_choice(column, "column of the calls to split by", list(calls.columns))
    return columns


def linked_groups(calls: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Number the sets of calls that are linked, however indirectly, by a value in one of ``columns``.

    >>> calls = pd.DataFrame({"group": ["ann", "ann", "bo", "cy"], "script": ["x", "y", "y", None]})
    >>> linked_groups(calls, ["group", "script"]).tolist()
    [0, 0, 0, 1]
    """
    own = np.arange(len(calls))
    links = sparse.csr_matrix((len(calls), len(calls)))
    for column in columns:
        value = pd.factorize(calls[column])[0]
        first = np.where(value < 0, own, pd.Series(own).groupby(value).transform("min"))
        links += sparse.csr_matrix((np.ones(len(own)), (own, first)), links.shape)
    return connected_components(links, directed=False)[1]
