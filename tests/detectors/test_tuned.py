"""The tuned detector. Most tests swap Whisper for a quick stand-in, which hears the same audio."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import turnlab as tl
from tests.support import replay_sound
from tests.support.tuned import random_model
from turnlab import Policy, fitting, tuning
from turnlab._base import files
from turnlab.analysis.menu_table import findings_of
from turnlab.detectors import available, cautions, defaults, learning_curve, resolve, score_all, tune
from turnlab.detectors.inputs import Moment
from turnlab.detectors.models import smart_turn
from turnlab.detectors.trainer import crossfit, head
from turnlab.detectors.trainer.voices import voices
from turnlab.detectors.tuned import encoder, training
from turnlab.live import hearing
from turnlab.runtimes import LiveKit, Pipecat, Replayer, export
from turnlab.runtimes.export.detector import CannotExport

RATE = 8000


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """Puts the level of each of the last twenty 25 ms in Whisper's place, and lists what it hears."""
    heard = []

    def encode(_, audio, rate):
        heard.append(audio)
        size = rate // 40
        pieces = np.pad(audio, (20 * size, 0))[-20 * size :].reshape(20, size)
        return np.log(pieces.std(axis=1) + 1e-6)

    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(encoder.Encoder, "encode", encode)
    monkeypatch.setattr(encoder.Encoder, "load", lambda _: None)
    return heard


