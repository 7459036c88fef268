"""CPU time of the sweep and its statistics, on simulated callers."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import turnlab as tl
from tests.support import literal_sweep
from tests.support.population import ORDINARY
from turnlab import analysis


def seconds(work, repeats=3):
    best = np.inf
    for _ in range(repeats):
        began = time.process_time()
        work()
        best = min(best, time.process_time() - began)
    return best


def at_scale(pause_count, shuffled):
    """Runs in a process of its own, so that the peak memory is this sweep's, input tables included."""
    pauses, scores = ORDINARY.draw(round(pause_count / 11.2), np.random.default_rng(0), steps=16)
    if shuffled:
        scores = scores.sample(frac=1, random_state=0, ignore_index=True)
    thresholds = literal_sweep.EOT_BENCH_GRID["thresholds"]
    took = seconds(lambda: tl.sweep(pauses, scores, thresholds=thresholds).frontier(), repeats=1)
    return len(pauses), len(scores), took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    grid = literal_sweep.EOT_BENCH_GRID
    pauses, scores = ORDINARY.draw(100, np.random.default_rng(0), steps=10)
    print(f"400 turns: {len(pauses):,} pauses, {len(scores):,} scores")
    slow = seconds(lambda: literal_sweep.frontier(literal_sweep.table(pauses, scores, **grid)), repeats=1)
    fast = seconds(lambda: tl.sweep(pauses, scores, **grid).frontier())
    ratio = f"{slow / fast:.0f} times (target 100)"
    print(f"  eot-bench's grid: {fast * 1000:.1f} ms, literal {slow:.2f} s: {ratio}")
    exact = tl.sweep(pauses, scores)
    took = seconds(lambda: tl.sweep(pauses, scores).frontier())
    print(f"  exact frontier of {len(exact):,} policies: {took:.3f} s (target 1 s)")
    coarse = tl.sweep(pauses, scores, **grid)
    for name, result in {"eot-bench's grid": coarse, "the exact grid": exact}.items():
        print(f"  2,000 frontier replicates on {name}: {seconds(result.band):.3f} s (target 2 s)")
    result = tl.sweep(pauses, scores, thresholds=grid["thresholds"])
    print(f"  choose on 101 thresholds: {seconds(result.choose):.3f} s (target 0.1 s)")

    pauses, scores = ORDINARY.draw(20_000, np.random.default_rng(0))
    results = {"silence": tl.sweep(pauses), "model": tl.sweep(pauses, scores)}
    folds = seconds(results["model"].cross_validate, repeats=1)
    menu = seconds(lambda: (analysis.menu(results, today=0.8), analysis.model_verdicts(results)), repeats=1)
    print(f"20,000 calls: the menu and the model's verdict {menu:.1f} s, cross-validation {folds:.1f} s")
    print(f"  {menu / folds:.2f} times (target 0.25)")

    print("At scale, on 101 thresholds (target for a million pauses: 15 s and 3 GB)")
    for size, shuffled in [(250_000, False), (500_000, False), (1_000_000, False), (1_000_000, True)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            count, rows, took, memory = pool.submit(at_scale, size, shuffled).result()
        order = ", shuffled" if shuffled else ""
        print(f"  {count:,} pauses, {rows:,} scores{order}: {took:.1f} s, {memory:.2f} GB")


if __name__ == "__main__":
    main()
