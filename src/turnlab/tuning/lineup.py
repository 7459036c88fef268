"""The turn models that a run tries, and the one among them that today's setting runs."""

import dataclasses
import functools
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.today import Today, detector_for
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.defaults import available
from turnlab.detectors.named_scores import sources_by_name
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.registry import resolve
from turnlab.runtimes.export.detector import saved_model

#: The detectors that today's setting can name with no more ado. Any other may be code, and is never loaded.
BUILT_IN = ("smart-turn", "tuned", "phrase", "text")


class Lineup:
    """A notebook's ``detectors``. ``missing`` has a sentence for each default one without weights."""

    def __init__(self, corpus: Corpus, detectors: Any, *, train: bool) -> None:
        self.corpus = corpus
        self.detectors, self.missing = available(corpus, detectors, train=train)

    def with_default_detector(self, today: Today, *, has_model: bool) -> Today:
        """A threshold that names no detector stays Smart Turn's, even if Smart Turn is missing."""
        if has_model and today.detector is None and "smart-turn" in self.missing:
            return dataclasses.replace(today, detector="smart-turn")
        return today

    def findings(self, *replayers: Any, scores: Any = None) -> list[Finding]:
        """What the reader should know of the models that were left out, and of those that were tried."""
        found = [Finding("weights_missing", "note", text) for text in self.missing.values()]
        models = {calls.model.name: calls.model.detector for calls in replayers if calls.model}
        caveats = {name: getattr(unwrapped(model), "caveat", "") for name, model in models.items()}
        caveats |= {
            name: table.attrs.get("caveat") for name, table in (scores or {}).items() if table is not None
        }
        return found + [
            Finding("detector_caveat", "caution", text, {"detector": name})
            for name, text in caveats.items()
            if text
        ]

    @functools.cached_property
    def sources(self) -> dict[str, Any]:
        return sources_by_name(self.corpus, self.detectors)

    def with_todays(self, today: Today) -> dict[str, Any]:
        """Each model by its name. If today's setting runs one, that is first."""
        sources, named = dict(self.sources), today.detector
        if not today.setting.has_model:
            return sources
        if named is None and today.setting.runs_smart_turn and self.corpus.has_audio:
            named = "smart-turn"
        if named is not None and today.file is not None and "heads" in today.file.detector:
            if named in sources:  # One that is trained on these calls may do better than the file's.
                sources[f"{named}-new"] = {"detector": resolve(sources[named]), "name": f"{named}-new"}
            sources[named] = {
                "detector": saved_model(today.file.detector, today.file.path.parent),
                "name": named,
            }
        elif named in BUILT_IN:
            sources.setdefault(named, named)
        elif named is not None and named not in sources:
            raise TurnlabError(f"today runs the detector {named}. Give its folder or file in detectors.")
        first = detector_for(named, list(sources))
        return {first: sources[first], **sources}
