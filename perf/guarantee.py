"""Does the menu keep its word? Simulated callers with a known truth, and resamples of Switchboard."""

import argparse
import contextlib
import math

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import turnlab as tl
from tests.support import recorded_bot
from tests.support.paths import SHARED
from tests.support.population import EXCELLENT, GOOD, ORDINARY, STRONG, USELESS, WEAK
from turnlab import analysis
from turnlab.analysis.rows import Goal, pick_rows, recommend
from turnlab.core.candidates import Candidate
from turnlab.core.costs import CUTOFF_COST
from turnlab.core.grid import DEFAULT_WAITS
from turnlab.core.policies import ByState

BUDGET = Goal.of().budget
LATENCY_BUDGET = 0.8
TODAY = tl.Policy(None, 1.2, 1.2)
SIMULATED = {
    "short calls, AUC 0.90": (EXCELLENT, (100,)),
    "short calls, AUC 0.81": (GOOD, (30, 100)),
    "short calls, AUC 0.66": (WEAK, (100,)),
    "short calls, AUC 0.5": (USELESS, (100,)),
    "ordinary": (ORDINARY, (100, 400)),
    "strong speaker effects": (STRONG, (20, 100, 400)),
}
#: Intervals, the model's verdict and the latency budget cost more, and are checked in one draw of this many.
EVERY = 4


def rows_of(results, today, by=None):
    """The menu's rows, without its intervals and sentences. A refusal leaves ``guaranteed`` out."""
    selection = analysis.select(results, today=today, by=by)
    labels = pick_rows(selection.candidates, selection.goal)
    with contextlib.suppress(tl.NotEnoughData):
        labels["guaranteed"] = selection.guaranteed()[0]
    return selection, selection.candidates.loc[list(labels.values())].set_axis(list(labels))


def judged(selection, rows, true, seed):
    found = {"guaranteed_rate": math.nan, "guaranteed_wait": math.inf}
    for name, row in rows.drop(["today", "simplest"]).iterrows():
        rate, wait = true(row.policy)
        found |= {f"{name}_rate": rate, f"{name}_wait": wait, f"{name}_bias": row.expected_rate - rate}
        if seed % EVERY == 0:
            measured = selection.search.describe(Candidate(row.detector, row.policy), BUDGET.confidence, seed)
            found[f"{name}_covered"] = measured["cutoff_low"] <= rate <= measured["cutoff_high"]
    return found


def simulated_draw(population, groups, seed):
    pauses, scores = population.draw(groups, np.random.default_rng([groups, seed, 1]))
    results = {"model": tl.sweep(pauses, scores, thresholds=np.linspace(0, 1, 201) if groups > 100 else None)}
    selection, rows = rows_of(results, TODAY)
    found = judged(selection, rows, population.truth_of, seed)
    if groups < BUDGET.fewest_groups and (promise := selection.widest_promise()):
        found["wider_budget_broken"] = (
            population.truth_of(selection.candidates.policy[promise[1]])[0] > promise[0].limit
        )
    if population is USELESS:
        alone = rows_of({"silence": tl.sweep(pauses)}, TODAY)[1]
        found |= {f"{name}_wait_alone": wait for name, wait in alone.latency_mean.items()}
    if seed % EVERY == 0 and groups == 100:
        found["verdict"] = analysis.model_verdicts(results, seed=seed)["verdict"].iloc[0]
        reverse = results["model"].choose(max_latency=LATENCY_BUDGET).policy
        found["reverse_broken"] = population.truth_of(reverse)[1] > LATENCY_BUDGET + 1e-9
        lucky = results["model"].frontier().query("cutoff_rate <= 0.05").iloc[0]
        found["in_sample_broken"] = population.truth_of(lucky)[0] > BUDGET.limit
    return found


def balanced_draw(population, groups, seed):
    """The true cost that the recommended row adds to that of each timeout. A short call has 1.5 holds."""
    pauses, scores = population.draw(groups, np.random.default_rng([groups, seed, 4]))
    results, found = {"model": tl.sweep(pauses, scores)}, {}
    for wait in (0.5, 0.8, 1.2):
        today = tl.Policy(None, wait, wait)
        selection, rows = rows_of(results, today)
        balanced = rows.policy[recommend(rows, selection.goal)]
        found[wait] = np.subtract(population.truth_of(balanced), population.truth_of(today)) @ [
            1.5 * CUTOFF_COST,
            1,
        ]
    return found


