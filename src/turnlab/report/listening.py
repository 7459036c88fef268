"""Single outcomes to look at and listen to."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from turnlab import plots
from turnlab.audio.reader import track_of
from turnlab.core.outcomes import HORIZON
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.tables import SPEAKERS
from turnlab.report import output

_RATE = 16_000
_BEFORE, _AFTER, _LONGEST = 3.5, 1.5, 12.0
_BEFORE_OVERLAP, _LONGEST_OVERLAP = 2.0, 8.0
_SOUNDS = {
    "interruption": "an interruption",
    "backchannel": "a backchannel",
    "background": "background speech",
}
_TRIGGERS = {"vad": "the VAD", "stt": "the STT", "model": "the model"}


def cases(
    corpus: Corpus,
    outcomes: pd.DataFrame,
    *,
    private: bool = False,
    slice_by: Sequence[str] = (),
    title: str = "",
    fold: str = "",
) -> None:
    """In a notebook, let the reader listen to some pauses or overlaps, such as the worst cutoffs.

    Each case gets a sentence, a timeline and an audio player. A beep marks the moment at which the agent
    would act.

    Args:
        corpus: The calls that the cases come from.
        outcomes: The cases to show: a few rows of the result of ``turnlab.evaluate``, or of a replay's
            ``outcomes`` or ``barge_in.overlaps``.
        private: Pass True to leave out the audio and the words.
        slice_by: The names of columns whose values are added to each pause's caption. A column that is
            missing is skipped.
        title: A heading to show above the cases.
        fold: If it is given, the cases are collapsed under this heading until the reader clicks it. If there
            are no cases, that heading is not shown.
    """
    records = outcomes.to_dict("records")
    if "overlap_id" in outcomes:
        shown = [(_overlap_html(corpus, case, private), _overlap_sentence(case)) for case in records]
    else:
        shown = [
            (case_html(corpus, case, private=private, slice_by=slice_by), sentence(case, slice_by))
            for case in records
        ]
    if title:
        output.show(f"<b>{html.escape(title)}</b>", title)
    if not shown and not fold:
        output.say("There are none.")
    elif shown and fold:
        clips = "".join(content for content, _ in shown)
        summary = f"<summary>{html.escape(fold)}</summary>"
        output.show(f'<details class="turnlab-slice">{summary}{clips}</details>', fold)
    else:
        for content, plain in shown:
            output.show(content, plain)


def _overlap_html(corpus: Corpus, case: Mapping[Any, Any], private: bool) -> str:
    halt = None if pd.isna(case["halt"]) else case["start"] + case["halt"]
    start = max(case["start"] - _BEFORE_OVERLAP, 0.0)
    end = min(max(case["end"], halt or 0.0), start + _LONGEST_OVERLAP) + _AFTER
    marks = {} if halt is None else {"agent would halt": halt}
    timeline = excerpt(corpus, case["call_id"], start, end, marks=marks, beep=halt, private=private)
    return f"<p>{html.escape(_overlap_sentence(case))}</p>{timeline}"


def _overlap_sentence(case: Mapping[Any, Any]) -> str:
    what = _SOUNDS.get(case["label"], case["label"])
    sound = f"{case['overlap_id']}: {what} of {case['end'] - case['start']:.2f} s"
    if pd.isna(case["halt"]):
        return f"{sound}; the agent would talk on."
    ending = "and go on later" if case["ending"] == "resumed" else "for good"
    trigger = _TRIGGERS.get(case["cause"], f"the {case['cause']}")
    return f"{sound}; {trigger} would halt the agent after {case['halt']:.2f} s, {ending}."


def case_html(corpus: Corpus, case: Mapping[Any, Any], *, private: bool, slice_by: Sequence[str]) -> str:
    """One outcome's caption, timeline and player, as far as the corpus has what they need."""
    content = caption(corpus, case, private=private, slice_by=slice_by)
    if "start" not in case:
        return content
    if pd.isna(case.get("fire")):
        marks = {"this pause": case["start"]}
        return content + excerpt(corpus, case["call_id"], *window(case), marks=marks, private=private)
    answer = case["start"] + case["fire"]
    marks = {"agent decides": answer}
    return content + excerpt(
        corpus, case["call_id"], *window(case), marks=marks, beep=answer, private=private
    )


