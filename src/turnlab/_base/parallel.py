"""One ordered map with a progress bar, on local cores or on a Dask cluster."""

import contextlib
import itertools
import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import cloudpickle
import joblib

from turnlab._base import progress, value_checks
from turnlab._base.errors import TurnlabError

#: The address of a dask.distributed scheduler, such as tcp://HOST:8786. Unset, work stays local.
SCHEDULER_VARIABLE = "TURNLAB_SCHEDULER"
_CONNECT_SECONDS = 10
_WORKERS_SECONDS = 120
#: Tasks handed to the scheduler at a time, so that its memory does not grow with the corpus.
_IN_FLIGHT = 10_000

Item = TypeVar("Item")
Result = TypeVar("Result")

_here = threading.local()


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    title: str = "",
    unit: str = "call",
    jobs: int | None = None,
    processes: bool = False,
    local: bool = False,
) -> list[Result]:
    """``[function(item) for item in items]``, in parallel. The first error stops it and is raised.

    Locally ``jobs`` threads do the work (one a core by default), which suits decoders and models, as
    they release the interpreter's lock; ``processes`` suits plain Python. If TURNLAB_SCHEDULER is set
    and ``local`` is not, that cluster does it: ``function`` must then pickle, name files by paths that
    the workers see, and be safe to run twice. A map inside a map runs in its caller's thread.

    >>> ordered_map(abs, [-3, 1, -2], local=True)
    [3, 1, 2]
    """
    if jobs is not None:
        value_checks.require_count(jobs, "jobs")
    listed = list(items)
    if getattr(_here, "busy", False) or not listed:
        return [function(item) for item in listed]
    workers = min(jobs or cores(), len(listed))
    results: Generator[Result, None, None]
    if not local and (address := scheduler()):
        results = _on_cluster(function, listed, address)
    elif workers == 1:
        results = (_work(function, item) for item in listed)
    elif processes:
        pool = joblib.Parallel(workers, return_as="generator")
        results = pool(joblib.delayed(_work)(function, item) for item in listed)
    else:
        results = _on_threads(function, listed, workers)
    with contextlib.closing(results):
        return list(progress.bar(results, total=len(listed), title=title, unit=unit))


def cores() -> int:
    """The cores this process may use: within a container's quota, and LOKY_MAX_CPU_COUNT if that is set."""
    return int(joblib.cpu_count())


def scheduler() -> str | None:
    """The address of the Dask scheduler to work on, or None."""
    return os.environ.get(SCHEDULER_VARIABLE, "").strip() or None


def _work(function: Callable[[Item], Result], item: Item) -> Result:
    _here.busy = True
    try:
        return function(item)
    finally:
        _here.busy = False


def _on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[Result, None, None]:
    pool, wait = ThreadPoolExecutor(workers), True
    try:
        yield from pool.map(lambda item: _work(function, item), items)
    except KeyboardInterrupt:
        wait = False  # The caller may have to stop the work that has begun.
        raise
    finally:
        pool.shutdown(wait=wait, cancel_futures=True)


def _on_cluster(
    function: Callable[[Item], Result], items: Sequence[Item], address: str
) -> Generator[Result, None, None]:
    try:
        import distributed
    except ImportError as error:
        raise TurnlabError(f"{SCHEDULER_VARIABLE} is set, which needs turnlab's dask extra.") from error
    try:
        payload = cloudpickle.dumps(function)
    except Exception as error:  # Whatever the object's own __reduce__ raises.
        raise TurnlabError(
            f"This work cannot be sent to a cluster: {error}. A detector should open its model in "
            "load(), not when it is made."
        ) from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TurnlabError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or unset {SCHEDULER_VARIABLE}."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_SECONDS)
        except TimeoutError as error:
            raise TurnlabError(f"The Dask scheduler at {address} has no workers.") from error
        # A task and not scattered data, so that it is made again if the workers that hold it die.
        token, shared = uuid.uuid4().hex, client.submit(bytes, payload, pure=False)
        # Pickled here, or Dask would search every item for tasks of its own.
        futures = (
            client.submit(_work_remotely, token, shared, cloudpickle.dumps(item), key=f"turnlab-{token}-{n}")
            for n, item in enumerate(items)
        )
        waiting = deque(itertools.islice(futures, _IN_FLIGHT))
        while waiting:
            try:
                yield waiting.popleft().result()
            except distributed.KilledWorker as error:
                raise TurnlabError(f"One task keeps killing its worker. Is memory short? {error}") from error
            waiting.extend(itertools.islice(futures, 1))


def _work_remotely(token: str, payload: bytes, item: bytes) -> Any:
    """Each thread of a worker keeps a copy of its own, so a model loads once and is never shared."""
    if getattr(_here, "token", None) != token:
        _here.function, _here.token = cloudpickle.loads(payload), token
    return _work(_here.function, cloudpickle.loads(item))
