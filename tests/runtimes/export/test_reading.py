"""Exports read back, combined and refused."""

import dataclasses
import types

import pandas as pd
import pytest

from tests.support.paths import ROOT
from tests.support.replay_scenarios import Scripted
from turnlab import TurnlabError, fitting
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, OpenAI, Pipecat, Replayer, export, setting_of
from turnlab.runtimes.export.detector import CannotExport
from turnlab.runtimes.export.reading import read_export

(RELEASED,) = (ROOT / "tests" / "released" / "d32ee29").glob("*/exports")


def written(made, folder, name=None):
    """Without the weights, which nothing here reads."""
    return dataclasses.replace(made, weights={}).save(folder / (name or made.name))


@pytest.mark.parametrize(
    "setting",
    [
        LiveKit(vad="plugin", mode="dynamic", alpha=0.5, min_words=2, aec_warmup_duration=None),
        LiveKit(threshold=0.0123456789012, min_delay=0.6, max_delay=1.8, allow_interruptions=False),
        LiveKit(turn_detection="text", unlikely_threshold=0.2, resume_false_interruption=False),
        LiveKit(turn_detection="stt", false_interruption_timeout=None, release=1.9),
        Pipecat(threshold=0.79, delay=0.6, timeout=1.8, ttfs_p99_latency=0.35, min_words=2),
        Pipecat(smart_turn_stop_secs=1.7, release="1.19"),
        Pipecat(strategy="timeout", user_speech_timeout=0.9, wait_for_transcript=False),
        OpenAI(type="semantic_vad", eagerness="low"),
    ],
    ids=repr,
)
def test_a_setting_comes_back_from_its_file_or_its_folder(setting, tmp_path):
    path = written(export(setting), tmp_path)
    assert setting_of("neutral", path) == setting_of("livekit", str(tmp_path)) == setting


def test_files_of_the_first_format_come_back():
    livekit, pipecat = (setting_of("livekit", RELEASED / name) for name in ("livekit.py", "pipecat.py"))
    assert repr(livekit) in read_export(RELEASED / "livekit.py").evidence["claim"]
    assert isinstance(pipecat, Pipecat) and isinstance(setting_of("openai", RELEASED / "openai.json"), OpenAI)
    assert f"'user_speech_timeout': {pipecat.user_speech_timeout}" in (RELEASED / "pipecat.py").read_text()
    assert export(RELEASED / "livekit.py").evidence == read_export(RELEASED / "livekit.py").evidence


def test_a_third_format_file_with_prompts_comes_back_and_is_written_anew(tmp_path):
    def values(wait):
        handling = {"endpointing": {"mode": "fixed", "min_delay": wait}}
        return {"vad_kind": "builtin", "vad": {}, "turn_detection": "vad", "turn_handling": handling}

    names = {"SETTING": values(1), "BY_VALUE": {"yes_no": values(0.4)}, "EVIDENCE": {"by": "prompt"}}
    names["PROMPTS"] = {"yes_no": ["^ist "]}
    lines = ["# turnlab export, format 3", *(f"{name} = {value!r}" for name, value in names.items())]
    (old := tmp_path / "old.py").write_text("\n".join(lines))
    for found in (read_export(old), read_export(export(old).save(tmp_path / "new"))):
        assert (LiveKit(**found.options), LiveKit(**found.by_value["yes_no"])) == (
            LiveKit(min_delay=1),
            LiveKit(min_delay=0.4),
        )
        assert found.prompt_rules == names["PROMPTS"]


def test_a_first_format_file_with_a_model_of_unknown_kind_asks_which(tmp_path):
    text = (RELEASED / "livekit.py").read_text().replace("'turn_detection': 'vad',", "")
    path = tmp_path / "old.py"
    path.write_text(text.replace("'vad_kind'", "'detector': {'unlikely_threshold': 0.7}, 'vad_kind'"))
    with pytest.raises(TurnlabError, match=r"old\.py.*turn_detection: audio"):
        setting_of("livekit", path)
    assert setting_of("livekit", {"file": path, "turn_detection": "text"}).unlikely_threshold == 0.7


