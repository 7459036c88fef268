"""Whether a model fitted on few calls does as well as the detector that is its input."""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_auc_score

import turnlab as tl
from tests.support.paths import ROOT, SHARED
from turnlab import fitting
from turnlab.core.frontier import fastest
from turnlab.detectors import declare
from turnlab.detectors.trainer.fingerprints import WHOLE
from turnlab.fitting.model import Model
from turnlab.fitting.pauses import PauseReader

FEATURES = ["timing", "words"]


def stored_detector(corpus, scores):
    """A detector that looks up each pause's score, by the times of the pause and of its turn."""
    pauses = corpus.pauses.merge(scores, on="pause_id")
    turn_start = pauses["turn_id"].map(corpus.turns.set_index("turn_id")["start"]).fillna(0.0)
    known = dict(zip(zip(turn_start, pauses["start"], strict=True), pauses["score"], strict=True))

    @declare(channels="none")
    def given(heard):
        return known.get((heard.turn_start, heard.pause_start))

    return given


def simulated_scores(pauses, separation):
    """Scores like Smart Turn's. A ``separation`` of 1.22 gives an AUC near 0.81, and 0.55 one near 0.66."""
    random = np.random.default_rng(0)
    caller = pd.factorize(pauses["group"])[0]
    signal = np.where(pauses["label"] == "end", 0.5, -0.5) * separation
    noise = 0.8 * random.normal(0, 0.5, caller.max() + 1)[caller] + random.normal(0, 0.9, len(pauses))
    return pauses[["pause_id"]].assign(score=special.expit(2.5 * (signal + noise)))


def wait(pauses, scores, times):
    """The shortest mean wait within 5% of cutoffs. ``scores`` has a column for each of ``times``."""
    ids = pauses["pause_id"].to_numpy().repeat(len(times))
    table = pd.DataFrame({"pause_id": ids, "time": np.tile(times, len(pauses)), "score": scores.ravel()})
    return fastest(tl.sweep(pauses, table).frontier(), 0.05)["latency_mean"]


def without_fallback(model):
    return Model(
        model.config, {n: w for n, w in model.weights.items() if n not in ("input", "learnt_weight")}
    )


def one_draw(corpus, detector, sample, pool, seed):
    """The change against the input, with and without the fallback: out of fold, and on all other calls."""
    fit = fitting.fit(sample, features=FEATURES, inputs=[detector], split_by=[], seed=seed)
    if not pool:
        pool["rows"], pool["examples"], _ = PauseReader(fit.detector.config).gather(corpus)
    rows, examples, models = pool["rows"], pool["examples"], fit.detector.models
    fold = rows["call_id"].map(fit.folds.set_index("call_id")["fold"]).fillna(WHOLE).to_numpy()
    own, new = rows["pause_id"].isin(sample.pauses["pause_id"]).to_numpy(), fold == WHOLE
    given, end = np.nan_to_num(examples.features.numbers[:, -1:], neginf=0), examples.positive
    for method, change in {"with": lambda model: model, "without": without_fallback}.items():
        scores = np.zeros(examples.running.shape)
        for number, model in models.items():
            part = fold == number
            scores[part] = change(model).probabilities(examples.features[part], examples.times)
        gain = {
            name: roc_auc_score(end[part], scores[part, 0]) - roc_auc_score(end[part], given[part, 0])
            for name, part in {"own": own, "new": new}.items()
        }
        ratio = wait(rows[new], scores[new], examples.times) / wait(rows[new], given[new], examples.times[:1])
        yield {"fallback": method, **gain, "wait": ratio, "moved": models[WHOLE].learnt_weight > 0}


def measure(title, corpus, scores, sizes):
    """``sizes`` has a number of calls, the most pauses to keep of each, and how many such samples to draw."""
    corpus = dataclasses.replace(corpus, pauses=corpus.pauses[corpus.pauses["label"] != "ambiguous"])
    detector, pool = stored_detector(corpus, scores), {}
    for calls, each, draws in sizes:
        rows = []
        for seed in range(draws):
            sample = corpus.select(corpus.calls["call_id"].sample(calls, random_state=seed))
            kept = sample.pauses.sample(frac=1, random_state=seed).groupby("call_id").head(each)
            sample = dataclasses.replace(sample, pauses=kept.sort_index())
            if kept["label"].value_counts().min() >= 20:
                rows += one_draw(corpus, detector, sample, pool, seed)
        table = pd.DataFrame(rows)
        print(
            f"{title}: {calls} calls, about {len(kept)} pauses, {len(table) // 2} draws with 20 of each label"
        )
        for method, own in table.groupby("fallback"):
            moved = f"; left the input in {own['moved'].sum()}" if method == "with" else ""
            print(
                f"  {method} the fallback: AUC {own['own'].mean():+.3f} out of fold, "
                f"{own['new'].mean():+.3f} on new calls (worst {own['new'].min():+.3f}); "
                f"wait x{own['wait'].mean():.3f} (worst x{own['wait'].max():.3f}){moved}",
                flush=True,
            )


def main():
    smart_turn = pd.read_csv(ROOT / "tests" / "notebooks" / "smart-turn.csv")
    measure("Demo (synthetic), Smart Turn", tl.load("demo"), smart_turn, [(10, 99, 20), (30, 99, 20)])
    path = SHARED / "data" / "switchboard-ms98"
    if not path.exists():
        print(f"Skipped: there is no {path}.")
        return
    corpus = tl.load(path, limit=150)
    kept = corpus.pauses.sample(frac=1, random_state=0).groupby("call_id").head(20)
    corpus = dataclasses.replace(corpus, pauses=kept.sort_index())
    for separation, auc in ((1.22, 0.81), (0.55, 0.66)):
        scores = simulated_scores(corpus.pauses, separation)
        measure(
            f"Switchboard, simulated input of AUC {auc}",
            corpus,
            scores,
            [(30, 4, 40), (60, 6, 8), (60, 20, 8)],
        )


if __name__ == "__main__":
    main()
