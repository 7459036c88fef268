"""Loading many calls from one table of segments, beside reading and walking its rows in pandas.

The table is synthetic: each call has ten exchanges, in which the caller pauses once or twice.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import turnlab as tl

CALLER_SAYS = ("I would like to move my booking", "to the day after", "yes", "if that is possible")


def write_segments(path: Path, calls: int, exchanges: int) -> int:
    """Write the table, and return its number of rows."""
    random, rows = np.random.default_rng(0), []
    for call in range(calls):
        now = 0.0
        for _ in range(exchanges):
            said = [("agent", "Thank you. What can I do for you?")]
            said += [("caller", CALLER_SAYS[pick]) for pick in random.integers(4, size=random.integers(2, 4))]
            for speaker, text in said:
                start = now + random.uniform(0.1, 1.2)
                now = start + random.uniform(0.4, 3.0)
                rows.append((f"call-{call:05d}", speaker, round(start, 3), round(now, 3), text))
    pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end", "text"]).to_csv(path, index=False)
    return len(rows)


def walk_rows(path: Path) -> float:
    return sum(row["end"] - row["start"] for _, row in pd.read_csv(path).iterrows())


def walk_calls(path: Path) -> float:
    calls = pd.read_csv(path).groupby("call_id")
    return sum(row.end - row.start for _, rows in calls for row in rows.itertuples())


def walk_tuples(path: Path) -> float:
    return sum(row.end - row.start for row in pd.read_csv(path).itertuples())


WALKS = {"iterrows": walk_rows, "itertuples by call": walk_calls, "itertuples": walk_tuples}


def cpu_seconds(work: Callable[[Path], object], path: Path) -> float:
    began = time.process_time()
    work(path)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--exchanges", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "segments.csv")
        write_segments(path, 2, 2)
        tl.load(path)  # Imports are not counted.
        for calls in options.calls:
            rows = write_segments(path, calls, options.exchanges)
            load = cpu_seconds(tl.load, path)
            print(f"{calls:,} calls, {rows:,} rows: {load:.2f} CPU s, {1000 * load / calls:.2f} ms a call")
            for name, walk in WALKS.items():
                base = cpu_seconds(walk, path)
                print(f"  {load / base:5.1f} times read_csv and {name} ({base:.2f} s)")


if __name__ == "__main__":
    main()
