"""Each metric of an outcomes table as a total over a count, so that it adds up over groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks


@dataclass(frozen=True, eq=False)
class Metric:
    """``total`` and ``count`` have one entry per row of the outcomes. A rate's total counts events."""

    total: np.ndarray
    count: np.ndarray
    per: str
    is_rate: bool = True

    def by_block(self, block: np.ndarray, blocks: int) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(block, self.total, blocks), np.bincount(block, self.count, blocks)


def check_outcomes(outcomes: pd.DataFrame, name: str = "outcomes") -> None:
    checks.require_columns(outcomes, name, ["group", "label", "verdict", "cause", "latency"])
    checks.require_filled(outcomes, "group", name, "pause_id")
    lost = (outcomes["label"] == "end") & ~np.isfinite(outcomes["latency"].to_numpy(dtype=float))
    checks.refuse_rows(outcomes, lost, name, "an end has no latency", ["pause_id", "latency"])


def metrics_of(outcomes: pd.DataFrame) -> dict[str, Metric]:
    """docs/metrics.md defines each. One that cannot be measured has a count of zero."""

    def where(column: str, value: str) -> np.ndarray:
        return (outcomes[column] == value).to_numpy(dtype=bool)

    hold, end, cut = where("label", "hold"), where("label", "end"), where("verdict", "cutoff")
    nothing = np.zeros(len(outcomes), dtype=bool)
    has_deadline = end & (outcomes["latest"].notna().to_numpy() if "latest" in outcomes else nothing)
    cut_turns = turns = nothing
    if "turn_id" in outcomes:
        turn = turn_numbers(outcomes)
        cut_turns, turns = (_first_of_each(turn, rows) for rows in (cut, hold | end))
    latency = np.where(end, outcomes["latency"].to_numpy(dtype=float), 0.0)
    return {
        "cutoff_rate": Metric(cut & hold, hold, "hold"),
        "cutoff_turn_rate": Metric(cut_turns, turns, "eligible turn"),
        "miss_rate": Metric(where("verdict", "missed"), has_deadline, "completed turn"),
        "premature_rate": Metric(where("verdict", "premature"), end, "end"),
        "timeout_rate": Metric(end & where("cause", "timeout"), end, "end"),
        "ambiguous_rate": Metric(where("label", "ambiguous"), ~nothing, "pause"),
        "latency_mean": Metric(latency, end, "end", is_rate=False),
    }


def turn_numbers(pauses: pd.DataFrame) -> np.ndarray:
    """A number for each row's turn. Ids such as 1, 2, 3 may start again in each call or group."""
    checks.require_columns(pauses, "Rates per turn need the pauses' turns", ["turn_id"])
    strict = pauses["label"] != "ambiguous"
    checks.require_filled(pauses[strict], "turn_id", "pauses", "pause_id")
    keys = [column for column in ("group", "call_id", "turn_id") if column in pauses]
    return pauses.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _first_of_each(turn: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Marks one of ``rows`` in each turn that has any."""
    first = np.zeros(len(turn), dtype=bool)
    positions = np.flatnonzero(rows)
    first[positions[np.unique(turn[positions], return_index=True)[1]]] = True
    return first
