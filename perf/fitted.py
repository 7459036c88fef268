"""What a fitted model costs, and what it gains over silence alone on Switchboard calls that it never saw."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import turnlab as tl
from tests.support.paths import SHARED
from turnlab import analysis, fitting
from turnlab.corpus.utterances import Utterance, sounds_like_backchannel
from turnlab.detectors.inputs import Listener
from turnlab.detectors.scoring import questions


def after_acknowledgement(corpus):
    """The rule keeps a lone "yeah" as a turn by what follows it, which makes these pauses easy."""
    said = corpus.segments[corpus.segments["speaker"] == "caller"]
    brief = {
        (row.call_id, row.end)
        for row in said.itertuples()
        if sounds_like_backchannel(Utterance(row.speaker, row.start, row.end, row.text))
    }
    return corpus.pauses.set_index(["call_id", "start"]).index.isin(brief)


def show_gain(title, pauses, scores, budget):
    (gain,) = fitting.gains(pauses, {"fitted": scores}, max_cutoff=budget).itertuples()
    print(
        f"{title}, {budget:.0%} budget: {gain.baseline_latency_mean:.3f} s to {gain.latency_mean:.3f} s on "
        f"{gain.ends:,} ends; cutoffs {gain.baseline_cutoffs:,} to {gain.cutoffs:,} of {gain.holds:,} holds. "
        f"{gain.sentence}",
        flush=True,
    )


def cpu_seconds(work):
    """The least CPU time of three runs, each with an empty score cache, and the result."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TURNLAB_CACHE=cache):
            began = time.process_time()
            result = work()
            times.append(time.process_time() - began)
    return min(times), result


def show_speed(corpus, new_calls):
    """Training on most calls against scoring the last ``new_calls`` with the saved model, pause for pause."""
    ids = corpus.calls["call_id"]
    old, new = corpus.select(ids[:-new_calls]), corpus.select(ids[-new_calls:])
    training, model = cpu_seconds(lambda: fitting.fit(old, split_by=[]))
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        detector = fitting.load(folder)
    scoring, _ = cpu_seconds(lambda: tl.score(new, detector))
    live = []
    for asked in questions(new, detector, 0.2)[:4]:
        listener = Listener(asked.call, asked.words, detector.facts, 0.2)
        for heard in map(listener.hear, asked.moments):
            began = time.process_time()
            detector.query(heard)
            live.append(1000 * (time.process_time() - began))
    training, scoring = 1000 * training / len(old.pauses), 1000 * scoring / len(new.pauses)
    print(
        f"{corpus.title}, by {', '.join(detector.config.features)}:\n"
        f"  training {training:.2f} ms a pause ({len(old.pauses):,} pauses), scoring {scoring:.2f} ms "
        f"({len(new.pauses):,}), ratio {scoring / training:.2f}\n"
        f"  a pause's first live query: median {np.median(live):.1f} ms, "
        f"95th percentile {np.percentile(live, 95):.1f} ms ({len(live)})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["speed", "linear", "barge-in"], help="or recurrent")
    parser.add_argument("--corpus", type=Path, default=SHARED / "data" / "switchboard-ms98")
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    if "speed" in options.kinds:
        show_speed(tl.load("demo", limit=32), 12)
    if not options.corpus.exists():
        print(f"Skipped: there is no {options.corpus}. Name Switchboard's word alignments with --corpus.")
        return
    if "speed" in options.kinds:
        show_speed(tl.load(options.corpus, limit=48), 8)
    kinds = [kind for kind in options.kinds if kind != "speed"]
    if not kinds:
        return
    corpus = tl.load(options.corpus)
    pauses = corpus.pauses
    print(corpus)
    for kind in kinds:
        began = time.process_time()
        model = fitting.fit(corpus, kind, features=["timing", "words"], folds=options.folds)
        print(model.description, *model.findings, f"({time.process_time() - began:.0f} s of CPU)", flush=True)
        if kind == "barge-in":
            print(fitting.flagged(corpus.overlaps, model.scores).to_string(index=False))
            continue
        bins = analysis.calibration(pauses, model.scores)
        auc = analysis.discrimination(pauses, model.scores)["auc"].item()
        print(f"AUC {auc:.3f}; largest calibration gap {(bins['score'] - bins['end_rate']).abs().max():.3f}")
        show_gain("All pauses", pauses, model.scores, 0.10)
        show_gain("All pauses", pauses, model.scores, 0.05)
        show_gain("Asked once, at 0.2 s", pauses, model.scores[model.scores["time"] == 0.2], 0.10)
        show_gain("Without lone acknowledgements", pauses[~after_acknowledgement(corpus)], model.scores, 0.10)
        show_gain("Without overlapped handovers", pauses[pauses["duration"] > 0], model.scores, 0.10)


if __name__ == "__main__":
    main()
