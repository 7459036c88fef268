"""Released import paths whose modules have moved. Nothing else in turnlab knows the old paths."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "turnlab.conversation.imported": "turnlab.conversation.production_logs",
    "turnlab.conversation.study": "turnlab.conversation.speculation",
    "turnlab.detectors.auditing": "turnlab.detectors.causality",
    "turnlab.detectors.lineup": "turnlab.detectors.named_scores",
    "turnlab.detectors.sidecar_server": "turnlab.detectors.sidecar.sidecar_server",
    "turnlab.plots.benchmarks": "turnlab.benchmarks.plots",
    "turnlab.plots.cancellation": "turnlab.conversation.plots",
    "turnlab.plots.production": "turnlab.production.plots",
    "turnlab.plots.runtimes": "turnlab.runtimes.plots",
    "turnlab.report.benchmarks": "turnlab.benchmarks.report",
    "turnlab.report.cancellation": "turnlab.conversation.report",
    "turnlab.report.fitted": "turnlab.fitting.report",
    "turnlab.report.production": "turnlab.production.report",
    "turnlab.report.runtimes": "turnlab.runtimes.report",
    "turnlab.report.suite": "turnlab.benchmarks.suite_report",
}


class _MovedModules(MetaPathFinder, Loader):
    """Answers an import of an old path with the module itself, and only when it is asked for."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install() -> None:
    """Make the old paths importable."""
    sys.meta_path.append(_MovedModules())
