"""Executing a notebook through papermill, in a kernel that does not outlive whoever started it."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.parameters.notebook import Notebook

_WATCHDOG = "import os, signal, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), signal.SIGKILL)"


class Lifeline:
    """Kernels that are tied to it die, with all that they started, when it is cut or this process dies.

    It is a pipe that only this process can write to. A small watchdog process for each kernel waits for the
    pipe to close, which happens even if this process is killed outright. Windows has no process groups, so
    there the kernel alone ends, as it watches its parent.
    """

    def __init__(self) -> None:
        reading, writing = os.pipe()
        self._reading, self._writing = os.fdopen(reading, "rb"), os.fdopen(writing, "wb")

    def cut(self) -> None:
        self._writing.close()

    def __del__(self) -> None:
        self.cut()
        self._reading.close()

    @contextlib.contextmanager
    def holding(self, group: int | None) -> Iterator[None]:
        """Tie a kernel's process group to the lifeline, and end what is left of it after the block."""
        if group is None:
            yield
            return
        command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(group)]
        with subprocess.Popen(
            command, stdin=self._reading, stderr=subprocess.DEVNULL, start_new_session=True
        ) as watchdog:
            try:
                yield
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
                watchdog.kill()


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How a kernel is started. This process is left unchanged, so threads can run kernels side by side."""

    #: Where relative paths start from.
    directory: Path = field(default_factory=Path.cwd)
    #: Environment variables beside this process's own.
    variables: Mapping[str, str] = field(default_factory=dict)
    #: Whether the kernel's progress bar and warnings are printed.
    progress: bool = False
    lifeline: Lifeline = field(default_factory=Lifeline)


def execute(notebook: Notebook, given: Mapping[str, Any], launch: Launch, *, failed: Path) -> Any:
    """Run the notebook with the checked parameters ``given``, and return it with its outputs.

    Raises:
        TurnlabError: If a cell fails or the kernel dies. The notebook so far is then written to ``failed``.
    """
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # A log keeps every redrawing of a progress bar, so it gets few.
    redraw = {"TQDM_MININTERVAL": "0.5" if sys.stderr.isatty() else "30"}
    running: list[Any] = []
    held = contextlib.ExitStack()

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            """This very Python, which has turnlab. A search for installed kernels would import IPython."""
            return KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            options |= {"cwd": str(launch.directory), "env": {**redraw, **os.environ, **launch.variables}}
            await super().start_kernel(**options)
            held.enter_context(launch.lifeline.holding(getattr(self.provisioner, "pgid", None)))

    try:
        with held:
            return papermill.execute_notebook(
                read(notebook.text, notebook.path),
                None,
                parameters=dict(given),
                kernel_name="python3",
                kernel_manager_class=Manager,
                shutdown_kernel="immediate",
                progress_bar=False,
                request_save_on_cell_execute=False,
                autosave_cell_every=0,
                stderr_file=sys.stderr if launch.progress else None,
                extra_arguments=["--log-level=ERROR"],
                on_notebook_start=lambda notebook: running.append(notebook),
            )
    except papermill.PapermillExecutionError as error:
        write(running[0], failed)
        if error.ename in ("TurnlabError", "NotEnoughData"):
            raise TurnlabError(error.evalue) from None
        raise TurnlabError(
            f"Cell {error.exec_count} of {notebook.path.name} failed with {error.ename}: {error.evalue}\n"
            f"The traceback is in {failed}."
        ) from None
    except RuntimeError as error:
        if not running:
            raise TurnlabError(f"The kernel for {notebook.path.name} did not start: {error}.") from None
        if not isinstance(error, DeadKernelError):
            raise
        write(running[0], failed)
        raise TurnlabError(
            f"The kernel died while it ran {notebook.path.name}, most often because memory ran short: "
            "free some, or give a batch fewer --jobs, and run the same command again."
        ) from None


def read(text: str, path: Path) -> Any:
    """The notebook that ``text``, from the file at ``path``, holds."""
    try:
        return nbformat.reads(text, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise TurnlabError(f"{path} cannot be read as a notebook: {error}") from error


def write(executed: Any, path: Path) -> None:
    # papermill notes where the notebook came from, which here is a second copy of the whole notebook.
    for key in ("input_path", "output_path"):
        executed.metadata.get("papermill", {}).pop(key, None)
    executed.metadata.pop("widgets", None)
    for cell in executed.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_progress_bar(output)]
    files.write_text(path, nbformat.writes(executed) + "\n")


def _is_progress_bar(output: Any) -> bool:
    """A bar on stderr, or a widget. A stored widget is dead, and shows only its first state, such as 0%."""
    if output.get("name") == "stderr":
        return output.text.startswith("\r") and "\n" not in output.text
    return "application/vnd.jupyter.widget-view+json" in output.get("data", {})
