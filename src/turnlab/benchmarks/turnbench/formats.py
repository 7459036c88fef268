"""The official submission and probability files: read, checked and written."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.turnbench.cases import SPEAKERS, TASKS
from turnlab.benchmarks.turnbench.matching import Channel
from turnlab.formats.source import PathLike, Source

COLUMNS = ["conversation_id", "speaker", "task", "time"]
#: What a submission calls each task.
_LISTS = {"eot": "eot", "int": "interruption"}
_FASTEST_RATE = 1000.0

Predictions: TypeAlias = PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Probabilities:
    """A model's probability at every audio frame, for one TurnBench task.

    Attributes:
        task: "eot" for the end of a turn, or "int" for an interruption.
        frame_rate_hz: The number of frames in a second.
        traces: An array of probabilities from 0 to 1 for each pair of a conversation id and a speaker (1 or
            2).
    """

    task: str
    frame_rate_hz: float
    traces: Mapping[Channel, np.ndarray]

    def __post_init__(self) -> None:
        checks.require_choice(self.task, "task", TASKS)
        if not checks.is_number(self.frame_rate_hz) or not 0 < self.frame_rate_hz <= _FASTEST_RATE:
            raise TurnlabError(
                f"frame_rate_hz must be above 0 and at most {_FASTEST_RATE:g}, not {self.frame_rate_hz!r}."
            )
        traces = {channel: np.asarray(trace, dtype=float) for channel, trace in self.traces.items()}
        object.__setattr__(self, "traces", traces)
        for (name, speaker), trace in traces.items():
            for frame in np.flatnonzero(~((trace >= 0) & (trace <= 1)))[:1]:
                raise TurnlabError(
                    f"Frame {frame} of conversation {name!r}, speaker {speaker}, is {trace[frame]}. "
                    "TurnBench takes probabilities from 0 to 1."
                )


def read_predictions(path: PathLike) -> pd.DataFrame:
    """Read a TurnBench submission, the JSON file of a model's predicted events, and check its format.

    Args:
        path: The file to read.

    Returns:
        A row for each event, with its ``conversation_id``, ``speaker``, ``task`` ("eot" or "int") and
        ``time`` in seconds. ``attrs["conversations"]`` lists every conversation in the file, including those
        with no event.

    Raises:
        TurnlabError: If the file is missing or breaks the official format.
    """
    source = Source(path)
    content = _document(source, ["predictions"])
    lists: dict[tuple[str, int, str], np.ndarray] = {}
    for channel, entry in _channels(source, content["predictions"], list(_LISTS.values())):
        lists |= {(*channel, task): entry[key] for task, key in _LISTS.items()}
    return _checked(frame_of(lists), source.name)


def write_predictions(predictions: pd.DataFrame, path: PathLike) -> None:
    """Check predicted events, and write them as a JSON submission in TurnBench's format.

    Args:
        predictions: A table of events, as ``predict`` or ``read_predictions`` returns it.
        path: The file to write.

    Raises:
        TurnlabError: If a row breaks the official format. Nothing is written then.
    """
    table = _checked(predictions, "predictions")
    times = {key: part.tolist() for key, part in table.groupby(COLUMNS[:3])["time"]}
    entries = [
        _entry(
            name,
            [{key: times.get((name, who, task), []) for task, key in _LISTS.items()} for who in SPEAKERS],
        )
        for name in table.attrs["conversations"]
    ]
    files.write_json(Path(path), {"schema_version": 1, "predictions": entries}, indent=None)


def read_probabilities(path: PathLike) -> Probabilities:
    """Read a TurnBench file of per-frame probabilities, and check its format.

    Args:
        path: A probs-eot.json or a probs-int.json.

    Returns:
        The file's task, its frame rate, and the probabilities of each speaker in each conversation.

    Raises:
        TurnlabError: If the file is missing or breaks the official format.
    """
    source = Source(path)
    content = _document(source, ["task", "frame_rate_hz", "probs"])
    traces = {channel: entry["prob"] for channel, entry in _channels(source, content["probs"], ["prob"])}
    try:
        return Probabilities(content["task"], content["frame_rate_hz"], traces)
    except TurnlabError as error:
        raise source.error(str(error)) from None


def write_probabilities(probabilities: Probabilities, path: PathLike) -> None:
    """Write per-frame probabilities as a JSON file in TurnBench's format.

    Args:
        probabilities: The probabilities for one task.
        path: The file to write, such as probs-eot.json.
    """
    entries = [
        _entry(name, [{"prob": probabilities.traces[name, speaker].tolist()} for speaker in SPEAKERS])
        for name in dict.fromkeys(name for name, _ in probabilities.traces)
    ]
    head = {"schema_version": 1, "task": probabilities.task, "frame_rate_hz": probabilities.frame_rate_hz}
    files.write_json(Path(path), head | {"probs": entries}, indent=None)


def frame_of(lists: Mapping[tuple[str, int, str], Iterable[float]]) -> pd.DataFrame:
    """Predictions from the times of each conversation, speaker and task."""
    rows = [(*key, time) for key, times in lists.items() for time in times]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"speaker": int, "time": float})
    table.attrs["conversations"] = list(dict.fromkeys(name for name, _, _ in lists))
    return table


def open_predictions(predictions: Predictions, durations: Mapping[str, float]) -> pd.DataFrame:
    """Predictions that cover these conversations, with every time inside its own."""
    given = isinstance(predictions, pd.DataFrame)
    name = "predictions" if given else str(predictions)
    table = _checked(predictions, name) if given else read_predictions(predictions)
    _require_coverage(table.attrs["conversations"], durations, name)
    late = table["time"] > table["conversation_id"].map(durations).astype(float)
    checks.refuse_rows(table, late, name, "past the end of the conversation", COLUMNS, "Times are seconds.")
    return table


def open_probabilities(given: PathLike | Probabilities, durations: Mapping[str, float]) -> Probabilities:
    """Probabilities with every frame of these conversations, in their order."""
    name = "probabilities" if isinstance(given, Probabilities) else str(given)
    found = given if isinstance(given, Probabilities) else read_probabilities(given)
    _require_coverage([conversation for conversation, _ in found.traces], durations, name)
    traces = {
        (c, speaker): found.traces.get((c, speaker), np.zeros(0)) for c in durations for speaker in SPEAKERS
    }
    for (conversation, speaker), trace in traces.items():
        if len(trace) != (frames := math.floor(durations[conversation] * found.frame_rate_hz)):
            raise TurnlabError(
                f"{name}: conversation {conversation!r}, speaker {speaker}, has {len(trace):,} frames, and "
                f"{durations[conversation]:g} s at {found.frame_rate_hz:g} Hz is {frames:,} whole frames."
            )
    return Probabilities(found.task, float(found.frame_rate_hz), traces)


def _require_coverage(found: Sequence[str], durations: Mapping[str, float], name: str) -> None:
    for problem, ids in {
        "missing": set(durations) - set(found),
        "unknown": set(found) - set(durations),
    }.items():
        if ids:
            raise TurnlabError(
                f"{name}: {problem} conversation {', '.join(sorted(ids)):.200}. It must have each "
                "conversation of this split once. Was it made on the other split, or with a limit?"
            )


def _checked(table: pd.DataFrame, name: str) -> pd.DataFrame:
    checks.require_columns(table, name, COLUMNS)
    checks.require_among(table, "task", TASKS, name, "conversation_id")
    checks.refuse_rows(table, ~table["speaker"].isin(SPEAKERS), name, "speaker is not 1 or 2", COLUMNS)
    time = checks.numbers(table, "time", name, "conversation_id")
    table = table.assign(conversation_id=table["conversation_id"].astype(str), time=time)
    checks.refuse_rows(table, time < 0, name, "negative time", COLUMNS)
    step = table.groupby(COLUMNS[:3])["time"].diff()
    fix = "Sort each list, and give each time once."
    checks.refuse_rows(table, step <= 0, name, "times are not strictly increasing", COLUMNS, fix)
    listed = [*table.attrs.get("conversations", []), *table["conversation_id"].unique()]
    table.attrs["conversations"] = list(dict.fromkeys(listed))
    return table


def _entry(name: str, speakers: Sequence[object]) -> dict[str, object]:
    return {"conversation_id": name, "speaker_1": speakers[0], "speaker_2": speakers[1]}


def _document(source: Source, keys: Sequence[str]) -> dict[str, Any]:
    with source.reading("JSON"):
        content = source.json
    _require_keys(source, content, ["schema_version", *keys], "the file")
    if not checks.is_number(content["schema_version"]) or content["schema_version"] != 1:
        raise source.error(f"schema_version is {content['schema_version']!r}, and only 1 is defined.")
    return dict(content)


def _require_keys(source: Source, value: object, keys: Sequence[str], where: str) -> None:
    if not isinstance(value, dict) or set(value) != set(keys):
        found = f"the keys {', '.join(value)}" if isinstance(value, dict) else f"a {type(value).__name__}"
        raise source.error(f"{where} must have exactly the keys {', '.join(keys)}, not {found:.200}.")


def _channels(
    source: Source, entries: object, keys: Sequence[str]
) -> Iterator[tuple[Channel, dict[str, Any]]]:
    """Each speaker's entry, whose values are lists of numbers."""
    if not isinstance(entries, list):
        raise source.error("the conversations must be a JSON list.")
    seen = set()
    for number, entry in enumerate(entries, 1):
        _require_keys(source, entry, ["conversation_id", "speaker_1", "speaker_2"], f"entry {number}")
        name = entry["conversation_id"]
        if not isinstance(name, str):
            raise source.error(f"the conversation_id of entry {number} is {name!r:.80}. Put it in quotes.")
        if name in seen:
            raise source.error(f"conversation {name!r} appears twice.")
        seen.add(name)
        for speaker in SPEAKERS:
            own, where = entry[f"speaker_{speaker}"], f"speaker_{speaker} of conversation {name!r}"
            _require_keys(source, own, keys, where)
            for key, values in own.items():
                if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
                    raise source.error(f"{key} of {where} must be a list of numbers, not {values!r:.80}.")
            with source.reading("numbers"):
                arrays = {key: np.array(values, dtype=float) for key, values in own.items()}
            yield (name, speaker), arrays
