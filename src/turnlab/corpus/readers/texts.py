"""Putting a transcript's text on speech that the sound has timed."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from turnlab.corpus import tables
from turnlab.corpus.readers import line_placing
from turnlab.corpus.readers.label_files import Span
from turnlab.corpus.readers.speakers import Parties, overlap
from turnlab.corpus.utterances import LONGEST_WORDLESS

#: A recogniser's word may be this many seconds from its sound.
_WORD_SLACK = 0.5
#: Less sound than this, in seconds, is the edge of a timed word and holds no word of its own.
_SHORTEST_WORD = 0.15
#: People pause at punctuation, so text is split there if that is off by no more seconds than this.
_PULL_OF_PUNCTUATION = 0.6


class _Speech:
    """Each party's segments, searchable by time."""

    def __init__(self, segments: Sequence[Span]) -> None:
        self.own = {who: sorted(span for span in segments if span.speaker == who) for who in tables.SPEAKERS}
        self._starts = {who: [span.start for span in own] for who, own in self.own.items()}

    def nearest(self, word: Span) -> Span | None:
        """The segment of its speaker that a word overlaps most, or else is nearest to."""
        starts = self._starts[word.speaker]
        first, last = bisect.bisect_right(starts, word.start), bisect.bisect_right(starts, word.end)
        near = self.own[word.speaker][max(first - 1, 0) : last + 1]
        return max(near, key=lambda span: overlap(span, word), default=None)


def within_speech(words: Sequence[Span], segments: Sequence[Span]) -> list[Span]:
    """The words that their speaker's channel has sound for, each cut to that sound."""
    speech, kept = _Speech(segments), []
    for word in _with_guesses_on_speech(words, speech):
        segment = speech.nearest(word)
        if segment is not None and overlap(segment, word) >= -_WORD_SLACK:
            start, end = (min(max(time, segment.start), segment.end) for time in (word.start, word.end))
            kept.append(word._replace(start=start, end=end))
    return kept


def _with_guesses_on_speech(words: Sequence[Span], speech: _Speech) -> list[Span]:
    """Words without times were spaced evenly, across any pauses. Share each run of them out over the speech.

    Otherwise a sentence's first word often lands before the pause, which then seems to be in mid-sentence.
    """
    runs: list[list[Span]] = []
    for word in words:
        last = runs[-1][-1] if runs else None
        if last and last.estimated and word.estimated and (last.speaker, last.end) == word[:2]:
            runs[-1].append(word)
        else:
            runs.append([word])
    return [word for run in runs for word in (_on_speech(run, speech) if len(run) > 1 else run)]


def _on_speech(run: list[Span], speech: _Speech) -> list[Span]:
    whole = run[0]._replace(end=run[-1].end)
    pieces = [span for span in speech.own[whole.speaker] if overlap(span, whole) >= _SHORTEST_WORD]
    if not pieces or not all(word.text for word in run):
        return run
    shares = _split([word.text for word in run], np.array([overlap(span, whole) for span in pieces]))
    times: list[tuple[float, float]] = []
    for piece, share in zip(pieces, shares, strict=True):
        edges = np.linspace(max(piece.start, whole.start), min(piece.end, whole.end), len(share) + 1)
        times += itertools.pairwise(edges.round(6).tolist())
    return [word._replace(start=start, end=end) for word, (start, end) in zip(run, times, strict=True)]


def with_text(segments: list[Span], words: Sequence[Span]) -> list[Span]:
    """Give each word to its speaker's nearest segment, so that backchannels can be told by what was said."""
    speech, texts = _Speech(segments), defaultdict(list)
    for word in sorted(words, key=lambda word: word.start):
        texts[speech.nearest(word)].append(word.text)
    return [span._replace(text=" ".join(texts[span])) for span in segments]


def wordless(part: Parties) -> list[Span]:
    """The segments with text for which the file lists no words."""
    named = bool(part.file.speakers)
    middles = {
        who: sorted((word.start + word.end) / 2 for word in part.words if word.speaker == who or not named)
        for who in tables.SPEAKERS
    }

    def has_words(span: Span) -> bool:
        own = middles[span.speaker]
        return bisect.bisect_left(own, span.start) < bisect.bisect_right(own, span.end)

    return [span for span in part.segments if span.text and not has_words(span)]


def spread(utterances: Sequence[Span], segments: Sequence[Span], *, named: bool) -> list[Span]:
    """Rough words for untimed text, shared out over the speech that each utterance covers.

    If the speakers are not ``named``, the recogniser heard a mix, and may run on into the other's turn.
    """
    words = []
    for said in utterances:
        covered = [span for span in segments if overlap(span, said) > 0]
        pieces = [span for span in covered if span.speaker == said.speaker]
        if not named:
            others = [span for span in covered if span.speaker != said.speaker]
            pieces += [span for span in others if _is_part_of(span, said, pieces)]
        pieces = sorted(pieces, key=lambda span: span.start) or [said]
        shares = _split(said.text.split(), np.array([overlap(span, said) for span in pieces]))
        for piece, share in zip(pieces, shares, strict=True):
            start, end = max(piece.start, said.start), min(piece.end, said.end)
            words += [Span(piece.speaker, start, end, token) for token in share]
    return words


def _split(tokens: list[str], lengths: np.ndarray) -> list[list[str]]:
    """The tokens that fall to each of some pieces of speech."""
    if len(lengths) == 1:
        return [tokens]
    said = np.cumsum([0.0, *(line_placing.seconds_to_say(f"{token} ") for token in tokens)])
    said *= lengths.sum() / said[-1]
    pull = np.array([0.0, *(_PULL_OF_PUNCTUATION * (not token[-1].isalnum()) for token in tokens[:-1]), 0.0])
    shares, first = [], 0
    for border in np.cumsum(lengths)[:-1]:
        # Each piece holds a word at least, while there are any.
        least = min(first + 1, len(tokens))
        last = least + int(np.argmin((abs(said - border) - pull)[least:]))
        shares.append(tokens[first:last])
        first = last
    return [*shares, tokens[first:]]


def _is_part_of(span: Span, said: Span, main: list[Span]) -> bool:
    """Whether an utterance's text covers the quieter party's ``span``, which could be a backchannel."""
    shared, length = overlap(span, said), span.end - span.start
    if any(overlap(span, own) > shared / 2 for own in main):
        return False
    is_inside = any(own.start < span.start for own in main) and any(own.end > span.end for own in main)
    return shared > LONGEST_WORDLESS or (shared > length / 2 and not is_inside)