def excerpt(
    corpus: Corpus,
    call_id: str,
    start: float,
    end: float,
    *,
    marks: Mapping[str, float] | None = None,
    beep: float | None = None,
    private: bool = False,
) -> str:
    """A stretch of a call as HTML: its timeline, its player, and a playhead that ties the two together."""
    sound = "" if private else clip(corpus, call_id, start, end, beep=beep)
    if corpus.segments.empty:
        return sound
    ax = plots.timeline(corpus, call_id, start=start, end=end, marks=marks, private=private)
    picture = embedded("img", "image/png", output.png(ax), 'alt="Timeline" style="max-width:100%"')
    if sound:
        left, bottom, width, height = (100 * share for share in ax.get_position().bounds)
        place = f"left:{left:.2f}%;bottom:{bottom:.2f}%;width:{width:.2f}%;height:{height:.2f}%"
        picture += (
            f'<div class="turnlab-track" style="{place}" data-start="{start:.3f}" '
            f'data-end="{ax.get_xlim()[1]:.3f}"><div class="turnlab-playhead"><span></span></div></div>'
        )
    return f'<div class="turnlab-clip">{sound}<div class="turnlab-timeline">{picture}</div></div>'


def sentence(case: Mapping[Any, Any], slice_by: Sequence[str] = ()) -> str:
    if "fire" not in case:
        reason = f" Reason: {case['reason']}." if pd.notna(case.get("reason")) else ""
        return (
            f"{case['pause_id']} is labelled {case['label']} ({case['duration']:.2f} s of silence).{reason}"
        )
    state = f"paused for {case['duration']:.2f} s and went on" if case["label"] == "hold" else "had finished"
    text = f"The caller {state}. {_decision(case)}"
    slices = [f"{column}: {case[column]}" for column in slice_by if pd.notna(case.get(column))]
    return f"{text} ({'; '.join([str(case['pause_id']), *slices])})"


def _decision(case: Mapping[Any, Any]) -> str:
    """When the agent decides to answer and why, and what the caller hears of it."""
    logged, fire = case["cause"] == "logged", case["fire"]
    if case.get("verdict") == "missed" and not fire < HORIZON:
        return f"The agent {'did' if logged else 'would'} not answer within {HORIZON:g} s."
    if pd.isna(fire):
        return "The agent waited." if logged else "The agent would wait."
    if fire < 0:
        when = f"{-fire:.2f} s before that, while the caller was still speaking"
    elif case["label"] == "hold" and case.get("verdict") == "cutoff" and fire > case["duration"]:
        when = f"{fire - case['duration']:.2f} s after the caller had resumed, before it noticed them"
    else:
        when = f"after {fire:.2f} s"
    if logged:
        text = f"The deployed agent decided to answer {when}."
    else:
        score = "" if pd.isna(case.get("score")) else f", score {case['score']:.2f}"
        text = (
            f"The agent would decide to answer {when} (cause: {str(case['cause']).replace('_', ' ')}{score})."
        )
    if case["label"] == "end" and pd.notna(case.get("reply_time")) and case["reply_time"] >= 0:
        text += f" Its first sound {'came' if logged else 'would come'} after {case['reply_time']:.2f} s."
    return text


def caption(corpus: Corpus, case: Mapping[Any, Any], *, private: bool, slice_by: Sequence[str] = ()) -> str:
    said = ""
    if not private and "start" in case:
        source = corpus.words if len(corpus.words) else corpus.segments
        start, end = window(case)
        own = source[(source["call_id"] == case["call_id"]) & (source["speaker"] == "caller")]
        own = own[(own["end"] > start) & (own["start"] < end)].reindex(columns=["start", "text"]).dropna()
        later = own["start"] >= case["start"] - 1e-6
        before, after = (" ".join(own["text"][side]) for side in (~later, later & (case["label"] == "hold")))
        if before.strip():
            said = f"<br><em>{html.escape(before)} <b>[pause]</b> {html.escape(after)}</em>"
    return f"<p>{html.escape(sentence(case, slice_by))}{said}</p>"


def window(case: Mapping[Any, Any]) -> tuple[float, float]:
    """The stretch of the call to play: the speech before the pause, the decision and the reply."""
    span = max(case["duration"] if case["label"] == "hold" else 0, case.get("fire", case["duration"]))
    span = np.fmax(span, case.get("reply_time", 0) if case["label"] == "end" else 0)
    lead = min(np.fmax(_BEFORE, _AFTER - case.get("fire", 0)), _LONGEST)
    return max(case["start"] - lead, 0.0), case["start"] + min(span, _LONGEST) + _AFTER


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
    attributes = 'class="turnlab-audio" controls style="display:block;max-width:100%"'
    return embedded("audio", "audio/mpeg", encoded.getvalue(), attributes) + "</audio>"


def embedded(tag: str, kind: str, content: bytes, attributes: str) -> str:
    return f'<{tag} {attributes} src="data:{kind};base64,{base64.b64encode(content).decode()}">'
