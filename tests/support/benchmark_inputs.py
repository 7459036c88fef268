"""Simulated inputs in the public benchmarks' schemas. Tests and public.py share them."""

import math

import numpy as np
import pandas as pd
from scipy import signal

from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.eot_bench.inference import grid_of

SOUNDS = {
    "Continuer Backchannel": 0.5,
    "Non-Speech Noise": 0.25,
    "Floor-taking Competitive Interruption": 0.12,
    "Non-floor Taking Cooperative Interruption": 0.05,
    "Laughter": 0.05,
    "Unheard Of": 0.03,
}


def eot_turns(count, rng, language="en"):
    """Turns without audio, four to a conversation. Pauses are multiples of 0.1 s, so that ties are common."""
    turns = []
    for number in range(count):
        lengths = [*np.ceil(rng.lognormal(1.2, 0.85, rng.poisson(2.1))) / 10, 1.5]
        starts = np.round(np.cumsum([1.0 + length for length in [0.0, *lengths[:-1]]]), 1)
        silences = [
            {"start": a, "end": round(a + b, 1)}
            for a, b in zip(starts.tolist(), map(float, lengths), strict=True)
        ]
        name = f"{language}__{number // 4}__user_turn_{number % 4:03d}"
        turns.append({"id": name, "language": language, "silence_spans": silences})
    return turns


def eot_predictions(turns, rng, skill=2.0, decimals=6):
    grid = grid_of(spans.silences(turns))
    span = grid.groupby(["id", "span_index"]).ngroup()
    lean = rng.normal(size=span.max() + 1)[span] + skill * ((grid["label"] == "eot") - 0.7)
    logit = lean + grid["silence_dur"] + rng.normal(0, 0.3, len(grid))
    return grid.assign(p_eot=np.round(1 / (1 + np.exp(-logit)), decimals)).drop(
        columns=["start", "end", "duration"]
    )


def turnbench_rows(count, seconds, rng, step=0.001):
    """Conversations without audio. A coarse ``step`` puts many times exactly on the protocol's limits."""
    rows = []
    for number in range(count):
        truth, time, speaker = {1: [], 2: []}, 0.5, 1
        while (end := time + rng.uniform(0.8, 12)) < seconds - 3:
            truth[speaker].append((time, end, "Normal Turn"))
            for start in rng.uniform(time, end, rng.poisson(1.3)):
                truth[3 - speaker].append(
                    (start, start + rng.uniform(0.2, 1), rng.choice(list(SOUNDS), p=list(SOUNDS.values())))
                )
            handover = rng.random() < 0.5
            time, speaker = (
                end + (rng.normal(0.2, 0.3) if handover else rng.uniform(0.1, 2)),
                3 - speaker if handover else speaker,
            )
        row = {"conversation_id": str(5 * number + 2)}
        for speaker, who in ((speaker, who) for speaker in (1, 2) for who in "abc"):
            kept = [one for one in truth[speaker] if rng.random() < 0.88]
            times = np.round(
                np.round((np.array([one[:2] for one in kept]) + rng.normal(0, 0.08, (len(kept), 2))) / step)
                * step,
                3,
            )
            row[f"speaker_{speaker}_annotation_{who}"] = [
                {"start_s": min(pair), "end_s": max(pair), "label": str(one[2]), "text": ""}
                for pair, one in zip(times.tolist(), kept, strict=True)
            ]
        rows.append(row)
    return rows


def turnbench_probabilities(rows, seconds, rate, rng, task="eot", decimals=6):
    """A probability file's content: high where the first annotator hears no speech, with wandering noise."""
    entries = []
    for row in rows:
        entry = {"conversation_id": row["conversation_id"]}
        for speaker in (1, 2):
            lean = np.ones(math.floor(seconds * rate))
            for one in row[f"speaker_{speaker}_annotation_a"]:
                lean[max(int(one["start_s"] * rate), 0) : int(one["end_s"] * rate)] = -1
            memory = math.exp(-2.5 / rate)
            drive = (1 - memory) * 3 * lean * (1 if task == "eot" else -1) + rng.normal(
                0, math.sqrt(1 - memory**2), len(lean)
            )
            logit = signal.lfilter([1], [1, -memory], drive)
            entry[f"speaker_{speaker}"] = {"prob": np.round(1 / (1 + np.exp(-logit)), decimals).tolist()}
        entries.append(entry)
    return {"schema_version": 1, "task": task, "frame_rate_hz": rate, "probs": entries}


def write_shard(rows, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_parquet(path, index=False)
    return path
