"""Do the replay's menus keep their promises? And how often does the usual sweep ask the model?

Each pool of synthetic callers is replayed whole. Draws resample it with replacement,
so a setting's rate in the pool is its true rate.
"""

import argparse
import contextlib
import dataclasses

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support import pools
from tests.support.population import GOOD, STRONG
from turnlab.analysis.menu_table import Selection
from turnlab.analysis.rows import Goal, pick_rows
from turnlab.core.candidates import Candidate
from turnlab.core.costs import CUTOFF_COST
from turnlab.core.guarantee import Budget
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Pipecat, Replayer

CUTOFFS = Budget("cutoff_rate", 0.05, 0.95)


def one_draw(selection, truth):
    def true(label):
        return truth(Candidate(*selection.candidates.loc[label, ["detector", "policy"]]))

    row = dict(
        zip(("rate", "wait"), true(pick_rows(selection.candidates, selection.goal)["budget"]), strict=True)
    )
    with contextlib.suppress(tl.NotEnoughData):
        row["promised"] = true(selection.guaranteed()[0])[0]
    return row


def tell(name, rows, limit, best):
    table = pd.DataFrame(rows).reindex(columns=["rate", "wait", "promised"])
    broken = int((table["promised"] > limit).sum())
    print(
        f"{name}: a guarantee in {table['promised'].count():,} of {len(table):,} draws, broken in {broken} "
        f"({broken / len(table):.1%}). The budget row: a true rate of {table['rate'].mean():.1%} for "
        f"{limit:.0%}, at a median wait of {table['wait'].median() / best:.2f} times the best single one.",
        flush=True,
    )


def endpointing(name, population, pool, sizes, draws, *, by_state):
    corpus, scores = pools.pause_pool(population, pool)
    sweep = Replayer(corpus, stt=None, detector=scores).sweep(LiveKit())
    rate, wait = (sweep.table[axis].to_numpy() for axis in sweep.axes)
    best = wait[rate <= CUTOFFS.limit].min()
    whole = sweep.select(by=None).search

    def truth(candidate):
        counts = whole.measure([candidate], whole.callers.everyone)
        return counts.errors.sum() / whole.callers.cases.sum(), counts.wait.sum() / whole.callers.timed.sum()

    for callers in sizes:
        single, sliced = [], []
        for seed in range(draws):
            for by, rows in {None: single, "task": sliced}.items():
                if by_state or by is None:
                    selection = pools.draw_pauses(sweep, callers, np.random.default_rng([callers, seed]), by)
                    rows.append(one_draw(selection, truth))
        tell(f"{name}, {callers} callers", single, CUTOFFS.limit, best)
        if by_state:
            tell(f"{name}, {callers} callers, by state", sliced, CUTOFFS.limit, best)


def barge_in(name, corpus, limit, draws):
    sweep = Replayer(corpus, vad=None, detector=None).sweep_barge_in(LiveKit())
    rate, wait = (sweep.table[axis].to_numpy() for axis in sweep.axes)

    def truth(candidate):
        position = sweep.candidates.index(candidate)
        return rate[position], wait[position]

    sweep.today = dataclasses.replace(sweep.today, origin="unknown")
    goal, pool = Goal(Budget(sweep.axes[0], limit, 0.95)), len(sweep.search(CUTOFF_COST).callers)
    for callers in (30, 100):
        drawn = (np.random.default_rng([callers, seed]).integers(pool, size=callers) for seed in range(draws))
        searches = (sweep.search(CUTOFF_COST, each) for each in drawn)
        rows = [one_draw(Selection(each, goal, None), truth) for each in searches if each.callers.timed.any()]
        tell(f"Barge-in, {name}, {callers} callers", rows, limit, wait[rate <= limit].min())


class Counter:
    """A turn model that counts the answers that were not in the cache."""

    facts = Facts(name="counter", channels="none")

    def __init__(self):
        self.moments = set()

    def query(self, heard):
        self.moments.add((heard.time, heard.turn_start, heard.pause_start))
        return heard.time % 1


def model_calls():
    corpus = tl.load("demo", limit=16)
    for today in (LiveKit(turn_detection="audio"), Pipecat()):
        model = Counter()
        Replayer(corpus, runtime=today, detector=model).sweep(today).knobs()
        print(f"{today!r}: {len(model.moments):,} distinct queries for {len(corpus.pauses)} pauses")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", choices=["short", "long", "barge-in", "calls"])
    arguments = parser.parse_args()
    draws, only = arguments.draws, arguments.only
    if only in (None, "short"):
        endpointing("Short calls, AUC 0.81", GOOD, 3000, (100, 30), draws, by_state=False)
    if only in (None, "long"):
        endpointing("Four turns, callers differ much", STRONG, 800, (100,), draws, by_state=True)
    if only in (None, "barge-in"):
        barge_in("synthetic pool", pools.overlap_pool(1000), 0.05, draws)
        barge_in("the demo as the pool", tl.load("demo"), 0.15, draws)
    if only in (None, "calls"):
        model_calls()


if __name__ == "__main__":
    main()
