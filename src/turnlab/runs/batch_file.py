"""From a batch file to its jobs. docs/runs.md gives the format."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.parameters import schema, values
from turnlab.parameters.notebook import Notebook, find_notebook, require_keys

MOST_RUNS = 1000

_may_be_empty = BeforeValidator(lambda given: {} if given is None else given)


class _Entry(schema.Section, frozen=True):
    notebook: str
    name: str | None = None
    parameters: Annotated[dict[str, Any], _may_be_empty] = Field(default_factory=dict)
    matrix: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], _may_be_empty] = Field(
        default_factory=dict
    )


def _as_list(given: object) -> object:
    if given is None:
        return []
    return given if isinstance(given, list) else [given]


_Entries = Annotated[list[_Entry], BeforeValidator(_as_list)]


class _Batch(schema.Section, frozen=True):
    runs: _Entries
    then: _Entries = Field(default_factory=list)


class _SingleEntry(_Entry, frozen=True):
    """A file with one entry may leave ``runs:`` out."""

    then: _Entries = Field(default_factory=list)


@dataclass(frozen=True)
class Job:
    """One run of a batch. ``varied`` has the label of each of its matrix values."""

    name: str
    notebook: Notebook
    parameters: dict[str, Any]
    varied: dict[str, str]


def read_batch(path: Path, out: Path) -> list[list[Job]]:
    """The jobs of ``runs`` and those of ``then``, for a batch that is written to ``out``.

    Raises:
        TurnlabError: For the first mistake in the file, so that none is found after hours of work.
    """
    content = values.read_yaml(path)
    entries: list[list[_Entry]]
    if "runs" in content:
        batch = schema.validated(_Batch, content, path)
        entries = [batch.runs, batch.then]
    else:
        single = schema.validated(_SingleEntry, content, path)
        entries = [[single], single.then]
    stages = [[job for entry in stage for job in _jobs(entry, out, path)] for stage in entries]
    names = Counter(job.name.casefold() for stage in stages for job in stage)
    if not 0 < names.total() <= MOST_RUNS:
        raise TurnlabError(f"{path} makes {names.total():,} runs. A batch has from 1 to {MOST_RUNS:,}.")
    if twice := [name for name, count in names.items() if count > 1]:
        raise TurnlabError(f"{path}: two runs would be named {twice[0]!r}. Give each entry its own 'name'.")
    return stages


def _jobs(entry: _Entry, out: Path, path: Path) -> Iterator[Job]:
    current, shared = entry.notebook, entry.parameters
    if current == "runtime":  # A batch file of the first release names a notebook that frontier has replaced.
        current, shared = "frontier", {"runtime": "livekit", **shared}
    notebook = Notebook.read(find_notebook(current))
    entry = entry.model_copy(
        update={
            "name": entry.name or Path(entry.notebook).stem,
            "parameters": notebook.renamed(shared),
            "matrix": notebook.renamed(entry.matrix),
        }
    )
    for key, given in {"parameters": entry.parameters, "matrix": entry.matrix}.items():
        require_keys(given, notebook.parameters, f"{path}, {key} of {notebook.name}")
    if (size := math.prod(map(len, entry.matrix.values()))) > MOST_RUNS:
        raise TurnlabError(f"{path}: the matrix makes {size:,} runs, past the limit of {MOST_RUNS:,}.")
    for combination in itertools.product(*entry.matrix.values()):
        typed = dict(zip(entry.matrix, combination, strict=True))
        checked = notebook.check(entry.parameters | typed)
        varied = {name: _label(checked[name]) for name in typed}
        # Text that stands for a list is labelled as it was typed.
        varied |= {name: str(typed[name]) for name in typed if _is_split(typed[name], checked[name])}
        name = ",".join([entry.name or notebook.name, *(f"{name}={label}" for name, label in varied.items())])
        yield Job(files.safe_name(name), notebook, _with_out(checked, out), varied)


def _is_split(typed: object, checked: object) -> bool:
    return isinstance(typed, str) and isinstance(checked, list)


def _label(value: Any) -> str:
    if isinstance(value, Mapping):
        return str(value["name"]) if "name" in value else _label(list(value.values()))
    if isinstance(value, list):
        return "+".join(map(_label, value)) or "none"
    return str(value)


def _with_out(value: Any, out: Path) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_out(item, out) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_out(item, out) for item in value]
    return value.replace("{out}", str(out)) if isinstance(value, str) else value
