"""Finding a model's files, and running it on the device and threads that were asked for."""

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.audio.vad import check_device

FOLDER_VARIABLE = "TURNLAB_WEIGHTS"
UNTRIED = "Not yet run with the published weights."


def in_folder(name: str, folder: str | Path | None) -> Path | None:
    """The file in ``folder``, where it must be. With no folder, in TURNLAB_WEIGHTS, where it may be."""
    root = folder or os.environ.get(FOLDER_VARIABLE)
    if root is None or root == "":
        return None
    place = Path(root).expanduser()
    found = [path for path in (place / name, place / Path(name).name) if path.is_file()]
    if not found and (folder or not place.is_dir()):
        raise TurnlabError(f"There is no {Path(name).name} in {root}. Name the folder that holds it.")
    return found[0] if found else None


def from_hub(repository: str, name: str, revision: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        link = f"https://huggingface.co/{repository}/resolve/{revision}/{name}"
        raise TurnlabError(
            f"{name} could not be fetched from {repository} on Hugging Face ({type(error).__name__}). "
            f"Where that can be reached, get {link}, put it in a folder, and name the folder in the "
            f"detector's `weights` or in {FOLDER_VARIABLE}."
        ) from error


def once(opener: Callable[..., Any]) -> Callable[..., Any]:
    """``functools.cache``, but threads that ask together wait for one model and do not each load it."""
    lock, cached = threading.Lock(), functools.cache(opener)

    @functools.wraps(opener)
    def opened(*arguments: Any) -> Any:
        with lock:
            return cached(*arguments)

    return opened


def version_on(version: str, device: str, threads: int) -> str:
    """The cache keeps compute times, and arithmetic differs by device, so both are part of a version."""
    check_device(device, threads)
    return version if (device, threads) == ("cpu", 1) else f"{version} on {device}, {threads} threads"


def extra(module: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TurnlabError(f"This detector needs {module}. Install turnlab's {name} extra.") from error


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Left alone, torch gives each calling thread a team as large as the machine, which then spins."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(before)
