"""The JSON of speech recognisers and call platforms: Whisper, Deepgram, AssemblyAI, Amazon, Retell and Vapi.

A missing field loses no speech. An untimed word or segment is placed between its neighbours, with a note.
"""

from collections import Counter
from itertools import groupby
from typing import Any

from turnlab._base.wording import counted
from turnlab.formats import vapi as vapi_json
from turnlab.formats.callers import pseudonym
from turnlab.formats.labels import Entry, Labels, entry
from turnlab.formats.source import MissingField, Source

#: Where a file has words alone, a silence this long starts a new segment. It is the shortest pause.
SEGMENT_GAP = 0.2
#: Where nothing bounds an untimed word, it is taken to last this many seconds.
WORD_SECONDS = 0.4
#: Retell's role for the person to whom a call was handed over.
TRANSFER_TARGET = "transfer_target"
#: Retell's other roles are tool calls, key presses, text messages and the like.
_RETELL_SPEAKERS = ("agent", "user", TRANSFER_TARGET)
_RETELL_LISTS = ("transcript_object", "transcript_with_tool_calls", "scrubbed_transcript_with_tool_calls")

#: A segment and the words in it.
Said = tuple[Entry, list[Entry]]


def whisper(source: Source) -> Labels:
    data = source.json
    language = data.get("language") or data.get("result", {}).get("language")

    def read(item: Entry, start: Any, end: Any) -> Entry:
        return entry(item.get("speaker"), start, end, item.get("word", item.get("text")), language=language)

    def timed(item: Entry) -> Entry:
        return read(item, item.get("start"), item.get("end"))

    if "transcription" in data:  # whisper.cpp
        spans = [(item, item.get("offsets") or {}) for item in data["transcription"]]
        return _complete(source, [(read(s, t.get("from"), t.get("to")), []) for s, t in spans], "ms")
    if "chunks" in data:  # Transformers
        chunks = [read(chunk, *(chunk.get("timestamp") or (None, None))) for chunk in data["chunks"]]
        return _complete(source, [(chunk, []) for chunk in chunks], "s")
    said = [(timed(s), [timed(word) for word in s.get("words") or []]) for s in data.get("segments") or []]
    loose = [] if any(words for _, words in said) else [timed(word) for word in data.get("words") or []]
    return _complete(source, said, None, loose)


def deepgram(source: Source) -> Labels:
    results = source.json["results"]
    channels = results["channels"]

    def read(item: Entry, channel: int, text: str | None) -> Entry:
        speaker = f"ch_{channel}" if len(channels) > 1 else item.get("speaker")
        language = item.get("language") or channels[channel].get("detected_language")
        return entry(speaker, item.get("start"), item.get("end"), text, language=language)

    words = [
        read(word, number, word.get("punctuated_word") or word.get("word"))
        for number, channel in enumerate(channels)
        for best in channel["alternatives"][:1]
        for word in best.get("words") or []
    ]
    utterances = results.get("utterances") or []
    said: list[Said] = [(read(u, u.get("channel") or 0, u.get("transcript")), []) for u in utterances]
    return _complete(source, said, "s", words)


def assemblyai(source: Source) -> Labels:
    data = source.json
    if data.get("status", "completed") != "completed":
        raise source.error(f"the transcript's status is {data['status']!r}. Fetch it when it is completed.")

    def read(item: Entry) -> Entry:
        speaker = item.get("speaker") if item.get("channel") is None else f"ch_{item['channel']}"
        span = item.get("start"), item.get("end")
        return entry(speaker, *span, item.get("text"), language=data.get("language_code"))

    utterances = data.get("utterances") or []
    words = data.get("words") or [word for utterance in utterances for word in utterance.get("words") or []]
    return _complete(source, [(read(u), []) for u in utterances], "ms", [read(word) for word in words])


def amazon(source: Source) -> Labels:
    if "results" not in source.json:
        return _call_analytics(source)
    results = source.json["results"]
    channels = (results.get("channel_labels") or {}).get("channels") or [results]
    # Older jobs give the speakers in a list of their own.
    speakers = {
        (item.get("start_time"), item.get("end_time")): item.get("speaker_label")
        for segment in (results.get("speaker_labels") or {}).get("segments", [])
        for item in segment["items"]
    }

    def read(item: Entry, text: str | None, channel: str | None = None) -> Entry:
        span = item.get("start_time"), item.get("end_time")
        speaker = channel or item.get("channel_label") or item.get("speaker_label") or speakers.get(span)
        return entry(speaker, *span, text, language=item.get("language_code") or results.get("language_code"))

    words: list[Entry] = []
    for channel in channels:
        for item in channel["items"]:
            text = (item.get("alternatives") or [{}])[0].get("content", "")
            if item.get("type") != "punctuation":
                words.append(read(item, text, channel.get("channel_label")))
            elif words:
                words[-1]["text"] += text
    segments = [read(segment, segment.get("transcript")) for segment in results.get("audio_segments") or []]
    if any(word["speaker"] for word in words) and not all(segment["speaker"] for segment in segments):
        segments = []
    return _complete(source, [(segment, []) for segment in segments], "s", words)


