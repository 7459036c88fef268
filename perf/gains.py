"""What each part adds on held-out callers, and whether the menu's rows keep their word on unseen ones.

    python -m perf.gains [--splits 40] [FOLDER OF CALLS ...]

Each split makes a menu from half of the callers, and measures its rows on the other half. The voice detector
is ideal. A tuned model's scores are cross-fitted over all callers, so each is from a model that never heard
its caller, but not from one that was trained on the first half alone.
"""

import argparse

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support.paths import SHARED
from turnlab import analysis, tuning
from turnlab.core.costs import CUTOFF_COST

DATA = SHARED / "data"


def unseen_half(pauses, scores, today, seed):
    """Each row's turns cut off, mean wait and cost among the callers that its menu did not see."""
    callers = np.random.default_rng(seed).permutation(pauses["group"].unique())
    seen = pauses["group"].isin(callers[::2])
    menu = analysis.menu({name: tl.sweep(pauses[seen], table) for name, table in scores.items()}, today=today)
    rows = {name: menu.loc[name] for name in ("today", "simplest", "balanced", "faster", "safer")}
    for name, row in (rows | {"recommended": analysis.chosen(menu)}).items():
        outcomes = tl.evaluate(pauses[~seen], scores[row.detector], row.policy)
        cut, wait = outcomes[outcomes["verdict"] == "cutoff"], outcomes["latency"].dropna()
        turns = len(cut.drop_duplicates(["group", "turn_id"]))
        cost = wait.mean() + CUTOFF_COST * len(cut) / len(wait)
        yield {"split": seed, "option": name, "turns_cut": turns, "wait": wait.mean(), "cost": cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*")
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--today", type=float, nargs="+", default=[0.5, 1.0])
    given = parser.parse_args()
    public = [DATA / "phone-sentences"] if DATA.is_dir() else []
    for source in given.corpora or ["demo", *public]:
        corpus = tl.load(source)
        sweep = tuning.sweep(corpus, None, today=1.0)
        print(
            f"{corpus.title}\n{sweep.select().gains().drop(columns='sentence').round(2).to_string(index=False)}"
        )
        for today in given.today:
            splits = (unseen_half(corpus.pauses, sweep.scores, today, seed) for seed in range(given.splits))
            table = pd.DataFrame(row for split in splits for row in split)
            costs = table.pivot(index="split", columns="option", values="cost")
            means = table.groupby("option", sort=False)[["turns_cut", "wait", "cost"]].mean()
            means["splits_cheaper_than_today"] = costs.lt(costs["today"], axis=0).sum()
            print(
                f"Today {today:g} s, on the unseen half of {given.splits} splits:\n{means.round(2)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
