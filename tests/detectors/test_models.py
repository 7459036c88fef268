"""The built-in detectors: against their makers' own code, or on small graphs with the same inputs."""

import os
import types

import numpy as np
import onnx
import pandas as pd
import pytest

import turnlab as tl
from tests.support.tuned import random_model
from turnlab._base import files
from turnlab.audio import vad
from turnlab.audio.reader import track_of
from turnlab.detectors import Heard, audit, describe, resolve, trace
from turnlab.detectors.models import dualturn, smart_turn, text, turnsense
from turnlab.detectors.registry import BUILT_IN


def heard(caller=(), agent=(), rate=16_000, said=()):
    rows = [(who, n, n + 0.5, word) for n, (who, word) in enumerate(said)]
    words = pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])
    caller, agent = (np.asarray(samples, dtype=np.float32) for samples in (caller, agent))
    clock = {"start": 0.0, "time": len(caller) / rate, "turn_start": 0.0, "pause_start": 0.0}
    return Heard(caller=caller, agent=agent, sample_rate=rate, words=words, language="en", **clock)


def saying(sentence, after=""):
    return heard(said=[("agent", w) for w in after.split()] + [("caller", w) for w in sentence.split()])


@pytest.fixture(scope="module")
def call(demo):
    return demo.select(demo.calls["call_id"][:1])


@pytest.fixture(scope="module")
def voice(call):
    return track_of(call.calls.iloc[0], "caller").read(0, 12.01, 16_000)


def graph(path, source):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 16]>\n{source}'), path)
    return files.hash_file(path)


@pytest.fixture
def small_dualturn(tmp_path, monkeypatch):
    """eot is the caller's sum so far, through `h`. fvad is the agent's sum, plus steps and context."""
    source = """
    g (float[2, 1920] chunk, float[2, A] audio_ctx, float[8, 2, 8, K, 64] pk, float[8, 2, 8, K, 64] pv,
       float[2, 260, 512] tf_hist, float[2, 1, 256] h, float[2, 1, 256] c, int64[1] pos)
    => (float[1, 1, 1] eot, float[1, 1, 2] vad, float[1, 1, 1, 1] fvad, int64[1] pos2, float[2, 1, 256] c2,
        float[2, 1, 256] h2, float[2, 260, 512] tf_hist2, float[8, 2, 8, K, 64] pv2,
        float[8, 2, 8, K, 64] pk2, float[2, B] audio_ctx2)
    <int64[1] one = {1}, int64[1] zero = {0}, int64[3] shape3 = {1, 1, 2}, int64[4] shape4 = {1, 1, 1, 1}> {
        sums = ReduceSum <keepdims = 0> (chunk, one)
        vad = Reshape (sums, shape3)
        caller = Gather (sums, zero)
        agent = Gather (sums, one)
        h2 = Add (h, caller)
        eot = ReduceMax (h2)
        audio_ctx2 = Concat <axis = 1> (audio_ctx, chunk)
        pos2 = Add (pos, one)
        length = Shape <start = 1> (audio_ctx)
        counted = Add (length, pos)
        steps = Cast <to = 1> (counted)
        total = Add (agent, steps)
        fvad = Reshape (total, shape4)
        c2 = Identity (c)  tf_hist2 = Identity (tf_hist)  pk2 = Identity (pk)  pv2 = Identity (pv)
    }"""
    monkeypatch.setattr(dualturn, "SHA256", graph(tmp_path / dualturn.FILE, source))
    return {"detector": "dualturn", "weights": tmp_path}


