"""The turn models that a run tries, and the one among them that today's setting runs."""

import dataclasses
import functools
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.today import Today, detector_for
from turnlab.corpus.corpus import Corpus
from turnlab.detectors import cautions
from turnlab.detectors.defaults import available
from turnlab.detectors.named_scores import sources_by_name
from turnlab.detectors.registry import resolve
from turnlab.runtimes.export.detector import saved_model

#: The detectors that today's setting can name with no more ado. Any other may be code, and is never loaded.
BUILT_IN = ("smart-turn", "tuned", "phrase", "text")


class Lineup:
    """A notebook's ``detectors``. ``missing`` has a finding for each default one that is left out."""

    def __init__(self, corpus: Corpus, detectors: Any, *, train: bool) -> None:
        self.corpus = corpus
        self.detectors, self.missing = available(corpus, detectors, train=train)

    def with_default_detector(self, today: Today, *, has_model: bool) -> Today:
        """A threshold that names no detector stays Smart Turn's, even if Smart Turn is missing."""
        if has_model and today.detector is None and "smart-turn" in self.missing:
            return dataclasses.replace(today, detector="smart-turn")
        return today

    def findings(self, models: Any) -> list[Finding]:
        """Which default models were left out and why, and what to know of the ``models`` that were tried."""
        return [*self.missing.values(), *cautions(self.corpus, models)]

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