def _call_analytics(source: Source) -> Labels:
    """Transcribe's Call Analytics, and Contact Lens after a call or during it."""
    data = source.json
    roles = {one.get("ParticipantId"): one.get("ParticipantRole") for one in data.get("Participants") or []}
    roles.pop(None, None)
    turns = data.get("Transcript") or [s["Transcript"] for s in data.get("Segments", []) if "Transcript" in s]

    def read(item: Entry, speaker: str | None) -> Entry:
        span = item.get("BeginOffsetMillis"), item.get("EndOffsetMillis")
        return entry(speaker, *span, item.get("Content"), language=data.get("LanguageCode"))

    said = []
    for turn in turns:
        participant = turn.get("ParticipantId")
        speaker = turn.get("ParticipantRole") or roles.get(participant) or participant
        words: list[Entry] = []
        for item in turn.get("Items") or []:
            if item.get("Type") != "punctuation":
                words.append(read(item, speaker))
            elif words:
                words[-1]["text"] += item.get("Content", "")
        said.append((read(turn, speaker), words))
    return _complete(source, said, "ms")


def retell_utterances(data: Any) -> list[Entry] | None:
    """The utterances of Retell's call object, which a webhook wraps in ``call``. None for other JSON."""
    call = data.get("call", data) if isinstance(data, dict) else None
    if not isinstance(call, dict):
        return None
    listed = [call[key] for key in _RETELL_LISTS if isinstance(call.get(key), list)]
    return next(filter(None, listed), listed[0]) if listed else None


def retell(source: Source) -> Labels:
    entries = retell_utterances(source.json)
    if entries is None:
        raise source.error("it has no transcript_object. Fetch the call when it has ended.")
    utterances = [item for item in entries if item.get("role") in _RETELL_SPEAKERS]
    if unspoken := len(entries) - len(utterances):
        source.note(
            f"Skipped what nobody spoke, such as tool calls and messages: {counted(unspoken, 'row')}."
        )
    caller, said = _retell_caller(source.json), []
    for utterance in utterances:
        role, spoken = utterance.get("role"), utterance.get("words") or []
        words = [entry(role, word.get("start"), word.get("end"), word.get("word")) for word in spoken]
        said.append((entry(role, None, None, utterance.get("content"), caller_id=caller), words))
    return _complete(source, _in_time_order(said), "s")


def _retell_caller(data: Any) -> str | None:
    """The person is the one who dialled, unless the agent placed the call. A web call names nobody."""
    call = vapi_json.part(data, "call") or vapi_json.part(data)
    return pseudonym(call.get("to_number" if call.get("direction") == "outbound" else "from_number"))


def vapi(source: Source) -> Labels:
    call = vapi_json.call_in(source.json)
    if call is None:
        raise source.error("it has no timed messages. Save the call object or its end-of-call report.")
    caller, said = vapi_json.caller_of(call), []
    for message in call["messages"]:
        if (role := vapi_json.role_of(message)) in vapi_json.SPEAKERS:
            segment = entry(role, *vapi_json.span_of(message), message.get("message"), caller_id=caller)
            said.append((segment, [entry(role, *word) for word in vapi_json.words_of(message)]))
        elif role not in vapi_json.UNSPOKEN:
            source.note(f"Skipped the messages whose role is {role!r:.40}.")
    return _complete(source, said, "s")


def _in_time_order(said: list[Said]) -> list[Said]:
    """An utterance with no timed word stays behind the one that it follows in the file."""
    starts = [0.0]
    for _, words in said:
        starts.append(next((float(word["start"]) for word in words if word["start"] is not None), starts[-1]))
    return [said[position] for position in sorted(range(len(said)), key=starts[1:].__getitem__)]


