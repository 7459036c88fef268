"""Play recorded calls through a real pipeline or session built from an export, and compare with the replay.

The VAD and the detector are the real ones. The STT and the agent's speech are the replay's own.
"""

import contextlib
import dataclasses
import json
import threading
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from tests.support import replay_scenarios as scenarios
from turnlab import production
from turnlab.analysis import ByState
from turnlab.audio.reader import track_of
from turnlab.detectors.sidecar.serving import make_server
from turnlab.live.timing import WINDOW
from turnlab.runtimes import Replayer, export
from turnlab.runtimes.advice import Advice


class Agreement(NamedTuple):
    live_commits: int
    replayed_commits: int
    within_a_window: int
    #: The verdict of each pause: from the live log, from the replay of the same unbroken audio, and from the
    #: replay that a report shows, which hears the original file and holds it at each end.
    verdicts: pd.DataFrame
    logs: production.Logs
    score_gaps: np.ndarray


@contextlib.contextmanager
def served(detector):
    """The URL of a sidecar on a free port of this machine."""
    server = make_server(detector)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def as_played(corpus, folder):
    """The calls with the caller's audio as a runtime gets it: whole windows of 16-bit samples at 16 kHz.

    Silence is added, so that the last turn's wait is over before the audio is.
    """
    paths, durations = [], []
    for call in corpus.calls.to_dict("records"):
        audio = track_of(call, "caller").read(0, call["duration"], scenarios.RATE)
        paths.append(str(folder / f"{call['call_id']}.wav"))
        audio = np.pad(audio, (0, -len(audio) % scenarios.SAMPLES + 100 * scenarios.SAMPLES))
        durations.append(len(audio) / scenarios.RATE)
        soundfile.write(paths[-1], scenarios.pcm(audio), scenarios.RATE)
    calls = corpus.calls.assign(caller_audio=paths, caller_channel=0, caller_offset=0.0, duration=durations)
    return dataclasses.replace(corpus, calls=calls)


def unbroken(corpus):
    """With no pause labelled an end, a replay never holds the recording, and hears what a runtime hears."""
    return dataclasses.replace(corpus, pauses=corpus.pauses.assign(label="ambiguous"))


def compare(corpus, setting, folder, *, detector="smart-turn", model_lag=0.0, **options):
    """``setting`` may be one for each prompt. ``options`` go to the export's entry point."""
    chosen, setting = setting, setting.default if isinstance(setting, ByState) else setting
    folder.mkdir(parents=True)
    recorded, corpus = corpus, as_played(corpus, folder)
    replaying = {"runtime": setting, "detector": detector, "model_lag": model_lag}
    calls = Replayer(unbroken(corpus), **replaying)
    exported = exported_as(chosen, detector).save(folder / "export", log=True)

    live_commits = replayed_commits = close = 0
    for call in corpus.calls.itertuples():
        audio, signals = soundfile.read(call.caller_audio, dtype="int16")[0], calls.signals[call.call_id]
        heard = len(audio) // scenarios.SAMPLES
        real = {"own_vad": True, "own_model": True, "code": exported}
        log = {"log": folder / "live", "call": call.call_id}
        decisions = scenarios.drive(setting, signals, audio, **real, **log, **options)
        last = (heard - 2) * WINDOW
        live = np.array([time for kind, time in decisions if kind == "commit" and time < last])
        if isinstance(chosen, ByState):
            live = live[_prompts_at(corpus, call.call_id, live).astype(bool)]
        own = _commits(calls, chosen, call.call_id)
        replayed = own[own < last]
        apart = np.abs(live[:, None] - replayed).min(axis=1, initial=np.inf)
        live_commits, replayed_commits = live_commits + len(live), replayed_commits + len(replayed)
        close += int((apart <= WINDOW + 1e-4).sum())
        _write_log(folder / "replayed", call.call_id, own[own <= heard * WINDOW])

    logs = production.read_logs(folder / "live")
    # The recorded replies are another agent's, so an end that this one does not commit is missed.
    unanswered = dataclasses.replace(corpus, turns=corpus.turns[corpus.turns["speaker"] == "caller"])
    outcomes = {
        "live": production.align(logs, unanswered).outcomes,
        "replayed": production.align(production.read_logs(folder / "replayed"), unanswered).outcomes,
        "reported": Replayer(recorded, **replaying).outcomes(chosen),
    }
    verdicts = pd.DataFrame(
        {name: table.set_index("pause_id")["verdict"] for name, table in outcomes.items()}
    )
    verdicts["label"] = corpus.pauses.set_index("pause_id")["label"]
    return Agreement(
        live_commits, replayed_commits, close, verdicts, logs, _score_gaps(calls, setting, folder)
    )


def exported_as(chosen, detector, **options):
    """The export of a setting, or of one for each state."""
    if not isinstance(chosen, ByState):
        return export(chosen, detector=detector, **options)
    unmeasured = {"sentence": "", "bound": None, "summary": pd.DataFrame({"n": []}), "basis": ()}
    advice = Advice(setting=chosen.default, column=chosen.column, by_value=chosen.policies, **unmeasured)
    return export(advice, detector=detector, **options)


def _prompts_at(corpus, call_id, times):
    """The prompt of the latest pause. After a sound under the agent's speech there is none to go by: live, it
    depends on whether the sound stopped the agent.
    """
    starts = pd.concat([corpus.pauses, corpus.overlaps])
    starts = starts[starts["call_id"] == call_id].sort_values("start")
    return np.append(None, starts["prompt"].fillna("").to_numpy())[np.searchsorted(starts["start"], times)]


def _commits(calls, chosen, call_id):
    """The replay's commit times. With a setting for each prompt, each is from its own prompt's replay."""
    if not isinstance(chosen, ByState):
        events = calls.replay(chosen).events
        return events["time"][(events["call_id"] == call_id) & (events["kind"] == "commit")].to_numpy()
    found = []
    for prompt in calls.corpus.pauses["prompt"].unique():
        times = _commits(calls, chosen.policy_for(prompt), call_id)
        found += list(times[_prompts_at(calls.corpus, call_id, times) == prompt])
    return np.sort(found)


def _score_gaps(calls, setting, folder):
    """How far each logged score is from the nearest of the replay's."""
    lines = [json.loads(line) for log in folder.glob("live/*") for line in log.read_text().splitlines()]
    live = np.array([line["score"] for line in lines if line.get("score") is not None])
    plan = setting.plan(calls.batch)
    if not plan.adapter:
        return live[:0]
    replayed = calls.batch.answers(plan.vad, plan.adapter.asking)[1].ravel()
    return np.abs(live[:, None] - replayed).min(axis=1, initial=np.inf)


def _write_log(folder, call, commits):
    header = {"type": "call", "format": "turnlab-decisions", "version": 1, "runtime": "replay"}
    lines = [header, *({"type": "decision", "time": time, "action": "commit"} for time in commits)]
    folder.mkdir(exist_ok=True)
    text = "".join(json.dumps({**line, "call": call}) + "\n" for line in lines)
    (folder / f"{call}.decisions.jsonl").write_text(text, encoding="utf-8")
