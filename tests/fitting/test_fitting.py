import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from turnlab import analysis, fitting
from turnlab.audio import prosody
from turnlab.corpus.labelling import label_calls
from turnlab.detectors import audit, declare, score_all, trace
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.scoring import questions
from turnlab.detectors.trainer.fingerprints import UNSURE, WHOLE, FoldIndex
from turnlab.fitting.fallback import CalibratedInput
from turnlab.runtimes import Neutral, Replayer

WORDS = ["timing", "words"]


def talk(calls=18, seed=0, closing="thanks"):
    """Holds follow "and", and ends follow ``closing``. With None, nothing tells them apart."""
    random, rows, table = np.random.default_rng(seed), [], []
    for number in range(calls):
        call, now = f"call-{seed}-{number}", random.uniform(0.1, 0.9)

        def say(speaker, words, silence, call=call):
            nonlocal now
            for word in words:
                rows.append((call, speaker, now, now := round(now + random.uniform(0.2, 0.4), 3), word))
            now = round(now + silence, 3)

        for _ in range(5):
            say("agent", ["how", "can", "we", "help"], 0.4)
            while random.random() < 0.5:
                say(
                    "caller",
                    ["we", "need", f"thing{random.integers(9)}", "and"],
                    0.2 + random.lognormal(-1, 0.7),
                )
            say(
                "caller",
                ["we", "need", f"thing{random.integers(9)}", closing or "and"],
                random.uniform(0.3, 1),
            )
        say("agent", ["good", "bye", "now"], 0.1)
        table.append({"call_id": call, "group": call, "duration": now, "label_source": "rule"})
    words = pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end", "text"])
    table = pd.DataFrame(table)
    return tl.Corpus(calls=table, words=words, **label_calls(table, words, agent="human"))


def auc(corpus, scores):
    return analysis.discrimination(corpus.pauses, scores)["auc"].item()


def first(corpus, count):
    return corpus.select(corpus.calls["call_id"][:count])


def assert_same_scores(given, expected, tolerance=1e-6):
    expected = expected[expected["pause_id"].isin(given["pause_id"])]
    assert len(given) > 20
    pd.testing.assert_frame_equal(given, expected.reset_index(drop=True), atol=tolerance, check_dtype=False)


@pytest.fixture(scope="module")
def calls():
    return talk()


@pytest.fixture(scope="module")
def linear(calls):
    return fitting.fit(calls, folds=3)


@pytest.fixture(scope="module")
def recurrent(calls):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("turnlab.fitting.recurrent._MOST_EPOCHS", 12)
        return fitting.fit(calls, "recurrent", folds=2)


@pytest.fixture(scope="module")
def voiced(demo):
    """A few calls without their words, so that only the audio is there to go by."""
    corpus = dataclasses.replace(first(demo, 10), words=demo.words[:0])
    return corpus, fitting.fit(corpus, folds=2)


@pytest.fixture(scope="module")
def barge_in(demo):
    interrupted = demo.overlaps.loc[demo.overlaps["label"] == "interruption", "call_id"].unique()
    corpus = demo.select(interrupted[:24])
    return corpus, fitting.fit(corpus, "barge-in", folds=2, split_by=[])


@pytest.mark.parametrize("kind", ["linear", "recurrent"])
def test_a_saved_model_tells_ends_from_holds_on_new_calls(kind, request, tmp_path):
    request.getfixturevalue(kind).save(tmp_path / "model")
    new = talk(calls=3, seed=1)
    scores = score_all(new, [tmp_path / "model"], at=0.2)[f"fitted-{kind}"]
    assert auc(new, scores) > 0.95
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["detector.json"]
    assert not any(b"thanks" in path.read_bytes() for path in (tmp_path / "model").iterdir())


