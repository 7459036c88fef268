"""Slices: the parts of a table that share a value, such as a language or the kind of question asked.

``slices`` splits a table, ``slice_values`` turns any column into a few named values, and ``find_slices``
searches for the slices in which a policy cuts callers off most.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import core as wording
from turnlab.core.folds import group_kfold
from turnlab.core.metrics import check_outcomes

#: Ids, and what the policy or the pause's own length decides: "long pauses are cut off" is no finding.
_NOT_FEATURES = {
    *("pause_id", "call_id", "group", "turn_id", "label", "duration", "earliest", "latest", "reason"),
    *("min_hold", "cutoff_heard", "reply_time", "mid_speech"),
    *("certainty", "score", "fire", "cause", "verdict", "latency", "length", "bot_start", "prompt_source"),
}
#: With fewer cases than this, one event would change a slice's rank.
ENOUGH_CASES = 10
_MISSING = "(missing)"
#: A column with more distinct numbers than this is cut into bands.
_MOST_NUMBERS = 6
_MOST_VALUES = 50
_FEWEST_GROUPS = 10
_COLUMNS = ["slice", "confirmed", "cutoffs", "holds", "cutoff_rate", "other_cutoffs", "other_holds"]

_BAND_EDGES = [0, 0.3, 0.5, 1, 2, np.inf]
_BAND_NAMES = ["under 0.3 s", "0.3 to 0.5 s", "0.5 to 1 s", "1 to 2 s", "2 s or more"]

#: The column or columns to slice by.
By = str | Sequence[str] | None
#: A column, a comparison and a value.
Condition = tuple[str, str, Any]


def keys_of(by: By) -> list[str]:
    """The names of the columns, whether one was given, several or none."""
    return [by] if isinstance(by, str) else list(by or [])


def slices(
    table: pd.DataFrame, by: By, reserved: Sequence[str] = ()
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each slice's keys and rows. Rows with no value form a slice of their own."""
    keys = keys_of(by)
    checks.require_columns(table, "Cannot slice", keys)
    if clash := set(keys) & set(reserved):
        raise TurnlabError(f"Cannot slice by {clash.pop()!r}: the result has such a column. Rename yours.")
    if not keys:
        yield {}, table
        return
    for values, part in table.groupby(keys, dropna=False, observed=True):
        yield dict(zip(keys, values, strict=True)), part


def length_bands(pauses: pd.DataFrame) -> pd.Series:
    """Each pause's length as one of five bands, for slicing.

    Args:
        pauses: Pauses or outcomes, with a ``duration`` in seconds.

    Returns:
        An ordered category for each row.

    >>> length_bands(pd.DataFrame({"duration": [0.25, 1.0]})).tolist()
    ['under 0.3 s', '1 to 2 s']
    """
    return pd.cut(pauses["duration"], _BAND_EDGES, labels=_BAND_NAMES, right=False)


def sliceable(table: pd.DataFrame, slice_by: By) -> list[str]:
    """Those of the columns that the table has, each once. "length" is there wherever ``duration`` is."""
    known = {*table, "length"} if "duration" in table else set(table)
    return [column for column in dict.fromkeys(keys_of(slice_by)) if column in known]


def slice_findings(table: pd.DataFrame, slice_by: By) -> list[Finding]:
    """A note for each column of ``slice_by`` that the table lacks, or in which all rows are alike.

    Args:
        table: Pauses or outcomes.
        slice_by: A column or several.

    Returns:
        Findings for ``report.findings``.
    """
    present = sliceable(table, slice_by)
    found = [wording.no_such_slice(name) for name in keys_of(slice_by) if name not in present]
    for column in present:
        values = slice_values(table, column).unique()
        if len(values) == 1:
            found.append(wording.one_slice(column, str(values[0])))
    return found


def slice_values(table: pd.DataFrame, column: str) -> pd.Series:
    """The name of the slice that each row is in, as an ordered category.

    More than six distinct numbers are cut into quarters, each named by its least and greatest number. A
    number that fills a quarter of the rows by itself is a slice of its own, beside the quarters of the rest.

    Args:
        table: Pauses or outcomes.
        column: One of its columns, or "length" for ``length_bands``.

    Returns:
        A name for each row. That of an empty cell is "(missing)".

    >>> table = pd.DataFrame({"retries": [0] * 20 + [1, 2, 3, 4, 5, 6, 7, 8, None]})
    >>> slice_values(table, "retries").cat.categories.tolist()
    ['0', '1 to 2', '3 to 4', '5 to 6', '7 to 8', '(missing)']
    """
    if column == "duration" or (column == "length" and column not in table):
        return length_bands(table)
    checks.require_columns(table, "Cannot slice", [column])
    values = table[column]
    if values.dtype.kind in "iuf":
        names = _band_names(values.dropna())
    else:
        names = {value: str(value) for value in values.astype("category").cat.categories}
    named = values.astype(object).map(names).astype(object).fillna(_MISSING)
    categories = list(dict.fromkeys([*names.values(), _MISSING]))
    return named.astype(pd.CategoricalDtype(categories, ordered=True)).cat.remove_unused_categories()


