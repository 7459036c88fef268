"""Running notebooks into run folders, and reading those back."""

from turnlab.formats.run_folder import Run, open_run

__all__ = ["Run", "open_run"]
