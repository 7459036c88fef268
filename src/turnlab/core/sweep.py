"""``sweep``: every policy of a grid on a set of pauses, and what can be asked of the result."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.policies import Policies
from turnlab.analysis.rows import CUTOFF_COST, Goal, Selector
from turnlab.core import frontier, separable
from turnlab.core.bootstrap import Resampling
from turnlab.core.choice import Choice
from turnlab.core.grid import Grid, Values, make_grid
from turnlab.core.policies import Policy
from turnlab.core.pricing import CURVE, THRESHOLD
from turnlab.core.scored_pauses import ScoredPauses, join_scores
from turnlab.core.states import States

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

    ``pauses`` needs ``pause_id``, ``group``, ``duration`` and ``label``; ``scores`` needs ``pause_id``,
    ``time`` and ``score``. By default the thresholds are every score that can change a decision, and
    delays and timeouts run from 0.2 s to 5 s. Ambiguous pauses are left out.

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
        """One row per policy. It is built on demand, and nothing else needs it."""
        if len(self) > MOST_TABLE_ROWS:
            raise TurnlabError(
                f"A table of {len(self):,} policies is past the limit of {MOST_TABLE_ROWS:,}. "
                "Use frontier(), or sweep fewer thresholds."
            )
        return separable.rows(self._terms, self.grid, *self.grid.all_policies())

    @functools.cached_property
    def _frontier(self) -> tuple[np.ndarray, np.ndarray]:
        return separable.frontier(self._terms, self.grid)

    def frontier(self) -> pd.DataFrame:
        """The policies that no other beats on both cutoffs and latency, fastest first."""
        return separable.rows(self._terms, self.grid, *self._frontier)[::-1].reset_index(drop=True)

    def operating_points(self) -> pd.DataFrame:
        """eot-bench's four points on this sweep's grid. One that no policy reaches is NaN."""
        return frontier.operating_points(self.frontier())

    def neighbourhood(self, policy: Policy) -> pd.DataFrame:
        """A coarse table of delays and thresholds at the timeout of ``policy``, for a heat map."""
        return frontier.neighbourhood(self.scored, self.grid, policy)

    def band(self, *, confidence: float = 0.95, resamples: int = 2000, seed: int = 0) -> pd.DataFrame:
        """How far the frontier moves when groups are resampled: ``low`` and ``high`` latency by budget."""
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
        goal = Goal.of(max_cutoff, max_latency, per, confidence)
        checks.require_count(seed, "seed", least=0)
        source = policies_of({"detector": self}, goal.per, shapes=[THRESHOLD])
        row = Selector(source, goal).guaranteed()
        return Choice(
            policy=row.candidate.policy,
            metric=goal.budget.metric,
            budget=goal.budget.limit,
            confidence=confidence,
            bound=row.bound,
            outcomes=source.outcomes(row.candidate),
        )


def policies_of(
    results: Mapping[str, Sweep],
    per: str,
    *,
    by: str | None = None,
    cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
    shapes: Sequence[str] = (CURVE, THRESHOLD),
) -> Policies:
    """Several sweeps as one set of candidates."""
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(r, Sweep) for r in results.values())
    ):
        raise TurnlabError(
            'Give sweeps by their detectors\' names, as in {"silence": turnlab.sweep(pauses)}.'
        )
    ordered = sorted(results.items(), key=lambda item: item[1].scored.has_scores)
    columns = ["pause_id", "group", "duration", "label"]
    for name, result in ordered[1:]:
        if not result.scored.pauses[columns].equals(ordered[0][1].scored.pauses[columns]):
            raise TurnlabError(
                f"The sweeps of {ordered[0][0]} and {name} are of different pauses. Sweep one table."
            )
    shapes = [shapes] if isinstance(shapes, str) else list(shapes)
    for shape in shapes:
        checks.require_choice(shape, "shape", (CURVE, THRESHOLD))
    states = States.of(ordered[0][1].scored.pauses, by, cutoff_cost)
    return Policies(
        {name: (result.scored, result.grid) for name, result in ordered}, per, states, sorted(shapes)
    )
