"""What scoring adds to the models' own cost, how it scales, and the unit costs behind docs/figures.md.

python -m perf.detectors [PART]... [--corpus PATH] [--calls N]
"""

import argparse
import base64
import contextlib
import dataclasses
import json
import os
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import soundfile
from sklearn.metrics import roc_auc_score

import turnlab as tl
from turnlab._base import parallel
from turnlab.audio import vad
from turnlab.audio.reader import track_of
from turnlab.detectors import SmartTurn, declare, resolve, score_all, trace
from turnlab.detectors.inference import load
from turnlab.detectors.models import smart_turn
from turnlab.detectors.sidecar import serving


@contextlib.contextmanager
def cold_cache():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TURNLAB_CACHE=folder):
        yield Path(folder)


def seconds(work, clock=time.process_time):
    began = clock()
    work()
    return clock() - began


def timing(function, spent):
    """``function``, noting the CPU time of each call. So a part and the whole meet the same machine."""

    def timed(*arguments):
        began = time.process_time()
        result = function(*arguments)
        spent.append(time.process_time() - began)
        return result

    return timed


def as_wav(corpus, folder):
    paths = []
    for number, call in enumerate(corpus.calls.to_dict("records")):
        paths.append(str(folder / f"{number}.wav"))
        soundfile.write(paths[-1], track_of(call, "caller").read(0, call["duration"], 16_000), 16_000)
    calls = corpus.calls.assign(caller_audio=paths, caller_channel=0, caller_offset=0.0)
    return dataclasses.replace(corpus, calls=calls)


def overhead(corpus):
    model = SmartTurn()
    session = model.load()
    with tempfile.TemporaryDirectory() as folder:
        for kind, calls in {"as stored": corpus, "as WAV": as_wav(corpus, Path(folder))}.items():
            graph, features = [], []
            with (
                cold_cache(),
                mock.patch.object(session, "run", timing(session.run, graph)),
                mock.patch.object(smart_turn, "log_mel", timing(smart_turn.log_mel, features)),
            ):
                whole = seconds(lambda calls=calls: tl.score(calls, model, jobs=1))
            print(
                f"Smart Turn, {len(graph)} pauses {kind}: {whole / sum(graph):.3f} times the bare graph "
                f"calls (target 1.1). A pause: graph {1000 * np.mean(graph):.0f} ms, features "
                f"{1000 * np.mean(features):.1f} ms, reading and all else "
                f"{1000 * (whole - sum(graph) - sum(features)) / len(graph):.1f} ms"
            )


