"""Telling which of a label file's speakers is the caller, and fitting its times to the audio."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted, listed
from turnlab.audio.envelope import envelopes
from turnlab.audio.reader import Track
from turnlab.corpus import tables
from turnlab.corpus.line_noise import side_of_bot
from turnlab.corpus.readers.call import Call, channel_of
from turnlab.corpus.readers.label_files import LabelFile, Span, as_table
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, fold
from turnlab.formats.transcripts import TRANSFER_TARGET

OTHER_PARTY = {"caller": "agent", "agent": "caller"}
_SAMPLED_SEGMENTS = 20
#: Whisper hears 30 s at a time, and may stretch its last segments to the end of that window.
_LONGEST_OVERRUN = 30.0
#: A speaker is heard on one track if it is this many dB louder than the other.
_CLEAR_LEAD = 3.0
_CHANNEL_NAME = re.compile(r"ch(?:annel)?[_ ]?\d|\d", re.IGNORECASE)
#: Names that diarizers and annotators give anew in every call.
NAME_IN_CALL = re.compile(r"(?:spk|spkr|speaker|ch|channel|s|p)?[_ -]?(?:\d\d?|[a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Parties:
    """A label file's spans, with ``speaker`` as caller or agent."""

    file: LabelFile
    segments: list[Span]
    words: list[Span]
    #: The party whom the labels call the caller is heard on the call's second track.
    swapped: bool
    #: The cells that may say who the caller is. ``speaker`` is their name, if it could be a person's.
    ids: dict[str, Any]
    notes: list[str]


def role_of(name: str) -> str | None:
    """The party that a speaker's name stands for, whatever marks, number or brackets come with it.

    >>> [role_of(name) for name in ("caller:", "Caller 1", "[USER]", "Agent (Ann)", "Customer service")]
    ['caller', 'caller', 'caller', 'agent', None]
    """
    word = re.sub(r"[\W\d_]+", "", re.sub(r"(?<=\w)\s*[(\[].*", "", fold(name)))
    if word in CALLER_NAMES:
        return "caller"
    return "agent" if word in AGENT_NAMES else None


def second_is_bot(call: Call) -> bool:
    """Whether the sound shows that the agent's track, of the call's two, is a bot's."""
    return side_of_bot(envelopes(call.audio)) == 1


def with_parties(labels: LabelFile, call: Call, caller: str | None, known: Sequence[Span] = ()) -> Parties:
    """Assign a file's spans to the parties, and check them against the audio.

    Where the file does not say who speaks, the louder channel does, or else the ``known`` speech.
    """
    notes = list(labels.notes)
    segments, words = _within_audio(labels, call, notes)
    names, two_channels = labels.speakers, len(call.audio) == 2
    party_of: dict[str, str] = {}
    own, swapped = [], False
    if labels.party is not None:
        party_of = dict.fromkeys(["", *names, *(word.speaker for word in words)], labels.party)
        own = list(party_of) if labels.party == "caller" else []
    elif len(names) > 1 or (names and not (two_channels and labels.is_transcript)):
        found = _callers(labels, names, call, caller)
        is_named = caller is not None and channel_of(caller) is None
        if found is not None:
            own, swapped = found
            heard = {*names, *(word.speaker for word in words)} - {""}
            party_of = {name: "caller" if name in own else "agent" for name in heard}
            others = [name for name in names if name not in (*own, TRANSFER_TARGET)]
            if len({role_of(name) or name for name in others}) > 1:
                _refuse_near_misses(labels, own, others)
                notes.append(f"All of these speakers were taken for the agent: {listed(others)}.")
        elif is_named or not (two_channels and labels.is_transcript):
            told = "" if caller is None else f", and caller is {caller!r}"
            raise TurnlabError(
                f"{labels.path}: which speaker is the caller? Its speakers are "
                f"{', '.join(map(repr, names[:10]))}{told}. Set caller to one of them, or "
                "name one for each call in the calls table's caller column."
            )

    def overheard(span: Span) -> str:
        if two_channels:
            return "caller" if (_lead(span, call.audio) > 0) != swapped else "agent"
        if known:
            return max(known, key=lambda other: overlap(span, other)).speaker
        if not names:
            raise TurnlabError(
                f"{labels.path} does not say who speaks. Add a speaker to each row, or give each party "
                "a file, named like call_caller and call_agent."
            )
        unnamed = [other for other in segments if not other.speaker] or [span]
        raise _refusal(labels, unnamed, "no speaker", ["start"], "Name the speaker, or remove the row.")

    segments, words = (_assigned(spans, party_of, overheard) for spans in (segments, words))
    return Parties(labels, segments, words, swapped, _ids(labels, own, caller), notes)


def _refuse_near_misses(labels: LabelFile, own: list[str], others: list[str]) -> None:
    """A third name that is much like the caller's may be a slip, which would make them the agent."""
    for name, callers in itertools.product(others, own):
        typed, meant = fold(name), fold(callers)
        alike = (
            meant in typed or meant.startswith(typed) or SequenceMatcher(None, typed, meant).ratio() >= 0.8
        )
        if (
            alike
            and not role_of(name)
            and not NAME_IN_CALL.fullmatch(callers)
            and not _numbered(name, callers)
        ):
            rows = [span for span in labels.segments if span.speaker == name]
            problem = f"cannot tell whether {name!r} is the caller, who is {callers!r} in other rows"
            fix = "Spell the caller's name alike in every row, or call this speaker agent."
            raise _refusal(labels, rows, problem, ["speaker", "start"], fix)


def _numbered(one: str, other: str) -> bool:
    """Whether both names have a number, as those of a recogniser or a corpus do."""
    return any(map(str.isdigit, one)) and any(map(str.isdigit, other))


