"""CPU time of the eot-bench scorer and the TurnBench sweep, beside literal versions, from files to tables."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support import benchmark_inputs as inputs
from tests.support import literal_benchmarks as literal
from turnlab.benchmarks import eot_bench, turnbench


def timed(work, repeats=1):
    took = []
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        took.append(time.process_time() - began)
    return result, took


def tell(fast, slow, target):
    print(
        f"  turnlab {min(fast):.3f} s, literal {slow[0]:.1f} s: {slow[0] / min(fast):.0f} times "
        f"(target {target}), with identical results. The first call took {fast[0]:.2f} s."
    )


def time_eot_bench(folder, rng):
    path = folder / "predictions.parquet"
    predictions = inputs.eot_predictions(inputs.eot_turns(400, rng), rng)
    eot_bench.write_predictions(predictions, path)
    (tradeoff, summary), fast = timed(lambda: eot_bench.score(path), repeats=7)
    expected, slow = timed(lambda: literal.eot_bench(pd.read_parquet(path)))
    rows = tradeoff[tradeoff["policy_type"] == "model"].set_index(["threshold", "action_delay", "timeout"])
    assert {
        at: tuple(row) for at, *row in rows[["cutoff_rate", "mean_latency", "detect_rate"]].itertuples()
    } == expected
    print(f"eot-bench: 400 turns, {summary['n_spans']:,} spans, {len(rows):,} policies")
    tell(fast, slow, 50)


def time_turnbench(folder, rng):
    seconds, rate, path = 692.0, 50.0, folder / "probs-eot.json"
    rows = inputs.turnbench_rows(38, seconds, rng)
    shard, durations = (
        inputs.write_shard(rows, folder / "dev-0.parquet"),
        {row["conversation_id"]: seconds for row in rows},
    )
    path.write_text(json.dumps(inputs.turnbench_probabilities(rows, seconds, rate, rng)))
    found, fast = timed(lambda: turnbench.sweep(path, shard, durations), repeats=3)
    expected, slow = timed(lambda: literal.turnbench_sweep(json.loads(path.read_text()), rows))
    np.testing.assert_array_equal(found.to_numpy(), expected)
    print(f"TurnBench: {2 * len(rows) * seconds * rate:,.0f} frames, {len(found)} thresholds")
    tell(fast, slow, 30)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_eot_bench(Path(scratch), np.random.default_rng(0))
        time_turnbench(Path(scratch), np.random.default_rng(0))
