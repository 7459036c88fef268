"""Plain transcripts and logs, whose times are rough, laid over a call's two channels."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import sound_of, write
from turnlab._base.findings import corpus as findings
from turnlab.corpus.readers import call_speech, line_placing
from turnlab.corpus.readers.label_files import Span
from turnlab.formats.turn_texts import Line

EPOCH = 1_800_000_000


@pytest.fixture(scope="module")
def sound(demo):
    return sound_of(demo.select(["demo-002"]).calls.iloc[0])


@pytest.fixture(scope="module")
def turns(demo):
    """Each turn's speaker, start and text."""
    call = demo.select(["demo-002"])
    found = []
    for turn in call.turns.sort_values("start").itertuples():
        own = call.words[
            (call.words.speaker == turn.speaker) & call.words.start.between(turn.start - 0.01, turn.end)
        ]
        found.append((turn.speaker, turn.start, " ".join(own.text)))
    return found


def turn_texts(corpus):
    segments = corpus.segments
    return [
        " ".join(
            segments.text[(segments.speaker == turn.speaker) & segments.start.between(turn.start, turn.end)]
        )
        for turn in corpus.turns.sort_values("start").itertuples()
    ]


def check(corpus, turns):
    assert corpus.pauses.label.value_counts().to_dict() == {"hold": 5, "end": 3}
    assert turn_texts(corpus) == [text for _, _, text in turns]


@pytest.mark.parametrize(
    "form",
    [
        "[00:{second:02}] {who}: {text}",
        "00:00:{second:02}.5 - {who}: {text} [confidence: 0.9]",
        "[00:{second:02}] {who}    {text}",
        "[00:{second:02}] [{who}] {text}",
        "{who} (0:{second:02}): {text}",
        "{who}  0:{second:02}\n{text}\n",
        "[{second}.0s] {who}: {text}",
        "2026-03-01 14:05:{second:02} {who}: {text}",
    ],
)
def test_a_plain_transcript_gives_each_turn_its_text(tmp_path, sound, turns, form):
    write(tmp_path / "call.wav", sound)
    lines = [form.format(second=int(start), who=who.upper(), text=text) for who, start, text in turns]
    (tmp_path / "call.txt").write_text("\n".join(["Call 1", "Started: 14:05", "=" * 20, *lines, "=" * 20]))
    check(tl.load(tmp_path), turns)


@pytest.mark.parametrize("late", [0, 6])
def test_the_sound_decides_whose_lines_they_are_and_when(tmp_path, sound, turns, late):
    write(tmp_path / "recording.wav", sound)
    name = {"caller": "AGENT", "agent": "PATIENT"}
    lines = [f"[00:{int(start + late):02}] {name[who]}: {text}" for who, start, text in turns]
    (tmp_path / "transcript.txt").write_text("\n".join(lines))
    corpus = tl.load(tmp_path)
    check(corpus, turns)
    assert str(findings.about_files(["transcript.txt"], call_speech._NAMES_NOTE)) in corpus.notes


@pytest.mark.parametrize("name", ["call.csv", "call.json"])
def test_a_table_with_no_ends_is_such_a_transcript(tmp_path, sound, turns, name):
    write(tmp_path / "call.wav", sound)
    table = pd.DataFrame(turns, columns=["role", "time", "message"])
    (tmp_path / name).write_text(table.to_csv() if name == "call.csv" else table.to_json(orient="records"))
    check(tl.load(tmp_path), turns)


def test_a_line_where_the_channel_is_silent_is_dropped_and_counted(tmp_path, sound, turns):
    write(tmp_path / "call.wav", np.pad(sound, ((0, 20 * 16_000), (0, 0)), mode="constant"))
    lines = [
        f"[00:{int(start):02}] {who}: {text}" for who, start, text in [*turns, ("caller", 44, "Thanks.")]
    ]
    (tmp_path / "call.txt").write_text("\n".join(lines))
    corpus = tl.load(tmp_path)
    check(corpus, turns)
    assert any("Dropped 1 of 8 lines" in note for note in corpus.notes)


def livekit_history(turns):
    role = {"caller": "user", "agent": "assistant"}
    items = [
        {"role": role[who], "content": [text], "metrics": {"started_speaking_at": EPOCH + start}}
        for who, start, text in turns
    ]
    return json.dumps({"items": [{"type": "agent_handoff"}, *items]})


