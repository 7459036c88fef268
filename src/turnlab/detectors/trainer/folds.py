"""Which calls must share a fold, because a model that heard one would be flattered by the other."""

from collections.abc import Sequence

import pandas as pd

from turnlab.audio.reader import track_of
from turnlab.core.folds import linked_groups
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.trainer.voices import voices


def linked_calls(corpus: Corpus, columns: Sequence[str], *, by_voice: bool = False) -> pd.Series:
    """A number for each ``call_id``, shared by the calls that must stay together.

    Those are the calls with one value in any of ``columns``, copies of one recording whatever their names,
    and with ``by_voice`` the calls whose callers sound alike.
    """
    calls = corpus.calls.sort_values("call_id")
    tracks = [track_of(call, "caller") for call in calls.to_dict("records")]
    links = {f"column {name}": calls[name].to_numpy() for name in columns}
    links["sound"] = pd.Series([track and repr(track.identity()) for track in tracks]).to_numpy()
    if by_voice:
        links["voice"] = calls["call_id"].map(voices(corpus)).to_numpy()
    return pd.Series(linked_groups(pd.DataFrame(links), list(links)), calls["call_id"])
