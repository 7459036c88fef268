"""Replaying a corpus: verdicts, sweeps and recommendations."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import soundfile

import turnlab as tl
from turnlab.analysis import compare
from turnlab.audio.reader import track_of
from turnlab.corpus.corpus import Corpus
from turnlab.detectors import Facts
from turnlab.runtimes import STT, LiveKit, Neutral, Pipecat, Replayer, label_overlaps, replay
from turnlab.runtimes.replay import recorded

WINDOW = 0.032


def call(caller, agent=(), overlaps=(), duration=30.0):
    """One call without audio. ``caller`` has a list of (start, end) for each turn."""
    ids = {"call_id": "c", "group": "c"}
    turns = [("caller", turn[0][0], turn[-1][1]) for turn in caller] + [("agent", *span) for span in agent]
    starts = np.array(sorted([duration, *(turn[1] for turn in turns)]))
    pauses = [
        (
            f"t{number}",
            end,
            (starts[starts > turn[0][0]][0] if last else turn[at + 1][0]) - end,
            "end" if last else "hold",
        )
        for number, turn in enumerate(caller)
        for at, (_, end) in enumerate(turn)
        for last in [at == len(turn) - 1]
    ]
    spoken = [("caller", *span) for turn in caller for span in turn]
    spoken += [("caller", start, end) for start, end, label in overlaps if label == "backchannel"]

    def table(rows, columns, key=None):
        made = pd.DataFrame(rows, columns=columns.split()).assign(**ids)
        return made.assign(**{key: [f"{key[0]}{n}" for n in range(len(made))]}) if key else made

    return Corpus(
        calls=table([(duration, "script")], "duration label_source"),
        segments=table(spoken, "speaker start end"),
        turns=table(turns, "speaker start end", "turn_id"),
        pauses=table(pauses, "turn_id start duration label", "pause_id"),
        overlaps=table(overlaps, "start end label", "overlap_id"),
    )


def hearing(monkeypatch, corpus, *spans, **options):
    """A replayer whose VAD hears ``spans`` in place of what the labels say."""
    heard = pd.DataFrame(spans, columns=["start", "end"])
    time = np.arange(1, corpus.calls["duration"][0] / WINDOW + 1) * WINDOW
    value = (
        (time[:, None] > heard["start"].to_numpy() + 1e-6) & (time[:, None] < heard["end"].to_numpy() + 1e-6)
    ).any(1)
    traces = {"speech": value.astype(float), "loudness": -20.0}
    monkeypatch.setattr(
        recorded,
        "_traced",
        lambda _, __, signal: pd.DataFrame({"call_id": "c", "time": time, "value": traces[signal]}),
    )
    return Replayer(corpus, vad="scripted", **options)


def verdicts(replayed):
    return replayed.outcomes["verdict"].tolist()


#  caller  xxxx  .96 s  xxxx                 xxxx
#  agent                      ========             =====
TWO_TURNS = call([[(0.96, 1.92), (2.88, 3.84)], [(8.0, 8.96)]], agent=[(4.48, 7.0), (9.6, 11.0)])


def test_outcomes_are_those_of_the_sweep():
    outcomes = replay(TWO_TURNS, LiveKit()).outcomes
    swept = tl.evaluate(TWO_TURNS.pauses, None, tl.Policy(None, 0.5, 0.5))
    assert outcomes["verdict"].tolist() == swept["verdict"].tolist() == ["cutoff", "answered", "answered"]
    assert outcomes["latency"].tolist()[1:] == [0.5, 0.5]
    assert set(swept.columns) <= set(outcomes.columns)
    assert outcomes.attrs["runtime"] == "livekit-agents 1.8.10"


def test_a_setting_slower_than_the_recorded_agent_is_timed_and_stops_nobody():
    replayed = replay(TWO_TURNS, LiveKit(min_delay=6, aec_warmup_duration=None))
    assert verdicts(replayed) == ["waited", "answered", "answered"]
    assert replayed.outcomes["latency"].tolist()[1:] == [6, 6]
    events = replayed.events
    assert events.query("kind == 'commit'")["time"].tolist() == [9.84, 14.96]
    assert events.query("kind == 'agent_start'")["time"].tolist() == [4.48, 9.6]
    assert events["replay_time"].is_monotonic_increasing and "stop" not in set(events["kind"])


def test_a_commit_just_after_the_caller_resumed_is_the_holds_cutoff():
    outcomes = replay(call([[(0.96, 1.92), (2.368, 3.2)]]), LiveKit()).outcomes
    assert outcomes.loc[0, ["duration", "fire", "verdict"]].tolist() == [pytest.approx(0.448), 0.5, "cutoff"]


def test_a_commit_in_mid_speech_is_a_cutoff_of_its_turn(monkeypatch):
    replayed = hearing(monkeypatch, call([[(0.96, 4.8)]]), (0.96, 1.92), (3.2, 4.8), stt=None).replay(
        LiveKit()
    )
    assert replayed.outcomes.loc[0, ["verdict", "mid_speech", "latency"]].tolist() == ["cutoff", 1, 0.5]
    assert tl.summarize(replayed.outcomes).set_index("metric").loc["cutoff_turn_rate", "count"] == 1


def test_a_word_that_the_vad_missed_is_a_miss_and_stays_in_the_denominator():
    corpus = call([[(0.96, 1.12)], [(8.0, 8.96)]], agent=[(2.0, 7.0), (9.6, 11.0)])
    replayed = replay(corpus, Pipecat(strategy="timeout"), stt=None)
    assert verdicts(replayed) == ["missed", "answered"]
    assert replayed.outcomes[["cause", "latency"]].values.tolist() == [
        ["never committed", 10],
        ["watchdog", 5.192],
    ]
    summary = tl.summarize(replayed.outcomes).set_index("metric")
    assert summary.loc["miss_rate", ["count", "n"]].tolist() == [1, 2]
    assert replayed.defects().set_index("defect").loc["missed by the VAD", "count"] == 1


def test_a_lucky_timer_does_not_hide_a_missed_last_word(monkeypatch):
    corpus = call([[(0.96, 1.92), (2.24, 2.4)]])
    assert (
        verdicts(hearing(monkeypatch, corpus, (0.96, 1.92), stt=None).replay(LiveKit(min_delay=1)))[1]
        == "missed"
    )


def test_a_vad_that_never_falls_silent_gives_misses_and_not_zero_errors(monkeypatch):
    calls = hearing(monkeypatch, TWO_TURNS, (0, 31))
    replayed = calls.replay(LiveKit())
    assert replayed.outcomes["cause"].tolist() == ["none", "never committed", "never committed"]
    assert replayed.events["kind"].iloc[-1] == "never_committed"
    table = calls.sweep(LiveKit(), min_delay=[0.3, 1.0]).table
    assert table[["never_committed", "latency_mean"]].drop_duplicates().values.tolist() == [[2, 10]]


def test_clipped_onsets_depend_on_the_padding(monkeypatch):
    calls = hearing(monkeypatch, call([[(0.96, 3.2)]]), (1.28, 3.2))
    lost = [calls.replay(Neutral(prefix_padding_duration=pad)).outcomes["clipped"][0] for pad in (0.1, 0.5)]
    assert lost == [pytest.approx(0.22), 0]


def test_push_to_talk_releases_come_from_the_pauses():
    corpus = dataclasses.replace(TWO_TURNS, pauses=TWO_TURNS.pauses.assign(release=[np.nan, 1.5, np.nan]))
    replayed = replay(corpus, Neutral(mode="manual"))
    assert verdicts(replayed) == ["waited", "answered", "missed"]
    assert replayed.outcomes["latency"][1] == 1.5


@pytest.mark.parametrize(("timestamps", "latency"), [(True, 0.7), (False, 1.2)])
def test_the_assumed_stt_drives_stt_mode(timestamps, latency):
    stt = STT(turn_lag=0.7, timestamps=timestamps)
    assert (
        replay(call([[(0.96, 1.92)]]), LiveKit(turn_detection="stt"), stt=stt).outcomes["latency"][0]
        == latency
    )


def test_an_inert_knob_is_named_with_the_one_that_binds():
    calls, setting = Replayer(TWO_TURNS), LiveKit(vad="plugin", min_delay=0.3)
    sweep = calls.sweep(setting, min_delay=[0.1, 0.2, 0.3, 0.4, 0.5, 1.0], max_delay=[2, 3])
    assert set(sweep.table.query("min_delay <= 0.5")["latency_mean"]) == {0.576}
    assert sweep.knobs()["effect"].tolist() == ["inert from 0.1 to 0.5", "inert"]
    assert calls.replay(setting).waits()[["option", "ends"]].values.tolist() == [["min_silence_duration", 2]]
    assert "min_delay=0.3 is inert" in setting.notes()[0] and "0.576 s" in setting.notes()[0]


class Eavesdropper:
    """Says "finished" after 3 s of the call, and keeps what it was given."""

    facts = Facts(name="eavesdropper", channels="none")

    def __init__(self):
        self.heard = []

    def query(self, heard):
        self.heard.append((round(heard.time, 3), heard.turn_start))
        return float(heard.time > 3)


class Patient(Eavesdropper):
    """Is measured at three points of a pause, and says "finished" from the second on."""

    score_point = (0.2, 0.5, 1.5)

    def query(self, heard):
        self.heard.append(tuple(round(time, 3) for time in (heard.turn_start, heard.pause_start, heard.time)))
        return float(heard.time - heard.pause_start >= 0.5)


@pytest.mark.parametrize(("runtime", "first"), [(Pipecat(), 2.112), (LiveKit(), 2.176)], ids=repr)
def test_a_policy_asks_at_each_score_point_until_the_caller_goes_on(runtime, first):
    model, policy = Patient(), tl.Policy(0.5, 0.3, 2.0)
    calls = Replayer(TWO_TURNS, detector=model, model_lag=0.1)
    replayed = calls.replay(runtime.with_policy(policy))
    assert replayed.outcomes["fire"].tolist() == [0.612] * 3  # The window after 0.5 s, and the model's time.
    assert model.heard[:2] == [(0.96, 1.92, first), (0.96, 1.92, 2.432)]
    assert [heard[:2] for heard in model.heard[2:]] == [(0.96, 3.84)] * 3 + [(8.0, 8.96)] * 3
    assert (
        verdicts(replayed)
        == tl.evaluate(TWO_TURNS.pauses, tl.score(TWO_TURNS, model), policy)["verdict"].tolist()
    )


def test_a_pause_that_ends_before_the_vad_stops_costs_no_query():
    model = Eavesdropper()
    replay(TWO_TURNS, LiveKit(threshold=0.5, min_silence_duration=1.2), detector=model)
    assert [time for time, _ in model.heard] == [4.096, 9.216]


def test_the_time_that_a_model_states_is_charged():
    model = Eavesdropper()
    model.answer_seconds = 0.25
    calls = Replayer(TWO_TURNS, detector=model, model_lag="measured")
    assert calls.replay(Pipecat(threshold=0.5)).outcomes["latency"].tolist()[1:] == [0.442, 0.442]


def test_clips_of_the_caller_alone_are_replayed(demo, tmp_path):
    pauses = demo.pauses[demo.pauses["call_id"] == "demo-002"]
    end = pauses[pauses["label"] == "end"].iloc[1]
    begins = demo.turns.set_index("turn_id").loc[end["turn_id"], "start"] - 0.3
    audio = track_of(demo.calls.iloc[1], "caller").read(begins, end["start"] + 0.2, 16_000)
    soundfile.write(tmp_path / "clip.wav", audio, 16_000)
    own = pauses[pauses["turn_id"] == end["turn_id"]]
    lengths = own["duration"].where(own["label"] == "hold", 0.2)
    table = {"file": "clip.wav", "start": own["start"] - begins, "duration": lengths, "label": own["label"]}
    pd.DataFrame(table).to_csv(tmp_path / "pauses.csv", index=False)
    for runtime in (LiveKit(), Pipecat()):
        setting = runtime.with_policy(tl.Policy(5.0, 0.3, 3.0))
        outcomes = replay(tl.load(tmp_path), setting, detector=Eavesdropper()).outcomes
        assert outcomes["verdict"].tolist() == ["waited"] * (len(own) - 1) + ["answered"]
        assert outcomes["latency"].iloc[-1] == pytest.approx(3.0, abs=0.25)


def test_a_model_is_asked_when_the_runtime_would_ask_it():
    model = Eavesdropper()
    calls = Replayer(TWO_TURNS, detector=model)
    assert verdicts(calls.replay(Pipecat(stop_secs=0.8))) == ["waited", "answered", "answered"]
    assert model.heard == [(2.72, 0.96), (4.64, 0.96), (9.76, 8.0)]


def test_a_score_is_not_used_before_it_exists():
    def latency(time):
        scores = TWO_TURNS.pauses[["pause_id"]].assign(time=time, score=1.0)
        return replay(TWO_TURNS, LiveKit(turn_detection="audio"), detector=scores).outcomes["latency"].max()

    assert (latency(0.2), latency(0.3)) == (0.3, 2.5)


#  agent   ==============================   ===========     ======
#  caller     mm-hm      cough                   xxxxxxxx
OVERLAPS = call(
    [[(13.44, 15.36)]],
    agent=[(0.0, 10.0), (12.0, 13.76), (16.0, 18.0)],
    overlaps=[(0.96, 1.28, "backchannel"), (4.8, 5.44, "noise"), (13.44, 15.36, "interruption")],
)


def test_barge_in_verdicts():
    def judged(**options):
        found = replay(OVERLAPS, Neutral(**options)).barge_in
        return found.overlaps[["verdict", "ending"]].values.tolist(), found.summary().set_index("metric")

    overlaps, summary = judged(min_duration=0.2)
    assert overlaps == [["false interruption", "stopped"], ["already quiet", "none"], ["yielded", "stopped"]]
    assert summary["count"][["backchannel_halt_rate", "noise_halt_rate", "false_stop_rate"]].tolist() == [
        1,
        0,
        1,
    ]

    assert summary.loc["echo_halt_rate", "n"] == 0  # There is no echo to have been ignored.

    # The recorded agent gave way after 0.32 s, which must not excuse a setting that takes longer.
    overlaps, summary = judged(min_duration=0.5)
    assert overlaps == [["ignored", "none"], ["false interruption", "resumed"], ["yielded", "stopped"]]
    assert summary.loc["resumed_pause_rate", ["count", "n"]].tolist() == [1, 3]
    assert summary.loc["stop_time_mean", "estimate"] == pytest.approx(0.512)

    overlaps, summary = judged(min_words=9)
    assert overlaps[2] == ["missed", "none"]
    assert summary["estimate"][["missed_interruption_rate", "stop_time_mean"]].tolist() == [1, 3]


def test_a_halt_with_no_labelled_sound_is_still_false(monkeypatch):
    calls = hearing(monkeypatch, call([[(13.44, 15.36)]], agent=[(0, 10)]), (4.8, 5.76))
    assert calls.replay(LiveKit()).barge_in.turns["unlabelled"].tolist() == [1]


class Judge:
    facts = Facts(name="judge", channels="none", signals={"interruption": "native"})

    def query(self, heard):
        return float(heard.time > 14)


def test_adaptive_barge_in_takes_a_detector_or_a_file(tmp_path):
    (tmp_path / "scores.csv").write_text("Call ID;Time;Score\nc;1,1;0,1\nc;5,2;0,2\nc;14,04;0,9\n")
    for source in (Judge(), tmp_path / "scores.csv"):
        found = replay(
            OVERLAPS, Neutral(interruption="adaptive", min_duration=0.1), interruption=source
        ).barge_in
        assert found.overlaps["verdict"].tolist() == ["ignored", "ignored", "yielded"]
        assert found.overlaps.loc[2, ["cause", "stop_time"]].tolist() == ["model", pytest.approx(0.6)]


def test_known_labels_replace_the_corpus_own(tmp_path):
    (tmp_path / "labels.csv").write_text("File;Onset;Label\nc.wav;1,0;Interruption\nc.wav;10,2;noise\n")
    corpus = label_overlaps(OVERLAPS, tmp_path / "labels.csv")
    assert corpus.overlaps["label"].tolist() == ["interruption", "ambiguous", "noise", "ambiguous"]
    assert corpus.turns.query("speaker == 'agent'")["end"].tolist() == [12.0, 13.76, 18.0]
    (tmp_path / "clip.json").write_text(json.dumps({"audio": "c.wav", "category": "other"}))
    with pytest.raises(tl.TurnlabError, match=r"clip\.json.*scenario"):
        label_overlaps(OVERLAPS, tmp_path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Replayer(TWO_TURNS.pauses), "corpus.*DataFrame"),
        (lambda: Replayer(TWO_TURNS, stt={"lagg": 1}), "'lagg'.*'lag'"),
        (lambda: replay(TWO_TURNS, "livekit"), "setting.*not 'livekit'"),
        (lambda: replay(TWO_TURNS, Pipecat()), "scores.*Smart Turn"),
        (lambda: Replayer(TWO_TURNS).sweep(LiveKit(), min_dely=[1]), "'min_dely'.*'min_delay'"),
        (lambda: Replayer(call([[(1, 2)]])).sweep_barge_in(LiveKit()), "no interruptible"),
        (
            lambda: Replayer(
                OVERLAPS, interruption=pd.DataFrame({"call_id": "c", "time": [900], "value": 1})
            ),
            "milli",
        ),
        (
            lambda: label_overlaps(OVERLAPS, pd.DataFrame({"call_id": "d", "start": [1], "label": "noise"})),
            r"row 0 \(call_id='d'\)",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(tl.TurnlabError, match=message):
        make()


@pytest.fixture(scope="module")
def calls(demo):
    return Replayer(demo, vad=None, detector=None)


def test_a_sweeps_rows_are_the_replays_of_its_settings(calls):
    sweep = calls.sweep(
        LiveKit(mode="dynamic"), min_silence_duration=[0.25, 0.6], min_delay=[0.3, 1.1], min_words=[0, 3]
    )
    barge = calls.sweep_barge_in(LiveKit(), min_duration=[0.3, 1.2], min_words=[0, 5])
    for setting, row in zip(sweep.settings, sweep.table.itertuples(), strict=True):
        summary = tl.summarize(calls.replay(setting).outcomes, resamples=10).set_index("metric")["estimate"]
        assert (row.cutoff_rate, row.latency_mean) == pytest.approx(tuple(summary[list(sweep.axes)]))
    for setting, row in zip(barge.settings, barge.table.itertuples(), strict=True):
        summary = calls.replay(setting).barge_in.summary(resamples=10).set_index("metric")["estimate"]
        assert (row.false_interruption_rate, row.stop_time_mean) == pytest.approx(
            tuple(summary[list(barge.axes)])
        )


def test_calls_in_one_batch_do_not_touch_each_other(calls):
    setting = LiveKit(mode="dynamic", min_words=2)
    together = calls.replay(setting).events
    for call_id in ("demo-003", "demo-077"):
        alone, own = setting.replay(calls.signals[call_id]), together[together["call_id"] == call_id]
        assert own["kind"].tolist() == alone["kind"].tolist()
        assert own["replay_time"].tolist() == pytest.approx(alone["time"].tolist(), abs=1e-4)


def test_with_a_perfect_vad_the_replay_is_close_to_the_sweep(calls, demo):
    replayed = calls.replay(Neutral(delay=1.0, min_speech_duration=0)).outcomes
    swept = tl.evaluate(demo.pauses, None, tl.Policy(None, 1.0, 1.0))
    clear = (demo.pauses["label"] == "hold") & ((demo.pauses["duration"] - 1.0).abs() > 0.1)
    assert (replayed["verdict"] == swept["verdict"])[clear].mean() > 0.98
    assert abs(compare(swept, replayed).set_index("metric").loc["latency_mean", "difference"]) < WINDOW


@pytest.mark.parametrize(
    ("folder", "interruptions", "backchannels"),
    [("voice-agent-barge-in", 11, 4), ("ami-overlap-clips", 6, 7)],
)
def test_real_clips_take_their_published_labels(shared, folder, interruptions, backchannels):
    corpus = label_overlaps(tl.load(shared / "data" / folder / "audio"))
    found = replay(corpus, LiveKit()).barge_in.overlaps
    assert found["label"].value_counts()[["interruption", "backchannel"]].tolist() == [
        interruptions,
        backchannels,
    ]
    assert (found["verdict"] == "yielded").sum() >= interruptions - 2
