"""The model × benchmark matrix of finished runs.

It has no overall score, because the benchmarks measure different things.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.benchmarks import results
from turnlab.benchmarks.results import FACTS
from turnlab.formats import run_folder
from turnlab.formats.source import PathLike
from turnlab.report import formatting

__all__ = ["Suite", "collect"]

#: Each benchmark by the name of its notebook.
BENCHMARKS = {
    "eot_bench": "eot-bench",
    "turnbench": "TurnBench",
    "sid_bench": "SID-Bench",
    "fastturn": "FastTurn",
}
FORMAT, FORMAT_VERSION = "turnlab suite", 1
SCORED, BLOCKED, UNRUN = "scored", "blocked", "unrun"
#: Figures share a column only if they were measured on the very same cases.
COLUMN = ["benchmark", "data", "subset"]
_FIGURE = [
    "figure",
    "measured",
    "lead",
    "unit",
    "higher_is_better",
    "estimate",
    "low",
    "high",
    "count",
    "n",
    "groups",
]
_CELLS = [*COLUMN, "model", "status", "reason", "text", *_FIGURE, *FACTS, "confidence", "synthetic", "run"]


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    """The results of several benchmark runs side by side, as ``collect`` returns them.

    Attributes:
        cells: A row for each figure of each model, with the ``status`` "scored". Where a model has no figure,
            a row gives the ``reason``, and the status is "blocked" if the model cannot be scored there or
            "unrun" if it has not been.
        ineligible: The runs that were left out, each with its reason.
        inputs: The runs that were used, each with the SHA-256 hash of its results file.
    """

    cells: pd.DataFrame
    ineligible: pd.DataFrame
    inputs: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Suite: {len(self.inputs)} runs, {self.cells['model'].nunique()} models>"

    def summary(self) -> str:
        """Say in a few sentences how many models were scored on how many benchmarks, and what is missing."""
        scored = self.cells[self.cells["status"] == SCORED]
        statuses = self.coverage().drop(columns="model").to_numpy().ravel().tolist()
        models = counted(scored["model"].nunique(), "model")
        benchmarks = counted(scored["benchmark"].nunique(), "benchmark")
        text = (
            f"{models} on {benchmarks}, from {counted(len(self.inputs), 'run')}. "
            f"Of the {len(statuses)} pairs of a model and a benchmark, {statuses.count(SCORED)} are scored, "
            f"{statuses.count(BLOCKED)} blocked and {statuses.count(UNRUN)} unrun. "
            f"Runs left out in whole or in part: {len(self.ineligible)}. "
            "There is no overall score, because the benchmarks measure different things."
        )
        if scored["synthetic"].any():
            text += " Figures marked synthetic come from the demo corpus and cannot be compared with "
            text += "published ones."
        return text

    def coverage(self) -> pd.DataFrame:
        """Return a table of models against benchmarks, whose cells say "scored", "blocked" or "unrun"."""
        rank = self.cells["status"].map([SCORED, UNRUN, BLOCKED].index)
        best = self.cells.assign(text=self.cells["status"]).loc[
            rank.groupby([self.cells["benchmark"], self.cells["model"]], sort=False).idxmin()
        ]
        return formatting.side_by_side(best, ["model"], "benchmark")

    def matrix(self, *, lead: bool = True) -> pd.DataFrame:
        """Return the figures as a table of text, with a column for each model.

        A dash means that the model's setting was chosen in another way, so its figure is in a nearby row.

        Args:
            lead: True gives only each benchmark's main figures, and False all of its headline figures.
        """
        shown = self.cells[self.cells["lead"].ne(False)] if lead else self.cells
        keys = [*COLUMN, "figure", "measured"]
        table = formatting.side_by_side(shown.fillna({"figure": "", "measured": ""}), keys, "model")
        return pd.concat([table.iloc[:, : len(keys)], table.iloc[:, len(keys) :].replace("", "–")], axis=1)

    def facts(self) -> pd.DataFrame:
        """Return how each model was run on each benchmark, and how much compute it took."""
        scored = self.cells[self.cells["status"] == SCORED]
        return scored[["model", "benchmark", *FACTS]].drop_duplicates().sort_values("model", kind="stable")

    def gaps(self) -> pd.DataFrame:
        """Return the reason for each pair of a model and a benchmark that lacks figures."""
        empty = self.cells[self.cells["status"] != SCORED].groupby(
            ["model", "benchmark", "status", "reason"], sort=False
        )
        return empty["subset"].agg(lambda subsets: ", ".join(dict.fromkeys(subsets))).reset_index()

    def lead_figures(self) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """Yield a file name, a title and the rows to plot, for each main figure on each data set."""
        lead = self.cells[(self.cells["status"] == SCORED) & self.cells["lead"].eq(True)]
        for (benchmark, data, figure), rows in lead.groupby(["benchmark", "data", "figure"], sort=False):
            name = re.sub(r"\W+", "-", f"{benchmark} {data} {figure}").strip("-")
            yield files.safe_name(name), f"{benchmark} on {data}", rows

    def save(self, folder: str | Path) -> None:
        """Write every figure to suite.csv and suite.json, and the data of each plot under figures/.

        Args:
            folder: Where to write them.

        Raises:
            TurnlabError: If the folder holds a suite already. It is never overwritten.
        """
        folder = Path(folder).expanduser()
        if (folder / "suite.json").exists():
            raise TurnlabError(f"{folder} holds a suite, which is never overwritten. Name a new folder.")
        for name, _, rows in self.lead_figures():
            files.write_csv(folder / "figures" / f"{name}.csv", rows)
        files.write_csv(folder / "suite.csv", self.cells)
        content = {name: results.records(getattr(self, name)) for name in ("cells", "ineligible", "inputs")}
        files.write_json(
            folder / "suite.json", {"format": FORMAT, "format_version": FORMAT_VERSION, **content}
        )


def collect(folders: PathLike | Iterable[PathLike]) -> Suite:
    """Find finished benchmark runs, and put their figures side by side.

    If a model was run more than once on the same cases, its latest run is used. A run that is partial,
    unfinished or altered is left out.

    Args:
        folders: One folder or several. Their subfolders are searched too.

    Returns:
        A ``Suite`` with the runs' figures, and the reason for each run that was left out.

    Raises:
        TurnlabError: If a folder does not exist, or there is no run.
    """
    roots = [
        Path(one).expanduser().resolve()
        for one in ([folders] if isinstance(folders, str | os.PathLike) else folders)
    ]
    found: dict[Path, str] = {}
    for root in roots:
        if not root.is_dir():
            raise TurnlabError(f"There is no folder at {root}. Name one that holds benchmark runs.")
        for folder in _candidates(root):
            within = folder.relative_to(root if len(roots) == 1 and folder != root else root.parent)
            found.setdefault(folder.resolve(), within.as_posix())
    if not found:
        raise TurnlabError(f"There is no benchmark run under {', '.join(map(str, roots)) or 'no folder'}.")

    runs, left_out = [], []
    for folder, name in found.items():
        try:
            runs.append(_open(folder) | {"run": name})
        except TurnlabError as why:
            left_out.append((name, str(why).replace(str(folder), name)))
    runs.sort(key=lambda run: run["finished"])
    rows, winners = _latest(runs)
    for run in runs:
        if later := sorted({winners[key] for key in _claims(run)} - {run["run"]}):
            lost = dict.fromkeys(key[-1] for key in _claims(run) if winners[key] != run["run"])
            left_out.append(
                (run["run"], f"Superseded for {', '.join(lost)} by the later {', '.join(later)}.")
            )
    used = [
        (run["run"], run["benchmark"], run["finished"], run["sha256"])
        for run in runs
        if run["run"] in winners.values()
    ]
    return Suite(
        _cells(rows, runs),
        pd.DataFrame(sorted(left_out), columns=["run", "reason"]),
        pd.DataFrame(sorted(used), columns=["run", "benchmark", "finished", "sha256"]),
    )


def _candidates(root: Path) -> list[Path]:
    """Folders with results, and those of benchmark runs that never got as far."""
    started = []
    for path in root.rglob(run_folder.MANIFEST):
        try:
            manifest = json.loads(path.read_bytes())
        except (OSError, ValueError):
            continue
        if (
            isinstance(manifest, dict)
            and manifest.get("format") == run_folder.FORMAT
            and manifest.get("notebook") in BENCHMARKS
        ):
            started.append(path.parent)
    saved = [path.parent for path in root.rglob(results.FILE)]
    # An unfinished run keeps its files in a subfolder.
    return sorted({*started, *(f.parent if _is_run(f.parent) and not _is_run(f) else f for f in saved)})


def _is_run(folder: Path) -> bool:
    return (folder / run_folder.MANIFEST).is_file()


def _open(folder: Path) -> dict[str, Any]:
    """A run's results. If it is not eligible, the error says why."""
    limited = False
    if _is_run(folder):
        run = run_folder.open_run(folder, check=False)
        if problems := run.problems():
            raise TurnlabError(f"Not valid: {'; '.join(problems)}.")
        limited = run.manifest["partial"]
    content = files.read_manifest(folder / results.FILE, results.FORMAT, results.FORMAT_VERSION)
    if missing := {"benchmark", "finished", "data", "cases", "confidence", "models", "figures"} - set(
        content
    ):
        raise TurnlabError(f"{results.FILE} lacks {', '.join(sorted(missing))}.")
    if limited or content["data"]["partial"]:
        raise TurnlabError("Partial: it had a limit, or its predictions leave cases out.")
    return content | {"sha256": files.hash_file(folder / results.FILE)}