def _complete(source: Source, said: list[Said], unit: str | None, loose: list[Entry] | None = None) -> Labels:
    """Fill in what the file leaves out. ``loose`` words are those that it does not list under a segment."""
    per_second = 1000 if unit == "ms" else 1
    loose = loose or []
    words = [word for _, own in said for word in own] + loose
    untimed = sum(map(_lacks_time, words))
    for segment, own in said:
        _share_with_words(segment, own, per_second)
    segments = [segment for segment, _ in said]
    if (segments or words) and all(item["start"] is None for item in segments + words):
        raise source.error("the transcript has no times. Ask the recogniser for timestamps.", MissingField)

    if guessed := [segment for segment in segments if _lacks_time(segment)]:
        source.note(
            f"A time is missing in {counted(len(guessed), 'segment')}, and was estimated from the text."
        )
        _place(segments, per_second)
        for segment in guessed:
            segment["estimated"] = True
    if untimed:
        source.note(
            f"Words with no times were placed between their neighbours: {untimed:,} of {len(words):,}."
        )
        for word in filter(_lacks_time, words):
            word["estimated"] = True
        for segment, own in said:
            _place(own, per_second, within=segment)
        _place(loose, per_second)
    return Labels(segments or _join(source, words, per_second), words, unit)


def _lacks_time(item: Entry) -> bool:
    return item["start"] is None or item["end"] is None


def _share_with_words(segment: Entry, words: list[Entry], per_second: int) -> None:
    """What a segment lacks comes from its words, and a word with no speaker has its segment's."""
    if not segment["speaker"]:
        named = Counter(word["speaker"] for word in words if word["speaker"])
        segment["speaker"] = max(named, key=named.__getitem__, default="")
    for word in words:
        word["speaker"] = word["speaker"] or segment["speaker"]
    segment["text"] = segment["text"] or " ".join(word["text"] for word in words)
    if _lacks_time(segment) and any(word["start"] is not None for word in words):
        spread = [dict(word) for word in words]
        _place(spread, per_second)
        segment["start"] = _first_given(segment["start"], spread[0]["start"])
        segment["end"] = _first_given(segment["end"], spread[-1]["end"])


def _place(items: list[Entry], per_second: int, within: Entry | None = None) -> None:
    """Give times to each run of untimed items, which share the room between their neighbours.

    Words ``within`` a segment fill that room, since the segment says that there was speech. Otherwise the
    room may hold silence or the other party, and a run is as long as its text takes to say.
    """
    bounds = within or {}
    for lacking, run in groupby(range(len(items)), key=lambda position: _lacks_time(items[position])):
        if not lacking:
            continue
        positions = list(run)
        first, last = items[positions[0]], items[positions[-1]]
        earlier = bounds.get("start") if first is items[0] else items[positions[0] - 1]["end"]
        later = bounds.get("end") if last is items[-1] else items[positions[-1] + 1]["start"]
        lengths = [max(len(items[position]["text"].split()), 1) for position in positions]
        needed = WORD_SECONDS * per_second * sum(lengths)

        start = float(_first_given(first["start"], earlier, 0.0))
        end = _first_given(last["end"], later)
        end = start + needed if end is None or float(end) < start else float(end)
        if within is None and first["start"] is None and (last["end"] is not None or earlier is None):
            start = max(start, end - needed)
        elif within is None and last["end"] is None:
            end = min(end, start + needed) if end - start > 2 * needed else end
        step = (end - start) / sum(lengths)
        for position, length in zip(positions, lengths, strict=True):
            item = items[position]
            item["start"] = _first_given(item["start"], round(start, 6))
            start += step * length
            item["end"] = _first_given(item["end"], max(round(start, 6), float(item["start"])))
            item["start"] = min(item["start"], item["end"], key=float)


def _first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _join(source: Source, words: list[Entry], per_second: int) -> list[Entry]:
    """Segments made of each speaker's words."""
    for number, word in enumerate(words, 1):
        if float(word["end"]) < float(word["start"]):
            raise source.error(f"word {number} ends before it starts: {word!r:.200}.")
    segments: list[Entry] = []
    for word in sorted(words, key=lambda word: (word["speaker"], float(word["start"]))):
        last = segments[-1] if segments and segments[-1]["speaker"] == word["speaker"] else None
        if last and round((float(word["start"]) - float(last["end"])) / per_second, 6) < SEGMENT_GAP:
            last["end"] = max(last["end"], word["end"], key=float)
            last["text"] += f" {word['text']}"
        else:
            segments.append(dict(word))
    if segments:
        source.note(f"The file has words alone. Segments join them across silences under {SEGMENT_GAP} s.")
    return segments
