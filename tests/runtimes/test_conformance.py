"""The replay against the real frameworks, each built from turnlab's own export."""

import numpy as np
import pytest

from tests.support import replay_scenarios as scenarios
from turnlab.audio.reader import track_of
from turnlab.runtimes import LiveKit, Pipecat, Replayer, Signals, export
from turnlab.runtimes.replay.clock import GAP_WINDOWS, Clock
from turnlab.runtimes.replay.loudness import momentary
from turnlab.runtimes.replay.pipecat_vad import probabilities

pytest.importorskip("livekit.agents")
pytest.importorskip("pipecat")

WINDOW = 0.032
START, END = 0.512, 1.536


def check_trials(runtime, seeds, recordings=(), **options):
    """One disagreement in each of a runtime's two tests is 1% of its 200 scenarios."""
    trials = {seed: scenarios.trial(runtime, seed, recordings, **options) for seed in seeds}
    differing = {seed: sides for seed, (same, *sides) in trials.items() if not same}
    assert len(differing) <= 1, differing
    return {kind for _, _, real in trials.values() for kind, _ in real}


@pytest.mark.parametrize(
    ("runtime", "kinds"),
    [("livekit", {"commit", "pause", "resume", "stop"}), ("pipecat", {"commit", "stop"})],
)
def test_random_scenarios(runtime, kinds):
    assert check_trials(runtime, range(160)) == kinds


@pytest.mark.parametrize("runtime", ["livekit", "pipecat"])
def test_random_policies(runtime):
    assert {"commit", "stop"} <= check_trials(runtime, range(200, 260), policy=True)


@pytest.mark.parametrize("runtime", ["livekit", "pipecat"])
def test_real_speech(runtime, shared):
    assert {"commit", "stop"} <= check_trials(runtime, range(160, 200), scenarios.real_speech(shared))


def both(setting, *bursts, tail=3.5, **signals):
    """The decisions on which replay and framework agree, for speech and silence of these lengths in turn."""
    windows = [round(seconds / WINDOW) for seconds in (START, *(bursts or [END - START]), tail)]
    speech = np.repeat(np.arange(len(windows)) % 2, windows).astype(float)
    signals = Signals(speech=speech, **signals)
    audio = scenarios.pcm(scenarios.tone(np.full(len(speech), 0.2)))
    ours, real = scenarios.replayed(setting, signals), scenarios.drive(setting, signals, audio)
    assert [kind for kind, _ in sorted(ours)] == [kind for kind, _ in sorted(real)]
    assert [time for _, time in sorted(ours)] == pytest.approx([time for _, time in sorted(real)], abs=1e-3)
    return ours


def text(after, *, end=END, **more):
    return [{"time": end + after, "text": "yes", **more}]


def stt_end(timestamp):
    turns = [{"time": END + 0.7, "kind": "end", "speech_end": END if timestamp else np.nan}]
    return {"transcripts": text(0.6), "stt_turns": turns}


TIMEOUT = {"strategy": "timeout"}
OBSERVED = [
    *((LiveKit(vad="plugin", min_delay=delay), {}, 0.576) for delay in (0.1, 0.3, 0.5)),
    (LiveKit(vad="plugin", min_delay=1.0), {}, 1.0),
    (LiveKit(min_delay=0.1), {}, 0.256),
    (LiveKit(min_delay=0.5), {}, 0.5),
    (LiveKit(), {"transcripts": text(0.9)}, 0.9),
    (LiveKit(), {"transcripts": []}, None),
    (LiveKit(turn_detection="text"), {"transcripts": text(0.1), "scores": 0.1}, 3.0),
    (LiveKit(turn_detection="text"), {"transcripts": text(0.1), "scores": 0.5}, 0.5),
    (LiveKit(turn_detection="audio"), {"scores": 0.1}, 2.5),
    (LiveKit(turn_detection="audio"), {"scores": 0.9}, 0.3),
    # The audio detector is asked 0.256 s into the pause: a score counts only if it is there by then.
    (LiveKit(turn_detection="audio"), {"scores": {"time": [0, END + 0.25], "value": [0, 1]}}, 0.3),
    (LiveKit(turn_detection="audio"), {"scores": {"time": [0, END + 0.26], "value": [0, 1]}}, 2.5),
    (LiveKit(turn_detection="stt"), stt_end(timestamp=True), 0.7),
    (LiveKit(turn_detection="stt"), stt_end(timestamp=False), 1.2),
    (Pipecat(**TIMEOUT), {"transcripts": text(0.32)}, 0.792),
    (Pipecat(**TIMEOUT), {"transcripts": [], "tail": 5.5}, 5.192),
    (Pipecat(**TIMEOUT, ttfs_p99_latency=1.5), {"transcripts": text(0.32, finalized=False)}, 1.492),
    (Pipecat(wait_for_transcript=False), {"scores": 0.9}, 0.192),
    (Pipecat(), {"scores": 0.9, "transcripts": text(0.32)}, 0.32),
    (Pipecat(), {"scores": 0.9, "transcripts": text(0.32, finalized=False)}, 0.992),
    (Pipecat(), {"scores": 0.1, "transcripts": text(0.32)}, 3.2),
]


@pytest.mark.parametrize(("setting", "signals", "commit"), OBSERVED, ids=lambda value: f"{value!r:.50}")
def test_observed_commits(setting, signals, commit):
    expected = [] if commit is None else [("commit", pytest.approx(END + commit))]
    assert both(setting, **signals) == expected


