"""The barge-in outcomes of one setting, and their summary."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.bootstrap import Resampling
from turnlab.core.metrics import Metric
from turnlab.core.slices import By, keys_of, slices
from turnlab.core.summary import COLUMNS, estimates, resampling_unit
from turnlab.runtimes.replay.overlaps import FALSE_CAUSES


@dataclass(frozen=True, eq=False, repr=False)
class BargeIn:
    """``overlaps`` has a verdict for each sound over the agent. ``turns`` has a row for each
    interruptible turn of the agent, with its false interruptions counted by cause and by ending.
    """

    overlaps: pd.DataFrame
    turns: pd.DataFrame

    def summary(
        self, *, by: By = None, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
    ) -> pd.DataFrame:
        """The barge-in metrics with group-bootstrap intervals, in the form of ``turnlab.summarize``."""
        resampling = Resampling(confidence, resamples, seed)
        if self.turns.empty:
            raise TurnlabError(
                "These calls have no interruptible turn of the agent, so no barge-in to measure."
            )
        for table in (self.turns, self.overlaps):
            checks.require_columns(table, "Cannot slice", keys_of(by))
        cases = pd.concat([self.turns, self.overlaps], ignore_index=True)
        rows = [
            {**keys, **row, "resampled": resampling_unit(cases)}
            for keys, part in slices(cases, by, reserved=COLUMNS)
            for row in estimates(_metrics(part), part["group"], resampling)
        ]
        return pd.DataFrame(rows, columns=[*keys_of(by), *COLUMNS]).astype({"count": "Int64"})

    def verdicts(self) -> pd.DataFrame:
        """The overlaps counted by label, verdict, what confirmed the halt and how it ended."""
        table = (
            self.overlaps.groupby(["label", "verdict", "cause", "ending"]).size().reset_index(name="count")
        )
        return table.assign(of=table.groupby("label")["count"].transform("sum"))

    def worst(self, verdict: str = "false interruption", *, count: int = 3) -> pd.DataFrame:
        """Overlaps to listen to: the slowest stops, or false interruptions of as many causes as there are."""
        checks.require_choice(verdict, "verdict", ("false interruption", "missed", "yielded"))
        checks.require_count(count, "count", least=0)
        cases = self.overlaps[self.overlaps["verdict"] == verdict]
        cases = cases.sort_values(["stop_time", "ending"], ascending=False, kind="stable").drop_duplicates(
            "call_id"
        )
        return cases.iloc[np.argsort(cases.groupby("label").cumcount(), kind="stable")].head(count)


def _metrics(cases: pd.DataFrame) -> dict[str, Metric]:
    turn, timed = cases["verdict"].isna().to_numpy(), cases["stop_time"].notna().to_numpy()
    resumed, stopped = (cases[column].fillna(0).to_numpy() for column in ("resumed", "stopped"))
    # Calls without a kind of sound say nothing about it.
    per, present = "agent turn", {*cases["label"], "unlabelled"}
    return {
        "false_interruption_rate": Metric(resumed + stopped > 0, turn, per),
        **{
            f"{label}_halt_rate": Metric((cases[label] > 0).to_numpy(), turn & (label in present), per)
            for label in FALSE_CAUSES
        },
        "false_stop_rate": Metric(stopped > 0, turn, per),
        "resumed_pause_rate": Metric((resumed > 0) & (stopped == 0), turn, per),
        "missed_interruption_rate": Metric((cases["verdict"] == "missed").to_numpy(), timed, "interruption"),
        "stop_time_mean": Metric(
            cases["stop_time"].fillna(0).to_numpy(), timed, "interruption", is_rate=False
        ),
    }