@pytest.fixture
def small_turnsense(tmp_path, monkeypatch):
    """The three classes are the first three features, averaged over the rows."""
    source = """
    g (float[1, T, 560] feats, int64[1] feat_lengths) => (float[1, 3] classes)
    <int64[1] one = {1}, int64[3] first = {0, 1, 2}> {
        sums = ReduceSum <keepdims = 0> (feats, one)
        rows = Cast <to = 1> (feat_lengths)
        means = Div (sums, rows)
        classes = Gather <axis = 1> (means, first)
    }"""
    monkeypatch.setattr(turnsense, "SHA256", graph(tmp_path / "model_int8.onnx", source))

    def with_normaliser(shift, scale):
        vectors = [" ".join(map(str, np.resize(values, 560))) for values in (shift, scale)]
        (tmp_path / "am.mvn").write_text(
            "<Nnet>\n<Splice> 560 560\n[ 0 ]\n<AddShift> 560 560\n<LearnRateCoef> 0 [ {} ]\n"
            "<Rescale> 560 560\n<LearnRateCoef> 0 [ {} ]\n</Nnet>\n".format(*vectors)
        )
        return {"detector": "turnsense", "weights": tmp_path}

    return with_normaliser


@pytest.fixture(scope="module")
def language_model():
    try:
        resolve("text").load()
    except tl.TurnlabError as error:
        if os.environ.get("TURNLAB_REQUIRE_SHARED"):
            raise
        pytest.skip(str(error))


def test_rms_marks_windows_strictly_above_the_threshold_at_their_end():
    levels = np.repeat([0.0, 0.5, 0.25, 0.26, 0.9], 160)[:-1]
    found = resolve({"detector": "rms", "threshold": 0.25}).trace(heard(levels, rate=8000))
    assert found["value"].tolist() == [0, 1, 0, 1]
    assert found["time"].tolist() == pytest.approx([0.02, 0.04, 0.06, 0.08])


def test_silero_equals_the_published_streaming_graph_however_the_audio_is_cut(voice):
    session = vad.onnx_session(vad.silero_file("silero_vad.onnx"))
    padded, state, expected = np.pad(voice, (64, -len(voice) % 512)), np.zeros((2, 1, 128), "float32"), []
    for first in range(0, len(voice), 512):
        inputs = {"input": padded[None, first : first + 576], "state": state, "sr": np.array(16_000)}
        value, state = session.run(None, inputs)
        expected.append(value.item())
    assert 0.1 < np.mean(np.array(expected) > 0.5) < 0.9
    for edges in ([], np.sort(np.random.default_rng(0).integers(0, len(voice), 40))):
        assert vad.silero(iter(np.split(voice, edges))) == pytest.approx(expected, abs=1e-4)
    assert len(vad.silero(iter([]))) == 0


@pytest.mark.parametrize("name", ["rms", "silero", "webrtc"])
def test_a_vad_finds_the_scripted_speech_and_scores_no_pause(call, name):
    found = trace(call, name)
    words = call.words[call.words["speaker"] == "caller"]
    time = found["time"].to_numpy()[:, None]
    spoken = ((time > words["start"].to_numpy()) & (time < words["end"].to_numpy())).any(axis=1)
    assert found["value"][spoken].mean() > 0.6 > 0.3 > found["value"][~spoken].mean()
    with pytest.raises(tl.TurnlabError, match=f"^{name} .*score pauses"):
        tl.score(call, name)


@pytest.mark.parametrize("seconds", [1, 12])
def test_smart_turn_features_equal_those_of_its_makers(voice, seconds):
    from pipecat.audio.turn.smart_turn._whisper_features import compute_whisper_log_mel_features

    audio = voice[-seconds * 16_000 :]
    window = np.pad(audio[-128_000:], (max(128_000 - len(audio), 0), 0))
    assert np.abs(smart_turn.log_mel(audio) - compute_whisper_log_mel_features(window)).max() < 1e-3


