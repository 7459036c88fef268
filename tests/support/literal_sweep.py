"""The sweep's rule as it is written, one policy and one pause at a time. Tests and benchmarks share it."""

import itertools
import math

import pandas as pd

EOT_BENCH_GRID = {
    "thresholds": [i / 100 for i in range(101)],
    "delays": [i / 10 for i in range(2, 11)],
    "timeouts": [1.0, 1.5, 2.0, 2.5, 3.0, 3.5],
}


def crossing(trace, threshold, label, duration):
    for time, score in trace:
        if score > threshold and (label != "hold" or duration > time + 1e-9):
            return time
    return math.inf


def table(pauses, scores, thresholds, delays, timeouts):
    traces = {pause_id: [] for pause_id in pauses["pause_id"]}
    for pause_id, time, score in sorted(scores[["pause_id", "time", "score"]].itertuples(index=False)):
        traces[pause_id].append((time, score))
    cases = [
        (traces[p.pause_id], p.label, p.duration, getattr(p, "earliest", 0)) for p in pauses.itertuples()
    ]
    rows = []
    for threshold, delay, timeout in itertools.product(thresholds, delays, timeouts):
        if delay > timeout:
            continue
        cutoffs, latencies = 0, []
        for trace, label, duration, earliest in cases:
            fire = min(max(crossing(trace, threshold, label, duration), delay), timeout)
            if label == "hold":
                cutoffs += duration > fire + 1e-9
            elif label == "end":
                latencies.append(fire - earliest)
        rows.append((threshold, delay, timeout, cutoffs, sum(latencies) / len(latencies)))
    return pd.DataFrame(rows, columns=["threshold", "delay", "timeout", "cutoffs", "latency_mean"])


def frontier(table):
    """The undominated (cutoffs, latency) pairs, fastest first."""
    points = []
    for cutoffs, latency in sorted(zip(table["cutoffs"], table["latency_mean"], strict=True)):
        if not points or latency < points[-1][1] - 1e-9:
            points.append((cutoffs, latency))
    return points[::-1]
