"""How often an unpaired comparison claims a change, on simulated weeks. An argument sets the draws."""

import math
import sys

import numpy as np
import pandas as pd

from tests.support.weeks import week
from turnlab.core import paired, unpaired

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


def draw(rng, calls, before, after):
    old, new = (week(rng, calls, *setting, turns=TURNS) for setting in (before, after))
    verdicts = unpaired.compare(old, new).set_index("metric").verdict
    found = {
        "true before": old.was_cut.sum() / (calls * TURNS),
        "true after": new.was_cut.sum() / (calls * TURNS),
        "any claim": verdicts.isin(paired.CLEAR).any(),
        "fewer cutoffs": verdicts["cutoff_turn_rate"] == paired.BETTER,
        "more cutoffs": verdicts["cutoff_turn_rate"] == paired.WORSE,
        "fewer heard": verdicts["heard_turn_rate"] == paired.BETTER,
    }
    if before == after:
        by_prompt = unpaired.compare(old, new, by="prompt").verdict
        found["any, with prompts"] = found["any claim"] or by_prompt.isin(paired.CLEAR).any()
    elif before[0] == after[0]:
        raw = unpaired.compare(old, new, horizon=math.inf).set_index("metric").verdict
        found["more, on all holds"] = raw["cutoff_turn_rate"] == paired.WORSE
    return found


if __name__ == "__main__":
    draws, rng = int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(0)
    shares = {
        name: pd.DataFrame(draw(rng, *case) for _ in range(draws)).mean() for name, case in CASES.items()
    }
    print(f"Shares of {draws} draws of synthetic calls with {TURNS} turns")
    print(pd.DataFrame(shares).T.to_string(float_format="{:.1%}".format, na_rep=""))