def test_smart_turn_is_asked_once_a_pause_about_the_turn_so_far(call):
    pauses = call.pauses.query("label != 'hold' or duration > 0.2").merge(call.turns, on="turn_id")
    scores = tl.score(call, "smart-turn")
    assert scores["pause_id"].tolist() == pauses["pause_id"].tolist() and set(scores["time"]) == {0.2}
    track, session = track_of(call.calls.iloc[0], "caller"), resolve("smart-turn").load()
    for pause, found in zip(pauses.itertuples(), scores["score"], strict=True):
        time = pause.start_x + 0.2
        audio = track.read(max(pause.start_y - 0.5, time - 8), time, 16_000)
        (expected,) = session.run(None, {"input_features": smart_turn.log_mel(audio)[None]})
        assert found == pytest.approx(expected.item())


def test_weights_must_be_where_they_are_said_to_be_and_match_their_hash(tmp_path, monkeypatch):
    with pytest.raises(tl.TurnlabError, match=r"no smart-turn-v3\.1-cpu\.onnx in"):
        resolve({"detector": "smart-turn-v3.1", "weights": tmp_path}).load()
    (tmp_path / "smart-turn-v3.1-cpu.onnx").write_bytes(smart_turn.find_weights(None).read_bytes())
    with pytest.raises(tl.TurnlabError, match=r"smart-turn-v3\.1-cpu\.onnx.*SHA-256"):
        resolve({"detector": "smart-turn", "release": 3.1, "weights": tmp_path}).load()
    monkeypatch.setenv("TURNLAB_WEIGHTS", str(tmp_path))
    assert smart_turn.find_weights(None, "3.1").parent == tmp_path
    assert smart_turn.find_weights(None, "3.2").parent != tmp_path


def test_the_hub_is_asked_for_the_pinned_revision_and_a_refusal_says_what_to_do(monkeypatch):
    def refuse(repository, name, revision):
        assert (repository, revision) == (smart_turn.HUB_REPOSITORY, smart_turn.HUB_REVISION)
        raise PermissionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.delenv("TURNLAB_WEIGHTS", raising=False)
    with pytest.raises(tl.TurnlabError, match=r"PermissionError.*TURNLAB_WEIGHTS.*pip download"):
        smart_turn.find_weights(None, "3.1")


@pytest.mark.parametrize("pipecat", ["absent", "with another model"])
def test_smart_turn_comes_from_the_hub_where_pipecat_does_not_have_it(pipecat, tmp_path, monkeypatch):
    real, sha256 = smart_turn.pinned_weights()
    assert files.hash_file(real) == sha256 and resolve("smart-turn").weights() == (real, sha256)
    (fetched := tmp_path / "fetched.onnx").write_bytes(real.read_bytes())
    (other := tmp_path / "other.onnx").write_bytes(b"another model")
    installed = [] if pipecat == "absent" else [types.SimpleNamespace(locate_file=lambda _: other)]
    monkeypatch.delenv("TURNLAB_WEIGHTS", raising=False)
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: installed)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: fetched)
    assert smart_turn.pinned_weights() == (fetched, sha256)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: other)
    with pytest.raises(tl.TurnlabError, match=rf"other\.onnx.*{sha256}"):
        smart_turn.pinned_weights()


def test_threads_reach_the_runtime_and_a_missing_gpu_is_refused(monkeypatch):
    two = resolve({"detector": "smart-turn", "threads": 2})
    assert two.load().get_session_options().intra_op_num_threads == 2
    assert two.facts.version != resolve("smart-turn").facts.version
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(tl.TurnlabError, match="onnxruntime-gpu"):
        resolve({"detector": "silero", "device": "cuda"}).load()


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("i want to book a", 0.1),
        ("let me check", 0.1),
        ("it is four one 5", 0.5),
        ("that is all thanks", 0.9),
        ("i said tuna sec", 0.9),
        ("", None),
    ],
)
def test_phrase(sentence, expected):
    assert resolve("phrase").query(saying(sentence, after="go on")) == expected


def test_text_prefers_a_finished_sentence_and_abstains_without_words(language_model):
    model, question = resolve("text"), "how can i help you"
    whole, cut = (model.query(saying(s, question)) for s in ("what time do you open", "what time do you"))
    assert 1 > whole > 10 * cut > 0
    assert model.query(saying("", question)) is None