@pytest.mark.parametrize("kind", ["linear", "recurrent"])
def test_a_saved_model_scores_its_training_calls_out_of_fold(kind, calls, request, tmp_path):
    fit = request.getfixturevalue(kind)
    fit.save(tmp_path)
    part = first(calls, 3)
    assert_same_scores(tl.score(part, tmp_path), fit.scores)
    # Under other ids too, since it goes by what it hears.
    tables = {name: getattr(part, name) for name in ("calls", "words", "turns", "pauses")}
    renamed = tl.Corpus(**{name: t.assign(call_id="new " + t["call_id"]) for name, t in tables.items()})
    assert_same_scores(tl.score(renamed, fit.detector), fit.scores)


def test_training_calls_without_words_are_recognised_too(voiced):
    corpus, fit = voiced
    assert fit.detector.config.features == ("prosody",)
    # A compressed file decodes a little differently from another starting point.
    assert_same_scores(tl.score(first(corpus, 2), fit.detector), fit.scores, tolerance=1e-4)


def test_a_mark_that_two_folds_share_gives_no_score():
    index = FoldIndex.of([(5, 0), (5, 1), (5, 0), (7, 2), (7, 2)])
    assert [index.fold(marks) for marks in ([7], [5], [5, 7], [9], [])] == [2, UNSURE, 2, WHOLE, WHOLE]


def test_a_folds_labels_have_no_effect_on_its_own_scores(calls, linear):
    own = calls.pauses["call_id"].isin(linear.folds.query("fold == 0")["call_id"])
    flipped = calls.pauses["label"].mask(own, calls.pauses["label"].map({"hold": "end", "end": "hold"}))
    again = fitting.fit(dataclasses.replace(calls, pauses=calls.pauses.assign(label=flipped)), folds=3)
    both = linear.scores.merge(again.scores, on=["pause_id", "time"])
    inside = both["pause_id"].isin(calls.pauses["pause_id"][own])
    moved = (both["score_x"] - both["score_y"]).abs()
    assert moved[inside].max() == 0
    assert moved[~inside].max() > 0.1


def test_scores_are_calibrated_chance_when_nothing_tells():
    """The pause's length and the agent's reply would tell, so this also shows that neither is seen."""
    corpus = talk(calls=50, closing=None)
    scores = fitting.fit(corpus, folds=3).scores.merge(corpus.pauses)
    assert auc(corpus, scores) < 0.58
    for time in (0.2, 0.8, 1.2):
        running = scores[scores["time"] == time]
        assert running["score"].mean() == pytest.approx((running["label"] == "end").mean(), abs=0.05)


