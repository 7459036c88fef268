"""The closed-form sweeps of several detectors, with the methods that a replay's sweep has."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from turnlab import analysis
from turnlab.analysis.policies import todays_policy
from turnlab.analysis.rows import reply_costs
from turnlab.analysis.today import Today
from turnlab.core.outcomes import evaluate
from turnlab.core.sweep import sweep
from turnlab.corpus.corpus import Corpus


class IdealSweep:
    """Every policy of each detector in ``scores``, on the pauses as they are labelled."""

    def __init__(self, corpus: Corpus, today: Today, scores: Mapping[str, pd.DataFrame | None]) -> None:
        self.corpus, self.scores = corpus, dict(scores)
        self.results = {name: sweep(corpus.pauses, table) for name, table in scores.items()}
        self.today = todays_policy(self.results, today)

    def __repr__(self) -> str:
        return f"<Sweep of {', '.join(self.results)}, with an ideal voice detector>"

    def select(self, **choices: Any) -> analysis.Selection:
        """``analysis.select`` against today's setting. ``choices`` are its other arguments."""
        return analysis.select(self.results, today=self.today, **choices)

    def menu(self, *, option: str = "auto", seed: int = 0, **choices: Any) -> pd.DataFrame:
        """The settings worth shipping: ``select(...).menu(option, seed)``."""
        return self.select(**choices).menu(option, seed)

    def outcomes(self, row: pd.Series) -> pd.DataFrame:
        """What a menu's ``row`` does in each pause."""
        outcomes = evaluate(self.corpus.pauses, self.scores[row["detector"]], row["policy"])
        return reply_costs(self.today).with_replies(outcomes)

    def frontiers(self) -> dict[str, pd.DataFrame]:
        """The frontier of each detector's policies."""
        return {name: result.frontier() for name, result in self.results.items()}
