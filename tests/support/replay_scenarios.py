"""Seeded random calls and settings, and the comparison of a replay with the real framework on them."""

import dataclasses
import functools

import numpy as np

from turnlab import Curve, Policy
from turnlab.audio import vad
from turnlab.audio.reader import Track
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Pipecat, Signals, export
from turnlab.runtimes.engine.batch import CallBatch, GivenScores
from turnlab.runtimes.replay.loudness import momentary
from turnlab.runtimes.replay.turn_model import score_windows
from turnlab.runtimes.settings.base import play

WINDOW, SAMPLES, RATE = 0.032, 512, 16_000
DECISIONS = ("commit", "pause", "resume", "stop")
#: Seconds of activity in a scenario, and of the silence that closes it.
ACTIVE, TAIL = 7.0, 3.0


def livekit_setting(rng):
    pick = functools.partial(_pick, rng)
    detection = pick("vad", "vad", "stt", "audio", "text")
    delay = _seconds(rng, 0.0, 1.2)
    return LiveKit(
        vad=pick("builtin", "plugin"),
        activation_threshold=pick(0.3, 0.5, 0.7),
        deactivation_threshold=pick(None, None, 0.2),
        min_speech_duration=pick(0.05, 0.05, 0.096, 0.2),
        min_silence_duration=pick(
            0.25, 0.32, 0.55, _seconds(rng, 0.25 if detection == "audio" else 0.05, 0.8)
        ),
        turn_detection=detection,
        mode=pick("fixed", "dynamic"),
        min_delay=delay,
        max_delay=delay + _seconds(rng, 0.0, 1.5),
        alpha=pick(0.9, 0.5),
        unlikely_threshold=pick(0.3, 0.5, 0.8),
        allow_interruptions=rng.random() < 0.9,
        min_duration=pick(0.5, _seconds(rng, 0.05, 1.5)),
        min_words=pick(0, 0, 1, 2, 3),
        resume_false_interruption=rng.random() < 0.8,
        false_interruption_timeout=pick(2.0, _seconds(rng, 0.1, 1.5), _seconds(rng, 0.1, 1.5), None),
        aec_warmup_duration=pick(None, None, 3.0, _seconds(rng, 0.2, 2.0)),
    )


def pipecat_setting(rng):
    pick = functools.partial(_pick, rng)
    return Pipecat(
        confidence=pick(0.5, 0.7, 0.85),
        start_secs=pick(0.2, _seconds(rng, 0.03, 0.4)),
        stop_secs=pick(0.2, _seconds(rng, 0.05, 0.8)),
        min_volume=pick(0.6, 0.6, 0.0, 0.7),
        strategy=pick("smart_turn", "timeout"),
        user_speech_timeout=_seconds(rng, 0.0, 1.2),
        smart_turn_stop_secs=pick(3.0, _seconds(rng, 0.3, 2.0), _seconds(rng, 0.3, 2.0)),
        wait_for_transcript=rng.random() < 0.8,
        ttfs_p99_latency=pick(0.35, 1.0, _seconds(rng, 0.1, 1.5)),
        # Off the windows' grid: on an exact tie with the VAD's stop, Pipecat's watchdog is a race.
        user_turn_stop_timeout=pick(5.0, rng.uniform(0.5, 2.5)),
        enable_interruptions=rng.random() < 0.9,
        min_words=pick(0, 0, 1, 2, 3),
        use_interim=rng.random() < 0.7,
    )


def scenario(rng, setting, recordings=()):
    """Signals and their audio: bursts of a tone, or a stretch of one of ``recordings`` as Silero hears it."""
    windows, silent = round(ACTIVE / WINDOW), round(TAIL / WINDOW)
    if len(recordings):
        recording = recordings[rng.integers(len(recordings))]
        start = rng.integers(len(recording) - windows * SAMPLES)
        audio = np.pad(recording[start : start + windows * SAMPLES], (0, silent * SAMPLES))
        probability = vad.silero(iter([audio])).astype(float)
    else:
        lengths = np.maximum(rng.lognormal(2.6, 0.9, 60), 1).astype(int)
        voiced = np.pad(np.repeat(np.arange(60) % 2, lengths)[:windows], (0, silent))
        probability = np.clip(0.05 + 0.85 * voiced + rng.normal(0, _pick(rng, 0.02, 0.15), len(voiced)), 0, 1)
        level = np.repeat(10 ** rng.uniform(-2.4, -0.7, 60), lengths)[:windows]
        audio = tone(voiced * np.pad(level, (0, silent)))
    edges = np.flatnonzero(np.diff(probability > 0.5, prepend=False, append=False)) * WINDOW
    needs_stt = getattr(setting, "turn_detection", "") in ("stt", "text") or setting.min_words
    # LiveKit resumes only after sounds that are not transcribed, so some of its calls have few words.
    share = _pick(rng, 0.75, 0.75, 0.15) if isinstance(setting, LiveKit) else 0.75
    heard = _transcribed(rng, edges.reshape(-1, 2), share) if needs_stt or rng.random() < 0.8 else {}
    turns = np.sort(rng.uniform(0, ACTIVE + 2, _pick(rng, 0, 2, 2, 4))).reshape(-1, 2)
    protected = rng.random(len(turns)) < 0.15 * isinstance(setting, LiveKit)
    signals = Signals(
        speech=probability,
        loudness=momentary(pcm(audio) / 32768),
        scores={"time": np.arange(0, ACTIVE + TAIL, 0.4001), "value": rng.random(25)},
        model_lag=_pick(rng, 0.0, rng.uniform(0.01, 0.15)),
        agent={"start": turns[:, 0], "end": turns[:, 1], "interruptible": ~protected},
        **heard,
    )
    return signals, pcm(audio)