def test_a_file_is_never_run_and_an_edit_counts(tmp_path):
    path = tmp_path / "edited.py"
    text = export(LiveKit()).text.replace("'min_delay': 0.5", "'min_delay': 0.9")
    path.write_bytes(b"\xef\xbb\xbf" + f"{text}\nraise SystemExit\n".replace("\n", "\r\n").encode())
    assert setting_of("livekit", path) == LiveKit(min_delay=0.9)
    assert setting_of("livekit", {"file": path, "min_endpointing_delay": 1}) == LiveKit(min_delay=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'min_delay': 0.5", "'min_delay': float(input())", r"edited\.py.*ast\.Call.*written out"),
        ("'min_delay': 0.5", "'min_delay': 500", r"edited\.py: min_delay .* milliseconds"),
        ("EVIDENCE = ", "SETTING['vad'] = ", "changes SETTING"),
        ("SETTING = ", "OTHER = ", r"edited\.py.*KeyError.*SETTING"),
        ("format 4", "format 5", "version 5"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(old, new, message, tmp_path):
    (tmp_path / "edited.py").write_text(export(LiveKit()).text.replace(old, new))
    with pytest.raises(TurnlabError, match=message):
        setting_of("livekit", tmp_path / "edited.py")


def test_endpointing_and_barge_in_make_one_file(tmp_path):
    turns = Pipecat(threshold=0.7, delay=0.5, timeout=2.0)
    first = written(export(turns, detector="phrase"), tmp_path, "turns.py")
    both = export(first, barge_in=Pipecat(strategy="timeout", min_words=3), previous=Pipecat())
    path = written(both, tmp_path)
    assert setting_of("pipecat", path) == dataclasses.replace(turns, min_words=3)
    assert read_export(path).detector["serve"] == "turnlab serve phrase"
    assert "claim" in both.evidence["barge_in"] and "min_words" in both.evidence["combined"]
    with pytest.raises(CannotExport, match=r"one VAD.*confidence 0\.7 against 0\.9"):
        export(first, barge_in=Pipecat(confidence=0.9))


def advice_with(demo, setting, detector):
    calls = Replayer(demo.select(demo.calls["call_id"][:2]), vad=None, detector=detector)
    sweep = calls.sweep(setting, min_words=[0])
    return sweep.advice(sweep.menu(0.5), "budget")


def test_the_export_runs_the_measured_detector_or_is_refused(demo):
    measured = advice_with(demo, Pipecat(threshold=0.5), "phrase")
    assert export(measured, previous=Pipecat()).set_up == "turnlab serve phrase"
    with pytest.raises(CannotExport, match=r"phrase.*smart-turn.*another model"):
        export(measured, detector="smart-turn")
    with pytest.raises(CannotExport, match=r"phrase.*Pipecat.*threshold: 0\.5"):
        export(dataclasses.replace(measured, setting=Pipecat()))

    pauses = demo.select(demo.calls["call_id"][:2]).pauses
    stored = advice_with(
        demo, LiveKit(threshold=0.5), pd.DataFrame({"pause_id": pauses["pause_id"], "time": 0.2, "score": 1})
    )
    with pytest.raises(CannotExport, match="stored scores"):
        export(stored)
    assert "'name': 'phrase'" in export(stored, detector="phrase").text
    own_rule = dataclasses.replace(stored, setting=LiveKit(turn_detection="audio"))
    assert "detector=make_detector" in export(own_rule).usage


@pytest.mark.parametrize(
    "recipe",
    [{"features": ["timing", "words"]}, {"features": [], "inputs": ["phrase"]}],
    ids=["words", "input"],
)
def test_a_model_that_was_fitted_on_word_times_is_refused(demo, recipe):
    model = fitting.fit(demo.select(demo.calls["call_id"][:16]), folds=2, **recipe)
    for setting in (LiveKit(threshold=0.5), Pipecat(threshold=0.5)):
        with pytest.raises(CannotExport, match=r"words.*features=\['prosody'\]"):
            export(setting, detector=model.detector)


def test_a_detector_that_no_agent_could_run_is_refused():
    both = Scripted(0.2)
    both.facts = Facts(name="duplex", version="1", channels="both")
    in_a_cell = types.SimpleNamespace(facts=Facts(name="cell"), query=eval("lambda heard: 0.5"))
    for detector, reason in (
        (both, "the agent's audio"),
        (in_a_cell, "has no version"),
        ("smart-turn", "0 to 1"),
    ):
        with pytest.raises(CannotExport, match=reason):
            export(LiveKit(threshold=80), detector=detector)