def _band_names(numbers: pd.Series) -> dict[Any, str]:
    """The name of each distinct number's band, from the least number to the greatest."""
    levels, counts = np.unique(numbers.to_numpy(), return_counts=True)
    band = np.arange(len(levels))
    if len(levels) > _MOST_NUMBERS:
        alone = counts >= counts.sum() / 4
        rest = np.where(alone, 0, counts)
        quarter = 4 * (rest.cumsum() - rest) // rest.sum()
        starts_band = (np.diff(quarter) > 0) | alone[1:] | alone[:-1]
        band = np.append(0, starts_band.cumsum())
    bands = [levels[band == number] for number in np.unique(band)]
    for digits in range(3, 18):  # As few as tell the bands apart.
        names = [_span(members[0], members[-1], digits) for members in bands]
        if len(set(names)) == len(names):
            break
    return {level: name for members, name in zip(bands, names, strict=True) for level in members.tolist()}


def _span(least: float, greatest: float, digits: int) -> str:
    low, high = _number(least, digits), _number(greatest, digits)
    return low if least == greatest else f"{low} to {high}"


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def find_slices(
    outcomes: pd.DataFrame,
    *,
    columns: Sequence[str] | None = None,
    depth: int = 2,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """A shallow tree looks for bad slices in half of the groups; the other half confirms them.

    All counts are from the confirming half. A slice is ``confirmed`` if its cutoff rate there is
    clearly above that of the other holds, allowing for groups and for the number of slices tried.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        columns: The columns to slice by. By default all but ids and what the policy or the length decides.
        depth: The most conditions in a slice.
        confidence: The level at which a slice is confirmed.
        seed: The seed that splits the groups.

    Returns:
        A row for each suspect slice, confirmed ones first, with its counts and those of the other holds.

    Raises:
        NotEnoughData: If fewer than ten groups have a hold.
    """
    check_outcomes(outcomes)
    checks.require_share(confidence, "confidence")
    checks.require_count(depth, "depth")
    holds = outcomes[outcomes["label"] == "hold"]
    checks.require_columns(holds, "outcomes", columns or [])
    group, names = pd.factorize(holds["group"], sort=True)
    if len(names) < _FEWEST_GROUPS:
        message = f"Finding and confirming slices takes {_FEWEST_GROUPS} groups, and there are {len(names)}."
        raise NotEnoughData(message, len(names), _FEWEST_GROUPS)
    finding = group_kfold(group, 2, seed) == 1
    cut = (holds["verdict"] == "cutoff").to_numpy(dtype=bool)
    features = holds[list(columns or (column for column in holds if column not in _NOT_FEATURES))]
    suspects = list(_suspects(features[finding], cut[finding], depth, seed))

    cut, group, rows = cut[~finding], group[~finding], []
    for conditions in suspects:
        inside = np.logical_and.reduce([_meets(features[~finding], condition) for condition in conditions])
        confirmed = _clearly_higher(cut, inside, group, (1 - confidence) / len(suspects))
        counts = (cut[inside].sum(), inside.sum(), cut[inside].mean() if inside.any() else np.nan)
        text = " and ".join(f"{c} {op} {v if op.startswith('is') else f'{v:.3g}'}" for c, op, v in conditions)
        rows.append((text, confirmed, *counts, cut[~inside].sum(), (~inside).sum()))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"confirmed": bool})
    return table.sort_values(["confirmed", "cutoff_rate"], ascending=False, ignore_index=True)


def _meets(table: pd.DataFrame, condition: Condition) -> np.ndarray:
    column, operator, value = condition
    test = {"is": "eq", "is not": "ne", ">": "gt", "≤": "le"}[operator]
    return getattr(table[column], test)(value).to_numpy(dtype=bool, na_value=False)


def _suspects(features: pd.DataFrame, cut: np.ndarray, depth: int, seed: int) -> Iterator[list[Condition]]:
    """The paths to the tree's nodes whose cutoff rate is well above the overall one."""
    from sklearn.tree import DecisionTreeClassifier

    inputs: list[tuple[str, Any]] = []
    for column in features:
        values = features[column].dropna().unique()
        if features[column].dtype.kind in "iuf":
            inputs.append((column, None))
        elif 1 < len(values) <= _MOST_VALUES:
            inputs += [(column, value) for value in sorted(values, key=str)]
    if not inputs:
        return
    matrix = np.column_stack(
        [features[c].astype(float) if v is None else _meets(features, (c, "is", v)) for c, v in inputs]
    )
    smallest = max(10, len(cut) // 50)
    tree = (
        DecisionTreeClassifier(max_depth=depth, min_samples_leaf=smallest, random_state=seed)
        .fit(matrix, cut)
        .tree_
    )

    def walk(node: int, path: list[Condition], parent_rate: float) -> Iterator[list[Condition]]:
        rate = tree.value[node, 0, -1] if tree.n_classes[0] == 2 else 0.0
        if rate > 1.25 * max(parent_rate, cut.mean()):
            yield path
        if tree.children_left[node] >= 0:
            column, value = inputs[tree.feature[node]]
            below, above = ("≤", ">") if value is None else ("is not", "is")
            value = tree.threshold[node] if value is None else value
            yield from walk(tree.children_left[node], [*path, (column, below, value)], rate)
            yield from walk(tree.children_right[node], [*path, (column, above, value)], rate)

    yield from walk(0, [], cut.mean())


def _clearly_higher(cut: np.ndarray, inside: np.ndarray, group: np.ndarray, risk: float) -> bool:
    """A one-sided t test on each group's part in the difference, centred on the common rate."""
    groups = min(len(np.unique(group[side])) for side in (inside, ~inside))
    if groups < 3:
        return False
    parts = np.bincount(group, (cut - cut.mean()) * np.where(inside, 1 / inside.sum(), -1 / (~inside).sum()))
    return bool(parts.sum() > special.stdtrit(groups - 1, 1 - risk) * np.sqrt(np.square(parts).sum()))
