"""The peak memory of a replay of one three-hour call, with an empty cache. The target is 0.9 GB.

    python -m perf.replay_memory [HOURS [RUNTIME ...]]

The call is the synthetic demo's, laid end to end as one stereo file. Each runtime gets a process of its own,
which runs its VAD over the call, asks Smart Turn in every pause and sweeps the usual settings.
"""

import dataclasses
import itertools
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import turnlab as tl
from turnlab.audio.reader import track_of

RATE, TARGET_GB = 16_000, 0.9


def long_call(folder, hours):
    """Save a corpus of one call, with the labels and words of the calls that it is made of."""
    demo, path = tl.load("demo"), folder / "long.wav"
    parts = {name: [] for name in ("segments", "words", "turns", "pauses", "overlaps")}
    with soundfile.SoundFile(path, "w", RATE, 2) as sound:
        for number, call in enumerate(itertools.cycle(demo.calls.to_dict("records"))):
            if (begins := sound.frames / RATE) >= 3600 * hours:
                break
            sides = [track_of(call, side).read(0, call["duration"], RATE) for side in ("caller", "agent")]
            sound.write(np.column_stack(sides))
            for name, tables in parts.items():
                table = getattr(demo, name)
                tables.append(moved(table[table["call_id"] == call["call_id"]], begins, number))
    audio = {"caller_audio": str(path), "agent_audio": str(path)}
    calls = demo.calls[:1].assign(call_id="long", group="long", duration=begins, **audio)
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
    dataclasses.replace(demo, calls=calls, **tables).save(folder / "corpus")


def moved(table, seconds, number):
    times = {column: table[column] + seconds for column in ("start", "end") if column in table}
    ids = {column: f"{number}-" + table[column] for column in table if column.endswith("_id")}
    one_call = {column: "long" for column in ("call_id", "group") if column in table}
    return table.assign(**times | ids | one_call)


def replay(folder, runtime):
    from turnlab.runtimes import Replayer, setting_of

    corpus, today = tl.load(folder), setting_of(runtime)
    sweep = Replayer(corpus, runtime=today).sweep(today)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{today.version}: {corpus.calls['duration'].sum() / 3600:.1f} hours, {len(corpus.pauses):,} pauses, "
        f"{len(sweep.settings):,} settings: {peak / 1e9:.2f} GB (target {TARGET_GB})"
    )


def main(hours, runtimes):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        long_call(folder, hours)
        for runtime in runtimes:
            command = [sys.executable, "-m", "perf.replay_memory", "--inside", folder / "corpus", runtime]
            subprocess.run(command, env=os.environ | {"TURNLAB_CACHE": str(folder / runtime)}, check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        replay(*sys.argv[2:])
    else:
        main(float(sys.argv[1]) if sys.argv[1:] else 3.0, sys.argv[2:] or ["livekit", "pipecat"])
