"""How long a replay takes a detector to need for an answer. It must not depend on how busy the machine is."""

import sys
import time

import numpy as np

from turnlab.corpus.corpus import Corpus
from turnlab.detectors import inference
from turnlab.detectors.inputs import Listener
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector
from turnlab.detectors.scoring import questions

_TIMED_CALLS = 7


def stated_lag(detector: Detector | None) -> float | None:
    """The ``answer_seconds`` that a detector states, as the built-in ones do. None if it states none."""
    return getattr(unwrapped(detector), "answer_seconds", None)


def timed_lag(corpus: Corpus, detector: Detector, transcript_lag: float) -> float:
    """The seconds that an answer takes, to the nearest 10 ms, from one new query in each of a few calls.

    A detector that only computes is charged its median CPU time, which leaves out the wait for a free core.
    One that waits for something else, such as a server, is charged its fastest answer by the clock. Times
    from the cache are never used, because they were taken while other calls were being scored.
    """
    inference.load(detector)
    computing, waiting = [], []
    for asked in questions(corpus, detector)[:_TIMED_CALLS]:
        heard = Listener(asked.call, asked.words, detector.facts, transcript_lag).hear(asked.moments[0])
        waits, cpu, clock = _waits_so_far(), time.thread_time(), time.perf_counter()
        inference.ask(detector, heard, asked.call["call_id"])
        if waits is not None and waits == _waits_so_far():
            computing.append(time.thread_time() - cpu)
        else:
            waiting.append(time.perf_counter() - clock)
    if len(waiting) > len(computing):
        return round(min(waiting), 2)
    return round(float(np.median(computing)), 2) if computing else 0.0


def _waits_so_far() -> int | None:
    """How often this thread has given up its core to wait for something. Only Linux tells."""
    if sys.platform != "linux":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
