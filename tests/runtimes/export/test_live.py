"""The exported code at work: its detector, its log, and what it does when something is wrong."""

import asyncio
import functools
import importlib.metadata
import json
import re
import socket
import threading
import types
import warnings

import numpy as np
import pytest

from tests.support import replay_export, replay_sound
from tests.support import replay_scenarios as scenarios
from turnlab import Policy, production
from turnlab.audio.reader import track_of
from turnlab.detectors import Facts
from turnlab.detectors.models import smart_turn
from turnlab.live import sidecar
from turnlab.live.call import Call
from turnlab.live.checks import check_release
from turnlab.live.policies import Policies
from turnlab.live.transcript import Transcript
from turnlab.runtimes import LiveKit, Pipecat, Signals, export
from turnlab.runtimes.export import versions

pytest.importorskip("livekit.agents")
pytest.importorskip("pipecat")

POLICY, END = Policy(0.5, 0.4, 1.5), 1.536
BOTH = pytest.mark.parametrize(
    "setting", [Pipecat().with_policy(POLICY), LiveKit().with_policy(POLICY)], ids=["pipecat", "livekit"]
)


class Sure:
    """Says "finished", and keeps what it heard."""

    needs_words = True

    def __init__(self, version="1", before=lambda: None):
        self.facts, self.heard, self.before = Facts(name="sure", version=version), [], before

    def query(self, heard):
        self.heard.append(heard)
        if heard.turn_words() == ["yes", "please"]:
            self.before()
        return 0.9


def waits(setting, *, tail=2.0, scores=0.9, model_lag=0.0, asked=None, **options):
    """Seconds from the end of one utterance to each commit of the real runtime.

    ``asked`` is what the agent says before it.
    """
    speech = np.repeat([0.0, 1.0, 0.0], [16, 32, round(tail / 0.032)])
    said = [{"time": END + 0.1, "text": "Yes, please."}]
    signals = Signals(
        speech=speech,
        transcripts=said,
        scores=scores,
        model_lag=model_lag,
        agent=[{"start": 0.05, "end": 0.3}] if asked else None,
    )
    if asked:
        signals.agent["text"] = [asked]
    audio = scenarios.pcm(scenarios.tone(np.full(len(speech), 0.2)))
    return [round(time - END, 3) for _, time in scenarios.drive(setting, signals, audio, **options)]


def through_sidecar(setting, url, folder):
    code = export(setting, detector=Sure())
    found = waits(setting, code=code, own_model=True, sidecar=url, log=folder, call="c")
    return found, [line["cause"] for line in logged(folder)[1:]]


