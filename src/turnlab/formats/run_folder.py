"""Reading a run folder. ``turnlab.runs`` writes them; docs/runs.md gives the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, files, privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.run_files import FORMAT, LOCK, MANIFEST, NOTEBOOK, REPORT, read_manifest, seal

__all__ = ["FORMAT", "LOCK", "MANIFEST", "NOTEBOOK", "REPORT", "Run", "open_run", "paired_outcomes", "seal"]


@dataclass(frozen=True)
class Run:
    """The stored results of one ``turnlab run``, as ``open_run`` returns them.

    Attributes:
        folder: The run's folder.
        manifest: The contents of its manifest.json, such as the parameters, the answer and a hash of each
            file.
    """

    folder: Path
    manifest: dict[str, Any]

    @property
    def complete(self) -> bool:
        """Whether the notebook ran to its end."""
        return self.manifest.get("status") == "complete"

    @property
    def tables(self) -> list[str]:
        """The names of the stored tables."""
        return [name.removesuffix(".parquet") for name in self.manifest["files"] if name.endswith(".parquet")]

    @property
    def findings(self) -> list[Finding]:
        """The blockers, cautions and notes that the run stored."""
        if "findings" in self.manifest:
            return [Finding(**stored) for stored in self.manifest["findings"]]
        # Before 0.4, cautions were one text, and only the answer told of a failed check against the logs.
        answer, cautions = self.manifest.get("answer", ""), self.manifest.get("cautions")
        found = [Finding("answer", "blocker", answer)] if "cannot be trusted" in answer else []
        return [*found, Finding("cautions", "caution", cautions)] if cautions else found

    def table(self, name: str) -> pd.DataFrame:
        """Read the stored table of this name. A name that is not in ``tables`` raises ``TurnlabError``."""
        if name not in self.tables:
            raise TurnlabError(
                f"{self.folder} has no table {name!r}. {checks.did_you_mean(name, self.tables)}"
            )
        table = pd.read_parquet(self.folder / f"{name}.parquet")
        if "min_hold" in table.attrs and "min_hold" not in table:  # Releases before 0.4 stored it so.
            table["min_hold"] = table.attrs["min_hold"]
        return privacy.anonymised_table(table)

    def problems(self, *, ignore: tuple[str, ...] = ()) -> list[str]:
        """List what is wrong with the run: that it did not finish, or that a file is missing or has changed.

        Args:
            ignore: The names of files that need not be checked.

        Returns:
            A message for each problem. The list is empty if the run is complete and unchanged.
        """
        if not self.complete:
            return [f"the run is not complete (its status is {self.manifest.get('status')!r})"]
        found = []
        for name, expected in self.manifest["files"].items():
            path = self.folder / name
            if name not in ignore and not (path.is_file() and files.hash_file(path) == expected):
                found.append(f"{name} {'has changed' if path.is_file() else 'is missing'}")
        if self.manifest.get("seal") != seal(self.manifest):
            found.append(f"{MANIFEST} has changed")
        return found


def open_run(folder: str | Path, *, check: bool = True) -> Run:
    """Open a folder that ``turnlab run`` wrote, and check that the run is complete and unchanged.

    Args:
        folder: The run folder.
        check: Pass False to open a run even if it did not finish or its files have changed.

    Returns:
        The ``Run``. Its ``tables`` lists the stored tables, and ``table(name)`` reads one.

    Raises:
        TurnlabError: If the folder holds no run, one of a newer format, or one that fails the check.
    """
    folder = Path(folder).expanduser()
    run = Run(folder, {"files": {}, **read_manifest(folder)})
    if check and (problems := run.problems()):
        raise TurnlabError(f"{folder} is not a valid run: {'; '.join(problems)}.")
    return run


def paired_outcomes(baseline: Run, candidate: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two runs' outcomes, with ids that match wherever the calls do.

    A private run numbers its ids in their sorted order. So if either run is private, both tables are
    numbered again in that way.
    """
    first, second = baseline.table("outcomes"), candidate.table("outcomes")
    if "private" in baseline.manifest or "private" in candidate.manifest:
        return _numbered(first), _numbered(second)
    return first, second


def _numbered(outcomes: pd.DataFrame) -> pd.DataFrame:
    numbered = {}
    for column, noun in privacy.ID_COLUMNS.items():
        if column in outcomes:
            ids = outcomes[column].dropna().unique()
            numbered[column] = outcomes[column].map(
                dict(zip(ids, privacy.Aliases(noun).of(ids), strict=True))
            )
    return outcomes.assign(**numbered)