def overlap(one: Span, other: Span) -> float:
    """Seconds that two spans share, or minus the gap between them."""
    return min(one.end, other.end) - max(one.start, other.start)


def _assigned(spans: list[Span], party_of: dict[str, str], overheard: Callable[[Span], str]) -> list[Span]:
    if all(name == party for name, party in party_of.items()) and all(s.speaker in party_of for s in spans):
        return spans
    return [Span(party_of.get(span.speaker) or overheard(span), *span[1:]) for span in spans]


def stated_ids(labels: LabelFile, call: Call, caller: str | None) -> dict[str, Any]:
    """``Parties.ids``, as far as the file tells them without the call's audio."""
    try:
        return with_parties(labels, Call(call.name), caller).ids
    except TurnlabError:
        return _ids(labels, [], caller)


def _ids(labels: LabelFile, own: list[str], caller: str | None) -> dict[str, Any]:
    ids = {key: cell for name in ("", *own) for key, cell in labels.ids.get(name, {}).items()}
    name = own[0] if caller is None and len(own) == 1 else ""
    has_role = ids.pop("role", None) is not None
    if name and role_of(name) != "caller":
        if has_role:
            ids.setdefault("speaker_id", name)
        elif not NAME_IN_CALL.fullmatch(name):
            ids["speaker"] = name
    return ids


def _within_audio(labels: LabelFile, call: Call, notes: list[str]) -> tuple[list[Span], list[Span]]:
    """The segments and words, with a transcript's overrun cut off. Any other overrun is refused."""
    if not call.audio:
        return labels.segments, labels.words
    latest = call.duration + tables.END_SLACK
    late = [span for span in labels.segments if span.end > latest]
    late = late or [span for span in labels.words if span.end > latest]
    if not late:
        return labels.segments, labels.words
    # Where its times are the labels, only the last thing that each party says may overrun.
    few = len(call.audio) == 2 or sum(span.end > latest for span in labels.segments) <= 2
    if not (labels.is_transcript and few and max(s.end for s in late) <= call.duration + _LONGEST_OVERRUN):
        problem = f"past the end of the audio, which lasts {call.duration:.2f} s"
        fix = "Are these milliseconds, or the labels of another recording?"
        raise _refusal(labels, late, problem, ["speaker", "start", "end"], fix)
    notes.append(f"Times past the end of the audio were cut to it, in {counted(len(late), 'row')}.")
    if lost := sum(span.start >= call.duration for span in late):
        notes.append(f"Left out {counted(lost, 'row')} that began after the end of the audio.")
    segments, words = (
        [span._replace(end=min(span.end, call.duration)) for span in spans if span.start < call.duration]
        for spans in (labels.segments, labels.words)
    )
    return segments, words


def _refusal(labels: LabelFile, spans: list[Span], problem: str, show: list[str], fix: str) -> TurnlabError:
    # The readers sort by time, and most label formats have no rows to count in the file.
    table = as_table(spans).set_axis(pd.Index([f"{span.row + 1} in order of time" for span in spans]))
    try:
        checks.refuse_rows(table, np.ones(len(table), dtype=bool), str(labels.path), problem, show, fix)
    except TurnlabError as error:
        return error
    raise AssertionError("There were no rows to refuse.")


def _callers(
    labels: LabelFile, names: list[str], call: Call, caller: str | None
) -> tuple[list[str], bool] | None:
    """The caller's names and whether they are heard on the second track, or None if nothing tells."""
    channel = channel_of(caller)
    own = [name for name in names if caller is not None and _bare(name) == _bare(caller)]
    if caller is None or fold(caller) == "caller" or (channel is not None and not own):
        own = [name for name in names if role_of(name) == "caller"]
    if len(own) == len(names) > 1 and (_numbered(*own[:2]) or len(set(map(_bare, own))) > 1):
        own = []  # "User 1" and "User 2", or "User" and "Customer", with nobody else are the two parties.
    if not own and caller is None:
        own = [name for name in names if role_of(str(labels.ids.get(name, {}).get("role"))) == "caller"]
    agents = [name for name in names if role_of(name) == "agent"]
    if not own and caller is None and agents and len(names) - len(agents) <= 1:
        own = [name for name in names if name not in agents]
        if not own and len(set(map(_bare, agents))) == 1:
            return [], False
    if len(call.audio) == 2 and (own or caller is None or channel is not None):
        lead = {name: _usual_lead(labels.segments, name, call.audio) for name in names}
        if own:
            others = [lead[name] for name in names if name not in own]
            return own, lead[own[0]] < min(others, default=0.0) - _CLEAR_LEAD
        if max(lead.values()) > _CLEAR_LEAD and min(lead.values()) < 0:
            return [name for name in names if lead[name] > 0], False
    if not own and channel is not None and len(names) == 2 and all(map(_CHANNEL_NAME.fullmatch, names)):
        own = [names[channel]]
    return (own, False) if own else None


def _bare(name: str) -> str:
    """A name without its marks and spaces."""
    return re.sub(r"[\W_]+", "", fold(name)) or fold(name)


def _usual_lead(segments: list[Span], name: str, audio: list[Track]) -> float:
    own = sorted((span for span in segments if span.speaker == name), key=lambda span: span.start - span.end)
    return float(np.median([_lead(span, audio) for span in own[:_SAMPLED_SEGMENTS]]))


def _lead(span: Span, audio: list[Track]) -> float:
    """By how many dB the first track is louder than the second during a span."""
    end = min(span.end, span.start + 10)
    first, second = (np.square(track.read(span.start, end, 8000)).sum() + 1e-9 for track in audio)
    return float(10 * np.log10(first / second))
