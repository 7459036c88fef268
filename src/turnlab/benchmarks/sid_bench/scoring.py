"""The official scorer, to the last bit, and the stricter measures that it leaves out."""

from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab.benchmarks.reading import Allow, Lines, allowed, offer
from turnlab.benchmarks.sid_bench import formats
from turnlab.core.metrics import Metric, Metrics, Percentiles, point_estimates

TOLERANCE = 0.05
#: A firing this long after its clip's end is in another unit.
_IMPLAUSIBLY_LATE = 30.0


def score(predictions: Lines, annotations: formats.Annotations, *, allow: Allow = ()) -> dict[str, Any]:
    """Compute SID-Bench's official figures for one model's predictions, as its authors' notebook does.

    A stop within 50 ms of the marked time is on time. The false interruption rate (FIR) is the share of all
    clips in which the agent stops too early, or stops when it should not. The interruption response latency
    (IRL) is the mean delay of the late stops, in seconds. The average penalty time (APT) is the mean penalty
    of a clip, in seconds. A false stop costs the clip's whole length, a late stop costs its delay, and a
    missed interruption costs the rest of the clip.

    Args:
        predictions: A JSON Lines file, or a table like that of ``predict``.
        annotations: The reference labels, as a corpus from ``load`` or as the path of the annotation files.
        allow: The official scorer accepts some doubtful input that turnlab refuses unless you name it here.
            "inconsistent_flags" accepts a ``total_nonbreak`` that contradicts its ``break_time``.
            "missing_clips" accepts predictions that leave clips out. "repeated_clips" accepts a clip that is
            listed twice. "official" accepts all three.

    Returns:
        A dict with ``FIR``, ``IRL`` and ``APT``, the counts behind them, and further figures of turnlab's
        own. IRL is NaN if no stop is late.

    Raises:
        TurnlabError: If the predictions break the format, or have only some of the clips of an annotation
            file.
    """
    lenient = allowed(allow, formats.LENIENCIES)
    table, name = formats.open_predictions(predictions, lenient)
    return totals(judge(table, name, formats.read_annotations(annotations), lenient))


def judge(predictions: pd.DataFrame, name: str, clips: pd.DataFrame, allow: set[str]) -> pd.DataFrame:
    """A row for each prediction, in its order, with the clip's columns and the official outcome."""
    named = clips["audio"].isin(predictions["audio"])
    unknown = ~predictions["audio"].isin(clips["audio"])
    fix = "audio is the bare file name. Is its annotation file among those given?"
    checks.refuse_rows(predictions, unknown, name, "not an annotated clip", ["audio"], fix)
    if "repeated_clips" not in allow:
        fix = f"Score one annotation file at a time. {offer('repeated_clips')}"
        twice = named & clips["audio"].duplicated()
        checks.refuse_rows(clips, twice, "annotations", "a clip is annotated twice", ["audio"], fix)
    if "missing_clips" not in allow:
        missing = ~named & clips["file"].isin(clips.loc[named, "file"])
        problem = "annotated clips have no prediction, which would shrink the denominator"
        checks.refuse_rows(clips, missing, name, problem, ["audio"], offer("missing_clips"))

    gold = (
        clips.drop_duplicates("audio", keep="last").set_index("audio").loc[predictions["audio"]].reset_index()
    )
    time, fired = predictions["break_time"].to_numpy(), ~predictions["total_nonbreak"].to_numpy()
    due, length, breaks = (
        gold["break_time"].to_numpy(),
        gold["duration"].to_numpy(),
        ~gold["total_nonbreak"].to_numpy(),
    )
    problem = "break_time is far past the end of the clip"
    checks.refuse_rows(
        predictions, time > length + _IMPLAUSIBLY_LATE, name, problem, formats.COLUMNS, "It is seconds."
    )

    # The first that applies wins. The tolerance is written as upstream writes it: abs() rounds otherwise.
    rules = {
        "on time": ((time <= due + TOLERANCE) & (time >= due - TOLERANCE), 0.0),
        "kept talking": (~breaks & ~fired, 0.0),
        "false alarm": (~breaks, length),
        "missed": (~fired, length - due),
        "late": (time >= due, time - due),
        "early": (np.ones_like(fired), length),
    }
    applies, penalties = zip(*rules.values(), strict=True)
    verdict = np.select(applies, list(rules), "")
    return gold.drop(columns="file").assign(
        fire=np.where(fired, time, np.nan),
        verdict=verdict,
        false_alarm=np.isin(verdict, ["false alarm", "early"]),
        delay=np.where(verdict == "late", time - due, 0.0),
        penalty=np.select(applies, penalties),
    )


def metrics(outcomes: pd.DataFrame) -> Metrics:
    column = {name: outcomes[name].to_numpy() for name in ("false_alarm", "delay", "penalty", "duration")}
    quiet, fired = outcomes["total_nonbreak"].to_numpy(), outcomes["fire"].notna().to_numpy()
    found = ~quiet & outcomes["verdict"].isin(["on time", "late"]).to_numpy()
    every, latency = np.ones_like(quiet), np.where(found, column["delay"], np.nan)
    return {
        "FIR": Metric(column["false_alarm"], every, "clip"),
        "IRL": Metric(column["delay"], column["delay"] > 0, "late detection", is_rate=False),
        "APT": Metric(column["penalty"], every, "clip", is_rate=False),
        "strict_FIR": Metric(column["false_alarm"] | (quiet & fired), every, "clip"),
        "nonbreak_fire_rate": Metric(quiet & fired, quiet, "non-break clip"),
        "recall": Metric(found, ~quiet, "break clip", higher_is_better=True),
        "latency": Percentiles(latency, (50, 90, 95), "detection", interpolate=True),
        "false_alarms_per_hour": Metric(
            quiet & fired, quiet * column["duration"] / 3600, "hour", is_rate=False
        ),
    }


def totals(outcomes: pd.DataFrame) -> dict[str, Any]:
    # A running sum adds one value at a time, as upstream does. sum() would round differently.
    delay, penalty = (float(outcomes[column].to_numpy().cumsum()[-1]) for column in ("delay", "penalty"))
    n, alarms, delays = len(outcomes), int(outcomes["false_alarm"].sum()), int((outcomes["delay"] > 0).sum())
    official = {"FIR": alarms / n, "IRL": delay / (delays or np.nan), "APT": penalty / n}
    diagnostics = {
        name: value for name, value in point_estimates(metrics(outcomes)).items() if name not in official
    }
    return {**official, "n": n, "false_alarms": alarms, "n_delays": delays, **diagnostics}
