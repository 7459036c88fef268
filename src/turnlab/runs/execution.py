"""Running one notebook into a run folder."""

import contextlib
import dataclasses
import datetime
import importlib.metadata
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from turnlab._base import files, run_files
from turnlab._base.errors import TurnlabError
from turnlab._base.run_files import LOCK, MANIFEST, NOTEBOOK, REPORT
from turnlab.parameters.notebook import Notebook
from turnlab.runs import kernel, pages, private
from turnlab.runs.kernel import Launch

_PACKAGES = {
    *("turnlab", "numpy", "pandas", "scipy", "scikit-learn", "torch", "torchaudio", "onnxruntime", "av"),
    *("silero-vad", "soundfile", "soxr", "papermill", "pipecat-ai", "livekit-agents", "transformers"),
}
_WORK_PREFIX = "unfinished-"
#: A reader holds the lock for a moment, to see whether a run is alive.
_LOCK_PATIENCE = 0.5
#: It reads the manifest of a failed run, and stores that if its input ends while the run is still "running".
_WATCHDOG = """import json, pathlib, sys
path, failed = pathlib.Path(sys.argv[1]), sys.stdin.read()
stored = json.loads(path.read_bytes())
if (stored["status"], stored["started"]) == ("running", json.loads(failed)["started"]):
    scratch = path.with_name(".failed")
    scratch.touch(mode=0o600)
    scratch.write_text(failed)
    scratch.replace(path)"""


def run(
    notebook: Notebook,
    given: Mapping[str, Any],
    out: Path,
    launch: Launch,
    *,
    inputs: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Execute a notebook into a run folder.

    The work is done in another folder and moved into place, and the manifest says "complete" last.
    A second try costs little, because the models' answers are cached.

    Args:
        notebook: What to run.
        given: Its parameters, from ``notebook.check``.
        out: A new folder, or one whose run was killed or failed.
        launch: How to start the kernel.
        inputs: For the manifest, what a batch compares when it is resumed.

    Returns:
        The manifest.

    Raises:
        TurnlabError: If ``out`` is taken, or the notebook fails. The manifest then says "failed".
    """
    out = out.expanduser().resolve()
    _require_free(out)
    with files.explaining_write_errors(out):
        files.private_folder(out)
    try:
        with filelock.FileLock(out / LOCK, timeout=_LOCK_PATIENCE):
            _require_free(out)
            manifest = _run_locked(notebook, given, out, launch, inputs)
    except filelock.Timeout:
        raise TurnlabError(f"Another process is running a notebook into {out}.") from None
    (out / LOCK).unlink(missing_ok=True)
    return manifest


def _require_free(out: Path) -> None:
    if run_files.is_complete(out):
        raise TurnlabError(f"{out} holds a finished run, and a run is never overwritten. Name a new folder.")
    if not (out / MANIFEST).exists() and not (out / LOCK).exists():
        files.require_empty(out, "what it holds")


def _run_locked(
    notebook: Notebook, given: Mapping[str, Any], out: Path, launch: Launch, inputs: Mapping[str, Any] | None
) -> dict[str, Any]:
    values = notebook.with_defaults(given)
    is_private = private.is_asked_for(values)
    manifest = {
        "format": run_files.FORMAT,
        "format_version": run_files.FORMAT_VERSION,
        "status": "running",
        "notebook": notebook.name,
        "notebook_hash": notebook.code_hash,
        # What a private run's parameters give away is known only once its calls are read.
        "parameters": {"private": True} if is_private else values,
        "seed": values.get("seed"),
        "partial": values.get("limit") is not None,
        "started": _now(),
        "versions": _versions(),
    }
    if inputs is not None:
        manifest["inputs"] = inputs
    for stale in out.glob(f"{_WORK_PREFIX}*"):
        shutil.rmtree(stale, ignore_errors=True)
    with _marked_running(out, manifest, is_private):
        # A private run works outside its folder, which must hold no path or warning even if it is killed.
        work = Path(tempfile.mkdtemp(prefix=_WORK_PREFIX, dir=None if is_private else out))
        executed, facts = _execute_into(work, out, notebook, given, launch)
        manifest |= facts | {
            "partial": manifest["partial"] or facts.get("partial", False),
            "finished": _now(),
        }
        kernel.write(executed, work / NOTEBOOK)
        files.write_text(work / REPORT, pages.report(executed, manifest))
        return _write_sealed(out, manifest | {"status": "complete", "files": _move_files(work, out)})


@contextlib.contextmanager
def _marked_running(out: Path, manifest: dict[str, Any], is_private: bool) -> Iterator[None]:
    """Store the manifest, and mark it "failed" if the block fails or this process is killed outright."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(out / MANIFEST)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0, start_new_session=True
    ) as watchdog:
        assert watchdog.stdin is not None
        try:
            watchdog.stdin.write(json.dumps(manifest | run_files.KILLED, indent=2, default=str).encode())
            files.write_json(out / MANIFEST, manifest)
            yield
        except BaseException as error:
            cause = private.FAILURE if is_private else str(error) or "It was stopped."
            with contextlib.suppress(TurnlabError):  # On a full disk, the first error is the one to tell.
                files.write_json(out / MANIFEST, manifest | {"status": "failed", "error": cause})
            raise
        finally:
            watchdog.kill()