def by_state_draw(population, groups, seed):
    """Three states, drawn for each turn, whose holds are stretched by known factors."""
    rng, stretch = np.random.default_rng([groups, seed, 2]), np.array([0.5, 1.0, 1.6])
    pauses, scores = population.draw(groups, rng)
    state = rng.integers(3, size=pauses["turn_id"].max() + 1)[pauses["turn_id"]]
    pauses = pauses.assign(state=state, duration=0.2 + (pauses["duration"] - 0.2) * stretch[state])
    rows = rows_of({"model": tl.sweep(pauses, scores)}, TODAY, by="state")[1]
    if "guaranteed" not in rows.index:
        return {"guaranteed_rate": math.nan}
    policy = rows.policy["guaranteed"]
    policies = policy.policies if isinstance(policy, ByState) else dict.fromkeys("012", policy)
    rates = [population.truth_of(unstretched(each, stretch[int(name)]))[0] for name, each in policies.items()]
    return {"guaranteed_rate": np.mean(rates)}


def unstretched(policy, stretch):
    """The policy that cuts off the population's own holds as ``policy`` does the stretched ones."""

    def shrunk(wait):
        return 0.2 + (wait - 0.2) / stretch

    if isinstance(policy, tl.Curve):
        return tl.Curve([(score, shrunk(wait)) for score, wait in policy.points])
    return tl.Policy(policy.threshold, shrunk(policy.delay), shrunk(policy.timeout))


def real_draw(calls, groups, seed):
    holds = calls["duration"][calls["label"] == "hold"].to_numpy()
    sample = recorded_bot.resample(calls, groups, np.random.default_rng([groups, seed]))
    selection, rows = rows_of({"silence": tl.sweep(sample)}, TODAY)
    return judged(
        selection, rows, lambda policy: ((holds > policy.timeout + 1e-9).mean(), policy.timeout), seed
    )


def bot_draw(source, groups, seed):
    """``source`` is a population, with scores, or a table of real calls, without."""
    rng = np.random.default_rng([groups, seed, 3])
    start, giving_up = rng.uniform(0.6, 2.0), rng.uniform(0, 0.9)
    if isinstance(source, pd.DataFrame):
        pauses, scores = recorded_bot.resample(source, groups, rng), None
        holds = source["duration"][source["label"] == "hold"].to_numpy()

        def true(policy):
            return (holds > policy.timeout + 1e-9).mean(), policy.timeout
    else:
        pauses, scores = source.draw(groups, rng)

        def true(policy):
            return source.truth_of(policy)

    recorded = tl.Policy(None, round(start, 2), round(start, 2))
    results = {"model": tl.sweep(recorded_bot.record(pauses, start, giving_up, rng), scores)}
    selection, rows = rows_of(results, recorded)
    found = judged(selection, rows, true, seed) | {"start": start}
    if scores is not None:  # With Poisson(1.5) holds a turn, a rate per hold gives the rate per turn.
        for name in ("faster", "safer", "budget"):
            change = math.exp(-1.5 * true(recorded)[0]) - math.exp(-1.5 * found[f"{name}_rate"])
            described = selection.search.describe(
                Candidate(rows.detector[name], rows.policy[name]), 0.95, seed
            )
            found[f"{name}_change_broken"] = change > described["change_high"]
    return found


def share(flags):
    flags = flags.dropna().astype(float)
    return f"{int(flags.sum()):,} of {len(flags):,} ({flags.mean():.1%})"


def run(title, draw, source, groups, arguments):
    rows = Parallel(arguments.jobs)(delayed(draw)(source, groups, seed) for seed in range(arguments.draws))
    table = pd.DataFrame(rows)
    print(f"{title}, {groups} callers")
    print(f"  guaranteed: answered {share(table.guaranteed_rate.notna())}", end="; ")
    print(f"broken {share(table.guaranteed_rate > BUDGET.limit)}")
    for column in table.filter(regex="_(covered|broken)$"):
        print(f"  {column.replace('_', ' ')} {share(table[column])}")
    for column in table.filter(regex="(budget|faster|safer)_bias"):
        print(f"  {column.replace('_', ' ')} {100 * table[column].mean():+.2f} points")
    return table


