"""The tuned detector: how it ranks held-out voices, what it saves, and what it costs.

python -m perf.tuned [ranking] [faster] [scale] [whisper] [live] [query] [scoring] [cold] [FOLDER ...]

Without a folder it measures the shared telephone sentences, or the demo where those are absent.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support import replay_sound
from tests.support.paths import SHARED
from tests.support.tuned import random_model
from turnlab import analysis, detectors, tuning
from turnlab.audio.reader import track_of
from turnlab.core.folds import group_kfold
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.trainer.folds import linked_calls
from turnlab.detectors.tuned import encoder
from turnlab.live.log_mel import log_mel
from turnlab.runtimes import LiveKit, Pipecat

PEOPLE = SHARED / "data" / "phone-sentences"
QUERIES = 60


def ranking(source, _):
    corpus = tl.load(source)
    aucs = {
        name: analysis.discrimination(corpus.pauses, tl.score(corpus, name))
        for name in ("smart-turn", "tuned")
    }
    print(corpus.name, detectors.tune(corpus).training)
    print(analysis.stack(aucs, "detector").round(3).to_string(index=False))
    print(detectors.learning_curve(corpus).round(3).to_string(index=False))


def faster(source, _):
    """The row ``faster`` of a default run, against a timeout of 1 s."""
    corpus = tl.load(source)
    for runtime in (None, "livekit", "pipecat"):
        menu = tuning.sweep(corpus, runtime, today=1.0).menu()
        rows = menu.loc[["today", "faster"]]
        ratio = rows["latency_mean"].iloc[1] / rows["latency_mean"].iloc[0]
        print(f"{corpus.name} under {runtime or 'an ideal voice detector'}: {ratio:.2f} times the wait")
        print(
            rows[["detector", "latency_mean", "turns_cut", "turns", "cutoffs", "holds"]].round(3).to_string()
        )


def scale(source, _):
    """Each half of the voices is held out within itself, and is new to the other half's exported head."""
    corpus = tl.load(source)
    unit = linked_calls(corpus, ["group"], by_voice=not corpus.synthetic)
    side = group_kfold(unit.to_numpy(), 2, seed=0)
    halves = [corpus.select(unit.index[side == half]) for half in (0, 1)]
    models = [detectors.tune(half) for half in halves]
    for name, order in (("held out", models), ("new", models[::-1])):
        scores = pd.concat(map(tl.score, halves, order)).merge(corpus.pauses, on="pause_id")
        scores = scores.query("label != 'ambiguous'").eval("is_end = label == 'end'")
        bands = scores.groupby(pd.cut(scores["score"], [0, 0.2, 0.5, 0.8, 1]), observed=False)
        table = bands.agg(pauses=("score", "size"), ends=("is_end", "sum"), expected=("score", "sum"))
        print(f"{corpus.name}, {name}:\n{table.round().T.to_string()}")


def whisper(source, _):
    """The graph against Whisper in transformers."""
    import torch
    import transformers

    model = transformers.WhisperModel.from_pretrained(encoder.HUB_REPOSITORY, revision=encoder.HUB_REVISION)
    audio = track_of(tl.load(source, limit=1).calls.iloc[0], "caller").read(0, 5, 16_000)
    gelu, own = torch.nn.functional.gelu, model.encoder
    features = torch.tensor(log_mel(audio, encoder.HEARD_SECONDS))[None]
    with torch.inference_mode():
        frames = gelu(own.conv2(gelu(own.conv1(features)))).permute(0, 2, 1)
        outputs = [frames + own.embed_positions.weight[: frames.shape[1]]]
        for layer in own.layers:
            outputs.append(layer(outputs[-1], None).reshape(frames.shape))
        means = [one[0, -n:].mean(0) for one in (outputs[3], own.layer_norm(outputs[4])) for n in (40, 15)]
    gap = np.abs(encoder.Encoder().encode(audio, 16_000) - torch.cat(means).numpy()).max()
    print(f"The encodings differ from those of transformers by at most {gap:.1e}.")


def live(_, scratch):
    """The export in each runtime, against the replay. That takes whole calls, so it is on the demo."""
    demo = tl.load("demo")
    model = detectors.tune(demo.select(demo.calls["call_id"][-32:]))
    calls = demo.select(demo.calls["call_id"][:4])
    for runtime in (LiveKit(), Pipecat()):
        setting, folder = runtime.with_policy(tl.Policy(0.6, 0.4, 1.8)), scratch / type(runtime).__name__
        found = replay_sound.compare(calls, setting, folder, detector=model, model_lag=0.05)
        print(
            f"{runtime.version}: {found.within_a_window} of {found.live_commits} commits within 32 ms of the "
            f"replay's; {len(found.score_gaps)} scores differ by at most {found.score_gaps.max():.1e} "
            "(target 1e-3)."
        )


def query_seconds():
    """The median CPU time of a query after 9 s of audio, features included, with the models taking turns."""
    demo = tl.load("demo", limit=1)
    models = {"smart-turn": detectors.SmartTurn(), "tuned": random_model()}
    listener = Listener(demo.calls.iloc[0], demo.words[:0], models["smart-turn"].facts, 0.0)
    heard, times = listener.hear(Moment(9.0, pause_start=8.8)), []
    for _ in range(QUERIES):
        for name, model in models.items():
            began = time.process_time()
            model.query(heard)
            times.append((name, time.process_time() - began))
    return pd.DataFrame(times, columns=["name", "seconds"]).groupby("name")["seconds"].median()


def query(*_):
    seconds = query_seconds()
    ratio = seconds["tuned"] / seconds["smart-turn"]
    print(f"A query: {seconds.round(4).to_dict()}, a ratio of {ratio:.2f} (target 0.5).")


def scoring(source, scratch):
    """CPU time to score a corpus with an empty cache. For ``tuned`` that includes voices and training."""
    encoder.Encoder().load()
    detectors.SmartTurn().load()
    seconds = {}
    for name in ("smart-turn", "tuned"):
        with mock.patch.dict(os.environ, TURNLAB_CACHE=str(scratch / name)):
            corpus, began = tl.load(source), time.process_time()
            tl.score(corpus, name)
            seconds[name] = round(time.process_time() - began, 1)
    ratio = seconds["tuned"] / seconds["smart-turn"]
    print(f"Scoring {corpus.name}: {seconds} s of CPU, a ratio of {ratio:.2f} (target 0.7).")


def cold(source, scratch):
    """CPU seconds with an empty cache, against loading and one query of each model for each pause."""

    def cpu_seconds(name, *arguments):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        environment = os.environ | {"TURNLAB_CACHE": str(scratch / name)}
        subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    loading = cpu_seconds("load", "-c", f"import turnlab; turnlab.load({source!r})")
    floor = loading + len(tl.load(source).pauses) * query_seconds().sum()
    given = {"corpus": source, "runtime": "pipecat", "today": "0.8", "detectors": "smart-turn,tuned"}
    words = [word for name, value in given.items() for word in ("-p", name, value)]
    whole = cpu_seconds("run", "-m", "turnlab", "run", "frontier", *words, "--out", str(scratch / "out"))
    print(
        f"A cold run: {whole:.0f} s of CPU, {whole / floor:.2f} times its floor of {floor:.0f} s (target 2)."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranking, faster, scale, whisper, live, query, scoring, cold)}
    folders = [word for word in sys.argv[1:] if word not in parts]
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        for folder in folders or [str(PEOPLE) if PEOPLE.is_dir() else "demo"]:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](folder, Path(scratch))
