"""Open the folders that ``turnlab run`` writes, to read their tables and results. See docs/runs.md."""

from typing import TYPE_CHECKING

from turnlab._base import lazy

__all__ = ["Run", "open_run"]

# Reading a run's tables needs pandas, and starting a run does not.
if TYPE_CHECKING:
    from turnlab.formats.run_folder import Run, open_run
else:

    def __getattr__(name: str) -> object:
        return lazy.attribute(__name__, dict.fromkeys(__all__, "turnlab.formats.run_folder"), name)

    def __dir__() -> list[str]:
        return lazy.names(__name__)