def logged(folder):
    (path,) = folder.glob("*.decisions.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


@BOTH
def test_a_sidecar_gets_the_turn_and_its_words(setting, tmp_path):
    with replay_sound.served(detector := Sure()) as url:
        assert through_sidecar(setting, url, tmp_path) == ([0.4], ["score"])
    heard = detector.heard[-1]
    assert (heard.turn_start, heard.pause_start) == (0.512, END)
    assert heard.turn_words() == ["yes", "please"] and len(heard.caller) == round(heard.time * 16_000)
    assert production.read_logs(tmp_path).policy() == POLICY


@BOTH
def test_a_wrong_dead_or_failing_sidecar_means_the_timeout(setting, tmp_path, caplog):
    with replay_sound.served(Sure(version="2")) as url:
        assert through_sidecar(setting, url, tmp_path / "wrong") == ([1.5], ["sidecar_mismatch", "timeout"])
    with replay_sound.served(Sure(before=lambda: 1 / 0)) as url:
        assert through_sidecar(setting, url, tmp_path / "failing") == ([1.5], ["error", "timeout"])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert through_sidecar(setting, url, tmp_path / "dead") == ([1.5], ["sidecar_down", "timeout"])
    assert len(re.findall(r"\bsure .*no score", caplog.text)) == 3


@BOTH
def test_a_slow_detector_neither_hurries_nor_delays_the_timeout(setting):
    assert waits(setting, model_lag=3.0) == [1.5]
    assert waits(setting, model_lag=1.1) == [pytest.approx(1.33, abs=0.04)]


@BOTH
@pytest.mark.parametrize("step", ["hear", "speech_started", "pause_started", "_query"])
def test_a_failure_in_the_exports_own_code_means_the_fallback_wait(setting, step, caplog, monkeypatch):
    made = export(setting, fallback_wait=1.8)
    call = replay_export.part(replay_export.imported(made), "call")
    monkeypatch.setattr(call.Call, step, lambda *_, **__: 1 / 0)
    assert waits(setting, code=made) == [1.8]
    assert [record.args for record in caplog.records if record.name == "turnlab.export"] == [(1.8,)]


@BOTH
def test_a_log_that_cannot_be_written_changes_no_decision(setting, tmp_path):
    (tmp_path / "file").touch()
    assert waits(setting, log=tmp_path / "file" / "logs", call="c") == [0.4]


def test_a_sidecar_that_hangs_is_given_up_while_audio_goes_on(tmp_path, monkeypatch):
    module, release = (
        replay_export.imported(export(Pipecat(threshold=0.5), detector=Sure())),
        threading.Event(),
    )
    monkeypatch.setattr(sidecar, "SIDECAR_PATIENCE", 0.01)

    async def one_pause(url):
        scorer = sidecar.SidecarScorer(module.DETECTOR, url)
        call = Call({}, Policies(module.SETTING), module.DETECTOR, scorer, log=tmp_path, call="c")
        call.speech_started(0)
        call.hear(bytes(32_768), 16_000, 1)
        call.transcript.said("caller", "yes please", 0.5)
        pause = call.pause_started(7)
        call.hear(bytes(1024), 16_000, 1)
        await asyncio.gather(*pause.tasks)
        await call.aclose()
        return pause.finished.is_set(), call.now

    with replay_sound.served(Sure(before=release.wait)) as url:
        assert asyncio.run(one_pause(url)) == (False, pytest.approx(1.056))
        release.set()
    assert logged(tmp_path)[-1]["cause"] == "sidecar_slow"


@pytest.mark.parametrize(
    "setting",
    [Pipecat(threshold=0.5), Pipecat(), Pipecat(strategy="timeout"), LiveKit(threshold=0.5), LiveKit()],
    ids=repr,
)
def test_the_log_changes_nothing_and_the_long_wait_is_marked(setting, tmp_path):
    (wait,) = waits(setting)
    assert waits(setting, log=tmp_path / "plain", call="a/b") == [wait]
    header, commit = logged(tmp_path / "plain")
    assert (header["call"], header["long_wait"], commit["speech_end"]) == ("a/b", False, END)
    assert commit["time"] == pytest.approx(END + wait, abs=1e-3)
    assert (commit["cause"], commit["score"]) == (("score", 0.9) if setting.has_model else ("timeout", None))
    assert Policy(**header["setting"]) == setting.nominal_policy

    assert waits(setting, tail=5.5, log=tmp_path / "long", call="c", long_wait_share=1) == [5.0]
    marked, *_, commit = logged(tmp_path / "long")
    assert (marked["long_wait"], marked["long_wait_s"], commit["cause"]) == (True, 5.0, "long_wait")
    assert marked["setting"] == header["setting"]


def test_the_long_wait_goes_to_its_share_of_the_calls(tmp_path):
    make = functools.partial(Call, {}, Policies({}), {})
    drawn = [make(log=tmp_path, call="c", long_wait_share=0.25).long_wait for _ in range(2000)]
    assert 350 < drawn.count(5.0) < 650  # Nearly eight standard deviations.
    for options, message in (
        ({"long_wait_share": 0.1}, "needs log="),
        ({"log": tmp_path}, "needs call="),
        ({"long_wait_share": 5}, "0.05 means 5%"),
    ):
        with pytest.raises(ValueError, match=message):
            make(**options)


def test_words_are_spread_over_the_speech_that_they_belong_to():
    #  caller   x (a cough)      xxxx  xxxx    xx..
    transcript = Transcript()
    for start, end, new_turn in ((1, 2, True), (6, 7, True), (8, 9, False)):
        transcript.started("caller", start, new_turn=new_turn)
        transcript.stopped("caller", end)
    transcript.started("caller", 10, new_turn=False)
    transcript.said("caller", "a b c d", 10.2)
    for revised in ("nor", "no way"):
        transcript.said("caller", revised, 11, final=False)
    timed = [(word["text"], word["start"], word["end"]) for word in transcript.words(11)]
    assert timed == [
        ("a", 6, 6.5),
        ("b", 6.5, 7),
        ("c", 8, 8.5),
        ("d", 8.5, 9),
        ("no", 10, 10.5),
        ("way", 10.5, 11),
    ]


@pytest.mark.parametrize("seconds", [0.3, 3.0, 9.0])
def test_the_exported_smart_turn_gives_the_very_score_that_was_measured(demo, seconds):
    pcm = scenarios.pcm(track_of(demo.calls.iloc[1], "caller").read(2, 2 + seconds, 16_000))
    scorer = replay_export.imported(export(LiveKit(threshold=0.5)))._export.new_scorer(None)
    heard = types.SimpleNamespace(caller=pcm.astype(np.float32) / 32768, start=0.0, turn_start=0.0)
    live = asyncio.run(scorer.score({"caller": pcm, "sample_rate": 16_000}))
    assert live == smart_turn.SmartTurn().query(heard)


def loaded_on(monkeypatch, version, setting):
    """The warnings of the export's check, when this release seems to be installed."""
    with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(importlib.metadata, "version", lambda package: version)
        check_release(versions.requirements([setting]))
    return " ".join(str(warning.message) for warning in caught)


def test_the_installed_release_is_checked(monkeypatch):
    policy = Pipecat(threshold=0.5)
    assert loaded_on(monkeypatch, "1.12.0", policy) == loaded_on(monkeypatch, "1.19.0", policy) == ""
    assert "pipecat-ai 2.0.0" in loaded_on(monkeypatch, "2.0.0", policy)
    assert "release: '1.19'" in loaded_on(monkeypatch, "1.19.0", Pipecat())
    assert loaded_on(monkeypatch, "1.19.0", Pipecat(release="1.19")) == ""
    assert loaded_on(monkeypatch, "1.7.1", LiveKit()) == ""
    assert loaded_on(monkeypatch, "1.9.0", LiveKit(threshold=0.5)) == ""
    assert loaded_on(monkeypatch, "1.9.0", LiveKit(turn_detection="stt", release="1.9")) == ""
    assert "1.7.1" in loaded_on(monkeypatch, "1.7.1", LiveKit(turn_detection="stt"))
    for version, setting, reason in (
        ("1.0.0", policy, "strategy"),
        ("1.0.0", Pipecat(wait_for_transcript=False), "wait_for_transcript"),
        ("1.5.17", LiveKit(), "vad='plugin'"),
    ):
        with pytest.raises(ImportError, match=f"cannot .* {version}: .*{reason}"):
            loaded_on(monkeypatch, version, setting)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (24_000, 1), (48_000, 2)])
def test_other_rates_and_frame_sizes_give_the_same_stretch_of_audio(rate, channels):
    module, queries = replay_export.imported(export(LiveKit(threshold=0.5))), []

    class Keeping:
        async def score(self, query):
            queries.append(query)
            return await module._export.new_scorer(None).score(query)

    async def one_pause():
        call = Call({}, Policies(module.SETTING), module.DETECTOR, Keeping())
        for count in range(1, 1001):  # Each sample holds the number of its 20 ms frame.
            call.hear(np.full(channels * rate // 50, count, np.int16).tobytes(), rate, channels)
            if count == 808:
                call.speech_started(5)
        pause = call.pause_started(8)
        await asyncio.gather(*pause.tasks)
        return pause.answer["score"]

    assert 0 <= asyncio.run(one_pause()) <= 1
    (query,) = queries
    assert (query["start"], query["turn_start"], query["time"]) == (15.5, 16.0, 20.0)
    assert (len(query["caller"]), query["caller"][0], query["caller"][-1]) == (4.5 * rate, 776, 1000)
