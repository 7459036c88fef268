"""Telling callers' voices apart by their sound, since names may be missing, or may hide one simulated voice.

A caller's voiceprint is the mean of MFCCs 2 to 20 over their louder frames. Voiceprints are put in units of
the spread within callers, and clustered by average linkage. This is no speaker recognition: it joins some
people who sound alike, and it can split one person who is heard over two lines.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft
from scipy.cluster import hierarchy, vq
from scipy.spatial import distance

from turnlab._base import cache, parallel
from turnlab.audio.reader import caller_alone
from turnlab.corpus.corpus import Corpus
from turnlab.live.log_mel import FRAME, HOP, MODEL_RATE, mel_filters

#: Voiceprints that are closer than this, as a root mean square, belong to one voice.
_SAME_VOICE = 0.3
_COEFFICIENTS = slice(1, 20)
#: The speech that is used: so many seconds before each of a call's last few pauses.
_SECONDS, _PAUSES = 4.0, 5
#: The frames that count as speech have at least this share of a loud frame's power, which is -30 dB.
_LOUD_ENOUGH = 1e-3
#: A speech sound lasts about so many frames, which are therefore one independent sample of the voice.
_FRAMES_A_SAMPLE = 10
#: The callers that are clustered. Any others get the voice of the nearest one, which bounds the memory.
_MOST_CLUSTERED = 2000
#: Raise it when the sums are computed in another way.
_CACHE_VERSION = 2


def voices(corpus: Corpus) -> pd.Series:
    """A number for the voice in each call, by ``call_id``. It is missing where the caller is never heard.

    The calls of one ``group`` are taken to have one voice.
    """
    calls = corpus.calls.set_index("call_id", drop=False).sort_index()
    if "start" not in corpus.pauses:
        return pd.Series(np.nan, calls.index)
    starts = {call_id: sorted(own) for call_id, own in corpus.pauses.groupby("call_id")["start"]}
    read = functools.partial(_cached_sums, starts)
    sums = parallel.ordered_map(read, calls.to_dict("records"), title="voices", local=True)
    of_caller = pd.DataFrame(sums, calls["group"]).dropna().groupby("group", sort=False).sum()
    if of_caller.empty:
        return pd.Series(np.nan, calls.index)
    return calls["group"].map(pd.Series(_cluster(of_caller.to_numpy()), of_caller.index)).astype(float)


def _cluster(sums: np.ndarray) -> np.ndarray:
    if len(sums) == 1:
        return np.ones(1)
    frames = sums[:, :1]
    means, squares = np.hsplit(sums[:, 1:] / frames, 2)
    spread = np.sqrt((squares - means**2).mean(axis=0).clip(1e-12))
    points = means / spread / np.sqrt(means.shape[1])
    chosen = np.sort(np.random.default_rng(0).permutation(len(points))[:_MOST_CLUSTERED])
    # Two short clips of one voice differ by what was said in them. That much is taken off each distance.
    by_chance = _FRAMES_A_SAMPLE / frames[chosen]
    apart = distance.pdist(points[chosen], "sqeuclidean")
    apart -= distance.squareform(by_chance + by_chance.T, checks=False)
    voice = hierarchy.fcluster(hierarchy.linkage(np.sqrt(apart.clip(0)), "average"), _SAME_VOICE, "distance")
    return voice[vq.vq(points, points[chosen])[0]]


def _cached_sums(starts: Mapping[str, list[float]], call: Mapping[Any, Any]) -> list[float]:
    track = caller_alone(call)
    if track is None or call["call_id"] not in starts:
        return []
    spans, covered = [], 0.0
    for start in starts[call["call_id"]][-_PAUSES:]:
        spans.append((max(start - _SECONDS, covered), start))
        covered = start
    path = cache.entry("voices", _CACHE_VERSION, track.identity(), spans)
    sums = cache.read(path)
    if sums is None:
        sums = _sums(np.concatenate([track.read(*span, MODEL_RATE) for span in spans]))
        cache.write(path, sums)
    return sums


def _sums(audio: np.ndarray) -> list[float]:
    """The count of louder frames, their sum of each MFCC, and that of its square. Empty without sound."""
    if len(audio) < FRAME:
        return []
    frames = np.lib.stride_tricks.sliding_window_view(audio, FRAME)[::HOP]
    power = np.abs(fft.rfft(frames * np.hanning(FRAME))) ** 2 @ mel_filters().T
    total = power.sum(axis=1)
    louder = power[total > _LOUD_ENOUGH * np.quantile(total, 0.98)]
    if not len(louder):
        return []
    mfccs = fft.dct(np.log(louder + 1e-6 * louder.max()), norm="ortho")[:, _COEFFICIENTS]
    return [len(mfccs), *mfccs.sum(axis=0).tolist(), *np.square(mfccs).sum(axis=0).tolist()]
