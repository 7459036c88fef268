"""Real stereo calls against their own mono mixes. More folders of calls may be named as arguments.

Each mix gets a transcript like a platform's: a line for each turn, with every time up to 0.25 s off, on a
clock that is itself up to 0.5 s off. It is made from the stereo call's labels, so it misses no turn.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support.paths import SHARED
from tests.support.recorders import sound_of, write
from turnlab.runtimes import LiveKit, Pipecat, replay

SETTINGS = {"LiveKit": LiveKit(), "Pipecat": Pipecat()}


def mix_down(stereo, folder, seed=0):
    random = np.random.default_rng(seed)
    for call in stereo.calls.to_dict("records"):
        name = call["call_id"].replace("/", "-")
        write(folder / f"{name}.flac", sound_of(call).sum(axis=1).clip(-1, 1))
        said = stereo.segments[stereo.segments.call_id == call["call_id"]].sort_values("start")
        turn = (said.speaker != said.speaker.shift()).cumsum()
        lines = said.groupby(turn).agg({"speaker": "first", "start": "min", "end": "max", "text": " ".join})
        times = (
            lines[["start", "end"]] + random.uniform(-0.25, 0.25, (len(lines), 2)) + random.uniform(-0.5, 0.5)
        )
        lines[["start", "end"]] = np.sort(times.clip(0, call["duration"]), axis=1)
        (folder / f"{name}.json").write_text(json.dumps({"segments": lines.to_dict("records")}))
    return tl.load(folder)


def describe(corpus):
    row = dict(corpus.pauses.label.value_counts().reindex(["hold", "end", "ambiguous"], fill_value=0))
    for name, setting in SETTINGS.items():
        outcomes = replay(corpus, setting).outcomes
        row[f"{name} cutoffs"] = (outcomes.verdict == "cutoff").sum()
        row[f"{name} wait"] = outcomes.latency[outcomes.label == "end"].mean().round(3)
    return row


if __name__ == "__main__":
    folders = [*sorted((SHARED / "data" / "bot-calls").glob("*-bot")), *map(Path, sys.argv[1:])]
    if not folders:
        print("Skipped: set TURNLAB_SHARED to the folder that holds data/.")
    for source in folders:
        stereo = tl.load(source)
        with tempfile.TemporaryDirectory() as scratch:
            rows = {"stereo": describe(stereo), "mix": describe(mix_down(stereo, Path(scratch)))}
        print(f"{source.name}, {len(stereo.calls)} calls\n{pd.DataFrame(rows).T.to_string()}", flush=True)