def _column(run: dict[str, Any], subset: str) -> tuple[str, ...]:
    return run["benchmark"], run["data"]["name"], subset, run["cases"][subset]


def _claims(run: dict[str, Any]) -> list[tuple[str, ...]]:
    return [(*_column(run, figure["subset"]), figure["model"]) for figure in run["figures"]]


def _latest(
    runs: list[dict[str, Any]],
) -> tuple[dict[tuple[str, ...], list[dict[str, Any]]], dict[tuple[str, ...], str]]:
    """Each column and model's figures, and the run they come from."""
    winners = {key: run["run"] for run in runs for key in _claims(run)}
    rows: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for run in runs:
        entries = {entry["model"]: entry for entry in run["models"]}
        for key, figure in zip(_claims(run), run["figures"], strict=True):
            if winners[key] == run["run"]:
                entry = entries[figure["model"]]
                cost = entry["compute_seconds"] and entry["compute_seconds"] / entry["audio_seconds"]
                edges = {edge: float(figure[edge]) for edge in ("low", "high") if figure[edge] is not None}
                row = (
                    entry
                    | figure
                    | edges
                    | {"real_time_factor": cost, "run": run["run"], "confidence": run["confidence"]}
                )
                rows.setdefault(key, []).append(row | {"status": SCORED, "text": formatting.figure(row)})
    return rows, winners


