"""Running one notebook through papermill into a run folder."""

import datetime
import importlib.metadata
import json
import logging
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import papermill

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.formats import run_folder
from turnlab.formats.run_folder import MANIFEST, NOTEBOOK, REPORT, Run, open_run
from turnlab.report.output import FACTS_FILE, FOLDER_VARIABLE
from turnlab.runs import pages, parameters

_PACKAGES = {
    *("turnlab", "numpy", "pandas", "scipy", "scikit-learn", "torch", "torchaudio", "onnxruntime"),
    *("silero-vad", "soundfile", "soxr", "papermill", "pipecat-ai", "livekit-agents", "transformers"),
}
_WORK_PREFIX = "unfinished-"


def describe_job(notebook: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """What makes two runs the same job, as it stands in the manifest."""
    values = {**parameters.defaults(notebook), **parameters.check(notebook, given)}
    code = [cell.source for cell in parameters.read_notebook(notebook).cells]
    job = {"notebook": notebook.stem, "notebook_hash": files.hash_values(code), "parameters": values}
    return dict(json.loads(json.dumps(job, default=str)))


def run(notebook: Path, given: Mapping[str, Any], out: Path, *, progress: bool = False) -> Run:
    """Execute ``notebook`` into ``out``: a new folder, or one whose run was killed or failed.

    The work is done in a subfolder and moved into place, and the manifest says "complete" last.
    A second try costs little, because the models' answers are cached.
    """
    job = describe_job(notebook, given)
    out = out.expanduser().resolve()
    _require_free(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(out / run_folder.LOCK, timeout=0):
            _require_free(out)
            _run_locked(notebook, parameters.check(notebook, given), out, job, progress)
    except filelock.Timeout:
        raise TurnlabError(f"Another process is running a notebook into {out}.") from None
    (out / run_folder.LOCK).unlink(missing_ok=True)
    return open_run(out, check=False)


def _require_free(out: Path) -> None:
    if (out / MANIFEST).exists():
        if open_run(out, check=False).complete:
            raise TurnlabError(
                f"{out} holds a finished run, and a run is never overwritten. Name a new folder."
            )
    elif not (out / run_folder.LOCK).exists():
        files.require_empty(out, "what it holds")


def _run_locked(
    notebook: Path, given: dict[str, Any], out: Path, job: dict[str, Any], progress: bool
) -> None:
    manifest = {
        "format": run_folder.FORMAT,
        "format_version": run_folder.FORMAT_VERSION,
        "status": "running",
        **job,
        "seed": job["parameters"].get("seed"),
        "partial": job["parameters"].get("limit") is not None,
        "started": _now(),
        "versions": _versions(),
    }
    files.write_json(out / MANIFEST, manifest)
    for stale in out.glob(f"{_WORK_PREFIX}*"):
        shutil.rmtree(stale, ignore_errors=True)
    work = Path(tempfile.mkdtemp(prefix=_WORK_PREFIX, dir=out))
    try:
        execute(notebook, given, work / NOTEBOOK, folder=work, progress=progress)
    except TurnlabError as error:
        files.write_json(out / MANIFEST, manifest | {"status": "failed", "error": str(error)})
        raise

    facts = files.read_cached(work / FACTS_FILE) or {}
    (work / FACTS_FILE).unlink(missing_ok=True)
    manifest |= facts | {"partial": manifest["partial"] or facts.get("partial", False), "finished": _now()}
    (work / REPORT).write_text(pages.report(work / NOTEBOOK, manifest), encoding="utf-8")
    hashes = {}
    for path in sorted(path for path in work.rglob("*") if path.is_file()):
        name = path.relative_to(work).as_posix()
        hashes[name] = files.hash_file(path)
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(out / name)
    shutil.rmtree(work)
    _finish(out, manifest | {"status": "complete", "files": hashes})


def _finish(out: Path, manifest: dict[str, Any]) -> None:
    files.write_json(out / MANIFEST, manifest | {"seal": run_folder.seal(manifest)})


def execute(
    notebook: Path,
    given: Mapping[str, Any],
    target: Path,
    *,
    folder: Path | None = None,
    progress: bool = False,
) -> None:
    """Run papermill in the present working directory, so that relative paths mean what the user meant."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    os.environ[FOLDER_VARIABLE] = str(folder or "")
    try:
        papermill.execute_notebook(
            parameters.read_notebook(notebook),
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill treats the path as a template
            parameters=dict(given),
            kernel_name="python3",
            shutdown_kernel="immediate",
            progress_bar=False,
            request_save_on_cell_execute=False,
            autosave_cell_every=0,
            stderr_file=sys.stderr if progress else None,
            extra_arguments=["--log-level=ERROR"],
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in ("TurnlabError", "NotEnoughData"):
            raise TurnlabError(error.evalue) from None
        raise TurnlabError(
            f"Cell {error.exec_count} of {notebook.name} failed with {error.ename}: {error.evalue}\n"
            f"The traceback is in {target}."
        ) from None
    finally:
        del os.environ[FOLDER_VARIABLE]


def render_again(folder: Path, target: Path | None = None) -> Path:
    """Write report.html, or ``target``, from the executed notebook. No model and no kernel is needed."""
    found = open_run(folder, check=False)
    if problems := found.problems(ignore=(REPORT,)):
        raise TurnlabError(f"{folder} is not a valid run: {'; '.join(problems)}.")
    if target is not None and target.exists():
        raise TurnlabError(f"{target} exists. Name a new file.")
    with files.atomic(target or found.folder / REPORT) as scratch:
        scratch.write_text(pages.report(found.folder / NOTEBOOK, found.manifest), encoding="utf-8")
    if target is None:
        hashes = found.manifest["files"] | {REPORT: files.hash_file(found.folder / REPORT)}
        _finish(found.folder, found.manifest | {"files": hashes})
    return target or found.folder / REPORT


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _versions() -> dict[str, str]:
    found = {
        name: p.version for name in sorted(_PACKAGES) for p in importlib.metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}
