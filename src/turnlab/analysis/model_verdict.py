"""Is a detector worth having? Its cutoffs against a plain timeout's at the same wait, on unseen callers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base.wording import counted
from turnlab.analysis.policies import Policies
from turnlab.analysis.sweep import Sweep, policies_of
from turnlab.endpointing.policy import EPSILON
from turnlab.stats import bootstrap, paired, selection
from turnlab.stats.selection import Order
from turnlab.stats.summary import check_options

TOO_FEW = "too few calls to tell"
_COLUMNS = ["detector", "verdict", "with_it", "without_it", "difference", "low", "high", "holds", "sentence"]
#: The comparison is averaged over the stretch of the frontier with these smoothed cutoff rates.
_USEFUL_RATES = (0.02, 0.25)


class _LeaningOnScores(Policies):
    """Only the policies that use one detector's scores. A plain timeout would tie with itself."""

    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        ((name, smoother),) = self.smoothers.items()
        surface, among = smoother.surface(self.rows_of(groups)), smoother.leaning_on_scores()
        steps = among[selection.front(surface.rate[among], surface.wait[among])]
        picks = [self.pick(name, smoother.policy(step)) for step in steps]
        return Order(picks, surface.rate[steps], surface.wait[steps])


def model_verdicts(results: Mapping[str, Sweep], *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
    """For each detector: is it better than silence alone, worse, or are there too few calls to tell?

    Each fold of callers is served by settings chosen on the others, and by the plain timeouts with the
    same mean waits. Cutoffs are averaged over the useful stretch of the frontier, which tells far more than
    the few at any one point.

    Args:
        results: Sweeps by detector. Those without scores are passed over.
        confidence: Of the interval, and so of the verdict.
        seed: Of the resampling.

    Returns:
        A row for each detector: the ``verdict``, the cutoff rates ``with_it`` and ``without_it``, their
        paired ``difference`` from ``low`` to ``high``, and a ``sentence``.
    """
    check_options(confidence, 2000, seed)
    rows = []
    for name, result in results.items():
        if result.evidence.scored:
            source = policies_of({name: result}, "hold", _LeaningOnScores)
            rows.append(
                {"detector": name, "holds": source.cases.sum(), **_judge(name, source, confidence, seed)}
            )
    return pd.DataFrame(rows, columns=_COLUMNS)


def _judge(name: str, source: Policies, confidence: float, seed: int) -> dict[str, object]:
    holds, callers = int(source.cases.sum()), len(source.cases)
    if not len(source.smoothers[name].leaning_on_scores()):
        reason = "no setting in this sweep lets its scores change the wait by much"
        return {"verdict": "not tested", "sentence": f"Whether {name} helps was not tested: {reason}."}
    if callers < paired.fewest_groups(confidence):
        sentence = f"There are {TOO_FEW} whether {name} helps: {counted(callers, 'caller')}."
        return {"verdict": TOO_FEW, "sentence": sentence}

    path = selection.cross_fit(source)
    timeout = (path.held_out.waits.sum(axis=0) + source.earliest[source.end].sum()) / source.timed.sum()
    distance = np.maximum(_USEFUL_RATES[0] - path.order.rate, path.order.rate - _USEFUL_RATES[1])
    if source.bot is not None:  # Beyond its start, a timeout's cutoffs are hidden.
        distance = timeout - source.bot.observed_until
    steps = distance <= max(distance.min(), 0)
    duration = source.pauses["duration"].to_numpy(dtype=float)[source.hold]
    outlasted = np.searchsorted(np.sort(timeout[steps]) + EPSILON, duration) / steps.sum()
    without = np.bincount(source.group[source.hold], outlasted, callers)
    change = path.held_out.errors[:, steps].mean(axis=1) - without

    block = bootstrap.blocks_of(np.arange(callers))
    draws = bootstrap.replicates(block.max() + 1, 2000, seed)
    totals = np.bincount(block, change), np.bincount(block, source.cases)
    low, high = bootstrap.mean_interval(*totals, draws, confidence)
    differing = int(np.count_nonzero(np.abs(change) > 1e-9))
    verdict = paired.verdict(low, high, groups=callers, differing=differing, confidence=confidence)
    # The holds that a bot hid can only count for the detector, so such calls cannot show that it is worse.
    if verdict not in paired.CLEAR or (verdict == paired.WORSE and source.bot is not None):
        verdict = TOO_FEW
    before, after = without.sum() / holds, (without + change).sum() / holds
    opening = f"{name} is {verdict} than silence alone"
    if verdict == TOO_FEW:
        opening = f"There are {TOO_FEW} whether {name} helps"
    sentence = (
        f"{opening}: at the same mean waits, on callers it was not tuned on, it cuts off on average "
        f"{after:.1%} of {counted(holds, 'hold')} against {before:.1%} (a difference of "
        f"{100 * low:+.1f} to {100 * high:+.1f} points)."
    )
    figures = {"with_it": after, "without_it": before, "difference": after - before, "low": low, "high": high}
    return {"verdict": verdict, "sentence": sentence, **figures}
