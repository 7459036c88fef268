"""Probabilities and submissions from any detector, and the official energy baseline."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.audio import vad
from turnlab.audio.reader import track_of
from turnlab.benchmarks import traces
from turnlab.benchmarks.models import Runner, threshold_for
from turnlab.benchmarks.turnbench import data, formats, matching
from turnlab.benchmarks.turnbench.cases import TASKS
from turnlab.benchmarks.turnbench.formats import Probabilities
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import END_OF_TURN, INTERRUPTION
from turnlab.detectors.registry import Source

SIGNALS = {"eot": END_OF_TURN, "int": INTERRUPTION}
#: The frame rate of Smart Turn's published trace.
_QUERIED_RATE = 12.5
_WINDOW, _LOUD = 0.02, 0.01


def probabilities(corpus: Corpus, detector: Source, *, jobs: int | None = None) -> dict[str, Probabilities]:
    """Run a detector on every conversation, and return its probability at each frame.

    A streaming detector, which scores the audio as it goes, keeps its own frame rate. A detector that is
    asked once in a pause is run by the rule that TurnBench published for Smart Turn. "silence" is the Silero
    voice activity detector with a timer, so each of its thresholds amounts to a timeout.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detector: The detector, in any form that ``turnlab.score`` takes, such as a name or your own object.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        The ``Probabilities`` for each task, under the keys "eot" (end of turn) and "int" (interruption).

    Raises:
        TurnlabError: If the detector scores neither speech, nor ends of turns, nor interruptions.
    """
    return probabilities_with(Runner(corpus, detector, jobs=jobs))


def predict(
    corpus: Corpus, detector: Source, thresholds: Mapping[str, float], *, jobs: int | None = None
) -> pd.DataFrame:
    """Run a detector, and report an event wherever its probability rises above a threshold.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detector: The detector, in any form that ``turnlab.score`` takes, such as a name or your own object.
        thresholds: The threshold for each task, such as ``{"eot": 0.7, "int": 0.4}``.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        A table with a row for each event, which ``score`` and ``write_predictions`` take.

    Raises:
        TurnlabError: If a task has no threshold, or the detector gives no score that can be used.
    """
    frozen = {task: threshold_for(task, thresholds) for task in TASKS}
    return events_at(probabilities(corpus, detector, jobs=jobs), frozen, data.durations_of(corpus))


def rms_baseline(corpus: Corpus) -> pd.DataFrame:
    """Predict events as TurnBench's ``rms_vad`` baseline does, from the audio's energy alone.

    Each 20 ms window is either loud or quiet. A change to quiet is an end of turn, and a change to loud is an
    interruption.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.

    Returns:
        A table with a row for each event, which ``score`` and ``write_predictions`` take.

    Raises:
        TurnlabError: If a call has no audio.
    """
    data.durations_of(corpus)
    lists = {}
    for call in corpus.calls.to_dict("records"):
        if (track := track_of(call, "caller")) is None:
            raise TurnlabError(f"The energy baseline needs audio, and call {call['call_id']!r} has none.")
        rate = call["sample_rate"]
        active = vad.rms(track.blocks(rate), int(_WINDOW * rate)) > _LOUD
        changed = np.flatnonzero(np.diff(active)) + 1
        for task, windows in {"eot": changed[~active[changed]], "int": changed[active[changed]]}.items():
            lists[call["group"], call["party"], task] = _inside((windows + 1) * _WINDOW, call["duration"])
    return formats.frame_of(lists)


def probabilities_with(runner: Runner) -> dict[str, Probabilities]:
    data.durations_of(runner.corpus)
    found = runner.over_calls(traces.traces)
    calls = runner.corpus.calls.to_dict("records")
    steps = np.concatenate([np.diff(one[END_OF_TURN].index) for one in found.values()])
    rate = _QUERIED_RATE
    if not runner.queried and (steps > 0).any():
        rate = round(1 / float(np.median(steps[steps > 0])), 3)

    def framed(call: Mapping[Any, Any], signal: str) -> np.ndarray:
        frames = np.arange(math.floor(call["duration"] * rate))
        return traces.sampled(found[call["call_id"]][signal], (frames + 1) / rate)

    return {
        task: Probabilities(
            task, rate, {(call["group"], call["party"]): framed(call, signal) for call in calls}
        )
        for task, signal in SIGNALS.items()
    }


def events_at(
    given: Mapping[str, Probabilities], thresholds: Mapping[str, float], durations: Mapping[str, float]
) -> pd.DataFrame:
    """The submission for the tasks that have a threshold. Any other task's lists are empty."""
    lists: dict[tuple[str, int, str], np.ndarray] = {(name, 1, "eot"): np.zeros(0) for name in durations}
    for task, threshold in thresholds.items():
        own = given[task]
        events = matching.events_of(own.traces.values(), own.frame_rate_hz, np.array([threshold]))
        for (name, speaker), (times, counts) in zip(own.traces, events, strict=True):
            lists[name, speaker, task] = _inside(times[0, : counts[0]], durations[name])
    return formats.frame_of(lists)


def _inside(times: np.ndarray, duration: float) -> np.ndarray:
    """The last frame's end can round to just past the duration, which a submission may not have."""
    return np.unique(np.minimum(times, duration))