@pytest.mark.parametrize(("pause", "turns"), [(0.416, 1), (0.448, 2)])
def test_livekit_cuts_a_pause_shorter_than_min_delay(pause, turns):
    assert len(both(LiveKit(), 1.024, pause, 1.024)) == turns


def test_livekit_learns_from_a_pause():
    *_, (_, last) = both(LiveKit(mode="dynamic"), 1.024, 0.96, 1.024)
    assert last == pytest.approx(END + 0.96 + 1.024 + 0.546)


def test_pipecat_and_a_word_too_short_for_its_vad():
    assert both(Pipecat(), 0.16, scores=0.9, transcripts=[], tail=6) == []
    said, agent = text(0.32, end=START + 0.16), [{"start": 0.1, "end": 3}]
    decisions = both(Pipecat(), 0.16, scores=0.9, transcripts=said, agent=agent)
    assert decisions == [("stop", pytest.approx(START + 0.48)), ("commit", pytest.approx(START + 1.48))]


SPEAKING = [{"start": 0.1, "end": 30}]


@pytest.mark.parametrize(
    ("vad", "sound", "expected"),
    [("builtin", 0.224, []), ("builtin", 0.256, [0.512, 2.512]), ("plugin", 0.064, [0.512, 2.64])],
)
def test_livekit_pauses_and_resumes(vad, sound, expected):
    decisions = both(LiveKit(vad=vad, aec_warmup_duration=None), sound, transcripts=[], agent=SPEAKING)
    assert [kind for kind, _ in decisions] == ["pause", "resume"][: len(expected)]
    assert [time - START for _, time in decisions] == pytest.approx(expected)


def test_a_transcript_stops_livekit_whatever_min_duration_is():
    setting = LiveKit(min_duration=10, aec_warmup_duration=None)
    assert ("stop", 1.1) in both(setting, 0.32, transcripts=[{"time": 1.1, "text": "yeah"}], agent=SPEAKING)


def test_acknowledgements_pile_up_in_livekit_and_not_in_pipecat():
    said = [{"time": START + 0.55 + 1.6 * n, "text": "yeah"} for n in range(3)]
    call = {"transcripts": said, "agent": SPEAKING}
    bursts = (0.32, 1.28, 0.32, 1.28, 0.32)
    stops = [
        time
        for kind, time in both(LiveKit(min_words=3, aec_warmup_duration=None), *bursts, **call)
        if kind == "stop"
    ]
    assert len(stops) == 1 and stops[0] > said[2]["time"]
    assert both(Pipecat(**TIMEOUT, min_words=3), *bursts, **call) == []


def test_loudness_is_pipecats(demo):
    from pipecat.audio.utils import calculate_audio_volume

    audio = scenarios.pcm(track_of(demo.calls.iloc[0], "caller").read(4, 10.4, 16_000))
    theirs = [
        calculate_audio_volume(audio[end - 6400 : end].tobytes(), 16_000) for end in range(6656, 102_401, 512)
    ]
    ours = (momentary(audio / 32768)[12:] + 110) / 100
    assert np.ptp(theirs) > 0.2
    assert ours == pytest.approx(theirs, abs=0.005)


@pytest.mark.parametrize("today", [LiveKit(vad="plugin"), Pipecat(**TIMEOUT)], ids=repr)
def test_an_exported_recommendation_reproduces_the_replay_of_a_call(demo, today, tmp_path):
    corpus = demo.select(demo.calls["call_id"][:4])
    calls = Replayer(corpus, detector=None)
    sweep = calls.sweep(today)
    advice = sweep.advice(sweep.menu(0.1), "budget")
    assert advice.setting != today
    code = export(advice, previous=today).save(tmp_path)

    signals, events = calls.signals["demo-001"], calls.replay(advice.setting).events
    recorded = track_of(corpus.calls.iloc[0], "caller").read(0, 60, 16_000)
    gaps = np.round(Clock(corpus).gaps_of(0)["at"] / WINDOW).astype(int) * 512
    audio = scenarios.pcm(
        np.insert(recorded, np.repeat(gaps, GAP_WINDOWS * 512), 0)[: 512 * len(signals.speech)]
    )
    real = [
        time for kind, time in scenarios.drive(advice.setting, signals, audio, code=code) if kind == "commit"
    ]
    ours = events.query("call_id == 'demo-001' and kind == 'commit'")["replay_time"]
    ours = ours[ours < len(signals.speech) * WINDOW]
    assert len(ours) >= 3
    assert real == pytest.approx(ours.tolist(), abs=WINDOW + 1e-4)


def test_silero_is_cleared_when_pipecat_clears_it(demo):
    from pipecat.audio.vad.silero import SileroVADAnalyzer

    class Recording(SileroVADAnalyzer):
        def voice_confidence(self, buffer):
            theirs.append(super().voice_confidence(buffer).item())
            return theirs[-1]

    audio, theirs = scenarios.pcm(track_of(demo.calls.iloc[0], "caller").read(0, 16, 16_000)), []
    analyzer = Recording()
    analyzer.set_sample_rate(16_000)
    for window in audio.reshape(-1, 512):
        analyzer._run_analyzer(window.tobytes())
    assert probabilities((audio / 32768).astype(np.float32)) == pytest.approx(theirs, abs=0.01)
