"""What an export does in either runtime: check itself when it is imported, and open each call."""

from pathlib import Path
from typing import Any

from . import models
from .call import Call
from .policies import Policies

#: The default of ``setting``, for which None means "change nothing".
IN_USE: Any = object()


class BaseExport:
    """See ``start`` for the arguments. ``installed`` is the runtime's release."""

    runtime: str

    def __init__(
        self,
        in_use: dict[str, Any] | None,
        installed: str,
        detector: dict[str, Any],
        prompts: dict[str, list[str]] | None,
        folder: Path,
    ) -> None:
        self.in_use, self.installed, self.prompts = in_use, installed, prompts
        self.detector, self.folder = detector, folder.resolve()
        #: After a rollback, a fault of the detector must not keep the agent from starting.
        self.uses_detector = Policies(in_use or {}).reads_scores and bool(detector)
        if self.uses_detector and "weights" in detector:
            models.check_files(detector, self.folder)

    def load_model(self) -> None:
        """Load the detector's model now, so that no call has to. Call it once, when the process starts."""
        if self.uses_detector and "weights" in self.detector:
            self.new_scorer(None)

    def new_scorer(self, sidecar: str | None) -> Any:
        if "weights" in self.detector:
            return models.ModelScorer(self.detector, self.folder)
        from .sidecar import SidecarScorer

        return SidecarScorer(self.detector, sidecar)

    def new_call(
        self,
        setting: dict[str, Any],
        *,
        scored: bool,
        header: dict[str, Any],
        sidecar: str | None = None,
        **options: Any,
    ) -> Call:
        """A call with this setting. ``header`` is what its log says of it, and ``options`` go to ``Call``."""
        header = {"runtime": self.runtime, "runtime_version": self.installed, "detector": None, **header}
        if scored:
            header["detector"] = {"name": self.detector["name"], "version": self.detector["version"]}
        scorer = self.new_scorer(sidecar) if scored else None
        return Call(header, Policies(setting), self.detector, scorer, **options)
