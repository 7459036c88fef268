"""Folds that keep together the calls of one speaker, and those of one script."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from turnlab._base import checks


def split_columns(calls: pd.DataFrame, split_by: str | Iterable[str] | None) -> list[str]:
    """``group``, and the columns asked for. By default that is ``script``, where the calls have one."""
    if split_by is None:
        split_by = ["script"] * ("script" in calls)
    columns = list(dict.fromkeys(["group", *([split_by] if isinstance(split_by, str) else split_by)]))
    for column in columns:
        checks.require_choice(column, "column of the calls to split by", list(calls.columns))
    return columns


def units(calls: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Number the sets of calls that are linked, however indirectly, by a value in one of ``columns``.

    >>> calls = pd.DataFrame({"group": ["ann", "ann", "bo", "cy"], "script": ["x", "y", "y", None]})
    >>> units(calls, ["group", "script"]).tolist()
    [0, 0, 0, 1]
    """
    own = np.arange(len(calls))
    links = sparse.csr_matrix((len(calls), len(calls)))
    for column in columns:
        value = pd.factorize(calls[column])[0]
        first = np.where(value < 0, own, pd.Series(own).groupby(value).transform("min"))
        links += sparse.csr_matrix((np.ones(len(own)), (own, first)), links.shape)
    return connected_components(links, directed=False)[1]


def deal(unit: np.ndarray, positive: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row. Units are dealt out at random, but those with either label alone evenly."""
    _, unit = np.unique(unit, return_inverse=True)
    share = np.bincount(unit, positive) / np.bincount(unit)
    order = np.lexsort([np.random.default_rng(seed).random(len(share)), np.ceil(share) + np.floor(share)])
    return (np.argsort(order) % folds)[unit]
