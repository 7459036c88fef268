"""Outputs that a model wrote to files, one for each call, as traces and as scores."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import track_of
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.models import native
from turnlab.detectors.plugins import changed
from turnlab.detectors.protocol import END_OF_TURN, Facts
from turnlab.detectors.registry import declared
from turnlab.detectors.scoring import END_HORIZON
from turnlab.formats import read_table

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet")
_TIME_TITLES = ("time_sec", "timestamp", "t")
#: Outputs may run this long past a call, as a model's last padded frames do, or stop this long before it.
_SLACK = 2.0
_NOTE = "Its outputs after an end count only until the real reply began, so its latency may be overstated."


def read_outputs(path: str | Path, model: str, *, channel: int = 0) -> pd.DataFrame:
    """Read one file of a model's own outputs as a trace.

    Args:
        path: A table with a ``time`` column in seconds, and the model's own columns.
        model: Whose rule turns those into signals, such as "maai" or "kyutai". ESPnet's rule needs the
            audio, so its files are read through ``score_all``.
        channel: The caller's channel in the model's input, 0 or 1.

    Returns:
        A table of ``time`` (when the value was available), ``signal`` and ``value``.

    Raises:
        TurnlabError: If the model is unknown, a column is missing, or a value is not a probability.
    """
    return _read(Path(path).expanduser(), native.rule_of(model), channel, {})


def _read(path: Path, rule: native.Rule, channel: int, call: Mapping[Any, Any]) -> pd.DataFrame:
    if channel not in (0, 1):
        raise TurnlabError(f"channel is the caller's in the model's input, 0 or 1, not {channel!r}.")
    numeric = [column for column in ("time", *rule.columns) if column != "text"]
    aliases = {"time": _TIME_TITLES, **rule.aliases}
    outputs = read_table(path, required=["time", *rule.columns], numeric=numeric, aliases=aliases)
    if outputs.empty:
        raise TurnlabError(f"{path} has no rows.")
    outside = ~outputs["time"].between(0, call.get("duration", np.inf) + _SLACK)
    fix = "Times are seconds from the start of the call. If they are milliseconds, call the column time_ms."
    checks.refuse_rows(outputs, outside, str(path), "time is outside the call", ["time"], fix)
    trace = native.derive(rule, outputs, str(path), int(channel), functools.partial(_audio, call, path))
    return trace.assign(time=(trace["time"] + rule.facts.look_ahead).round(6))


def _audio(call: Mapping[Any, Any], path: Path) -> tuple[np.ndarray, np.ndarray]:
    caller, agent = (track_of(call, who) for who in ("caller", "agent"))
    if caller is None or agent is None:
        raise TurnlabError(
            f"{path}: this model's rule needs the call's audio, with a channel for each party."
        )
    return caller.read(0, call["duration"], 16_000), agent.read(0, call["duration"], 16_000)


@dataclass(frozen=True)
class Recorded:
    """A folder of one model's outputs, with a file named after each call."""

    folder: Path
    rule: native.Rule
    channel: int

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Recorded":
        for key in entry:
            checks.require_choice(key, "option of outputs", ("outputs", "model", "channel", "name", "facts"))
        rule, folder = native.rule_of(entry.get("model")), Path(str(entry["outputs"])).expanduser()
        if not folder.is_dir():
            raise TurnlabError(f"{folder} is not a folder. It should hold a file of outputs for each call.")
        stated = {"name": entry.get("name", rule.facts.name), "note": _NOTE, **entry.get("facts", {})}
        rule = dataclasses.replace(rule, facts=changed(rule.facts, stated | {"drifts": False}))
        return cls(folder, rule, entry.get("channel", 0))

    @property
    def facts(self) -> Facts:
        return self.rule.facts

    @functools.cached_property
    def _files(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted(self.folder.iterdir()):
            if path.suffix.lower() in _SUFFIXES and found.setdefault(path.stem, path) != path:
                raise TurnlabError(f"{self.folder} has two files for the call {path.stem!r}. Keep one.")
        return found

    def described(self) -> dict[str, Any]:
        version = files.hash_values({name: files.hash_input(path) for name, path in self._files.items()})
        return declared(self.facts) | {"execution": "read from files", "version": version}

    def scores(self, corpus: Corpus) -> pd.DataFrame:
        calls = corpus.calls[corpus.calls["call_id"].isin(corpus.pauses["call_id"])]
        lacking, fix = ~calls["call_id"].isin(self._files), "Name each file after its call, as CALL_ID.csv."
        checks.refuse_rows(calls, lacking, "calls", f"no outputs in {self.folder}", ["call_id"], fix)
        pauses, rows = dict(iter(corpus.pauses.groupby("call_id"))), []
        for call in calls.to_dict("records"):
            path = self._files[call["call_id"]]
            trace = _read(path, self.rule, self.channel, call)
            rows += _seen_from(pauses[call["call_id"]], trace[trace["signal"] == END_OF_TURN], path)
        scores = pd.DataFrame(rows, columns=["pause_id", "time", "score"])
        alone = sum(
            track_of(c, "agent") is None and track_of(c, "caller") is not None
            for c in calls.to_dict("records")
        )
        if self.facts.channels == "both" and alone:
            scores.attrs["fallback"] = f"the agent's channel is missing in {alone:,} of {len(calls):,} calls"
        return scores


def _seen_from(pauses: pd.DataFrame, trace: pd.DataFrame, path: Path) -> list[tuple[str, float, float]]:
    """Frames after anyone spoke again have heard the answer, and are left out.

    An end too short to hold a frame abstains, so that it waits for the timeout.
    """
    time, value = trace["time"].to_numpy(), trace["value"].to_numpy()
    uncovered = (pauses["label"] == "end") & (pauses["start"] > time[-1] + _SLACK)
    problem = f"the outputs stop at {time[-1]:g} s, before these ends"
    checks.refuse_rows(pauses, uncovered, str(path), problem, ["pause_id", "start"], "Is the file whole?")
    rows = []
    for pause in pauses.itertuples():
        length = pause.duration if pause.label == "hold" else min(pause.duration, END_HORIZON)
        first, last = np.searchsorted(time, [pause.start - 1e-9, pause.start + length + 1e-9])
        into = np.maximum(time[first:last] - pause.start, 0).round(6)
        rows += [(pause.pause_id, *frame) for frame in zip(into, value[first:last], strict=True)]
        if first == last and pause.label == "end":
            rows.append((pause.pause_id, 0.0, -np.inf))
    return rows
