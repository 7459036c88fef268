"""The tuned detector: how it ranks held-out callers, its scale on new ones, and what it costs.

python -m perf.tuned [ranking] [scale] [whisper] [live] [query] [cold] [FOLDER OF CALLS ...]
"""

import dataclasses
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from sklearn.metrics import roc_auc_score

import turnlab as tl
from tests.support import replay_sound
from tests.support.paths import SHARED
from turnlab import detectors
from turnlab.audio.reader import track_of
from turnlab.core.folds import group_kfold, linked_groups, split_columns
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.models.log_mel import log_mel
from turnlab.detectors.runner import answer_calls
from turnlab.detectors.tuned import caveat, encoder, heads
from turnlab.detectors.tuned.pauses import LabelledPauses
from turnlab.runtimes import LiveKit, Pipecat

DATA = SHARED / "data"
SHUFFLES, QUERIES, COLD_CALLS = 5, 30, 40


def people(folder):
    """Each recorded side of the public calls between people, as one table of labelled clips."""
    tables = []
    sides = [tl.load(DATA / "support-calls", caller=side, agent="human") for side in ("caller", "agent")]
    for corpus in [tl.load(DATA / "harper-valley"), *sides]:
        for call in corpus.calls.to_dict("records"):
            name = f"{len(tables)}.wav"
            soundfile.write(folder / name, track_of(call, "caller").read(0, call["duration"], 8000), 8000)
            own = corpus.pauses[corpus.pauses["call_id"] == call["call_id"]]
            tables.append(own[["start", "duration", "label"]].assign(file=name))
    pd.concat(tables).to_csv(folder / "labels.csv", index=False)
    return dataclasses.replace(tl.load(folder), name="people")


def corpora(folders, scratch):
    demo = tl.load("demo")
    yield demo
    yield from map(tl.load, [*sorted(DATA.glob("bot-calls/*-bot")), *folders])
    if DATA.is_dir():
        yield people(scratch)


def labelled(corpus, detector):
    scores = tl.score(corpus, detector).merge(corpus.pauses, on="pause_id").query("label != 'ambiguous'")
    return scores.assign(is_end=scores["label"] == "end")


def auc(scores):
    return roc_auc_score(scores["is_end"], scores["score"])


def encodings_of(corpus):
    pauses = LabelledPauses(corpus)
    windows, examples = pauses.examples(pauses.as_labelled())
    answers = answer_calls(encoder.Encoder(), windows, lag=0.0)
    caller = examples["call_id"].map(corpus.calls.set_index("call_id")["group"])
    encodings = np.array([encoder.encoding_of(answer) for call in answers for answer in call])
    return encodings, examples["is_end"].to_numpy(), pd.factorize(caller)[0]


def shuffled_auc(encodings, is_end, caller):
    folds, found = min(caller.max() + 1, 5), []
    for seed in range(SHUFFLES):
        labels = np.random.default_rng(seed).permutation(is_end)
        own = heads.cross_fit(encodings, labels, caller % folds, folds)[caller % folds]
        found.append(roc_auc_score(labels, (own[:, :-1] * encodings).sum(axis=1) + own[:, -1]))
    return np.mean(found)


