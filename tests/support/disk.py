"""A full disk and an open umask, for this process alone."""

import contextlib
import os
import resource


@contextlib.contextmanager
def room_for(size):
    """No file can grow past ``size`` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def open_umask():
    before = os.umask(0)
    try:
        yield
    finally:
        os.umask(before)


def open_to_others(folder):
    """The names of the folder and of whatever is in it, where other users have any access."""
    return {path.name for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077}
