"""``Signals``: all that a runtime gets to know about one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

#: Each table's required columns, and its optional ones with their defaults.
_TABLES: dict[str, tuple[list[str], Mapping[str, Any]]] = {
    "transcripts": (["time", "text"], {"final": True, "finalized": True, "speech_end": np.nan}),
    "stt_turns": (["time", "kind"], {"speech_end": np.nan}),
    "texts": (["time", "caller", "agent"], {}),
    "scores": (["time", "value"], {}),
    "interruption": (["time", "value"], {}),
    "agent": (["start", "end"], {"interruptible": True}),
}


class CheckedTable(NamedTuple):
    """A table that the library made: complete, in time order, and not to be checked again for each call."""

    table: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Signals:
    """The inputs that a runtime's turn-taking rules get during one call, for replaying data of your own.

    Pass it to a setting's ``replay`` method. Times are in seconds from the start of the call, and a table is
    a DataFrame or a list of dicts. Leave a signal as None if the agent does not have it. An empty
    ``transcripts`` table is different: it means that speech-to-text was running and recognised nothing.

    Attributes:
        speech: The voice activity detector's probability of speech, for each 32 ms window.
        loudness: For each window, the loudness of the last 0.4 s in LUFS. Without it, Pipecat's
            ``min_volume`` has no effect.
        transcripts: A table of each transcript's ``text`` and its ``time`` of arrival. Set ``final`` to False
            for an interim transcript, which replaces the interim one before it.
        texts: A table with a row for each pause: its ``time``, the platform's transcript of the turn so far
            as ``caller``, and the agent's last message as ``agent``. Vapi's rules read it.
        stt_turns: A table of the speech-to-text provider's own events, with their ``time`` of arrival and
            their ``kind``, "start" or "end".
        scores: A turn detector's end-of-turn scores. Give one number for the whole call, or a table of
            ``time`` and ``value``, whose latest row is used whenever the detector is asked.
        model_lag: How many seconds the turn detector takes to answer.
        interruption: A table of interruption scores, with each ``value`` and the ``time`` at which it was
            ready.
        agent: A table of when the agent speaks, with a ``start``, an ``end`` and optionally
            ``interruptible``.
        releases: The times at which a push-to-talk button was released.
        excerpt: Whether these signals start in the middle of a call, so that an echo canceller has already
            warmed up.
    """

    speech: Any = None
    loudness: Any = None
    transcripts: Any = None
    texts: Any = None
    stt_turns: Any = None
    scores: Any = None
    model_lag: float = 0.0
    interruption: Any = None
    agent: Any = None
    releases: Any = None
    excerpt: bool = False

    def __post_init__(self) -> None:
        def keep(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        if checks.is_number(self.scores):
            keep("scores", [{"time": 0.0, "value": self.scores}])
        for name in _TABLES:
            if (table := getattr(self, name)) is not None:
                keep(name, _table(table, name))
        for name, low, high, fix in (
            ("speech", 0.0, 1.0, "Give one probability per 32 ms window, not audio."),
            ("loudness", -np.inf, 20.0, "Give LUFS, with minus infinity for silence."),
            ("releases", 0.0, np.finfo(float).max, "Give seconds from the start of the call."),
        ):
            if (values := getattr(self, name)) is not None:
                keep(name, _series(values, name, low, high, fix))
        if self.loudness is not None and (self.speech is None or len(self.loudness) != len(self.speech)):
            raise TurnlabError(f"loudness has {len(self.loudness):,} windows. It needs as many as speech.")
        if not checks.is_number(self.model_lag) or not 0 <= self.model_lag <= 10:
            raise TurnlabError(
                f"model_lag is seconds, from 0 to 10, or for a Replayer 'measured', not {self.model_lag!r}."
            )

    def __repr__(self) -> str:
        given = {name: value for name, value in vars(self).items() if hasattr(value, "__len__")}
        return f"<Signals: {', '.join(f'{len(value):,} {name}' for name, value in given.items())}>"


def _series(values: Any, name: str, low: float, high: float, fix: str) -> np.ndarray:
    try:
        series = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise TurnlabError(f"{name} must be numbers, not {values!r:.80}. {fix}") from None
    if series.ndim != 1:
        raise TurnlabError(f"{name} must be a flat list, not of shape {series.shape}. {fix}")
    if len(bad := np.flatnonzero(~((series >= low) & (series <= high)))):
        raise TurnlabError(f"{name}[{bad[0]}] is {series[bad[0]]:g}. {fix}")
    return series


def _table(given: Any, name: str) -> pd.DataFrame:
    if isinstance(given, CheckedTable):
        return given.table
    required, optional = _TABLES[name]
    try:
        table = pd.DataFrame(given)
    except (TypeError, ValueError):
        raise TurnlabError(f"{name} must be a table with {', '.join(required)}, not {given!r:.80}.") from None
    if table.empty:
        table = pd.DataFrame(columns=required)
    checks.require_columns(table, name, required)
    key = required[0]
    columns = {column: table[column] for column in required}
    for column in {"time", "start", "end", "value"}.intersection(required):
        columns[column] = checks.numbers(table, column, name, key)
    checks.refuse_rows(table, columns[key] < 0, name, f"negative {key}", [key])
    for column, default in optional.items():
        if column not in table:
            columns[column] = default
        elif column == "speech_end":
            columns[column] = checks.numbers(table, column, name, key, optional=True)
            late = columns[column] > columns[key]
            checks.refuse_rows(table, late, name, "speech_end is after the arrival", [key, column])
        else:
            unclear = ~(table[column].isna() | table[column].isin([True, False]))
            checks.refuse_rows(table, unclear, name, f"{column} is not True or False", [key, column])
            columns[column] = table[column].astype("boolean").fillna(default).astype(bool)
    table = pd.DataFrame(columns, index=table.index).sort_values(key, kind="stable")
    if name == "stt_turns":
        checks.require_among(table, "kind", ("start", "end"), name, key)
    if name == "agent":
        bad = (table["end"] <= table["start"]) | (table["start"] < table["end"].shift())
        checks.refuse_rows(table, bad, name, "an utterance is empty or overlaps the one before", required)
    return table.reset_index(drop=True)
