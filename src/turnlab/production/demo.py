"""Made-up LiveKit reports for the demo calls, with the flaws that real ones have."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from turnlab.corpus.loading import load
from turnlab.corpus.private import with_real_ids
from turnlab.formats.logs.records import Record

_FIRST_CALL = 1_767_225_600.0
_WAIT = 0.5
#: Changes to the last message of some callers.
_FLAWS = {
    "demo-002": {"end_of_turn_delay": 0.0},
    "demo-005": {"end_of_turn_delay": 200.0},
    "demo-009": {"stopped_speaking_at": _FIRST_CALL},
}


def records() -> Iterator[Record]:
    """A report for each demo call."""
    corpus, rng = with_real_ids(load("demo")), np.random.default_rng(0)
    turns = dict(iter(corpus.turns.groupby("call_id")))
    for number, (call_id, pauses) in enumerate(corpus.pauses.groupby("call_id")):
        began = _FIRST_CALL + 600 * number
        messages = list(_messages(pauses, turns[call_id], began, rng))
        last_of_caller = next(message for message in reversed(messages) if message["role"] == "user")
        last_of_caller["metrics"] |= _FLAWS.get(call_id, {})
        report = {"job_id": call_id, "audio_recording_started_at": began, "chat_history": {"items": messages}}
        yield Record(f"{call_id}.json", "line 1", report)


def _messages(
    pauses: pd.DataFrame, turns: pd.DataFrame, began: float, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    opened = dict(zip(turns["turn_id"], turns["start"], strict=True))
    replies = turns["start"][turns["speaker"] == "agent"].to_numpy()
    for pause in pauses.itertuples():
        stop, transcription = pause.start + rng.normal(0, 0.02), rng.lognormal(-1.1, 0.4)
        later = replies[replies > pause.start - 1] if pause.label == "end" else []
        reply = later[0] if len(later) else np.inf
        commit = stop + max(_WAIT, transcription)
        if pause.label != "end" and commit >= pause.start + pause.duration:
            continue
        metrics = {
            "started_speaking_at": began + opened[pause.turn_id],
            "stopped_speaking_at": began + stop,
            "end_of_turn_delay": commit - stop,
            "transcription_delay": transcription,
        }
        yield {"role": "user", "created_at": began + commit, "metrics": metrics}
        opened[pause.turn_id] = pause.start + pause.duration
        if 0.05 < (rest := reply - commit) < np.inf:
            stages = {"llm_node_ttft": 0.6 * rest, "tts_node_ttfb": 0.3 * rest}
            yield {"role": "assistant", "metrics": {"started_speaking_at": began + reply - 0.04, **stages}}
