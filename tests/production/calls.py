"""A drawn call, and the log records that an agent might write about it."""

import json

import pandas as pd

import turnlab as tl
from turnlab import production
from turnlab.corpus.labelling import label_calls

T0 = 1_800_000_000.0

#         0    2   3    5   6.2     9   10  12.5  13.4  15  16  17.7
# caller  ======   ======               ======              ======
# agent                     =========             ========
# pauses        hold     end                  end                 ambiguous
CALLER, AGENT = [(0, 2), (3, 5), (10, 12.5), (16, 17.7)], [(6.2, 9), (13.4, 15)]


def make(*call_ids, caller=CALLER, agent=AGENT, duration=20.0):
    calls = pd.DataFrame(
        {"call_id": call_ids, "group": call_ids, "duration": duration, "label_source": "rule"}
    )
    spans = [("caller", *span) for span in caller] + [("agent", *span) for span in agent]
    rows = [(call_id, *span) for call_id in call_ids for span in spans]
    speech = pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end"])
    return tl.Corpus(calls=calls, **label_calls(calls, speech, agent="human"))


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in records))
    return path


def user(start, stop, delay, **metrics):
    times = {"started_speaking_at": T0 + start, "stopped_speaking_at": T0 + stop, "end_of_turn_delay": delay}
    return {"role": "user", "created_at": T0 + stop + 0.5, "metrics": times | metrics}


def report(*messages, **fields):
    return {"job_id": "AJ", "audio_recording_started_at": T0, "chat_history": {"items": messages}} | fields


def events(*commits, shift=0.0):
    """Pipecat's events for the caller's speech, and these commits."""
    kinds = ("user_speech_started", "user_speech_stopped")
    timed = [pair for span in CALLER for pair in zip(kinds, span, strict=True)]
    timed += [("user_turn_stopped", commit) for commit in commits]
    return [{"kind": kind, "timestamp": T0 + time + shift} for kind, time in timed]


def deploy(corpus, folder, *records, clock=T0):
    return production.align(production.read_logs(write(folder / "a.jsonl", *records)), corpus, clock=clock)


def found(result):
    """The values of a result's findings, by their codes."""
    return {each.code: each.values for each in result.findings}
