"""The replay's speed, and how often it decides as the real frameworks do.

python -m perf.replay [speed] [scenarios] [networks]
"""

import dataclasses
import resource
import sys
import time

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support import replay_scenarios as scenarios
from tests.support.paths import SHARED
from turnlab.audio import vad
from turnlab.corpus import tables
from turnlab.runtimes import LiveKit, Pipecat, Replayer, Signals
from turnlab.runtimes.replay.loudness import momentary
from turnlab.runtimes.replay.pipecat_vad import probabilities

COPIES, SCENARIOS, DRIVEN_CALLS = 12, 500, 4


def timed(work, *args, **options):
    """The result and its processor time, which other programs disturb less than the time on the clock."""
    began = time.process_time()
    return work(*args, **options), time.process_time() - began


def repeated(corpus, copies):
    def copy(table, number):
        ids = [column for column in table if column.endswith("_id") or column == "group"]
        return table.assign(**{column: f"{number}-" + table[column] for column in ids})

    parts = {
        name: [copy(getattr(corpus, name), number) for number in range(copies)] for name in tables.COLUMNS
    }
    return dataclasses.replace(corpus, **{name: pd.concat(part) for name, part in parts.items()})


def speed():
    demo = tl.load("demo")
    warm = Replayer(demo)  # Fills the cache of speech probabilities.
    corpus = repeated(demo, COPIES)
    hours = corpus.calls["duration"].sum() / 3600
    calls, ready = timed(Replayer, corpus)
    print(f"{hours:.1f} hours in {len(corpus.calls):,} calls, read from the cache in {ready:.1f} s")

    levels, silences, waits = np.linspace(0.3, 0.7, 5), np.linspace(0.2, 0.6, 5), np.linspace(0.1, 4, 40)
    grids = {
        LiveKit(): {"activation_threshold": levels, "min_silence_duration": silences, "min_delay": waits},
        Pipecat(strategy="timeout"): {
            "confidence": levels,
            "stop_secs": silences,
            "user_speech_timeout": waits,
        },
    }
    each = {}
    for setting, grid in grids.items():
        warm.replay(setting)  # Compiles the engine.
        sweep, took = timed(calls.sweep, setting, **grid)
        each[setting] = took / len(sweep.settings) / len(corpus.calls)
        print(f"{setting.version}: {len(sweep.settings):,} settings in {took:.1f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")

    # The frameworks get the recorded seconds only, not the waits put in at each end.
    for setting, ours in each.items():
        real = []
        for number, signals in enumerate([*warm.signals.values()][: DRIVEN_CALLS + 1]):
            audio = scenarios.pcm(scenarios.tone(0.2 * (signals.speech > 0.3)))
            share = demo.calls["duration"][number] / (len(signals.speech) * scenarios.WINDOW)
            real.append(share * timed(scenarios.drive, setting, signals, audio)[1])
        theirs = np.mean(real[1:])  # The first call imports the framework.
        print(
            f"{setting.version}: {theirs:.2f} s a call against {1e6 * ours:.0f} µs, "
            f"{theirs / ours:,.0f} times"
        )


def agreement():
    recordings = scenarios.real_speech(SHARED)
    for runtime in ("livekit", "pipecat"):
        seeds = range(1000, 1000 + SCENARIOS)
        trials = [scenarios.trial(runtime, seed, recordings if seed % 5 == 0 else ()) for seed in seeds]
        differing = [seed for seed, (same, *_) in zip(seeds, trials, strict=True) if not same]
        print(
            f"{runtime}: {len(trials) - len(differing)} of {len(trials)} scenarios agree "
            f"({len(trials) // 5 * bool(recordings)} on real speech; "
            f"{sum(len(real) for *_, real in trials):,} decisions). Seeds that differ: {differing}"
        )


def networks():
    """The frameworks' own VAD networks on real speech, against the cached trace that the replay uses."""
    recordings = scenarios.real_speech(SHARED)
    settings = [LiveKit(), LiveKit(vad="plugin"), Pipecat(strategy="timeout", wait_for_transcript=False)]
    for setting in settings if recordings else []:
        counts = np.zeros(4, dtype=int)
        for recording in recordings:
            audio = scenarios.pcm(recording[: len(recording) // 512 * 512])
            heard = (audio / 32768).astype(np.float32)
            traced = probabilities(heard) if isinstance(setting, Pipecat) else vad.silero(iter([heard]))
            signals = Signals(speech=traced, loudness=momentary(heard))
            ours, real = (
                np.array([at for _, at in side if at < len(audio) / scenarios.RATE])
                for side in (
                    scenarios.replayed(setting, signals),
                    scenarios.drive(setting, signals, audio, own_vad=True),
                )
            )
            apart = np.abs(real[:, None] - ours).min(axis=1)
            counts += len(ours), len(real), (apart <= scenarios.WINDOW + 1e-4).sum(), (apart <= 0.1).sum()
        print(
            f"{setting}: {{}} commits replayed and {{}} real; "
            "of those, {} within a window and {} within 0.1 s".format(*counts)
        )


if __name__ == "__main__":
    parts = {"speed": speed, "scenarios": agreement, "networks": networks}
    for part in sys.argv[1:] or parts:
        parts[part]()
