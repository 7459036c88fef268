"""Calls put together from the demo's sentences, and the transcripts and reports that would come with them."""

import functools
import json

import numpy as np

import turnlab as tl
from tests.support.recorders import RATE, sound_of, write

EPOCH = 1_800_000_000
_ANSWERS = (
    *("It's the one with the green door", "I've turned it off", "I had a blood test on Friday"),
    *("I need to move my appointment", "It arrived with a piece missing", "My rabbit has stopped eating"),
    *("It's been like this since Saturday", "I have two big suitcases"),
)
_QUESTIONS = (
    *("Thank you. And what are you calling", "Sorry about that. What is the order", "We do. Indoors or"),
    *("Is that for pickup or delivery", "Should that come from checking", "Certainly. Where should I send"),
)


def answer(number, gap):
    return "caller", gap, _ANSWERS[number % len(_ANSWERS)]


def question(number, gap):
    return "agent", gap, _QUESTIONS[number % len(_QUESTIONS)]


@functools.cache
def _demo():
    return tl.load("demo")


@functools.cache
def _said(speaker, opening):
    calls, segments = _demo().calls.query("condition == 'clean'"), _demo().segments
    own = segments[segments.call_id.isin(calls.call_id) & (segments.speaker == speaker)]
    segment = own[own.text.str.startswith(opening)].iloc[0]
    sound = sound_of(calls[calls.call_id == segment.call_id].iloc[0])
    return sound[int(segment.start * RATE) : int(segment.end * RATE), int(speaker == "agent")], segment.text


def perform(*lines):
    """The stereo sound, and each line as (speaker, start, end, text). A line is (speaker, gap, opening)."""
    sound, timeline, at = np.zeros((120 * RATE, 2), "float32"), [], 0
    sound[:, 0] = np.random.default_rng(0).normal(0, 2e-4, len(sound))
    for speaker, gap, opening in lines:
        voice, text = _said(speaker, opening)
        at += int(gap * RATE)
        sound[at : at + len(voice), int(speaker == "agent")] += voice
        timeline.append((speaker, at / RATE, (at + len(voice)) / RATE, text))
        at += len(voice)
    return sound[: at + RATE], timeline


def dialogue(number, turns=3):
    """A call with a hold and an end in each of the caller's turns. No two numbers give the same call."""
    lines = [question(number, 0.5)]
    for turn in range(turns):
        lines += [answer(number + 2 * turn, 0.7), answer(2 * number + turn + 3, 0.5 + 0.1 * number)]
        lines.append(question(number + turn + 1, 1.3))
    return perform(*lines)


def record(path, call):
    write(path, call[0])
    return call[1]


def stamped(timeline, caller="CALLER", agent="AGENT"):
    names = {"caller": caller, "agent": agent}
    return "\n".join(f"[{start:.1f}s] {names[who]}: {text}" for who, start, _, text in timeline)


def livekit_report(timeline, *events, job="AJ_1"):
    """A session report in which each of the caller's lines was committed after 0.4 s."""
    messages = []
    for who, start, end, text in timeline:
        metrics = {"started_speaking_at": EPOCH + start, "stopped_speaking_at": EPOCH + end}
        role = "user" if who == "caller" else "assistant"
        messages.append({"role": role, "content": [text], "metrics": metrics | {"end_of_turn_delay": 0.4}})
    report = {"job_id": job, "audio_recording_started_at": EPOCH, "chat_history": {"items": messages}}
    return json.dumps(report | {"events": list(events)})
