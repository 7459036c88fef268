"""A file being read: its limits, its text, and the notes and errors that name it."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.errors import TurnlabError

MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000

PathLike = str | os.PathLike[str]


def as_text(value: Any) -> str:
    """A value as trimmed text, in the one Unicode form under which names that look alike are equal."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()


class MissingField(TurnlabError):
    """A file lacks a column or a cell that its reader needs."""


class Source:
    """An input file that exists and is within the size limit. ``notes`` collects what its reader assumed."""

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TurnlabError(f"Expected the path of a file, not {type(path).__name__}.")
        self.path = Path(path)
        self.name = str(path)
        self.notes: list[str] = []
        with self.reading("a file"):
            self.path = self.path.expanduser()
            if not self.path.is_file():
                raise self.error("this is not a file." if self.path.exists() else "there is no such file.")
            self.limit(self.path.stat().st_size, MAX_BYTES, "bytes")

    @cached_property
    def text(self) -> str:
        """The text, with every line ended by a line feed."""
        text, encoding = files.text_and_encoding(self.path)
        if not text:
            return ""
        if not text.isascii() and not encoding.startswith("utf"):
            self.note(f"Read as {encoding}. If letters look wrong, save the file as UTF-8.")
        text = text.removesuffix("\n")
        self.limit_rows(text.count("\n") + 1)
        return text + "\n"

    @cached_property
    def json(self) -> Any:
        return json.loads(self.text)

    def lines(self) -> Iterator[str]:
        return (line[0] for line in re.finditer(r".*\n", self.text))

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        return ((number, line[:-1]) for number, line in enumerate(self.lines(), 1) if line.strip())

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def error(self, problem: str, kind: type[TurnlabError] = TurnlabError) -> TurnlabError:
        if "\0" in vars(self).get("text", ""):  # Whatever a parser made of it, this is the cause.
            problem = "it holds bytes that are not text. Export it again as UTF-8 text."
        return kind(f"{self.name}: {problem}")

    def limit(self, count: int, most: int, what: str) -> None:
        if count > most:
            raise self.error(f"{count:,} {what} is over the limit of {most:,}. Split the file.")

    def limit_rows(self, count: int) -> None:
        self.limit(count, MAX_ROWS, "rows")

    @contextmanager
    def reading(self, kind: str) -> Iterator[None]:
        """Name the file in whatever a parser raises. Some raise a bare ``Exception`` on bad input."""
        try:
            yield
        except TurnlabError:
            raise
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise self.error(f"cannot be read as {kind}: {cause or type(error).__name__:.300}") from error
