"""``sweep``: the cutoffs and the mean latency of every policy in a grid, and what follows from them.

``grid`` says which policies those are, ``separable`` counts them all at once, and ``frontier`` describes the
best of them. The rates here are of the holds that were seen. ``summarize`` adds those that a bot hid.
"""

import dataclasses
import functools

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core import frontier, separable
from turnlab.core.bootstrap import Resampling
from turnlab.core.choice import Choice, choose
from turnlab.core.grid import Grid, Values, make_grid, thin
from turnlab.core.guarantee import Budget
from turnlab.core.policies import Policy
from turnlab.core.scored_pauses import ScoredPauses, join_scores

MOST_TABLE_ROWS = 40_000_000


def sweep(
    pauses: pd.DataFrame,
    scores: pd.DataFrame | None = None,
    *,
    thresholds: Values = None,
    delays: Values = None,
    timeouts: Values = None,
) -> "Sweep":
    """Measure cutoffs and latency for every threshold, delay and timeout. No scores is silence alone.

    Args:
        pauses: A table with ``pause_id``, ``group``, ``duration`` and ``label``, such as ``Corpus.pauses``.
            Ambiguous pauses are left out.
        scores: A detector's table with ``pause_id``, ``time`` (seconds into the pause) and ``score``.
        thresholds: The scores to try. By default every score that can change a decision, up to 20,000.
        delays: The shortest waits to try, in seconds. By default 57 values from 0.2 to 5.
        timeouts: The longest waits to try, with the same default. Each is paired with every delay that is
            no longer. Without scores, each delay and each timeout is tried as a plain timeout.

    Raises:
        TurnlabError: If a table is malformed, there is no hold or no end, or a value cannot be judged.

    >>> pauses = pd.DataFrame({"duration": [0.3, 0.8, 1.0], "label": ["hold", "hold", "end"]})
    >>> pauses = pauses.assign(pause_id=[1, 2, 3], group="a")
    >>> sweep(pauses).frontier()[["timeout", "cutoffs", "holds", "latency_mean"]]
       timeout  cutoffs  holds  latency_mean
    0      0.2        2      2           0.2
    1      0.3        1      2           0.3
    2      0.8        0      2           0.8
    """
    scored = join_scores(pauses, scores)
    for label, present in {"hold": scored.hold, "end": scored.end}.items():
        if not present.any():
            raise TurnlabError(
                f"pauses: none of the {len(pauses)} rows is labelled {label!r}. A sweep needs both."
            )
    return Sweep(scored, make_grid(scored, thresholds, delays, timeouts))


class Sweep:
    """The result of ``turnlab.sweep``. Its tables describe these pauses; ``choose`` vouches for new ones."""

    def __init__(self, scored: ScoredPauses, grid: Grid) -> None:
        self.scored, self.grid = scored, grid
        self._terms = separable.tabulate(scored, grid.thresholds, grid.waits)

    def __len__(self) -> int:
        return len(self.grid.thresholds) * len(self.grid.delay)

    def __repr__(self) -> str:
        return (
            f"<Sweep: {len(self):,} policies on {self._terms.holds[0]:,} holds, {self._terms.ends[0]:,} ends>"
        )

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each policy: its three numbers, its ``cutoffs`` among ``holds`` and that ``cutoff_rate``,
        and its ``latency_mean`` over ``ends``. Silence alone has NaN for a threshold.
        """
        if len(self) > MOST_TABLE_ROWS:
            raise TurnlabError(
                f"A table of {len(self):,} policies is past the limit of {MOST_TABLE_ROWS:,}. "
                "Use frontier(), or sweep fewer thresholds."
            )
        return separable.rows(self._terms, self.grid, *self.grid.all_policies())

    def thinned(self, most: int) -> "Sweep":
        """This sweep with evenly spaced thresholds left out, if need be, to have at most ``most`` policies.

        The lowest and the highest threshold always stay, and so do all the waits.
        """
        checks.require_count(most, "most")
        if len(self) <= most:
            return self
        thresholds = thin(self.grid.thresholds, max(most // len(self.grid.delay), 2))
        return Sweep(self.scored, dataclasses.replace(self.grid, thresholds=thresholds))

    @functools.cached_property
    def _frontier(self) -> tuple[np.ndarray, np.ndarray]:
        return separable.frontier(self._terms, self.grid)

    def frontier(self) -> pd.DataFrame:
        """The policies that no other beats on both cutoffs and latency, fastest first."""
        return separable.rows(self._terms, self.grid, *self._frontier)[::-1].reset_index(drop=True)

    def operating_points(self) -> pd.DataFrame:
        """The four points of the frontier that the eot-bench benchmark reports. One out of reach is NaN.

        They are the fewest cutoffs within a mean latency of 0.3 s and of 0.6 s, and the lowest latency within
        a cutoff rate of 5% and of 10%.
        """
        return frontier.operating_points(self.frontier())

    def neighbourhood(self, policy: Policy) -> pd.DataFrame:
        """A coarse table of delays and thresholds at the timeout of ``policy``, for a heat map."""
        return frontier.neighbourhood(self.scored, self.grid, policy)

    def band(self, *, confidence: float = 0.95, resamples: int = 2000, seed: int = 0) -> pd.DataFrame:
        """A bootstrap band around the frontier, which is found again in each resample of the callers.

        For each ``cutoff_rate`` from 0 to 1, ``low`` and ``high`` bound the lowest mean latency that keeps
        within it. An edge is infinite where that rate was out of reach, and NaN with only one caller.
        """
        return frontier.band(self.scored, self.grid, self._frontier, Resampling(confidence, resamples, seed))

    def cross_validate(self, max_cutoff: float = 0.05, *, folds: int = 5, seed: int = 0) -> pd.DataFrame:
        """The fastest policy within budget on these pauses, and how such a pick does on unseen groups."""
        checks.require_share(max_cutoff, "max_cutoff")
        checks.require_count(folds, "folds", least=2)
        checks.require_count(seed, "seed", least=0)
        return frontier.cross_validate(self.scored, self.grid, self.frontier(), max_cutoff, folds, seed)

    def choose(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        seed: int = 0,
    ) -> Choice:
        """The fastest policy that keeps cutoffs on new callers within ``max_cutoff`` (by default 0.05).

        The budget is ``per`` hold or per turn. With ``max_latency`` instead, the policy with the fewest
        cutoffs whose mean latency stays within it. Raises ``NotEnoughData`` if none can be vouched for.
        That is so with too few callers, and on calls in which a recorded bot hid the long holds. The answer
        does not depend on ``seed``.
        """
        checks.require_count(seed, "seed", least=0)
        return choose(self.scored, self.grid, Budget.of(max_cutoff, max_latency, per, confidence))