def real_speech(shared):
    """The callers of the support calls: real telephone speech, as floats at 16 kHz."""
    paths = sorted((shared / "data" / "support-calls").rglob("*_caller.flac"))
    return [Track(path).read(0, 230, RATE) for path in paths]


def tone(levels):
    """A 1 kHz tone with a peak level for each window."""
    return np.repeat(levels, SAMPLES) * np.sin(2 * np.pi * 1000 * np.arange(len(levels) * SAMPLES) / RATE)


def pcm(audio):
    return np.round(np.clip(audio, -1, 32767 / 32768) * 32768).astype(np.int16)


def _transcribed(rng, bursts, share):
    """Late, revised, unfinalized and missing transcripts, and the provider's own turn events."""
    transcripts, turns = [], []
    timed, finalized = rng.random(2) < 0.6
    for start, end in bursts[(rng.random(len(bursts)) < share) & (bursts[:, 1] - bursts[:, 0] > 0.05)]:
        for spoken in [*np.sort(rng.uniform(start, end, rng.integers(3))), end - 0.003]:
            final, text = spoken == end - 0.003, " ".join(["word"] * rng.integers(1, 4))
            arrival = spoken + rng.uniform(0.05, 0.9 if final else 0.3)
            row = {"time": arrival, "text": text, "final": final, "finalized": finalized}
            transcripts.append(row | {"speech_end": spoken if timed else np.nan})
        turns.append({"time": start + rng.uniform(0.05, 0.3), "kind": "start"})
        if rng.random() < 0.8:
            turns.append(
                {
                    "time": arrival + rng.uniform(0.001, 0.3),
                    "kind": "end",
                    "speech_end": end if timed else np.nan,
                }
            )
    return {"transcripts": transcripts, "stt_turns": turns}


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _seconds(rng, low, high):
    """One in five is a whole number of windows, so that timers fall together with the VAD's events."""
    seconds = rng.uniform(low, high)
    return round(np.ceil(seconds / WINDOW) * WINDOW, 3) if rng.random() < 0.2 else round(seconds, 2)


def replayed(setting, signals, windows=(0,)):
    """The replay's decisions as (kind, time), for as long as the audio lasts."""
    batch = CallBatch([signals], None if signals.scores is None else GivenScores([signals], windows))
    events = batch.events(play(setting, batch).log)
    return [
        (kind, time) for kind, time in zip(events["kind"], events["time"], strict=True) if kind in DECISIONS
    ]


def agree(replay, real, until=np.inf):
    """Whether both made the same decisions, each within one window of the other's."""
    for kind in DECISIONS:
        ours, theirs = (
            [time for made, time in side if made == kind and time < until] for side in (replay, real)
        )
        if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=0, atol=WINDOW + 1e-4):
            return False
    return True


def trial(runtime, seed, recordings=(), *, policy=False, **changes):
    """One scenario: whether the two agree, and the decisions of the replay and of the framework.

    With ``policy`` the setting runs a random one, and its detector is asked several times in a pause.
    ``changes`` are options that take the place of the random ones.
    """
    rng = np.random.default_rng(seed)
    setting = dataclasses.replace(random_setting(runtime, rng, policy=policy), **changes)
    signals, audio = scenario(rng, setting, recordings)
    detector = Scripted(_pick(rng, [0.2], [0.2, 0.5, 0.8, 1.2], [0.4, 0.6]))
    ours = replayed(setting, signals, score_windows(detector, 0.0))
    real = drive(setting, signals, audio, code=export(setting, detector=detector if policy else None))
    return agree(ours, real, ACTIVE + TAIL - 0.1), ours, real


def random_setting(runtime, rng, *, policy=False):
    setting = {"livekit": livekit_setting, "pipecat": pipecat_setting}[runtime](rng)
    if not policy:
        return setting
    delay = _seconds(rng, 0.0, 1.0)
    threshold, timeout = _pick(rng, 0.3, 0.5, 0.8), delay + _seconds(rng, 0.1, 1.5)
    if round(100 * timeout) % 2:
        return setting.with_policy(Policy(threshold, delay, timeout))
    return setting.with_policy(Curve([(0.05, timeout), (threshold, (delay + timeout) / 2), (0.95, delay)]))


class Scripted:
    """A detector with these score points. The drivers take its answers from the signals."""

    facts = Facts(name="scripted", version="1", channels="none")

    def __init__(self, score_point):
        self.score_point = score_point

    def query(self, heard):
        raise NotImplementedError


def drive(setting, signals, audio, *, own_vad=False, **options):
    if isinstance(setting, LiveKit):
        from tests.support import replay_livekit

        return replay_livekit.drive(setting, signals, audio=audio if own_vad else None, **options)
    from tests.support import replay_pipecat

    return replay_pipecat.drive(setting, signals, audio, own_vad=own_vad, **options)
