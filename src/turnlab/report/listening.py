"""Single outcomes to look at and listen to."""

import base64
import html
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from turnlab import plots
from turnlab.audio.reader import track_of
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.tables import SPEAKERS
from turnlab.report import output

_RATE = 16_000
_BEFORE, _AFTER, _LONGEST = 3.5, 1.5, 12.0


def cases(corpus: Corpus, outcomes: pd.DataFrame, *, private: bool = False) -> None:
    """A sentence, a timeline and a player for each outcome. A beep marks where the agent would answer.

    ``private`` leaves out the audio and the words.
    """
    if outcomes.empty:
        output.say("There are none.")
    for case in outcomes.to_dict("records"):
        content = caption(corpus, case, private=private)
        if "start" in case and len(corpus.segments):
            start, end = window(case)
            marks = {"agent would answer": case["start"] + case["fire"]}
            drawn = plots.timeline(
                corpus, case["call_id"], start=start, end=end, marks=marks, private=private
            )
            content += embedded(
                "img", "image/png", output.png(drawn), 'alt="Timeline" style="max-width:100%"'
            )
        output.show(content + ("" if private else player(corpus, case)), sentence(case))


def sentence(case: Mapping[Any, Any]) -> str:
    score = "" if pd.isna(case.get("score")) else f", score {case['score']:.2f}"
    answer = f"the agent would answer after {case['fire']:.2f} s ({case['cause']}{score})"
    state = f"paused for {case['duration']:.2f} s and went on" if case["label"] == "hold" else "had finished"
    return f"{case['pause_id']}: the caller {state}; {answer}."


def caption(corpus: Corpus, case: Mapping[Any, Any], *, private: bool) -> str:
    said = ""
    if not private and "start" in case:
        source = corpus.words if len(corpus.words) else corpus.segments
        start, end = window(case)
        own = source[(source["call_id"] == case["call_id"]) & (source["speaker"] == "caller")]
        own = own[(own["end"] > start) & (own["start"] < end)].reindex(columns=["start", "text"]).dropna()
        later = own["start"] >= case["start"] - 1e-6
        before, after = (" ".join(own["text"][side]) for side in (~later, later & (case["label"] == "hold")))
        said = f"<br><em>{html.escape(before)} <b>[pause]</b> {html.escape(after)}</em>" * bool(
            before.strip()
        )
    return f"<p>{html.escape(sentence(case))}{said}</p>"


def window(case: Mapping[Any, Any]) -> tuple[float, float]:
    span = max(case["duration"] if case["label"] == "hold" else 0, case["fire"])
    return max(case["start"] - _BEFORE, 0.0), case["start"] + min(span, _LONGEST) + _AFTER


def player(corpus: Corpus, case: Mapping[Any, Any]) -> str:
    """An audio element for the case, or nothing if its call has no audio."""
    if "start" not in case:
        return ""
    return clip(corpus, case["call_id"], *window(case), beep=case["start"] + case["fire"])


def clip(corpus: Corpus, call_id: str, start: float, end: float, *, beep: float | None = None) -> str:
    """Both parties mixed, at a comfortable level, with a beep at one moment of the call."""
    (call,) = corpus.calls[corpus.calls["call_id"] == call_id].to_dict("records")
    parts = [track.read(start, end, _RATE) for speaker in SPEAKERS if (track := track_of(call, speaker))]
    if not parts:
        return ""
    sound = np.sum([part[: min(map(len, parts))] for part in parts], axis=0)
    sound *= 0.7 / max(np.abs(sound).max(initial=0), 0.01)
    if beep is not None and start <= beep < end:
        under = sound[round((beep - start) * _RATE) :][: _RATE // 8]
        under += 0.2 * np.hanning(len(under)) * np.sin(2 * np.pi * 880 * np.arange(len(under)) / _RATE)
    encoded = io.BytesIO()
    soundfile.write(encoded, sound, _RATE, format="MP3")
    return embedded("audio", "audio/mpeg", encoded.getvalue(), 'controls style="display:block"') + "</audio>"


def embedded(tag: str, kind: str, content: bytes, attributes: str) -> str:
    return f'<{tag} {attributes} src="data:{kind};base64,{base64.b64encode(content).decode()}">'
