"""Whether a head heard enough different people for its result to hold for others."""

import numpy as np

from turnlab._base.wording import counted
from turnlab.audio import prosody
from turnlab.audio.reader import track_of
from turnlab.corpus.corpus import Corpus

_FEW_CALLERS = 30
#: One voice in many calls has a ``pitch_spread`` below this.
_ONE_VOICE = 1.5
_PAUSES_EACH, _SECONDS, _RATE = 6, 3.0, 8000
_QUIETEST_DB, _FEWEST_FRAMES = 20, 10


def caveat(corpus: Corpus, callers: int) -> str:
    """A sentence for the user, or nothing. ``callers`` is how many the head learnt from."""
    if corpus.synthetic:
        source = "synthetic voices"
    elif pitch_spread(corpus) < _ONE_VOICE:
        source = f"{counted(callers, 'caller')} who sound like one voice"
    elif callers < _FEW_CALLERS:
        source = f"only {counted(callers, 'caller')}"
    else:
        return ""
    return f"The tuned detector learnt from {source}, so its result may not hold for other people."


def pitch_spread(corpus: Corpus) -> float:
    """The semitones from the callers' median pitch within which three in four speak. NaN with no pitch."""
    calls = corpus.calls.set_index("call_id")
    groups = np.random.default_rng(0).permutation(np.unique(corpus.pauses["group"]))[:_FEW_CALLERS]
    usual = []
    for _, own in corpus.pauses[corpus.pauses["group"].isin(groups)].groupby("group"):
        speech = [
            track.read(start - _SECONDS, start, _RATE)
            for call_id, start in own[["call_id", "start"]].tail(_PAUSES_EACH).to_numpy()
            if (track := track_of(calls.loc[call_id].to_dict(), "caller"))
        ]
        sound = prosody.contour(np.concatenate(speech), _RATE)
        voiced = sound.pitch[np.isfinite(sound.pitch) & (sound.level > sound.level.max() - _QUIETEST_DB)]
        if len(voiced) >= _FEWEST_FRAMES:
            usual.append(np.median(voiced))
    return float(np.quantile(np.abs(usual - np.median(usual)), 0.75)) if len(usual) > 1 else np.nan
