"""Several sweeps together: what to know about them, and the frontiers that finished runs stored."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import core as wording
from turnlab.core.grid import Values
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.sweep import Sweep
from turnlab.formats.run_folder import MANIFEST, open_run

_FEWEST_CALLERS = 10
_COLUMNS = [
    *("calls", "detector", "threshold", "delay", "timeout"),
    *("cutoffs", "holds", "cutoff_rate", "ends", "latency_mean"),
]


def sweep_findings(
    sweeps: Mapping[str, Sweep],
    grid: pd.DataFrame,
    *,
    thresholds: Values = None,
    delays: Values = None,
    timeouts: Values = None,
) -> list[Finding]:
    """What a reader of these sweeps' grid, frontiers and bands should know.

    Args:
        sweeps: Sweeps of the same pauses, by their detectors' names.
        grid: The rows of their tables that are shown or stored, with a ``detector`` column.
        thresholds: The thresholds that were asked for, if any, so that none goes unused without a word.
        delays: The delays that were asked for.
        timeouts: The timeouts that were asked for.

    Returns:
        Findings for ``report.findings``.
    """
    found = []
    pauses = next(iter(sweeps.values())).scored.pauses
    if (bot := RecordedBot.of(pauses)) is not None:
        found.append(wording.frontier_lacks_hidden_holds(bot.usual_start))
    if (callers := pauses["group"].nunique()) < _FEWEST_CALLERS:
        found.append(wording.band_from_few_callers(callers))
    if thresholds is not None and not any(result.scored.has_scores for result in sweeps.values()):
        found.append(wording.thresholds_unused())
    for name, result in sweeps.items():
        rows = grid[grid["detector"] == name]
        if len(rows) < len(result):
            found.append(wording.grid_thinned(name, len(rows), len(result)))
        for column, asked in {"delay": delays, "timeout": timeouts}.items():
            if asked is not None and (unused := np.setdiff1d(np.array(asked), rows[column]).tolist()):
                found.append(wording.waits_unused(column, unused))
    return list(dict.fromkeys(found))


def stored_frontiers(runs: str | Path | Iterable[str | Path]) -> pd.DataFrame:
    """The frontiers of finished runs of the ``sweep`` notebook, in one table.

    Args:
        runs: A run's folder, a folder of runs such as a batch's, or a list of those.

    Returns:
        The rows of each ``frontier.parquet``, after the ``run`` (its folder) and its ``calls`` (the corpus's
        name, with any simulated line). A frontier that several runs have in common is there once.

    Raises:
        TurnlabError: If a folder holds no run of ``sweep``, or one that has changed since it finished.
    """
    lines: list[tuple[str, pd.DataFrame]] = []
    for given in [runs] if isinstance(runs, str | Path) else runs:
        root = lab_paths.find(given)
        manifests = [*root.glob(MANIFEST), *sorted(root.glob(f"*/{MANIFEST}"))]
        stored = [path.parent for path in manifests if (path.parent / "grid.parquet").exists()]
        if not stored:
            raise TurnlabError(f"There is no run of sweep in {given}. Give its folder, or that of its batch.")
        for run in map(open_run, stored):
            corpus = run.manifest["corpus"]
            marks = {"synthetic": corpus["synthetic"], "partial": run.manifest["partial"]}
            calls = corpus["name"] + "".join(f" ({mark})" for mark, applies in marks.items() if applies)
            for _, line in run.table("frontier").groupby("detector", sort=False):
                line = line.assign(calls=calls)[_COLUMNS].reset_index(drop=True)
                if not any(line.equals(other) for _, other in lines):
                    lines.append((run.folder.name, line))
    if not lines:
        return pd.DataFrame(columns=["run", *_COLUMNS])
    return pd.concat([line.assign(run=name) for name, line in lines], ignore_index=True)[["run", *_COLUMNS]]