def _execute_into(
    work: Path, out: Path, notebook: Notebook, given: Mapping[str, Any], launch: Launch
) -> tuple[Any, dict[str, Any]]:
    """The executed notebook, and its entries for the manifest. Its other files are left in ``work``."""
    values = notebook.with_defaults(given)
    concealer = private.Concealer(values, launch.directory, work) if private.is_asked_for(values) else None
    variables = {
        **launch.variables,
        run_files.FOLDER_VARIABLE: str(work),
        run_files.OUT_VARIABLE: "" if concealer else str(out),
        run_files.PRIVATE_VARIABLE: str(concealer.tell_kernel()) if concealer else "",
    }
    launch = dataclasses.replace(launch, variables=variables)
    executed = kernel.execute(notebook, given, launch, failed=work / NOTEBOOK)
    noted = work / run_files.FACTS_FILE
    facts = json.loads(noted.read_bytes()) if noted.exists() else {}
    noted.unlink(missing_ok=True)
    return executed, concealer.finish(executed, facts) if concealer else facts


def _move_files(work: Path, out: Path) -> dict[str, str]:
    hashes = {}
    for path in sorted(path for path in work.rglob("*") if path.is_file()):
        name = path.relative_to(work).as_posix()
        hashes[name] = files.hash_file(path)
        # An export holds nothing of callers, and is copied to where the agent runs as another user.
        mode = 0o777 if name.startswith("export/") else 0o700
        with files.explaining_write_errors(out / name):
            (out / name).parent.mkdir(mode, parents=True, exist_ok=True)
            shutil.move(path, out / name)
    shutil.rmtree(work)
    return hashes


def _write_sealed(out: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    sealed = manifest | {"seal": run_files.seal(manifest)}
    files.write_json(out / MANIFEST, sealed)
    return sealed


def execute(notebook: Path, given: Mapping[str, Any], target: Path) -> None:
    """Write only the executed notebook to ``target``, as plain papermill would."""
    launch = Launch(variables={run_files.FOLDER_VARIABLE: "", run_files.OUT_VARIABLE: ""})
    kernel.write(kernel.execute(Notebook.read(notebook), given, launch, failed=target), target)


def render_again(folder: Path, target: Path | None = None) -> Path:
    """Write report.html, or ``target``, from the executed notebook. No model and no kernel is needed.

    Raises:
        TurnlabError: If the run is unfinished or altered, or ``target`` exists.
    """
    from turnlab.formats.run_folder import open_run

    found = open_run(folder, check=False)
    if problems := found.problems(ignore=(REPORT,)):
        raise TurnlabError(f"{folder} is not a valid run: {'; '.join(problems)}.")
    if target is not None and target.exists():
        raise TurnlabError(f"{target} exists. Name a new file.")
    stored = found.folder / NOTEBOOK
    executed = kernel.read(stored.read_text(encoding="utf-8"), stored)
    files.write_text(target or found.folder / REPORT, pages.report(executed, found.manifest))
    if target is None:
        hashes = found.manifest["files"] | {REPORT: files.hash_file(found.folder / REPORT)}
        _write_sealed(found.folder, found.manifest | {"files": hashes})
    return target or found.folder / REPORT


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _versions() -> dict[str, str]:
    found = {
        name: p.version for name in sorted(_PACKAGES) for p in importlib.metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **found}
