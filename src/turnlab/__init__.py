"""turnlab: with which settings does a voice agent answer soonest without cutting callers off?

``load`` calls, ``score`` their pauses, ``sweep`` the policies and choose one, then ``evaluate`` and
``summarize`` it. docs/api.md lists every public name.
"""

from importlib.metadata import version

from turnlab import _compat
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis.sweep import sweep
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load
from turnlab.detectors.scoring import score
from turnlab.endpointing.outcomes import evaluate
from turnlab.endpointing.policy import Policy
from turnlab.formats import read_segments
from turnlab.stats.summary import summarize

_compat.install()

__version__ = version("turnlab")
__all__ = [
    "Corpus",
    "NotEnoughData",
    "Policy",
    "TurnlabError",
    "evaluate",
    "load",
    "read_segments",
    "score",
    "summarize",
    "sweep",
]
