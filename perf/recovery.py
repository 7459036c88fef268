"""Labels from audio alone: how many of the demo's labels come back, how fast, and in how much memory."""

import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

import turnlab as tl
from tests.support.recorders import RATE, declare, encode
from turnlab.audio.reader import track_of
from turnlab.audio.vad import SILERO_RATE, silero


def relabelled(corpus, folder):
    for path in corpus.calls.caller_audio:
        shutil.copy(path, folder)
    return tl.load(folder)


def recovered(truth, found):
    """For each of truth's holds and ends: does a found pause with its label start within 100 ms?"""
    wanted = truth.pauses[truth.pauses.label != "ambiguous"].sort_values("start")
    offered = found.pauses[["call_id", "label", "start"]].assign(hit=1).sort_values("start")
    keys = {"call_id": object, "label": object}
    wanted, offered = wanted.astype(keys), offered.astype(keys)
    near = pd.merge_asof(wanted, offered, on="start", by=list(keys), tolerance=0.1, direction="nearest")
    return near.hit.notna().set_axis(wanted.condition)


def ingest(folder):
    """Runs in a process of its own with an empty cache, so that the peak memory is this load's."""
    with tempfile.TemporaryDirectory() as os.environ["TURNLAB_CACHE"]:
        began, cpu_began = time.perf_counter(), time.process_time()
        heard = tl.load(folder).calls.duration.sum()
        took, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    return heard, took, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def report(name, folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        heard, took, cpu, memory = pool.submit(ingest, folder).result()
    speed = f"{heard / took:.0f} times real time, and {heard / cpu:.0f} times its CPU time"
    print(f"  {name}: {heard / 60:.0f} minutes at {speed}, {memory:.2f} GB", flush=True)


def main(scratch):
    demo = tl.load("demo")
    (scratch / "opus").mkdir()
    found = relabelled(demo, scratch / "opus")
    for name, hits in {"recovered": recovered(demo, found), "found and true": recovered(found, demo)}.items():
        print(f"Holds and ends {name}: {hits.sum()} of {len(hits)} ({hits.mean():.1%})")
    print(recovered(demo, found).groupby("condition").agg(["sum", "size"]).to_string(header=False))

    print("Ingest and labelling (targets: 200 times real time on two cores, 1 GB for two hours)")
    calls = [
        np.column_stack([track_of(call, who).read(0, call["duration"], 8000) for who in ("caller", "agent")])
        for call in demo.calls[demo.calls.condition == "clean"][:60].to_dict("records")
    ]
    for count in (12, 48):
        (folder := scratch / f"wav{count}").mkdir()
        for number in range(count):
            picked = np.random.default_rng(number).choice(len(calls), 8)
            soundfile.write(folder / f"{number}.wav", np.concatenate([calls[i] for i in picked]), 8000)
        report(f"{count} stereo WAV calls", folder)
    for number in range(6):
        sound = soxr.resample(soundfile.read(scratch / "wav12" / f"{number}.wav")[0], 8000, RATE)
        encode(scratch / "webm" / f"{number}.webm", "libopus", sound, options={"compression_level": "0"})
    report("6 stereo WebM calls, which FFmpeg decodes at 48 kHz", scratch / "webm")
    report("the demo's Opus files", scratch / "opus")
    with soundfile.SoundFile(scratch / "long.wav", "w", 8000, 2) as long:
        while long.frames < 7200 * 8000:
            long.write(calls[long.frames % len(calls)])
    report("one long call, on one core", scratch / "long.wav")
    report("the same with no length in its header", declare(scratch / "long.wav", 0))
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 30 * SILERO_RATE)).astype(np.float32)
    began = time.perf_counter()
    silero(iter(noise))
    print(f"  for scale, Silero on one channel and one core: {120 / (time.perf_counter() - began):.0f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
