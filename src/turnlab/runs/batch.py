"""A batch: matrices of parameters, run in parallel into one folder. docs/runs.md gives the file's format."""

import contextlib
import functools
import itertools
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import filelock
import nbclient.exceptions
import pandas as pd
import yaml

from turnlab._base import checks, files, parallel
from turnlab._base.errors import TurnlabError
from turnlab.formats import run_folder
from turnlab.formats.run_folder import MANIFEST, open_run
from turnlab.runs import execution, pages, parameters

MOST_RUNS = 1000
_MARKER = "batch.json"
_FORMAT, _FORMAT_VERSION = "turnlab batch", 1
_ENTRY_KEYS = ("notebook", "parameters", "matrix", "name")


@dataclass(frozen=True)
class Job:
    name: str
    notebook: Path
    parameters: dict[str, Any]
    varied: dict[str, Any]


def run_batch(path: Path, out: Path, *, jobs: int | None = None) -> pd.DataFrame:
    """Run what is not finished yet, and write summary.csv, summary.parquet and index.html."""
    if jobs is not None:
        checks.require_count(jobs, "--jobs")
    out = out.expanduser().resolve()
    stages = read_batch(path, out)
    if (out / _MARKER).exists():
        files.read_manifest(out / _MARKER, _FORMAT, _FORMAT_VERSION)
    else:
        files.require_empty(out, "what it holds")
        files.write_json(out / _MARKER, {"format": _FORMAT, "format_version": _FORMAT_VERSION})

    rows: list[dict[str, Any]] = []
    for stage in stages:
        if any(row["status"] != "complete" for row in rows):
            rows += [_row(job) | {"status": "not run", "answer": "An earlier run failed."} for job in stage]
            continue
        # Runs at a time share the cores. A lone run stays here, and spreads its own calls over a cluster.
        spread = parallel.scheduler() is not None and len(stage) > 1
        cores = max(parallel.cores() // min(jobs or parallel.cores(), max(len(stage), 1)), 1)
        execute = _execute_apart if spread else functools.partial(_execute_here, cores=cores)
        run = functools.partial(_run_job, execute=execute, out=out, directory=Path.cwd())
        where = {"processes": True, "local": not spread}
        rows += parallel.ordered_map(run, stage, title=path.stem, unit="run", jobs=jobs, **where)

    summary = pd.DataFrame(rows)
    files.write_csv(out / "summary.csv", summary)
    files.write_parquet(out / "summary.parquet", summary)
    (out / "index.html").write_text(pages.index(path.stem, rows), encoding="utf-8")
    return summary


def read_batch(path: Path, out: Path) -> list[list[Job]]:
    """The jobs of ``runs`` and then those of ``then``. All are checked before any is started."""
    content = parameters.read_yaml(path)
    if "runs" in content:
        parameters.require_keys(content, ("runs", "then"), str(path))
    else:
        content = {"then": content.pop("then", []), "runs": [content]}
    stages = []
    for key in ("runs", "then"):
        entries = content.get(key) or []
        entries = entries if isinstance(entries, list) else [entries]
        stages.append([job for entry in entries for job in _jobs(entry, out, str(path))])
    names = [job.name.casefold() for stage in stages for job in stage]
    if not 0 < len(names) <= MOST_RUNS:
        raise TurnlabError(f"{path} makes {len(names):,} runs. A batch has from 1 to {MOST_RUNS:,}.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise TurnlabError(f"{path}: two runs would be named {twice[0]!r}. Give each entry its own 'name'.")
    return stages


def _jobs(entry: Mapping[str, Any], out: Path, where: str) -> Iterator[Job]:
    parameters.require_keys(entry, _ENTRY_KEYS, where)
    if "notebook" not in entry:
        raise TurnlabError(f"{where}: every entry needs a 'notebook', such as frontier.")
    notebook = parameters.find_notebook(str(entry["notebook"]))
    fixed, matrix = entry.get("parameters") or {}, entry.get("matrix") or {}
    for key, given in {"parameters": fixed, "matrix": matrix}.items():
        parameters.require_keys(given, parameters.defaults(notebook), f"{where}, {key} of {notebook.stem}")
    for name, values in matrix.items():
        if not isinstance(values, list) or not values:
            raise TurnlabError(f"{where}: matrix entry {name} must be a list such as [a, b], not {values!r}.")
    if (size := math.prod(map(len, matrix.values()))) > MOST_RUNS:
        raise TurnlabError(f"{where}: the matrix makes {size:,} runs, past the limit of {MOST_RUNS:,}.")
    for values in itertools.product(*matrix.values()):
        varied = dict(zip(matrix, values, strict=True))
        parts = [str(entry.get("name", notebook.stem)), *(f"{k}={_label(v)}" for k, v in varied.items())]
        given = {name: _with_out(value, out) for name, value in (fixed | varied).items()}
        yield Job(files.safe_name(",".join(parts)), notebook, parameters.check(notebook, given), varied)


def _label(value: Any) -> str:
    if isinstance(value, Mapping):
        return str(value["name"]) if "name" in value else _label(list(value.values()))
    return ("+".join(map(_label, value)) or "none") if isinstance(value, list) else str(value)


def _with_out(value: Any, out: Path) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_out(item, out) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_out(item, out) for item in value]
    return value.replace("{out}", str(out)) if isinstance(value, str) else value


def _row(job: Job) -> dict[str, Any]:
    return {"run": job.name, "notebook": job.notebook.stem, **{k: _label(v) for k, v in job.varied.items()}}


def _run_job(
    job: Job, *, execute: Callable[[Job, Path, Path], None], out: Path, directory: Path
) -> dict[str, Any]:
    """One row of the summary. A failure is a row too, so that the other runs go on."""
    row, folder = _row(job), out / job.name
    try:
        if (folder / run_folder.LOCK).exists():
            with filelock.FileLock(folder / run_folder.LOCK):
                pass  # A run can outlive the worker that started it, and is then waited for.
        if not ((folder / MANIFEST).exists() and open_run(folder, check=False).complete):
            execute(job, folder, directory)
        manifest = open_run(folder).manifest
        wanted = execution.describe_job(job.notebook, job.parameters)
        if any(manifest.get(key) != value for key, value in wanted.items()):
            raise TurnlabError(
                f"{folder} holds a run with another notebook or other parameters. Name a new folder."
            )
    except TurnlabError as error:
        return row | {"status": "failed", "answer": str(error)}
    marks = {"partial": manifest["partial"], "synthetic": manifest.get("corpus", {}).get("synthetic", False)}
    results = {name: value for name, value in manifest.get("results", {}).items() if name not in row}
    return row | results | marks | {"status": "complete", "answer": manifest.get("answer", "")}


def _limits(cores: int) -> dict[str, str]:
    """The variables that keep a run's kernel to its share of the cores."""
    names = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL")]
    return {name: os.environ.get(name, str(cores)) for name in names} | {"LOKY_MAX_CPU_COUNT": str(cores)}


def _execute_here(job: Job, folder: Path, directory: Path, *, cores: int) -> None:
    try:
        with contextlib.chdir(directory), mock.patch.dict(os.environ, _limits(cores)):
            execution.run(job.notebook, job.parameters, folder)
    except nbclient.exceptions.DeadKernelError:
        raise TurnlabError("Its kernel died. If memory is short, pass a smaller --jobs.") from None


def _execute_apart(job: Job, folder: Path, directory: Path) -> None:
    """In a process of its own, because a run sets the environment and a worker's threads share that."""
    environment = {**os.environ, **_limits(1)}
    # A run that waited for the workers while it occupied one could wait for ever.
    environment.pop(parallel.SCHEDULER_VARIABLE, None)
    if not directory.is_dir():
        raise TurnlabError(f"This worker cannot see {directory}. A cluster needs a shared file system.")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        settings = Path(scratch, "parameters.yaml")
        settings.write_text(yaml.safe_dump(job.parameters, sort_keys=False), encoding="utf-8")
        command = [sys.executable, "-m", "turnlab", "run", str(job.notebook), "-f", str(settings)]
        status = subprocess.call(
            [*command, "--out", str(folder)], cwd=directory, env=environment, stdout=log, stderr=log
        )
        log.seek(0)
        said = "\n" + log.read().decode(errors="replace")
    if status:
        _, marked, reason = said.rpartition("\nturnlab: ")
        raise TurnlabError(
            reason.strip() if marked else f"It stopped with status {status}. {said[-500:].strip()}"
        )