def ranking(folders, scratch):
    rows = {}
    for corpus in corpora(folders, scratch):
        tuned = labelled(corpus, "tuned")
        encodings, is_end, caller = encodings_of(corpus)
        rows[corpus.name] = {
            "callers": tuned["group"].nunique(),
            "holds": (~tuned["is_end"]).sum(),
            "ends": tuned["is_end"].sum(),
            "smart-turn": auc(labelled(corpus, "smart-turn")),
            "tuned": auc(tuned),
            "shuffled": shuffled_auc(encodings, is_end, caller),
            "pitch spread": caveat.pitch_spread(corpus),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


def scale(folders, _):
    """Each half of the callers is held out within itself, and is new to the other half's exported head."""
    for corpus in [tl.load("demo"), *map(tl.load, folders)]:
        unit = linked_groups(corpus.calls, split_columns(corpus.calls, None))
        side = group_kfold(unit, 2, seed=0)
        halves = [corpus.select(corpus.calls["call_id"][side == half]) for half in (0, 1)]
        models = [detectors.tune(half) for half in halves]
        for name, order in (("held out", models), ("new", models[::-1])):
            scores = pd.concat(map(labelled, halves, order))
            bands = scores.groupby(pd.cut(scores["score"], [0, 0.2, 0.5, 0.8, 1]), observed=False)
            table = bands.agg(pauses=("score", "size"), ends=("is_end", "sum"), expected=("score", "sum"))
            print(f"{corpus.name}, {name}: AUC {auc(scores):.3f}\n{table.round().T.to_string()}")


def whisper(*_):
    """The graph against Whisper in transformers."""
    import torch
    import transformers

    model = transformers.WhisperModel.from_pretrained(encoder.HUB_REPOSITORY, revision=encoder.HUB_REVISION)
    audio = track_of(tl.load("demo", limit=1).calls.iloc[0], "caller").read(2, 9, 16_000)
    gelu, own = torch.nn.functional.gelu, model.encoder
    with torch.inference_mode():
        frames = gelu(own.conv2(gelu(own.conv1(torch.tensor(log_mel(audio))[None])))).permute(0, 2, 1)
        outputs = [frames + own.embed_positions.weight[:400]]
        for layer in own.layers:
            outputs.append(layer(outputs[-1], None).reshape(1, 400, 384))
        means = [one[0, -n:].mean(0) for one in (outputs[3], own.layer_norm(outputs[4])) for n in (40, 15)]
    gap = np.abs(encoder.Encoder().encode(audio, 16_000) - torch.cat(means).numpy()).max()
    print(f"The encodings differ from those of transformers by at most {gap:.1e}.")


def live(_, scratch):
    demo = tl.load("demo")
    model, calls = (
        detectors.tune(demo.select(demo.calls["call_id"][-32:])),
        demo.select(demo.calls["call_id"][:4]),
    )
    for runtime in (LiveKit(), Pipecat()):
        setting, folder = runtime.with_policy(tl.Policy(0.6, 0.4, 1.8)), scratch / type(runtime).__name__
        found = replay_sound.compare(calls, setting, folder, detector=model, model_lag=0.05)
        print(
            f"{runtime.version}: {found.within_a_window} of {found.live_commits} commits within 32 ms of the "
            f"replay's; {len(found.score_gaps)} scores differ by at most {found.score_gaps.max():.1e}."
        )


def query_seconds():
    demo = tl.load("demo")
    models = {
        "smart-turn": detectors.SmartTurn(),
        "tuned": detectors.tune(demo.select(demo.calls["call_id"][-8:])),
    }
    listener = Listener(demo.calls.iloc[0], demo.words[:0], models["tuned"].facts, 0.0)
    heard, times = listener.hear(Moment(9.0, pause_start=8.8)), []
    for _ in range(QUERIES):
        for name, model in models.items():
            began = time.process_time()
            model.query(heard)
            times.append((name, time.process_time() - began))
    return pd.DataFrame(times, columns=["name", "seconds"]).groupby("name")["seconds"].median()


def query(*_):
    seconds = query_seconds()
    print(
        f"A query: {seconds.round(3).to_dict()}, a ratio of {seconds['tuned'] / seconds['smart-turn']:.2f}."
    )


def cold(folders, scratch):
    """CPU seconds with an empty cache, against loading and one query of each model for each pause."""
    source, limit = (str(folders[0]), None) if folders else ("demo", COLD_CALLS)

    def cpu_seconds(name, *arguments):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        environment = os.environ | {"TURNLAB_CACHE": str(scratch / name)}
        subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    loading = cpu_seconds("load", "-c", f"import turnlab; turnlab.load({source!r}, limit={limit})")
    floor = loading + len(tl.load(source, limit=limit).pauses) * query_seconds().sum()
    given = {"corpus": source, "limit": str(limit or "null"), "runtime": "pipecat", "today": "0.8"}
    words = [word for name, value in given.items() for word in ("-p", name, value)]
    whole = cpu_seconds("run", "-m", "turnlab", "run", "frontier", *words, "--out", str(scratch / "out"))
    print(f"A cold run took {whole:.0f} s of CPU, {whole / floor:.2f} times its floor of {floor:.0f} s.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranking, scale, whisper, live, query, cold)}
    more = [Path(word) for word in sys.argv[1:] if word not in parts]
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](more, Path(scratch))
