"""Writing sound to a file, so that a full disk is an error and never a shorter recording."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from turnlab._base import files


class _WatchedFile(io.FileIO):
    """Keeps a failed write for later. libsndfile gives no cause for one, and ignores one while it closes."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def check(self) -> None:
        if self.error is not None:
            raise self.error


@contextmanager
def sound_writer(
    path: Path, rate: int, channels: int, **options: Any
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends samples. ``path`` appears only when it is whole.

    ``options`` are those of ``soundfile.SoundFile``, and include its ``format``.
    """
    with files.atomic(path) as scratch, _WatchedFile(scratch, "w+") as stream:
        try:
            with soundfile.SoundFile(stream, "w", rate, channels, **options) as sound:

                def append(samples: np.ndarray) -> None:
                    sound.write(samples)
                    stream.check()

                yield append
        except soundfile.SoundFileError as error:
            raise stream.error or OSError(getattr(error, "error_string", error)) from error
        stream.check()
