"""The closed-form sweeps of several detectors, with the methods that a replay's sweep has."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from turnlab import analysis
from turnlab.analysis.today import Today
from turnlab.core.outcomes import evaluate
from turnlab.core.sweep import sweep
from turnlab.corpus.corpus import Corpus


class IdealSweep:
    """Every policy of each detector in ``scores``, on the pauses as they are labelled."""

    def __init__(self, corpus: Corpus, today: Today, scores: Mapping[str, pd.DataFrame | None]) -> None:
        self.corpus, self.today, self.scores = corpus, today, dict(scores)
        self.results = {name: sweep(corpus.pauses, table) for name, table in scores.items()}

    def __repr__(self) -> str:
        return f"<Sweep of {', '.join(self.results)}, with an ideal voice detector>"

    def menu(self, **choices: Any) -> pd.DataFrame:
        """``analysis.menu`` against today's setting. ``choices`` are its other arguments."""
        return analysis.menu(self.results, today=self.today, **choices)

    def outcomes(self, row: pd.Series) -> pd.DataFrame:
        """What a menu's ``row`` does in each pause."""
        return evaluate(self.corpus.pauses, self.scores[row["detector"]], row["policy"])

    def frontiers(self) -> dict[str, pd.DataFrame]:
        """The frontier of each detector's policies."""
        return {name: result.frontier() for name, result in self.results.items()}