def _cells(rows: dict[tuple[str, ...], list[dict[str, Any]]], runs: list[dict[str, Any]]) -> pd.DataFrame:
    names = list(dict.fromkeys(entry["model"] for run in sorted(runs, key=_place) for entry in run["models"]))
    columns = {key[:4]: run for run in sorted(runs, key=_place) for key in _claims(run)}
    cells = []
    for benchmark in dict.fromkeys([*BENCHMARKS.values(), *(column[0] for column in columns)]):
        for column in [c for c in columns if c[0] == benchmark] or [(benchmark, "", "", "")]:
            _, data, subset, cases = column
            synthetic = column in columns and columns[column]["data"]["synthetic"]
            if sum(other[:3] == column[:3] for other in columns) > 1:
                data += f" {cases[:6]}"
            if synthetic:
                data += " (synthetic)"
            place = {"benchmark": benchmark, "data": data, "subset": subset, "synthetic": synthetic}
            own = [row for name in names for row in rows.get((*column, name), [])]
            figures = dict.fromkeys((row["figure"], row["lead"]) for row in own) or {(None, None): None}
            for figure, lead in figures:
                of_figure = [row for row in own if row["figure"] == figure]
                for measured in dict.fromkeys(row["measured"] for row in of_figure) or [None]:
                    for name in names:
                        about = {"model": name, "figure": figure, "lead": lead, "measured": measured}
                        cells += [
                            about | row | place for row in _cell(name, measured, of_figure, column, runs)
                        ]
    return pd.DataFrame(cells, columns=_CELLS).astype({"count": "Int64", "groups": "Int64"})


def _place(run: dict[str, Any]) -> tuple[int, str]:
    order = [*BENCHMARKS.values(), run["benchmark"]]
    return order.index(run["benchmark"]), run["run"]


def _cell(
    name: str,
    measured: str | None,
    rows: list[dict[str, Any]],
    column: tuple[str, ...],
    runs: list[dict[str, Any]],
) -> Iterator[dict[str, Any]]:
    """A model's figure, or why it has none. One that it has under another ``measured`` is no gap."""
    if own := [row for row in rows if row["model"] == name]:
        yield from (row for row in own if row["measured"] == measured)
        return
    status, reason = UNRUN, "No eligible run has it."
    for run in runs:
        for entry in (entry for entry in run["models"] if entry["model"] == name):
            here = run["benchmark"] == column[0]
            if here and entry["blocked"] and column[2] in (entry["blocked_on"] or column[2:3]):
                status, reason = BLOCKED, entry["blocked"]
            elif not here and entry["only_here"]:
                status, reason = BLOCKED, f"It is a baseline that only {run['benchmark']} defines."
    yield {"status": status, "reason": reason, "text": status}