def waits(table, best, today):
    print(
        f"  median wait over the best ({best:.2f} s): guaranteed {table.guaranteed_wait.median() / best:.3f}"
    )
    print(f"  budget: true rate {table.budget_rate.mean():.2%}, wait {table.budget_wait.median() / best:.3f}")
    for name in ("faster", "safer"):
        rate, wait = table[f"{name}_rate"].mean(), table[f"{name}_wait"].mean()
        change = f"{100 * (rate - today):+.2f} points ({rate / today - 1:+.1%})"
        print(f"  {name} against 1.2 s: cutoffs {change}, wait {wait / TODAY.timeout - 1:+.1%}", flush=True)


def simulated(arguments):
    for title, (population, sizes) in SIMULATED.items():
        for groups in sizes:
            table = run(title, simulated_draw, population, groups, arguments)
            if "verdict" in table:
                print(f"  the model's verdict: {table.verdict.value_counts().to_dict()}")
            for column in table.filter(regex="(budget|guaranteed)_wait_alone"):
                both = table[[column.removesuffix("_alone"), column]].dropna().mean()
                print(f"  {column.split('_')[0]}: the detector adds {both.iloc[0] / both.iloc[1] - 1:+.1%}")
            waits(table, population.best_latency(BUDGET.limit, DEFAULT_WAITS), population.truth_of(TODAY)[0])


def balanced(arguments):
    for title, population in {"AUC 0.81": GOOD, "AUC 0.66": WEAK, "AUC 0.5": USELESS}.items():
        for groups in (30, 100):
            draws = (delayed(balanced_draw)(population, groups, seed) for seed in range(arguments.draws))
            table = pd.DataFrame(Parallel(arguments.jobs)(draws))
            changes = [f"{wait} s: {table[wait].mean():+.3f} ± {table[wait].sem():.3f} s" for wait in table]
            print(
                f"Short calls, {title}, {groups} callers. The recommendation's true cost against",
                *changes,
                flush=True,
            )


def by_state(arguments):
    run("By state, short calls, AUC 0.81", by_state_draw, GOOD, 200, arguments)
    run("By state, strong speaker effects", by_state_draw, STRONG, 100, arguments)


def switchboard_calls(turns):
    return recorded_bot.short_calls(tl.load(SHARED / "data" / "switchboard-ms98").pauses, turns)


def switchboard(arguments):
    for title, turns in {"whole conversations": 10_000, "calls of 4 turns": 4}.items():
        calls = switchboard_calls(turns)
        holds = calls["duration"][calls["label"] == "hold"]
        best = tl.sweep(calls).frontier().query("cutoff_rate <= 0.05").latency_mean.min()
        table = run(f"Switchboard, {title}", real_draw, calls, 100, arguments)
        waits(table, best, (holds > TODAY.timeout + 1e-9).mean())


def bots(arguments):
    sources = [("short calls, AUC 0.81", GOOD, 30), ("short calls, AUC 0.81", GOOD, 200)]
    for title, source, groups in [*sources, ("Switchboard, calls of 4 turns", switchboard_calls(4), 200)]:
        table = run(f"Recorded bot, {title}", bot_draw, source, groups, arguments)
        for starts, part in table.groupby(pd.cut(table.start, [0.6, 0.9, 1.3, 2.0]), observed=True):
            rates = f"mean {part.budget_rate.mean():.1%}, over 7.5% in {share(part.budget_rate > 0.075)}"
            print(
                f"  budget, bot starts in {starts} s: {rates}, wait {part.budget_wait.median():.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, balanced, by_state, switchboard, bots)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    for name in given.parts:
        if name in ("switchboard", "bots") and not (SHARED / "data").is_dir():
            print(f"{name}: not measured. Set TURNLAB_SHARED to the folder that holds data/switchboard-ms98.")
        else:
            parts[name](given)
