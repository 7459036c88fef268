"""One ordered map with a progress bar. joblib runs it, on local cores or on a Dask cluster."""

import contextlib
import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import joblib

from turnlab._base import progress, value_checks
from turnlab._base.errors import TurnlabError

#: The address of a dask.distributed scheduler, such as tcp://HOST:8786. Unset, work stays local.
SCHEDULER_VARIABLE = "TURNLAB_SCHEDULER"
_CONNECT_SECONDS = 10
_WORKERS_SECONDS = 120
#: A cluster is given work for at least this many threads, since its workers may still be starting.
_FEWEST_CLUSTER_JOBS = 64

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
    local: bool = False,
) -> list[Result]:
    """``[function(item) for item in items]``, in parallel. The first error stops it and is raised.

    Locally ``jobs`` threads do the work (one a core by default), which suits decoders and models, as
    they release the interpreter's lock. If TURNLAB_SCHEDULER is set and ``local`` is not, that cluster
    does it: ``function`` must then pickle, name files by paths that the workers see, and be safe to run
    twice. A map inside a map runs in its caller's thread.

    >>> ordered_map(abs, [-3, 1, -2], local=True)
    [3, 1, 2]
    """
    if jobs is not None:
        value_checks.require_count(jobs, "jobs")
    listed = list(items)
    if getattr(_here, "busy", False) or not listed:
        return [function(item) for item in listed]
    with contextlib.ExitStack() as connection:
        backend: Any = "threading"
        if not local and (address := scheduler()):
            function = functools.partial(_call_own_copy, _pickled(function))
            backend = _Cluster(connection.enter_context(_connected(address)))
        workers = min(jobs or cores(), len(listed))
        run = joblib.Parallel(workers, backend=backend, batch_size=1, return_as="generator")

        # After an error no more work begins, and the work that has begun is waited for: a thread that is
        # still inside a model when Python exits can crash the process.
        results, errors = [], list[Exception]()
        tasks = (joblib.delayed(_attempt)(function, item) for item in listed if not errors)
        for result in progress.bar(run(tasks), total=len(listed), title=title, unit=unit):
            if isinstance(result, _Failure):
                errors.append(result.error)
            else:
                results.append(result)
    if errors:
        raise errors[0]
    return results


def cores() -> int:
    """The cores this process may use: within a container's quota, and LOKY_MAX_CPU_COUNT if that is set."""
    return int(joblib.cpu_count())


def scheduler() -> str | None:
    """The address of the Dask scheduler to work on, or None."""
    return os.environ.get(SCHEDULER_VARIABLE, "").strip() or None


@dataclass
class _Failure:
    """An error as a result, so that the one raised is that of the first item, whichever happened first."""

    error: Exception


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | _Failure:
    _here.busy = True
    try:
        return function(item)
    except Exception as error:
        return _Failure(error)
    finally:
        _here.busy = False


class _Cluster(joblib.ParallelBackendBase):
    """joblib's backend for a Dask client.

    Its built-in "dask" backend waits for ever for a task that kills its workers, and works locally if the
    cluster has a single thread.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(sum(self._client.nthreads().values()), _FEWEST_CLUSTER_JOBS)

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self._client.submit(func, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        return future.result()


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise TurnlabError(f"{SCHEDULER_VARIABLE} is set, which needs turnlab's dask extra.") from error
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
        try:
            yield client
        except distributed.KilledWorker as error:
            raise TurnlabError(f"One task keeps killing its worker. Is memory short? {error}") from error


def _pickled(function: Callable[[Item], Result]) -> bytes:
    try:
        # With a token of its own, so that no worker goes on with the model that it loaded for an earlier map.
        return cloudpickle.dumps((function, uuid.uuid4()))
    except Exception as error:  # Whatever the object's own __reduce__ raises.
        raise TurnlabError(
            f"This work cannot be sent to a cluster: {error}. A detector should open its model in "
            "load(), not when it is made."
        ) from error


def _call_own_copy(pickled: bytes, item: object) -> Any:
    """Each thread of a worker keeps its own copy of the function, so a model loads once and is not shared."""
    if getattr(_here, "pickled", None) != pickled:
        _here.function, _here.pickled = cloudpickle.loads(pickled)[0], pickled
    return _here.function(item)
