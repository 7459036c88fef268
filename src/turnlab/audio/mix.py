"""Who speaks when in a mono mix: the sound gives the times, and a transcript says whose each sound is.

transcript   caller [ I was ] [ wondering        ]     agent [ Yes, one moment. ]
sound               ########    ###########                 #####  ############
result              caller      caller                      agent  agent
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from turnlab._base import cache
from turnlab.audio import envelope, segmentation
from turnlab.audio.reader import NOISE_SECONDS, Muting, Track
from turnlab.audio.segmentation import STEP, Channel, Spans, bridge, runs, spans_of, steps

#: Raise it when a change here changes what is found, since results are cached.
RULE_VERSION = 1
#: A transcript's clock may be this many seconds off the recording's.
LARGEST_SHIFT = 3.0
#: A line or a word that lies over this many seconds of a sound is part of it, whoever else speaks there.
SURE_OVERLAP = 0.8
#: A sound that the transcript lacks, such as "um", is of whoever speaks within this many seconds of it.
REACH = 1.0
#: Muting reaches this far beyond the agent's speech, whose softest sounds lie outside its segments.
_MARGIN = 0.15
#: An agent that is this many dB softer than the caller is only an echo on the caller's own track.
_ABSENT = 25.0


class MixSpeech(NamedTuple):
    #: Each party's speech, ``music``, and the ``unknown`` speech that is far from all of the transcript.
    spans: dict[str, Spans]
    #: The seconds that were added to the transcript's times.
    shift: float


def find_speech(mix: Track, said: Mapping[str, Spans]) -> MixSpeech:
    """The speech in a mix. ``said`` has the times of each party's words, or else of their lines."""
    path = cache.entry("speech", "mix", RULE_VERSION, segmentation.RULE_VERSION, mix.identity(), said)
    if (found := cache.read(path)) is None:
        cache.write(path, found := _find_speech(next(segmentation.measure(mix)), said))
    spans, shift = found
    return MixSpeech({name: [(start, end) for start, end in own] for name, own in spans.items()}, shift)


def _find_speech(mix: Channel, said: Mapping[str, Spans]) -> MixSpeech:
    if not len(mix.level):
        return MixSpeech({name: [] for name in (*said, "unknown", "music")}, 0.0)
    voiced = ndimage.maximum_filter1d(mix.probability >= 0.3, steps(0.24) | 1)
    noise = np.percentile(mix.level[~voiced], 30) if (~voiced).any() else envelope.SILENT
    loud = np.percentile(mix.level[voiced], 90) if voiced.any() else envelope.SILENT
    floor = max(noise + segmentation.ABOVE_NOISE, loud - segmentation.RANGE) if loud - noise > 20 else noise
    sound = bridge(voiced & (mix.level > floor), 0.1)

    shift = _shift(sound, [span for own in said.values() for span in own])
    moved = {who: [(start + shift, end + shift) for start, end in own] for who, own in said.items()}
    silence = Channel(np.full(len(sound), envelope.SILENT), np.zeros(len(sound)))
    found, music = {}, np.zeros_like(sound)
    # Each party's loudness is measured alone, since one may be far softer than the other.
    for who, own in _owners(sound, moved).items():
        alone = Channel(np.where(own, mix.level, np.minimum(mix.level, noise)), mix.probability * own)
        speech, unbroken = segmentation.own_speech(alone, silence)
        found[who] = spans_of(speech & own)
        music |= unbroken
    return MixSpeech(found | {"music": spans_of(music)}, shift)


def _steps_of(span: tuple[float, float]) -> slice:
    first = max(steps(span[0]), 0)
    return slice(first, max(steps(span[1]), first + 1))


def _covered(spans: Spans, length: int) -> np.ndarray:
    mask = np.zeros(length, dtype=bool)
    for span in spans:
        mask[_steps_of(span)] = True
    return mask


def _shift(sound: np.ndarray, said: Spans) -> float:
    """What puts the transcript on the sound. It is 0 unless it halves the sound that is left uncovered."""
    reach = steps(LARGEST_SHIFT)
    covered = np.pad(_covered(said, len(sound) + reach), (reach, 0))
    shifts = sorted(range(-reach, reach + 1, 2), key=abs)
    missed = [(sound & ~covered[reach - shift :][: len(sound)]).sum() for shift in shifts]
    best = int(np.argmin(missed))
    is_better = 2 * missed[best] < missed[0] and missed[0] > 0.05 * sound.sum()
    return round(shifts[best] * STEP, 3) if is_better else 0.0


def _owners(sound: np.ndarray, said: Mapping[str, Spans]) -> dict[str, np.ndarray]:
    """For each party and for ``unknown``, the steps that are theirs, with the silence next to them."""
    numbers, count = ndimage.label(sound)
    distance, claims = {}, {}
    for who, spans in said.items():
        claims[who], covered = np.zeros(count + 1, dtype=bool), _covered(spans, len(sound))
        distance[who] = ndimage.distance_transform_edt(~covered) if covered.any() else np.inf + covered
        for span in spans:
            under, shares = np.unique(numbers[_steps_of(span)][sound[_steps_of(span)]], return_counts=True)
            claims[who][under[(2 * shares > shares.sum()) | (shares >= steps(SURE_OVERLAP))]] = True

    owners = {who: np.zeros_like(sound) for who in (*said, "unknown")}
    for number, (first, last) in enumerate(runs(sound), 1):
        far = {who: own[first:last] for who, own in distance.items()}
        speakers = [who for who in said if claims[who][number]]
        if not speakers:
            nearest = min(far, key=lambda who: far[who].mean())
            if far[nearest].min() > steps(REACH):
                owners["unknown"][first:last] = True
                continue
            speakers = [nearest]
        for who in speakers:
            owners[who][first:last] = far[who] <= np.min([far[other] for other in speakers], axis=0)
    if not sound.any():
        return owners
    (nearest_sound,) = ndimage.distance_transform_edt(~sound, return_distances=False, return_indices=True)
    return {who: own[nearest_sound] for who, own in owners.items()}


def muting(mix: Track, caller: Spans, agent: Spans) -> Muting | None:
    """The stretches in which only the agent speaks. None if it is not heard there, so the track is no mix."""
    (level,) = envelope.envelopes([mix])
    length = steps(len(level) * envelope.STEP)
    speaking = _covered([(start - _MARGIN, end + _MARGIN) for start, end in agent], length)
    said = _covered(caller, length)
    callers, agents = level[said[::2]], level[(speaking & ~said)[::2]]
    if not len(agents) or (len(callers) and np.percentile(agents, 75) < np.percentile(callers, 75) - _ABSENT):
        return None
    # The usual silence of the line is one that a third of its silences are quieter than.
    width = round(NOISE_SECONDS / envelope.STEP) + 2
    busy = ndimage.maximum_filter1d((speaking | said)[::2], width, mode="constant", cval=1)
    idle = np.flatnonzero(~busy)
    by_level = idle[np.argsort(ndimage.maximum_filter1d(level, width)[idle], kind="stable")]
    noise_at = round(by_level[len(idle) // 3] * envelope.STEP - NOISE_SECONDS / 2, 3) if len(idle) else None
    return Muting(tuple(spans_of(speaking & ~said)), noise_at)
