"""Exports with real sound: how often they decide as the replay does, and the delay that the adapter adds.

python -m perf.sound [smart-turn] [all-parts] [fitted] [delay]
"""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import turnlab as tl
from tests.support import replay_export, replay_sound
from tests.support import replay_scenarios as scenarios
from tests.support.paths import SHARED
from turnlab import detectors, fitting
from turnlab.analysis import ByState
from turnlab.audio.reader import track_of
from turnlab.core.policies import policies_in
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Pipecat, export

POLICY, FITTED_POLICY = tl.Policy(0.79, 0.6, 1.8), tl.Policy(0.7, 0.4, 1.8)
DEMO_CALLS, TRAINING_CALLS, MODEL_LAG, PAUSES = 8, 32, 0.05, 100


def smart_turn(folder):
    demo = tl.load("demo")
    corpora = {"demo": demo.select(demo.calls["call_id"][:DEMO_CALLS])}
    if (support := SHARED / "data" / "support-calls" / "recordings").is_dir():
        corpora["support-calls"] = tl.load(support)
    for name, corpus in corpora.items():
        for runtime in (Pipecat(), LiveKit()):
            show(f"{name}, Smart Turn", corpus, runtime.with_policy(POLICY), folder)


def all_parts(folder):
    """The tuned detector, trained on other calls, with a curve for each kind of question."""
    demo = tl.load("demo")
    ids = demo.calls["call_id"]
    model = detectors.tune(demo.select(ids[-TRAINING_CALLS:]))
    curves = {
        prompt: tl.Curve([(0.05, longest), (0.5, longest / 2), (0.95, 0.3)])
        for prompt, longest in {"yes_no": 1.0, "open": 1.5, "dictation": 2.2}.items()
    }
    for runtime in (Pipecat(), LiveKit()):
        chosen = runtime.with_policies(ByState("prompt", curves, curves["open"]))
        show("demo, all three parts", demo.select(ids[:DEMO_CALLS]), chosen, folder, detector=model)


def fitted(folder):
    """A model that hears only audio, behind a real sidecar."""
    demo, saved = tl.load("demo"), folder / "prosody"
    ids = demo.calls["call_id"]
    fitting.fit(demo.select(ids[-TRAINING_CALLS:]), features=["prosody"], folds=2).save(saved)
    with replay_sound.served(saved) as url:
        for runtime in (Pipecat(), LiveKit()):
            played, setting = demo.select(ids[:DEMO_CALLS]), runtime.with_policy(FITTED_POLICY)
            show("demo, fitted on prosody", played, setting, folder, detector=saved, sidecar=url)


def show(title, corpus, setting, folder, **options):
    version = policies_in(setting)[0].version
    own = folder / f"{title} {version}"
    found = replay_sound.compare(corpus, setting, own, model_lag=MODEL_LAG, **options)
    verdicts = found.verdicts[found.verdicts["label"].isin(["hold", "end"])]
    judged = verdicts.dropna(subset="live")  # An end whose wait the log cannot tell is left out.
    holds, causes = verdicts[verdicts["label"] == "hold"], found.logs.commits["cause"].value_counts()
    cutoffs = (holds == "cutoff").sum()
    print(
        f"{title}, {version}, {len(corpus.calls)} calls, {corpus.calls['duration'].sum():.0f} s: "
        f"{found.within_a_window} of {found.live_commits} live commits within a window of one of "
        f"{found.replayed_commits} replayed ({causes.to_dict()}). Through production, "
        f"{(judged['live'] == judged['replayed']).sum()} of {len(judged)} verdicts are the replay's, and "
        f"{len(verdicts) - len(judged)} pauses have none. "
        f"Against the report's replay, {(holds['live'] == holds['reported']).sum()} of {len(holds)} holds "
        f"agree; cutoffs {cutoffs['live']} live, {cutoffs['reported']} there.",
        flush=True,
    )


class Instant:
    """Hears as much as Smart Turn and takes no time, so that all of a sidecar's delay is the plumbing's."""

    facts = Facts(name="instant", version="1")

    def query(self, heard):
        return 1.0


@contextlib.contextmanager
def serving(detector):
    """The URL of ``turnlab serve`` in a process of its own, as it runs beside an agent."""
    command = [sys.executable, "-m", "turnlab", "serve", detector, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.]+:\d+", line)))
        finally:
            server.terminate()


def delay(folder):
    """On the real clock: from the start of a pause to its verdict, less the time inside the model."""
    call = tl.load("demo").calls.iloc[0]
    audio = scenarios.pcm(track_of(call, "caller").read(0, 8.192, scenarios.RATE))
    setting = Pipecat().with_policy(tl.Policy(-1.0, 0.0, 5.0))
    with serving("perf.sound:Instant") as url:
        for title, detector in (("Smart Turn", "smart-turn"), ("sidecar", Instant())):
            module = replay_export.imported(export(setting, detector=detector))
            call = module._export.new_call(
                module.SETTING, scored=True, header={}, sidecar=url, log=folder, call="timed"
            )
            added, own, frames = asyncio.run(time_pauses(call, audio))
            print(
                f"{title}: adds {1000 * np.median(added):.1f} ms at the median and "
                f"{1000 * np.quantile(added, 0.95):.1f} ms at p95 over {PAUSES} pauses, beyond the model's "
                f"{1000 * np.median(own):.0f} ms. A frame of audio takes {1e6 * np.median(frames):.0f} µs. "
                f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores."
            )


async def time_pauses(call, audio):
    own, added, frames = [0.0], [], []
    if infer := getattr(call.scorer, "_infer", None):

        def timed(*arguments):
            began = time.perf_counter()
            score = infer(*arguments)
            own.append(time.perf_counter() - began)
            return score

        call.scorer._infer = timed
    for _ in range(PAUSES + 1):
        call.speech_started(0)
        for window in audio.reshape(-1, scenarios.SAMPLES):
            began = time.perf_counter()
            call.hear(window.tobytes(), scenarios.RATE, 1)
            frames.append(time.perf_counter() - began)
        await asyncio.sleep(0.1)  # A live agent is mostly idle.
        began = time.perf_counter()
        assert await call.is_finished(call.pause_started(6))
        call.committed()
        added.append(time.perf_counter() - began - own[-1])
    await call.aclose()
    return added[1:], own[-PAUSES:], frames  # The first pause starts a thread or a connection.


if __name__ == "__main__":
    parts = {"smart-turn": smart_turn, "all-parts": all_parts, "fitted": fitted, "delay": delay}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
