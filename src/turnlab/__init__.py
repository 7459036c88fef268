"""turnlab: with which settings does a voice agent answer soonest without cutting callers off?

``load`` calls, ``score`` their pauses, ``sweep`` the policies and choose one, then ``evaluate`` and
``summarize`` it. docs/api.md lists every public name.
"""

from typing import TYPE_CHECKING

from turnlab._base import lazy
from turnlab._base.errors import NotEnoughData, TurnlabError

__all__ = [
    "Corpus",
    "Curve",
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

# These names need pandas, which takes ten times as long to import as `turnlab --help` takes to run.
# So each is imported on first use. Type checkers and editors read the imports below instead.
_HOMES = {
    "Corpus": "turnlab.corpus.corpus",
    "Curve": "turnlab.core.policies",
    "Policy": "turnlab.core.policies",
    "evaluate": "turnlab.core.outcomes",
    "load": "turnlab.corpus.loading",
    "read_segments": "turnlab.formats",
    "score": "turnlab.detectors.scoring",
    "summarize": "turnlab.core.summary",
    "sweep": "turnlab.core.sweep",
}

if TYPE_CHECKING:
    from turnlab.core.outcomes import evaluate
    from turnlab.core.policies import Curve, Policy
    from turnlab.core.summary import summarize
    from turnlab.core.sweep import sweep
    from turnlab.corpus.corpus import Corpus
    from turnlab.corpus.loading import load
    from turnlab.detectors.scoring import score
    from turnlab.formats import read_segments

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version("turnlab")
        return lazy.attribute(__name__, _HOMES, name)

    def __dir__() -> list[str]:
        return sorted(["__version__", *lazy.names(__name__)])
