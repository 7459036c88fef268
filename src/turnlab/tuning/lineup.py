"""The turn models that a run tries, and the one among them that today's setting runs."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, TypeVar

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.today import Today, detector_for
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.defaults import available
from turnlab.detectors.named_scores import sources_by_name
from turnlab.detectors.registry import resolve
from turnlab.runtimes.export.detector import saved_model
from turnlab.runtimes.sweeps.today import runs_stock_smart_turn

#: The detectors that today's setting can name with no more ado. Any other may be code, and is never loaded.
BUILT_IN = ("smart-turn", "tuned", "phrase", "text")

AnyToday = TypeVar("AnyToday", bound=Today)


class Lineup:
    """A notebook's ``detectors``. ``missing`` has a sentence for each default one without weights."""

    def __init__(self, corpus: Corpus, detectors: Any, *, train: bool) -> None:
        self.corpus = corpus
        self.detectors, self.missing = available(corpus, detectors, train=train)

    def told_to(self, today: AnyToday, *, has_model: bool) -> AnyToday:
        """``today`` with a note on each missing model. Its threshold never passes to another one."""
        if has_model and today.detector is None and "smart-turn" in self.missing:
            today = dataclasses.replace(today, detector="smart-turn")
        return with_notes(today, self.missing.values())

    @functools.cached_property
    def sources(self) -> dict[str, Any]:
        return sources_by_name(self.corpus, self.detectors)

    def with_todays(self, today: Today) -> dict[str, Any]:
        """Each model by its name. If today's setting runs one, that is first."""
        sources, named = dict(self.sources), today.detector
        if not today.setting.has_model:
            return sources
        if named is None and runs_stock_smart_turn(today.setting) and self.corpus.has_audio:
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


def with_notes(today: AnyToday, notes: Iterable[str]) -> AnyToday:
    """They come first, as a report shows only the first notes beside its answer."""
    return dataclasses.replace(
        today,
        findings=(
            *(Finding("setup", "note", note) for note in dict.fromkeys(filter(None, notes))),
            *today.findings,
        ),
    )
