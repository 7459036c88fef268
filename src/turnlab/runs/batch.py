"""A batch: matrices of parameters, run in parallel into one folder, and resumed where it stopped."""

import functools
import itertools
import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from turnlab._base import files, parallel, run_files, value_checks
from turnlab._base.errors import TurnlabError
from turnlab._base.privacy import PHONE_NUMBER, WITHHELD
from turnlab.formats.run_folder import open_run
from turnlab.runs import execution, inputs, pages, private
from turnlab.runs.batch_file import Job, read_batch
from turnlab.runs.kernel import Launch, Lifeline

__all__ = ["read_batch", "run_batch"]

_MARKER = "batch.json"
_FORMAT, _FORMAT_VERSION = "turnlab batch", 1
_SUPERSEDED = "superseded"
_OWN_FILES = (_MARKER, _SUPERSEDED, "summary.csv", "summary.parquet", "index.html")

Row = dict[str, Any]


def run_batch(path: Path, out: Path, *, jobs: int | None = None) -> pd.DataFrame:
    """Run what is unfinished or out of date, and write summary.csv, summary.parquet and index.html.

    Args:
        path: The batch file.
        out: A new folder, or the folder of this batch, to resume it.
        jobs: Runs at a time. By default one for each core.

    Returns:
        The summary: a row for each run, with its ``status``, its ``answer`` or error, and its results.

    Raises:
        TurnlabError: For a mistake in the file, or a folder that holds something else.
    """
    if jobs is not None:
        value_checks.require_count(jobs, "--jobs")
    out = out.expanduser().resolve()
    stages = read_batch(path, out)
    if (out / _MARKER).exists():
        files.read_manifest(out / _MARKER, _FORMAT, _FORMAT_VERSION)
    else:
        files.require_empty(out, "what it holds")
        files.write_json(out / _MARKER, {"format": _FORMAT, "format_version": _FORMAT_VERSION})
    files.private_folder(out)

    rows: list[Row] = []
    for number, stage in enumerate(stages):
        if any(row["status"] != "complete" for row in rows):
            rows += [_not_run(job, out) for job in stage]
            continue
        # A run may read the runs of an earlier stage. Nothing else that the batch writes is an input.
        outputs = [*_OWN_FILES, *(job.name for later in stages[number:] for job in later)]
        ignored = {path.expanduser().resolve(), files.cache_folder(), out, *(out / name for name in outputs)}
        rows += _run_stage(stage, out, ignored, title=path.stem, jobs=jobs)

    stored = [_shareable(row, job) for row, job in zip(rows, itertools.chain(*stages), strict=True)]
    files.write_csv(out / "summary.csv", pd.DataFrame(stored))
    files.write_parquet(out / "summary.parquet", pd.DataFrame(stored))
    files.write_text(out / "index.html", pages.index(path.stem, stored))
    return pd.DataFrame(rows)