def clips(folder, count=24, *, voices=None, fade=True, silence=0.6, quiet=0.001, then=0.0, seed=0):
    """Each clip has a hold at 0.5 s and an end at 1.5 s, whose ``silence`` has the level ``quiet``.

    After it comes a level of ``then``. A voice is noise of one colour, and by default each clip has its own.
    """
    folder.mkdir()
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        last = np.linspace(0.2, 0.01, RATE // 2) if fade else np.full(RATE // 2, 0.2)
        after = np.full(round(silence * RATE), np.resize(quiet, count)[number])
        level = [np.full(RATE // 2, 0.2), np.full(RATE // 2, 0.001), last, after]
        level = np.concatenate([*level, np.full(RATE // 2 if then else 0, then)])
        colour = np.random.default_rng(number % (voices or count)).normal(size=24)
        noise = np.random.default_rng(rng.integers(2**32)).normal(size=len(level))
        name = f"caller-{number:03}.wav"
        sound = level * signal.lfilter(colour / np.linalg.norm(colour), 1, noise)
        soundfile.write(folder / name, sound, RATE)
        rows += [(name, 0.5, 1.0, "hold"), (name, 1.5, 1.5 + silence, "end")]
    pd.DataFrame(rows, columns=["file", "start", "end", "label"]).to_csv(folder / "labels.csv", index=False)
    corpus = tl.load(folder)  # It takes clips that are so alike for one caller's.
    own = {name: getattr(corpus, name).eval("group = call_id") for name in ("calls", "turns", "pauses")}
    return dataclasses.replace(corpus, **own)


def auc(corpus, scores):
    both = scores.merge(corpus.pauses, on="pause_id")
    return roc_auc_score(both["label"] == "end", both["score"])


def test_the_graph_is_the_pinned_one():
    """``perf/tuned.py`` checks that one against Whisper itself."""
    assert files.hash_file(encoder.graph_file(None)) == encoder.GRAPH_SHA256[4]


def test_a_callers_labels_have_no_part_in_their_scores_and_relabelling_encodes_nothing(encoded, tmp_path):
    corpus = clips(tmp_path / "clips")
    before = tl.score(corpus, "tuned")
    assert auc(corpus, before) > 0.95 and len(encoded) == len(corpus.pauses)
    own, pauses = corpus.pauses["call_id"] == "caller-003", corpus.pauses
    swapped = pauses["label"].mask(own, pauses["label"].map({"hold": "end", "end": "hold"}))
    after = tl.score(dataclasses.replace(corpus, pauses=pauses.assign(label=swapped)), "tuned")
    assert after["score"][own].tolist() == before["score"][own].tolist()
    assert not after["score"].equals(before["score"]) and len(encoded) == len(corpus.pauses)


def test_heads_are_fitted_once_for_the_same_examples(encoded, tmp_path, monkeypatch):
    corpus = clips(tmp_path / "clips")
    first = tl.score(corpus, "tuned")
    monkeypatch.delattr("turnlab.detectors.tuned.training.head_without")
    assert tl.score(corpus, "tuned").equals(first)


def test_the_reply_is_never_heard(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", then=0.3)
    early = (corpus.pauses["label"] == "end") & (corpus.pauses["call_id"] < "caller-008")
    for call in corpus.pauses["call_id"][early]:  # The reply's echo comes 0.1 s into these ends.
        audio = soundfile.read(path := tmp_path / "clips" / f"{call}.wav")[0]
        audio[round(1.6 * RATE) :] = 0.9
        soundfile.write(path, audio, RATE)
    pauses = corpus.pauses.assign(duration=corpus.pauses["duration"].mask(early, 0.1))
    corpus = dataclasses.replace(corpus, pauses=pauses)
    assert tune(corpus).training.items() >= {"callers": 24, "holds": 24, "ends": 16}.items()
    assert len(tl.score(corpus, "tuned", at=[0.2, 0.4, 1.0])) == 24 * 5
    calls = Replayer(corpus, detector="tuned", vad=None)
    assert len(calls.replay(LiveKit().with_policy(Policy(0.5, 0.3, 2))).outcomes) == 48
    assert max(np.abs(audio[-RATE // 10 :]).max() for audio in encoded) < 0.01


def test_clips_that_stop_dead_do_not_give_their_ends_away(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", 60, fade=False, silence=0.0)
    assert auc(corpus, tl.score(corpus, "tuned")) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("quiet", [0.0, 0.0002, [0.0, 0.001, 0.001, 0.001]], ids=["zeros", "faint", "some"])
def test_padded_clips_do_not_give_their_ends_away(encoded, tmp_path, quiet):
    corpus = clips(tmp_path / "clips", 60, fade=False, quiet=quiet)
    model = tune(corpus)
    assert model.tail == 0 and [one.code for one in model.findings] == ["silence_not_heard"]
    assert auc(corpus, tl.score(corpus, model)) == pytest.approx(0.5, abs=0.15)


def test_a_late_vad_lets_no_padding_through(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", quiet=0.0)
    pauses = training.LabelledPauses(corpus)
    asked = pauses.as_labelled()[0]
    late = dataclasses.replace(asked, moments=[Moment(1.8, pause_start=1.6)])
    assert pauses.without_reply(late, tail=0.0).moments[0].silent_from == 1.5


def test_labels_at_random_teach_nothing_and_every_head_has_one_scale():
    rng = np.random.default_rng(0)
    encodings, fold = rng.normal(size=(6000, 60)), np.arange(600) % 5
    known, new = encodings[:600], encodings[600:]

    def chances(labels):
        examples = crossfit.Examples(
            head.Encoded(known), labels[:600], np.full(600, np.inf), crossfit.ONE_TIME
        )
        *held_out, whole = (training.head_without(fold == k, examples, np.arange(600)) for k in range(6))
        own = np.array(held_out)[fold]
        return expit((own[:, :-1] * known).sum(axis=1) + own[:, -1]), expit(new @ whole[:-1] + whole[-1])

    labels = rng.random(6000) < 0.4
    assert roc_auc_score(labels[:600], chances(labels)[0]) == pytest.approx(0.5, abs=0.06)
    labels = rng.random(6000) < expit(encodings[:, :10].sum(axis=1) - 1)
    held_out, on_new = chances(labels)
    shares = [0.1, 0.3, 0.5, 0.7, 0.9]
    assert np.quantile(on_new, shares) == pytest.approx(np.quantile(held_out, shares), abs=0.07)
    for low in (0, 1 / 3, 2 / 3):
        band = (low <= on_new) & (on_new < low + 1 / 3)
        assert labels[600:][band].mean() == pytest.approx(on_new[band].mean(), abs=0.05)


def test_a_saved_model_scores_as_before_and_names_no_call(encoded, tmp_path):
    corpus, saved = clips(tmp_path / "clips"), tmp_path / "model"
    tune(corpus).save(saved)
    assert tl.score(corpus, saved)["score"].equals(tl.score(corpus, "tuned")["score"])
    new = clips(tmp_path / "new", 4, silence=0.7, seed=1)
    manifest = json.loads(text := (saved / "detector.json").read_text())
    first = np.append(
        encoder.Encoder().encode(soundfile.read(new.calls["caller_audio"][0])[0][:5600], RATE), 1
    )
    assert tl.score(new, saved)["score"][0] == pytest.approx(
        expit(hearing.Head(manifest).weights @ first), abs=1e-4
    )
    assert "caller-0" not in text and str(tmp_path) not in text
    manifest["model"]["tail"] = 0.1
    (saved / "detector.json").write_text(json.dumps(manifest))
    with pytest.raises(tl.TurnlabError, match=r"detector\.json.*edited"):
        resolve(saved)


def test_what_it_cannot_do_is_said(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", 6)
    with pytest.raises(tl.NotEnoughData, match="6 holds"):
        tl.score(corpus, "tuned")
    with pytest.raises(tl.TurnlabError, match=r"tuned.*no facts"):
        tl.score(corpus, {"detector": "tuned", "facts": {"context": 3}})
    with pytest.raises(CannotExport, match=r"no head.*tune\("):
        export(Pipecat(threshold=0.5), detector="tuned")
    with pytest.raises(tl.TurnlabError, match=r"no model\.safetensors"):
        encoder.graph_file(tmp_path)
    assert defaults.suited(corpus) == ["smart-turn"]


def test_voices_are_counted_in_whole_calls_and_in_short_clips(demo, tmp_path):
    calls = demo.select(demo.calls.groupby("voice")["call_id"].head(4))
    found = calls.calls.groupby("voice")["call_id"].agg(lambda own: set(voices(calls)[own]))
    assert sorted(map(list, found)) == [[1], [2], [3]]
    assert voices(clips(tmp_path / "clips", 40, voices=4)).nunique() == 4


def test_people_are_many_voices(shared):
    people = tl.load(shared / "data" / "phone-sentences", limit=100)
    assert 0.5 * people.calls["group"].nunique() < voices(people).nunique()


@pytest.mark.parametrize("count", [1, 4])
def test_few_voices_are_not_tuned_to_unless_asked_and_then_with_a_caution(encoded, tmp_path, count):
    corpus = clips(tmp_path / "clips", 40, voices=count)
    names, left_out = available(corpus, "auto")
    assert names == ["smart-turn"]
    assert (left_out["tuned"].code, left_out["tuned"].values["voices"]) == ("too_few_voices", count)
    (caution,) = tune(corpus).findings
    assert (caution.code, caution.level) == ("learnt_few_voices", "caution")
    assert caution.values == {"detector": "tuned", "voices": count, "held_out": count > 1}
    assert cautions(corpus, ["phrase", "tuned"]) == [caution]


def test_the_default_run_does_not_try_a_model_whose_holds_are_all_one_callers(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", 48)
    tables = {name: getattr(corpus, name) for name in ("calls", "turns", "pauses")}
    tables = {name: one.assign(group=one["call_id"].clip(lower="caller-024")) for name, one in tables.items()}
    assert defaults.suited(dataclasses.replace(corpus, **tables)) == ["smart-turn", "tuned"]
    tables["pauses"] = tables["pauses"].query("label == 'end' or group == 'caller-024'")
    assert defaults.suited(dataclasses.replace(corpus, **tables)) == ["smart-turn"]


def test_a_voice_stays_within_one_fold(encoded, tmp_path):
    corpus = clips(tmp_path / "clips", 48, voices=12)
    fold_of = training.TrainingSet(corpus, encoder.Encoder()).fold_of
    fitted = fitting.fit(corpus, features="prosody").folds.set_index("call_id")["fold"].sort_index()
    for fold in (fold_of, fitted):
        assert fold.nunique() >= 5 and (fold.groupby(np.arange(48) % 12).nunique() == 1).all()


def test_the_encoder_is_a_feature_beside_others(encoded, tmp_path):
    corpus = clips(tmp_path / "clips")
    for number, features in enumerate([["encoder"], ["prosody", "encoder"]]):
        fit = fitting.fit(corpus, features=features, folds=2)
        fit.save(folder := tmp_path / str(number))
        scores = tl.score(corpus, folder)
        assert scores["score"].to_numpy() == pytest.approx(fit.scores["score"], abs=1e-4)
        assert auc(corpus, scores.query("time == 0.2")) > 0.95


def test_the_learning_curve_is_measured_on_other_callers(encoded, tmp_path):
    curve = learning_curve(clips(tmp_path / "fading", 40))
    assert curve["callers"].is_monotonic_increasing and curve["callers"].iloc[-1] == 36
    assert (curve[["holds", "ends"]] == 40).all(axis=None) and curve["auc_low"].iloc[-1] > 0.9
    nothing = learning_curve(clips(tmp_path / "flat", 40, fade=False)).iloc[-1]
    assert nothing["auc_low"] < 0.5 < nothing["auc_high"]


def test_a_run_goes_on_without_default_weights_and_stops_without_named_ones(encoded, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError

    corpus = clips(tmp_path / "clips")
    assert defaults.suited(corpus) == ["smart-turn", "tuned"]
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setattr(smart_turn.importlib.metadata, "distributions", lambda **_: [])
    monkeypatch.setattr(smart_turn, "_session", lambda *_: smart_turn.pinned_weights())
    monkeypatch.setattr(encoder.Encoder, "load", encoder.Encoder.file)
    monkeypatch.delenv("TURNLAB_WEIGHTS", raising=False)
    few_settings = {"vad": None, "vary": {"user_speech_timeout": [0.5]}}
    for runtime in (None, "pipecat"):
        sweep = tuning.sweep(corpus, runtime, **few_settings if runtime else {})
        missing = [
            one.values["left_out"] for one in findings_of(sweep.menu()) if one.code == "weights_missing"
        ]
        assert list(sweep.scores) == ["silence"] and missing == ["smart-turn", "tuned"]
    with pytest.warns(UserWarning, match="detector (smart-turn|tuned) .*not tried"):
        assert list(score_all(corpus)) == ["silence"]
    for named in ({"detectors": "tuned"}, {"today": {"threshold": 0.5, "delay": 0.3, "timeout": 2}}):
        with pytest.raises(tl.TurnlabError, match=r"fetched.*Hugging Face.*OSError"):
            tuning.sweep(corpus, **named)


def test_an_exported_file_is_measured_again_by_the_heads_that_never_heard_its_callers(
    encoded, demo, tmp_path, monkeypatch
):
    (graph := tmp_path / "graph").write_bytes(b"in the encoder's place")
    monkeypatch.setattr(encoder.Encoder, "file", lambda _: graph)
    few = demo.select(demo.calls["call_id"][:8])
    today = {"threshold": 0.5, "delay": 0.3, "timeout": 2, "detector": "tuned"}
    first = tuning.sweep(few, "pipecat", today, "none", fixed=True, vad=None)
    menu = first.menu()
    assert "learnt_few_voices" in [one.code for one in first.today.findings]
    asked = np.isfinite(first.scores["tuned"]["score"]).sum()
    assert len(encoded) < 1.3 * asked  # Not twice for a pause. A few queries belong to none.
    path = export(first.advice(menu, "today")).save(tmp_path)
    again = tuning.sweep(few, today=path, fixed=True, vad=None)
    assert again.scores["tuned"].equals(first.scores["tuned"])
    assert again.menu().cutoffs.item() == menu.cutoffs.item() > 0
    assert export(path).weights["detector.json"]() == (tmp_path / "detector.json").read_bytes()
    (tmp_path / "detector.json").unlink()
    with pytest.raises(tl.TurnlabError, match=r"detector\.json.*not beside"):
        tuning.sweep(few, today=path, fixed=True, vad=None)


def test_a_live_call_gets_the_replays_scores(demo, tmp_path):
    pytest.importorskip("livekit.agents")
    model = random_model(0.03)
    setting, folder = LiveKit().with_policy(Policy(0.5, 0.4, 1.2)), tmp_path / "run"
    found = replay_sound.compare(demo.select(["demo-003"]), setting, folder, detector=model, model_lag=0.05)
    assert found.within_a_window == found.live_commits == found.replayed_commits >= 2
    assert len(found.score_gaps) >= 3 and found.score_gaps.max() < 1e-3