def silero(corpus):
    import torch
    from silero_vad import load_silero_vad

    tracks = [track_of(call, "caller") for call in corpus.calls.to_dict("records")[:6]]
    audio = np.concatenate([block for track in tracks for block in track.blocks(16_000)])
    audio = audio[: len(audio) // 512 * 512]
    windows, length = torch.from_numpy(audio).reshape(-1, 512), len(audio) / 16_000
    found = vad.silero(iter([audio]))
    ours = np.median([seconds(lambda: vad.silero(iter([audio]))) for _ in range(5)])
    print(f"Silero on {length:.0f} s: {length / ours:.0f} times real time")
    for kind, onnx in {"ONNX": True, "TorchScript": False}.items():
        wrapper, values = load_silero_vad(onnx=onnx), []
        with torch.no_grad():
            [wrapper(window, 16_000) for window in windows[:50]]
            wrapper.reset_states()
            theirs = seconds(lambda w=wrapper, v=values: v.extend(w(one, 16_000).item() for one in windows))
        print(
            f"  {theirs / ours:.1f} times its {kind} streaming wrapper (target 3), "
            f"largest difference {np.abs(found - values).max():.0e}"
        )


def cores(corpus):
    """Clock time, so it needs an idle machine. Bare graph calls show what the hardware allows."""
    model = SmartTurn()
    inputs = [{"input_features": smart_turn.log_mel(np.ones(1))[None]}] * 40
    session, took = model.load(), {}
    for jobs in (1, 2, 2, 1):
        with cold_cache():
            scoring = seconds(lambda jobs=jobs: tl.score(corpus, model, jobs=jobs), time.perf_counter)
        bare = seconds(
            lambda jobs=jobs: parallel.ordered_map(lambda one: session.run(None, one), inputs, jobs=jobs),
            time.perf_counter,
        )
        took[jobs] = took.get(jobs, 0) + np.array([scoring, bare])
    scoring, bare = took[1] / took[2]
    print(
        f"Two cores against one: scoring {scoring:.2f} times (target 1.7), bare graph calls {bare:.2f} times"
    )


def units(corpus):
    hours = corpus.calls["duration"].sum() / 3600
    print(f"Unit costs on {corpus!r}, {len(corpus.pauses) / hours:,.0f} pauses an hour")
    for name in ("rms", "webrtc", "silero", "phrase", "smart-turn", "text"):
        load(model := resolve(name))
        work = trace if "speech" in model.facts.signals else tl.score
        with cold_cache() as cache:
            cold, warm = (seconds(lambda w=work, m=model: w(corpus, m, jobs=1)) for _ in range(2))
            stored = sum(path.stat().st_size for path in cache.rglob("*.json"))
        each = f" ({1000 * cold / len(corpus.pauses):.1f} ms a pause)" if work is tl.score else ""
        print(
            f"  {name}: {cold / hours:,.1f} CPU s an hour of calls{each}, {warm / hours:,.1f} a second time, "
            f"cache {stored / hours / 1e6:.2f} MB an hour"
        )


def ranking(corpus):
    """How well each detector tells ends from holds 0.2 s into a pause. An abstention ranks last."""
    names = ["phrase", "text", "smart-turn"] if corpus.has_audio else ["phrase", "text"]
    for name in names:
        scored = tl.score(corpus, name).merge(corpus.pauses).query("label != 'ambiguous'")
        ends = scored["label"] == "end"
        auc = roc_auc_score(ends, scored["score"].rank())
        print(f"{name} on {corpus.title}: AUC {auc:.2f} on {ends.sum()} ends and {(~ends).sum()} holds")


def cached(corpus):
    SmartTurn().load()
    with cold_cache():
        cold, warm = (seconds(lambda: score_all(corpus, "smart-turn")) for _ in range(2))
    print(
        f"Smart Turn on {len(corpus.pauses)} pauses: {cold:.1f} CPU s, and {1000 * warm:.0f} ms when cached "
        f"(1/{cold / warm:.0f})"
    )


def served(_corpus):
    """Clock time of a request with 8 s of audio and 100 words, to a detector that does nothing."""
    audio = np.random.default_rng(0).normal(0, 0.1, 8 * 16_000).astype("<f4")
    words = [
        {"speaker": "caller", "start": n / 20, "end": n / 20 + 0.05, "text": "Word,"} for n in range(100)
    ]
    request = {
        "protocol": 1,
        "sample_rate": 16_000,
        "start": 0,
        "time": 8,
        "turn_start": 0,
        "pause_start": 7.8,
    }
    with serving.make_server(declare(version="1")(lambda heard: 0.5)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with httpx.Client(base_url=f"http://127.0.0.1:{server.server_port}", trust_env=False) as client:

            def ask():
                body = request | {"caller": base64.b64encode(audio.tobytes()).decode(), "words": words}
                client.post("/query", content=json.dumps(body)).raise_for_status()

            took = 1000 * np.array([seconds(ask, time.perf_counter) for _ in range(200)])
            worked = 1000 * seconds(lambda: [ask() for _ in range(200)]) / 200
        server.shutdown()
    print(
        f"A served request, beyond the model: {np.median(took):.1f} ms at the median and "
        f"{np.percentile(took, 95):.1f} ms at p95; {worked:.1f} ms of CPU on both sides together"
    )


PARTS = {part.__name__: part for part in (overhead, silero, cores, units, ranking, cached, served)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--corpus", default="demo")
    parser.add_argument("--calls", type=int, default=12)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](tl.load(arguments.corpus, limit=arguments.calls))
