"""Does `choose` keep its promise? Simulated callers with a known truth, and splits of Switchboard."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import turnlab as tl
from tests.support.population import ORDINARY, STRONG
from turnlab.endpointing.grid import DEFAULT_WAITS

BUDGET, LATENCY_BUDGET = 0.05, 0.8
THRESHOLDS = np.linspace(0, 1, 101)
#: Intervals are checked at a fixed policy near the budget.
FIXED = tl.Policy(0.6, 0.5, 2.2)


def truth(population, policy):
    return population.truth(policy.threshold, policy.delay, policy.timeout)


def one_draw(population, groups, seed):
    pauses, scores = population.draw(groups, np.random.default_rng([groups, seed]))
    result = tl.sweep(pauses, scores, thresholds=THRESHOLDS)
    lucky = result.frontier().query("cutoff_rate <= @BUDGET").iloc[0]
    row = {"in_sample_broken": population.truth(lucky.threshold, lucky.delay, lucky.timeout)[0] > BUDGET}
    try:
        choice = result.choose(BUDGET, seed=seed)
        rate, latency = truth(population, choice.policy)
        row |= {"broken": rate > BUDGET, "latency": latency, "bias": choice.latency - latency}
    except tl.NotEnoughData:
        pass
    if groups == 100:
        reverse = result.choose(max_latency=LATENCY_BUDGET, seed=seed)
        row["reverse_broken"] = truth(population, reverse.policy)[1] > LATENCY_BUDGET + 1e-9
        summary = tl.summarize(tl.evaluate(pauses, scores, FIXED), seed=seed).set_index("metric")
        for metric, value in zip(("cutoff_rate", "latency_mean"), truth(population, FIXED), strict=True):
            row[f"{metric}_covered"] = summary.low[metric] <= value <= summary.high[metric]
    return row


def share(flags, draws):
    count = int(flags.eq(True).sum())
    return f"{count:,} of {draws:,} ({count / draws:.1%})"


def simulate(name, population, draws):
    best = population.best_latency(BUDGET, DEFAULT_WAITS)
    print(f"{name} speaker effects, {population}: best possible latency {best:.3f} s")
    for groups in (25, 100, 400):
        rows = Parallel(n_jobs=-1)(delayed(one_draw)(population, groups, seed) for seed in range(draws))
        table = pd.DataFrame(rows).reindex(columns=[*rows[0], "broken", "latency", "bias"])
        table = table.loc[:, ~table.columns.duplicated()]
        print(f"  {groups} groups: answered {share(table.latency.notna(), draws)}")
        print(f"    budget broken {share(table.broken, draws)}")
        print(f"    budget broken by the in-sample pick {share(table.in_sample_broken, draws)}")
        if table.latency.notna().any():
            print(f"    median latency {table.latency.median() / best - 1:.1%} above the best possible")
            print(
                f"    bias of the latency estimate {table.bias.mean():+.4f} s (s.e. {table.bias.sem():.4f})"
            )
        for column in table.columns.intersection(
            ["reverse_broken", "cutoff_rate_covered", "latency_mean_covered"]
        ):
            print(f"    {column.replace('_', ' ')} {share(table[column], draws)}", flush=True)


def switchboard(folder, draws):
    """Choose on some conversations; judge on all of them (the population), and on the others alone."""
    pauses = tl.load(folder).pauses[["pause_id", "group", "duration", "label"]]
    holds, names = pauses[pauses.label == "hold"], pauses.group.unique()
    best = tl.sweep(pauses).frontier().query("cutoff_rate <= @BUDGET").latency_mean.min()
    print(f"Switchboard, silence alone, {len(names)} conversations: best latency on all {best:.2f} s")
    for size in (100, 150):
        rows = []
        for seed in range(draws):
            drawn = np.random.default_rng(seed).choice(names, size, replace=False)
            wait = tl.sweep(pauses[pauses.group.isin(drawn)]).choose(BUDGET, seed=seed).policy.timeout
            cut = holds.duration > wait + 1e-9
            rows.append((cut.mean() > BUDGET, cut[~holds.group.isin(drawn)].mean() > BUDGET, wait))
        table = pd.DataFrame(rows, columns=["whole", "rest", "wait"])
        print(f"  {size} conversations: median latency {table.wait.median():.2f} s")
        print(f"    over budget on all {share(table.whole, draws)}; on the others {share(table.rest, draws)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    count = parser.parse_args().draws
    simulate("Ordinary", ORDINARY, count)
    simulate("Strong", STRONG, count)
    data = Path(os.environ.get("TURNLAB_SHARED", "../shared")) / "data" / "switchboard-ms98"
    if data.is_dir():
        switchboard(data, count // 4)
    else:
        print("Switchboard: not measured. Set TURNLAB_SHARED to the folder that holds data/switchboard-ms98.")
