"""The scores by which adaptive barge-in tells an interruption from another sound."""

from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, privacy
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import INTERRUPTION, Detector, QueriedDetector
from turnlab.detectors.registry import resolve
from turnlab.detectors.scoring import TRANSCRIPT_LAG, trace
from turnlab.formats import read_table
from turnlab.formats.table import TABLE_SUFFIXES
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.replay.recorded import rows_in_calls
from turnlab.runtimes.replay.turn_model import ask

_COLUMNS = ["call_id", "time", "value"]
#: A queried detector judges an overlap this often, for this long.
_EVERY, _FOR = 0.1, 3.0


def interruption_trace(
    corpus: Corpus, clock: Clock, source: str | Path | Detector | pd.DataFrame
) -> pd.DataFrame:
    """``call_id``, ``time`` and ``value``, from a table, its file, or a detector with that signal."""
    name = "interruption scores"
    if isinstance(source, str | Path) and Path(source).suffix.lower() in TABLE_SUFFIXES:
        name = str(source)
        table = read_table(source, required=_COLUMNS, numeric=_COLUMNS[1:], aliases={"value": ["score"]})
        table = privacy.aliased(table)
    elif isinstance(source, pd.DataFrame):
        table = source
    else:
        table = _from_detector(corpus, clock, resolve(source))
    checks.require_columns(table, name, _COLUMNS)
    if "signal" in table:
        table = table[table["signal"] == INTERRUPTION]
    table = table.assign(**{key: checks.numbers(table, key, name, "call_id") for key in ("time", "value")})
    return rows_in_calls(corpus, table, "time", name, slack=_FOR)[_COLUMNS]


def _from_detector(corpus: Corpus, clock: Clock, model: Detector) -> pd.DataFrame:
    if INTERRUPTION not in model.facts.signals:
        raise TurnlabError(
            f"{model.facts.name} has no {INTERRUPTION!r} signal. It gives: {', '.join(model.facts.signals)}."
        )
    if not isinstance(model, QueriedDetector):
        return trace(corpus, model)
    sounds = corpus.overlaps[["call_id", "start", "end"]].to_numpy()
    asked = pd.DataFrame(
        [
            (call_id, round(time, 5))
            for call_id, start, end in sounds
            for time in np.arange(start + _EVERY, min(end, start + _FOR) + _EVERY, _EVERY)
        ],
        columns=["call_id", "time"],
    )
    times = asked["time"].to_numpy(dtype=float)
    values = ask(corpus, model, TRANSCRIPT_LAG, clock.numbers(asked), times, times)
    return asked.assign(value=values)[np.isfinite(values)]