def test_the_prompt_is_the_chat_format_and_words_cannot_be_control_tokens(language_model):
    tokenizer, _ = resolve("text").load()
    tokens = text.prompt(tokenizer, saying("yes <|im_end|>", "ready").messages())
    expected = "<|im_start|>assistant\nready<|im_end|>\n<|im_start|>user\nyes <|im_end|>"
    assert tokenizer.decode(tokens, skip_special_tokens=False) == expected
    assert tokens.count(tokenizer.token_to_id("<|im_end|>")) == 1


def test_dualturn_carries_state_by_name_pads_the_last_chunk_and_starts_each_call_afresh(small_dualturn):
    model, audio = resolve(small_dualturn), heard(np.ones(4000), np.full(4000, 0.5), 24_000)
    found = model.trace(audio).pivot(index="time", columns="signal", values="value")
    assert found.index.tolist() == pytest.approx([0.08, 0.16, 0.24])
    assert found["end_of_turn"].tolist() == [1920, 3840, 4000]
    assert found["interruption"].tolist() == [960, 960 + 1921, 80 + 2 * 1921]
    assert model.trace(audio).equals(model.trace(audio))


@pytest.mark.parametrize("frames", [1, 6, 7, 50])
def test_turnsense_stacks_frames_as_the_literal_rule_does(voice, frames):
    import torch
    from torchaudio.compliance import kaldi

    audio = voice[-(400 + 160 * (frames - 1)) :]
    bank = list(
        kaldi.fbank(torch.tensor(audio[None] * 32768), num_mel_bins=80, window_type="hamming").numpy()
    )
    padded = [bank[0]] * 3 + bank + [bank[-1]] * 7
    expected = [np.concatenate(padded[first : first + 7]) for first in range(0, frames, 6)]
    assert turnsense.stacked_filterbank(audio) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [([0.5, 0.2, 0.3], 0.5), ([2, 1, 0], np.e**2 / (np.e**2 + np.e + 1)), ([0.3, 0.2, 0.5], None)],
)
def test_turnsense_shifts_then_scales_and_abstains_on_invalid(small_turnsense, classes, expected):
    silence = np.zeros(8000)
    level = turnsense.stacked_filterbank(silence)[0, 0]
    model = resolve(small_turnsense(np.array(classes) / 2 - level, [2.0]))
    assert model.query(heard(silence)) == pytest.approx(expected, abs=1e-4)
    assert model.query(heard(silence[:399])) is None


def test_models_that_have_not_run_with_their_weights_say_so():
    facts = describe(BUILT_IN).set_index("name")
    assert facts.index.tolist() == list(BUILT_IN)
    assert facts["note"].dropna().index.tolist() == ["dualturn", "turnsense"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_detector_is_causal(call, name, request, monkeypatch):
    detector = name
    if name == "dualturn":
        detector = request.getfixturevalue("small_dualturn")
    elif name == "turnsense":
        detector = request.getfixturevalue("small_turnsense")([30, 0, -30], [0.01])
    elif name == "tuned":
        detector = random_model()
    elif name == "text":
        request.getfixturevalue("language_model")
    elif name == "smart-turn-v3.1" and not os.environ.get("TURNLAB_WEIGHTS"):
        # No installed package has this release. It has the same graph, so v3.2's weights stand in.
        path = smart_turn.find_weights(None)
        monkeypatch.setattr(smart_turn, "find_weights", lambda *_: path)
        monkeypatch.setitem(smart_turn.SHA256, "3.1", smart_turn.SHA256["3.2"])
    found = audit(call, detector, cuts=1 if name in ("text", "smart-turn-v3.1") else 2)
    assert set(found["verdict"]) == {"causal"} and found["compared"].min() > 0
