"""On simulated weeks: how often an unpaired comparison claims a change, and whether the further calls that
it asks for are enough. An argument sets the draws."""

import math
import sys

import numpy as np
import pandas as pd

from tests.support.weeks import week
from turnlab.core import paired, unpaired
from turnlab.core.bootstrap import Resampling

TURNS = 6
#: The calls a side, then the timeout and the reply time before and after.
CASES = {
    "no change, 5 calls": (5, (0.8, 0.8), (0.8, 0.8)),
    "no change, 20 calls": (20, (0.8, 0.8), (0.8, 0.8)),
    "no change, 100 calls": (100, (0.8, 0.8), (0.8, 0.8)),
    "the same decisions, a slower reply": (100, (0.8, 0.4), (0.8, 1.4)),
    "cutoffs halved from a fifth of turns": (100, (0.8, 0.8), (1.18, 0.8)),
    "cutoffs halved from a tenth of turns": (100, (1.18, 0.8), (1.6, 0.8)),
}
#: The calls a side at first, and two timeouts whose true difference is about the change that is planned for.
PLANS = [(5, 0.3, 0.44), (20, 0.3, 0.44), (5, 0.8, 1.18), (20, 0.8, 1.18), (20, 1.18, 1.6)]


def draw(rng, calls, before, after):
    old, new = (week(rng, calls, *setting, turns=TURNS) for setting in (before, after))
    verdicts = unpaired.compare(old, new, Resampling()).set_index("metric").verdict
    found = {
        "true before": old.was_cut.sum() / (calls * TURNS),
        "true after": new.was_cut.sum() / (calls * TURNS),
        "any claim": verdicts.isin(paired.CLEAR).any(),
        "fewer cutoffs": verdicts["cutoff_turn_rate"] == paired.BETTER,
        "more cutoffs": verdicts["cutoff_turn_rate"] == paired.WORSE,
        "fewer heard": verdicts["heard_turn_rate"] == paired.BETTER,
    }
    if before == after:
        by_prompt = unpaired.compare(old, new, Resampling(), by="prompt").verdict
        found["any, with prompts"] = found["any claim"] or by_prompt.isin(paired.CLEAR).any()
    elif before[0] == after[0]:
        raw = unpaired.compare(old, new, Resampling(), horizon=math.inf).set_index("metric").verdict
        found["more, on all holds"] = raw["cutoff_turn_rate"] == paired.WORSE
    return found


def true_rate(timeout):
    """The share of turns that the comparison counts as cut off, in very many calls."""
    calls = week(np.random.default_rng(1), 20_000, timeout, 2.6 - timeout, turns=TURNS)
    return calls.query("verdict == 'cutoff'").turn_id.nunique() / calls.turn_id.nunique()


def draw_plan(rng, calls, before, after):
    """Compare a few calls, add as many as that asks for, and compare again. Both bots reply equally late."""

    def sides(count, name):
        return [week(rng, count, wait, 2.6 - wait, turns=TURNS, name=name) for wait in (before, after)]

    first = sides(calls, "first")
    row = unpaired.compare(*first, Resampling()).iloc[0]
    if row.verdict in paired.CLEAR:
        return {}
    both = first
    if row.more_calls:
        later = [side.assign(turn_id=-1 - side.turn_id) for side in sides(int(row.more_calls), "later")]
        both = [pd.concat(parts) for parts in zip(first, later, strict=True)]
    found = unpaired.compare(*both, Resampling()).verdict[0] == paired.BETTER
    return {"more calls": row.more_calls, "for change": row.for_change, "then found": found}


if __name__ == "__main__":
    draws, rng = int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(0)
    shares = {
        name: pd.DataFrame(draw(rng, *case) for _ in range(draws)).mean() for name, case in CASES.items()
    }
    print(f"Shares of {draws} draws of synthetic calls with {TURNS} turns")
    print(pd.DataFrame(shares).T.to_string(float_format="{:.1%}".format, na_rep=""))

    rows = []
    for plan in PLANS:
        drawn = pd.DataFrame(filter(None, (draw_plan(rng, *plan) for _ in range(draws))))
        rows.append(
            {
                "calls": plan[0],
                "true before": true_rate(plan[1]),
                "true after": true_rate(plan[2]),
                "left open": len(drawn),
                **drawn[["for change", "more calls"]].median().add_prefix("median "),
                "then found": drawn["then found"].sum(),
            }
        )
    print("\nComparisons that were left open, with the further calls that each asked for")
    print(pd.DataFrame(rows).round(3).to_string(index=False))
