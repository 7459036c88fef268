"""Copies of one recording, found by their loudness over time, which outlasts a codec, a gain and a trim.

Comparing every two calls whole would take too long. Each call gives a few short fingerprints, from the
moments at which its speech starts. The nearest stored fingerprint proposes a call and a shift in time,
and only that proposal is compared whole. Every channel must match, so the same prompts to another caller are
no copy, and a mono mix is not compared with a stereo call.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from turnlab.audio.envelope import SILENT, STEP
from turnlab.corpus.health import problems
from turnlab.corpus.health.call_audio import CallAudio, Channel
from turnlab.corpus.health.problems import Problem

#: Only the top of a channel's range is compared, in dB, since codecs change what is faint.
RANGE = 25.0
#: The least correlation of two copies' loudness on each channel, and if the caller says little.
LIKENESS, LIKENESS_IF_BRIEF = 0.7, 0.97
#: Seconds of the caller's sound: too little to tell by, and little.
TOO_BRIEF, BRIEF = 0.3, 2.0
#: Copies share at least this much of the shorter one.
LEAST_SHARED = 0.8
#: So many fingerprints a channel, each of so many values, which lie so many steps apart.
_PRINTS, _VALUES, _STRIDE = 12, 48, 4
_PROPOSALS = 6
#: Seconds that a codec may add to a recording.
_PADDING = 0.1
#: How a finding begins. The original's id follows.
SAME_SOUND = "It has the same sound as "


def preference(call: CallAudio, faults: int) -> tuple[int, int, int]:
    """Of several copies the soundest is kept, then the longest, and then the one with the plainest name."""
    return faults, -round(call.channels[0].end), len(call.call_id)


def check(calls: Sequence[CallAudio], *, parts: bool) -> Iterator[Problem]:
    """A problem for each call that is a copy of one before it, or with ``parts`` of a part of one."""
    index = _Index(len(calls))
    for number, call in enumerate(calls):
        shapes = [_shape(channel) for channel in call.channels]
        prints = [_fingerprints(shape) for shape in shapes]
        # The bot says the same in every call, so only the caller's fingerprints are looked up.
        for other, side, shift in index.proposals(*prints[0]):
            if not parts and abs(call.channels[0].end - calls[other].channels[0].end) > _PADDING:
                continue
            theirs = [_shape(channel) for channel in calls[other].channels]
            if _same_sound(shapes, theirs[side:] + theirs[:side], shift):
                original = calls[other].call_id
                yield Problem(call.call_id, problems.COPY, f"{SAME_SOUND}{original}.", (), original)
                break
        else:
            for side, own in enumerate(prints):
                index.add(number, side, *own)


class _Index:
    """The fingerprints of the calls so far, each with its call, its channel and its step."""

    def __init__(self, calls: int) -> None:
        self._prints = np.zeros((2 * _PRINTS * calls, _VALUES), dtype=np.float32)
        self._places: list[tuple[int, int, int]] = []

    def add(self, call: int, side: int, steps: np.ndarray, prints: np.ndarray) -> None:
        self._prints[len(self._places) :][: len(prints)] = prints
        self._places += [(call, side, step) for step in steps.tolist()]

    def proposals(self, steps: np.ndarray, prints: np.ndarray) -> list[tuple[int, int, int]]:
        """Calls and channels that may hold this sound, best first, with the steps by which they are later."""
        if not self._places:
            return []
        likeness = prints @ self._prints[: len(self._places)].T
        nearest, best = likeness.argmax(axis=1), likeness.max(axis=1)
        votes: Counter[tuple[int, int, int]] = Counter()
        for at in np.argsort(-best):
            if best[at] >= LIKENESS:
                call, side, step = self._places[nearest[at]]
                votes[call, side, step - int(steps[at])] += 1
        return [proposal for proposal, _ in votes.most_common(_PROPOSALS)]


def _shape(channel: Channel) -> np.ndarray:
    """The envelope in dB above the bottom of the range, whatever the gain. A steady channel has none."""
    level = ndimage.uniform_filter1d(channel.envelope.astype(np.float32), 3)
    if not len(level):
        return level
    noise, loud = np.percentile(level, [5, 99.5])
    return np.asarray(np.maximum(level - np.float32(max(loud - RANGE, noise + 4, SILENT + 20)), 0))


def _fingerprints(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps of the first few onsets, and the shape of the three seconds from each, at unit length."""
    reach = round(0.2 / STEP)
    padded = np.pad(shape, (reach, _VALUES * _STRIDE + reach))
    total = np.concatenate([[0], np.cumsum(padded, dtype=float)])
    rise = (total[2 * reach :] - 2 * total[reach:-reach] + total[: -2 * reach]) / reach
    is_steepest = rise == ndimage.maximum_filter1d(rise, round(1.5 / STEP))
    onsets = np.flatnonzero(is_steepest & (rise >= RANGE / 5))[:_PRINTS]
    smooth = ndimage.uniform_filter1d(padded, _STRIDE)
    prints = smooth[onsets[:, None] + np.arange(_VALUES) * _STRIDE]
    prints -= prints.mean(axis=1, keepdims=True)
    return onsets, prints / (np.linalg.norm(prints, axis=1, keepdims=True) + 1e-6)


def _same_sound(own: list[np.ndarray], theirs: list[np.ndarray], shift: int) -> bool:
    """Whether every channel agrees, once ``own`` is about ``shift`` steps later."""
    if len(own) != len(theirs):
        return False
    lengths = [max(map(len, shapes)) for shapes in (own, theirs)]
    for step in (shift, shift - 1, shift + 1, shift - 2, shift + 2):
        first, last = max(step, 0), min(lengths[0] + step, lengths[1])
        if last - first < LEAST_SHARED * min(lengths):
            return False
        pairs = [
            (one[first - step : last - step], two[first:last]) for one, two in zip(own, theirs, strict=True)
        ]
        said = np.count_nonzero(pairs[0][0]) * STEP
        least = LIKENESS_IF_BRIEF if said < BRIEF else LIKENESS
        if said >= TOO_BRIEF and _correlation(*pairs[0]) >= least:
            return all(_correlation(*pair) >= LIKENESS for pair in pairs[1:])
    return False


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Over the steps at which either has sound. Two silent channels agree."""
    length = min(len(one), len(other))
    sounding = (one[:length] > 0) | (other[:length] > 0)
    if sounding.sum() * STEP < TOO_BRIEF:
        return 1.0
    one, other = (part - part.mean() for part in (one[:length][sounding], other[:length][sounding]))
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) + 1e-6))