def openai_events(turns):
    events = []
    for number, (who, start, text) in enumerate(turns):
        if who == "agent":
            events.append(
                {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": max(start - 0.5, 0) * 1000}
            )
            events.append({"type": "response.output_audio_transcript.done", "transcript": text})
        else:
            item = {"item_id": str(number)}
            events.append(
                item | {"type": "input_audio_buffer.speech_started", "audio_start_ms": start * 1000}
            )
            events.append(
                item | {"type": "conversation.item.input_audio_transcription.completed", "transcript": text}
            )
    return "\n".join(map(json.dumps, events))


def with_quoted_times(turns):
    return re.sub(r'(_ms": )([\d.]+)', r'\1"\2"', openai_events(turns))


def behind_a_logger(turns):
    prefix = "\x1b[32m2026-03-01 14:05:00\x1b[0m | INFO | "
    rows = [f'{prefix}{{"data": {row}}}' for row in openai_events(turns).splitlines()]
    return "\n".join([f"{prefix}connected to {{'room': 7}}", *rows])


@pytest.mark.parametrize(
    ("audio", "log", "content"),
    [
        ("room_audio.wav", "room_chat_history.json", livekit_history),
        ("recording.wav", "events.jsonl", openai_events),
        ("7.wav", "7.log", behind_a_logger),
        ("7.wav", "7.jsonl", with_quoted_times),
    ],
)
def test_a_log_gives_each_turn_its_text(tmp_path, sound, turns, audio, log, content):
    write(tmp_path / "first" / audio, sound)
    (tmp_path / "first" / log).write_text(content(turns))
    check(tl.load(tmp_path), turns)


def test_a_downloads_traces_give_the_callers_text(tmp_path, sound, turns):
    write(tmp_path / "room_audio.wav", sound)
    spans = [{"name": "agent_session", "startTimeUnixNano": str(EPOCH * 10**9)}]
    for _, start, text in (turn for turn in turns if turn[0] == "caller"):
        said = {"key": "lk.user_transcript", "value": {"stringValue": text}}
        began = str(EPOCH * 10**9 + round(start * 1e9))
        spans.append({"name": "user_turn", "startTimeUnixNano": began, "attributes": [said]})
    traces = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    (tmp_path / "room_traces.json").write_text(json.dumps(traces))
    (tmp_path / "room_logs.json").write_text(json.dumps({"resourceLogs": []}))
    corpus = tl.load(tmp_path)
    found = [text.strip() for text in turn_texts(corpus) if text.strip()]
    assert found == [text for who, _, text in turns if who == "caller"]
    [unused] = [note for note in corpus.notes if findings.how_to_list_files() in note]
    assert "room_logs.json" in unused and "room_traces.json" not in unused  # The former has no records.


def test_a_log_shows_that_the_caller_is_on_the_right(tmp_path, sound, turns):
    write(tmp_path / "call.wav", sound[:, ::-1])
    (tmp_path / "call.json").write_text(livekit_history(turns))
    corpus = tl.load(tmp_path)
    check(corpus, turns)
    assert corpus.calls.caller_channel[0] == 1


def test_the_real_transcripts_fall_on_their_speech(shared):
    for folder, least in (("quick-bot", 0.95), ("slow-bot", 0.85)):
        segments = tl.load(shared / "data" / "bot-calls" / folder).segments
        lengths = segments.end - segments.start
        assert lengths[segments.text != ""].sum() >= least * lengths.sum()
        asked = segments[segments.text.str.contains("provide your date of birth")]
        assert set(asked.speaker) == {"caller"}


def literal_cost(lines, speech, shift):
    """The cheapest of all the ways to give each line a run of segments or none, in order."""

    def cheapest(lines, first):
        uncovered = [0.5 * (span.end - span.start) for span in speech]
        if not lines:
            return sum(uncovered[first:])
        length, time = line_placing.seconds_to_say(lines[0].text), lines[0].time + shift
        costs = [1 + 0.8 * length + cheapest(lines[1:], first)]
        for opening, closing in itertools.combinations_with_replacement(range(first, len(speech)), 2):
            run = speech[opening : closing + 1]
            cost = 0.7 * max(run[0].start - 1 - time, time - run[-1].end - 1, 0) + 0.15 * abs(
                time - run[0].start
            )
            cost += sum(max(after.start - before.end - 1, 0) for before, after in itertools.pairwise(run))
            cost += abs(sum(span.end - span.start for span in run) - length) / (1 + 0.1 * length)
            costs.append(sum(uncovered[first:opening]) + cost + cheapest(lines[1:], closing + 1))
        return min(costs)

    return 0.2 * min(abs(shift), 10) + cheapest(lines, 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_placing_is_the_cheapest_of_all(seed):
    random = np.random.default_rng(seed)
    edges = np.cumsum(random.uniform(0.3, 2, 8)).reshape(-1, 2)
    speech = [Span("caller", start, end) for start, end in edges]
    lines = [Line("a", time, "x" * random.integers(5, 50)) for time in np.sort(random.uniform(0, 10, 3))]
    shifts = [*np.arange(-14, 7), *(speech[0].start - lines[0].time + np.arange(-5, 7))]
    cost, _ = line_placing.place(lines, speech, [])
    assert cost == pytest.approx(min(literal_cost(lines, speech, shift) for shift in shifts))


def literal_cost_by_order(lines, speech):
    if not lines:
        return sum(0.5 * (span.end - span.start) for span in speech)
    line, length = lines[0], line_placing.seconds_to_say(lines[0].text)
    costs = [1 + 0.8 * length + literal_cost_by_order(lines[1:], speech)]
    for first, last in itertools.combinations_with_replacement(range(len(speech)), 2):
        if speech[first].speaker == speech[last].speaker == line.speaker:
            run = speech[first : last + 1]
            own = sum(span.end - span.start for span in run if span.speaker == line.speaker)
            others = sum(span.end - span.start for span in run) - own
            cost = literal_cost_by_order([], speech[:first]) + abs(own - length) / (1 + 0.1 * length) + others
            costs.append(cost + literal_cost_by_order(lines[1:], speech[last + 1 :]))
    return min(costs)


@pytest.mark.parametrize("seed", range(5))
def test_the_placing_by_order_is_the_cheapest_of_all(seed):
    random, parties = np.random.default_rng(seed), ["caller", "agent"]
    edges = np.cumsum(random.uniform(0.3, 2, 12)).reshape(-1, 2)
    speech = [Span(random.choice(parties), start, end) for start, end in edges]
    lines = [Line(random.choice(parties), np.nan, "x" * random.integers(5, 50)) for _ in range(4)]
    assert line_placing.by_order(lines, speech)[0] == pytest.approx(literal_cost_by_order(lines, speech))