def _run_stage(stage: list[Job], out: Path, ignored: set[Path], *, title: str, jobs: int | None) -> list[Row]:
    """Each run has a kernel of its own, so threads are enough to keep the cores busy."""
    run = functools.partial(_run_job, out=out, directory=Path.cwd(), ignored=ignored)
    if parallel.scheduler() is not None and len(stage) > 1:
        # A run that waited for the workers while it occupied one could wait for ever.
        return parallel.ordered_map(functools.partial(run, on_worker=True), stage, title=title, unit="run")
    # A lone run stays here, and spreads its own calls over the cluster if there is one.
    at_a_time = max(min(jobs or parallel.cores(), len(stage)), 1)
    lifeline = Lifeline()
    run = functools.partial(run, cores=max(parallel.cores() // at_a_time, 1), lifeline=lifeline)
    try:
        return parallel.ordered_map(run, stage, title=title, unit="run", jobs=jobs, local=True)
    finally:
        lifeline.cut()


def _run_job(
    job: Job,
    *,
    out: Path,
    directory: Path,
    ignored: set[Path],
    cores: int = 1,
    lifeline: Lifeline | None = None,
    on_worker: bool = False,
) -> Row:
    """One row of the summary. A failure is a row too, so that the other runs go on."""
    row, folder = _row(job), out / job.name
    variables = _core_limits(cores)
    if on_worker:
        variables[parallel.SCHEDULER_VARIABLE] = ""
    try:
        if not directory.is_dir():
            raise TurnlabError(f"This worker cannot see {directory}. A cluster needs a shared file system.")
        if (folder / run_files.LOCK).exists():
            with filelock.FileLock(folder / run_files.LOCK):
                pass  # A run on a cluster can outlive the batch that started it, and is then waited for.
        fingerprint = inputs.fingerprint(job.notebook.with_defaults(job.parameters), directory, ignored)
        if run_files.is_complete(folder) and (note := _check_finished(job, folder, fingerprint)):
            row["note"] = note
        if not run_files.is_complete(folder):
            launch = Launch(directory=directory, variables=variables, lifeline=lifeline or Lifeline())
            execution.run(job.notebook, job.parameters, folder, launch, inputs=fingerprint)
        manifest = run_files.read_manifest(folder)
    except (TurnlabError, OSError) as error:
        return row | {"status": "failed", "answer": str(error)}
    marks = {"partial": manifest["partial"], "synthetic": manifest.get("corpus", {}).get("synthetic", False)}
    results = {name: value for name, value in manifest.get("results", {}).items() if name not in row}
    return row | results | marks | {"status": "complete", "answer": manifest.get("answer", "")}


def _check_finished(job: Job, folder: Path, fingerprint: Mapping[str, Any]) -> str | None:
    """Keep a finished run, or set it aside if its inputs have changed. Returns what the user should know."""
    manifest = open_run(folder).manifest
    if not _is_same_job(job, manifest):
        raise TurnlabError(
            f"{folder} holds a run with another notebook or other parameters. Name a new folder."
        )
    if manifest["notebook_hash"] != job.notebook.code_hash:
        changed = "the notebook"
    elif "inputs" not in manifest:
        return "Kept, though it did not record its inputs. If they have changed, delete its folder."
    elif manifest["inputs"] == fingerprint:
        return None
    else:
        old, new = manifest["inputs"]["files"], fingerprint["files"]
        names = [name for name in old | new if old.get(name) != new.get(name)]
        changed = f"the content of {' and '.join(names)}" if names else "a parameter"
    return f"Run again, as {changed} had changed. The earlier run is in {_set_aside(folder)}."


def _is_same_job(job: Job, manifest: Mapping[str, Any]) -> bool:
    """Whether the same was asked for. A notebook that has changed may have other defaults."""
    wanted = job.notebook.with_defaults(job.parameters)
    same_code = manifest["notebook_hash"] == job.notebook.code_hash
    names = set(wanted if same_code else job.parameters)
    names -= set(manifest.get("private", {}).get("redacted_parameters", []))
    stored = manifest["parameters"]
    return manifest["notebook"] == job.notebook.name and all(stored.get(n) == wanted[n] for n in names)


def _set_aside(folder: Path) -> str:
    """Zip a run that is out of date, so that nothing takes it for a run and nothing is lost."""
    names = (f"{_SUPERSEDED}/{folder.name}-{number}.zip" for number in itertools.count(1))
    name = next(name for name in names if not (folder.parent / name).exists())
    with (
        files.atomic(folder.parent / name) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        for path in sorted(folder.rglob("*")):
            zipped.write(path, path.relative_to(folder))
    # From here on the folder is an unfinished run, even if the batch is killed.
    (folder / run_files.LOCK).touch()
    (folder / run_files.MANIFEST).unlink()
    shutil.rmtree(folder)
    return name


def _not_run(job: Job, out: Path) -> Row:
    row = _row(job) | {"status": "not run", "answer": "An earlier run failed."}
    if run_files.is_complete(out / job.name):
        row["note"] = "Its folder still holds an earlier result, which may be out of date."
    return row


def _row(job: Job) -> Row:
    return {"run": job.name, "notebook": job.notebook.name, **job.varied}


def _shareable(row: Row, job: Job) -> Row:
    """The row as it is stored. A private run's has no absolute path and no error message."""
    if not private.is_asked_for(job.notebook.with_defaults(job.parameters)):
        return row
    labels = {
        name: PHONE_NUMBER.sub(WITHHELD, private.without_paths(label)) for name, label in job.varied.items()
    }
    if row["status"] == "failed":
        return row | labels | {"answer": private.FAILURE}
    return row | labels


def _core_limits(cores: int) -> dict[str, str]:
    """The variables that keep a run's kernel to its share of the cores."""
    names = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL")]
    return {name: os.environ.get(name, str(cores)) for name in names} | {"LOKY_MAX_CPU_COUNT": str(cores)}