def test_calls_that_share_a_speaker_or_a_script_share_a_fold():
    corpus = talk(calls=24, closing=None)
    # Each script has a word of its own for holds and another for ends: there is nothing general to learn.
    script = pd.Series(np.arange(24) // 3, corpus.calls["call_id"])
    label = corpus.words.merge(
        corpus.pauses, "left", left_on=["call_id", "end"], right_on=["call_id", "start"]
    )
    coded = label["label"] + corpus.words["call_id"].map(script).astype(str)
    words = corpus.words.assign(text=coded.fillna(corpus.words["text"]))
    corpus = dataclasses.replace(corpus, calls=corpus.calls.assign(script=script.to_numpy()), words=words)
    apart, mixed = (fitting.fit(corpus, features="words", folds=4, split_by=by) for by in (None, []))
    assert (apart.folds.groupby(apart.folds["call_id"].map(script))["fold"].nunique() == 1).all()
    assert auc(corpus, apart.scores) < 0.6 < 0.9 < auc(corpus, mixed.scores)


@pytest.mark.parametrize("kind", ["linear", "recurrent"])
def test_the_agents_next_move_changes_no_score(kind, request):
    new, model = talk(calls=1, seed=2), request.getfixturevalue(kind).detector
    pause, call = new.pauses.iloc[3], new.calls.iloc[0].to_dict()
    moment = Moment(pause["start"] + 0.9, 0.0, 0.0, pause["start"])
    before = new.words[new.words["end"] <= pause["start"]]
    starts = pause["start"] + np.array([-0.4, 0.1])
    reply = pd.DataFrame({"speaker": "agent", "start": starts, "end": starts + 0.2, "text": "right"})
    alone, answered = (
        model.query(Listener(call, words, model.facts, 0.2).hear(moment))
        for words in (before, pd.concat([before, reply]))
    )
    assert alone == answered


def test_a_runtimes_query_after_more_speech_is_not_taken_for_a_long_pause(linear):
    new, model = talk(calls=1, seed=2), linear.detector
    earlier, hold = (
        new.pauses.iloc[row] for row in new.pauses.query("label == 'hold'").index[-1] - np.r_[1, 0]
    )
    listener = Listener(new.calls.iloc[0].to_dict(), new.words, model.facts, 0.2)
    stale, right = (
        model.query(listener.hear(Moment(hold.start + 0.2, 0, 0, p.start))) for p in (earlier, hold)
    )
    assert stale == right < 0.5


def test_every_kind_passes_the_causality_audit(calls, linear, recurrent, voiced, barge_in):
    for corpus, fit in ((calls, linear), (calls, recurrent), voiced, barge_in):
        verdicts = audit(corpus, fit.detector, cuts=2)
        assert set(verdicts["verdict"]) == {"causal"}


def test_another_detectors_score_is_an_input(tmp_path):
    @declare(channels="none", version="1")
    def polite(heard):
        assert heard.time - heard.pause_start < 0.21
        return float(heard.words["text"].iloc[-1] == "thanks")

    corpus = talk(calls=8)
    fit = fitting.fit(corpus, features=[], inputs=[polite], folds=2)
    assert auc(corpus, fit.scores) > 0.99
    fit.save(tmp_path)
    assert_same_scores(tl.score(first(corpus, 2), fitting.load(tmp_path, inputs=[polite])), fit.scores)
    with pytest.raises(tl.TurnlabError, match=r"'polite'.*inputs="):
        fitting.load(tmp_path)
    with pytest.raises(tl.TurnlabError, match=r"polite '1'.*'2'"):
        fitting.load(tmp_path, inputs=[declare(version="2")(polite)])


def noisy_oracle(*corpora, asked=None, version=None):
    """A detector with an AUC near 0.8 on these corpora, which notes each question in ``asked``."""
    pauses = pd.concat([corpus.pauses for corpus in corpora])
    log_odds = 1.2 * (pauses["label"] == "end") + np.random.default_rng(0).normal(size=len(pauses))
    known = dict(zip(pauses["start"], 1 / (1 + np.exp(-3 * log_odds)), strict=True))

    @declare(channels="none", version=version)
    def oracle(heard):
        if asked is not None:
            asked.append(heard.pause_start)
        return known[heard.pause_start]

    return oracle


def test_with_nothing_to_learn_a_model_ranks_pauses_as_its_input_does():
    corpus, new = talk(calls=8, closing=None), talk(calls=3, seed=1, closing=None)
    oracle = noisy_oracle(corpus, new)
    fit = fitting.fit(corpus, inputs=oracle, folds=3)
    assert fit.detector.models[WHOLE].learnt_weight == 0
    for calls, scores in ((corpus, fit.scores), (new, tl.score(new, fit.detector))):
        both = scores.merge(tl.score(calls, oracle), on="pause_id")
        assert both["score_x"].round(12).rank().tolist() == both["score_y"].rank().tolist()


def test_a_model_leaves_its_input_when_the_calls_show_better(calls):
    oracle = noisy_oracle(calls)
    fit = fitting.fit(calls, inputs=oracle, folds=2)
    assert auc(calls, tl.score(calls, oracle)) < 0.9 < 0.99 < auc(calls, fit.scores)
    assert all(model.learnt_weight > 0 for model in fit.detector.models.values())


@pytest.mark.parametrize("scores", [[0, 0.2, 0.9, 1 - 1e-7, 1], [-40, -3, 0, 2, 900]])
def test_calibration_keeps_the_inputs_order_even_against_the_labels(scores):
    numbers = np.array([-np.inf, *scores])[:, None]
    calibrated = CalibratedInput.fit(numbers, 0, np.arange(6) < 3)
    assert (np.diff(CalibratedInput.from_array(calibrated.to_array()).log_odds(numbers)) > 0).all()


def test_an_input_is_asked_once_for_each_pause_across_scoring_and_fitting(tmp_path):
    corpus, new, asked = talk(calls=8, seed=3), talk(calls=2, seed=4), []
    oracle = noisy_oracle(corpus, new, asked=asked, version=str(tmp_path))
    count = len(tl.score(corpus, oracle)) + len(tl.score(new, oracle))
    assert len(asked) == count
    tl.score(new, fitting.fit(corpus, inputs=oracle, folds=2).detector)
    assert len(asked) == count


@pytest.mark.parametrize("lag", [0.0, 0.2, 0.7])
def test_scoring_a_call_at_once_agrees_with_one_query_at_a_time(linear, lag):
    new, model = talk(calls=2, seed=5), linear.detector
    # Words of both parties that arrive during pauses, which make a later query read the pause again.
    extra = new.pauses.query("duration > 0.6")[["call_id", "start"]].eval("start = start + 0.3")
    extra = extra.assign(
        end=extra["start"] + 0.1, text="um", speaker=np.resize(["caller", "agent"], len(extra))
    )
    new = dataclasses.replace(new, words=pd.concat([new.words, extra], ignore_index=True))
    expected = [
        model.query(Listener(asked.call, asked.words, model.facts, lag).hear(moment))
        for asked in questions(new, model, [0.1, 0.2, 0.5, 0.9, 1.5])
        for moment in asked.moments
    ]
    scores = tl.score(new, model, at=[0.1, 0.2, 0.5, 0.9, 1.5], transcript_lag=lag)
    np.testing.assert_allclose(scores["score"], expected, atol=1e-12)


def test_a_training_call_keeps_its_fold_at_moments_that_no_label_has(voiced):
    corpus, fit = voiced
    asked = questions(corpus, fit.detector, 0.2)[0]
    heard = Listener(asked.call, asked.words, fit.detector.facts, 0.2).hear(asked.moments[0])
    own, live = (
        fit.detector.for_call(asked.call),
        dataclasses.replace(heard, turn_start=heard.turn_start + 0.01),
    )
    assert own.query(live) == fit.detector.query(heard) != fit.detector.query(live)
    assert own.facts.version != fit.detector.facts.version
    renamed = {"call_id": "another", "duration": 1.0}
    assert fit.detector.for_call(renamed, heard).facts == own.facts
    assert fit.detector.for_call(renamed, live) is fit.detector


def test_an_audio_input_hears_the_same_in_training_and_in_use(voiced):
    @declare(sample_rate=8000, context=1.0)
    def loudness(heard):
        assert len(heard.caller) == pytest.approx(8000, abs=1)
        return float(np.log(np.square(heard.caller).mean()))

    corpus, _ = voiced
    fit = fitting.fit(corpus, features=[], inputs=loudness, folds=2)
    assert_same_scores(tl.score(first(corpus, 2), fit.detector), fit.scores, tolerance=0.01)


def test_the_barge_in_model_traces_its_training_calls_out_of_fold(barge_in, tmp_path):
    corpus, fit = barge_in
    fit.save(tmp_path)
    part = first(corpus, 3)
    expected = fit.scores.merge(part.overlaps).eval("time = time + start").round({"time": 3})
    both = expected.merge(trace(part, tmp_path).round({"time": 3}), on=["call_id", "time"])
    assert len(both) == len(expected) > 30
    np.testing.assert_allclose(both["value"], both["score"], atol=1e-6)


def test_adaptive_barge_in_stops_for_fewer_other_sounds(barge_in):
    corpus, fit = barge_in
    replayer = Replayer(first(corpus, 6), detector=None, interruption=fit.detector)
    by_sound, by_score = (
        replayer.replay(Neutral(interruption=mode)).barge_in.overlaps["verdict"].value_counts()
        for mode in ("vad", "adaptive")
    )
    assert by_score.get("false interruption", 0) < by_sound["false interruption"]
    assert by_score["yielded"] >= 0.75 * by_sound["yielded"]


def test_flagged_counts_each_overlap_once_by_its_first_crossing():
    overlaps = pd.DataFrame(
        {
            "overlap_id": list("abc"),
            "start": 0,
            "end": [2, 0.3, 0.6],
            "label": ["interruption", "echo", "echo"],
        }
    )
    scores = pd.DataFrame(
        {"overlap_id": list("aaab"), "time": [0.4, 0.8, 1.2, 0.1], "score": [0.2, 0.9, 0.9, 0.5]}
    )
    rows = fitting.flagged(overlaps, scores).to_numpy().tolist()
    assert rows == [["interruption", 1, 0, 1, 1, 1], ["echo", 2, 0, 0, 0, 1]]


def test_gains_are_paired_and_a_useless_detector_has_none(calls, linear):
    noise = calls.pauses[["pause_id"]].assign(
        time=0.2, score=np.random.default_rng(0).random(len(calls.pauses))
    )
    table = fitting.gains(calls.pauses, {"fitted": linear.scores, "noise": noise}, max_cutoff=0.1)
    fitted, useless = table.itertuples()
    assert (fitted.verdict, fitted.high < 0) == ("better", True)
    assert fitted.latency_mean < 0.3 < 0.8 < fitted.baseline_latency_mean
    assert useless.verdict != "better"


@pytest.mark.parametrize("rate", [8000, 22050])
def test_pitch_follows_a_glide_whatever_the_gain(rate):
    hertz = 200 * 2 ** (-np.arange(rate) / rate / 2)  # Six semitones down in a second.
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    voice = np.sin(phase) + 0.5 * np.sin(2 * phase)
    loud, quiet = (prosody.before_pause(gain * voice, rate) for gain in (0.5, 0.01))
    assert loud["pitch_slope_long"] == pytest.approx(-6, abs=0.7)
    assert quiet == pytest.approx(loud, abs=1e-3)
    assert "final_pitch" not in prosody.before_pause(np.zeros(rate), rate)


def test_words_that_run_into_the_pause_are_reported(calls):
    late = dataclasses.replace(calls, words=calls.words.assign(end=calls.words["end"] + 0.03))
    assert [one.code for one in fitting.fit(late, folds=2).findings] == ["words_end_late"]


def test_a_changed_folder_is_refused_and_a_model_is_never_overwritten(linear, tmp_path):
    linear.save(tmp_path / "good")
    with pytest.raises(tl.TurnlabError, match="never overwritten"):
        linear.save(tmp_path / "good")
    manifest = json.loads((tmp_path / "good" / "detector.json").read_text())
    for number, (name, content, message) in enumerate(
        [
            ("detector.json", json.dumps(manifest | {"arrays": {}}), "not as it was saved"),
            ("detector.json", json.dumps(manifest | {"model": {}}), "not as it was saved"),
            ("detector.json", json.dumps(manifest | {"format_version": 4}), "upgrade"),
        ]
    ):
        folder = shutil.copytree(tmp_path / "good", tmp_path / str(number))
        (folder / name).write_text(content)
        with pytest.raises(tl.TurnlabError, match=message):
            fitting.load(folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "liner"}, "'liner'.*'linear'"),
        ({"features": "prosody"}, "'prosody'.*audio.*'corpus'"),
        ({"features": []}, "words.*audio.*inputs"),
        ({"split_by": "speaker"}, "column.*'speaker'"),
        ({"split_by": "language"}, "these make 1"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 1000}, "folds.*1,000.*limit"),
        ({"inputs": "rms"}, "rms.*input"),
        ({"kind": "barge-in"}, r"\b20 .*interruptions.*'corpus'.* 0\b"),
    ],
)
def test_bad_requests_are_refused(calls, options, message):
    with pytest.raises(tl.TurnlabError, match=message):
        fitting.fit(calls, **options)


def test_words_and_timing_shorten_the_wait_on_unseen_switchboard_calls(shared):
    corpus = tl.load(shared / "data" / "switchboard-ms98", limit=40)
    scores = fitting.fit(corpus, folds=3).scores
    assert auc(corpus, scores) > 0.68
    (gain,) = fitting.gains(corpus.pauses, {"fitted": scores}, max_cutoff=0.1).itertuples()
    assert gain.difference < 0 and gain.latency_mean < gain.baseline_latency_mean
