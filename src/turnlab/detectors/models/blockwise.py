"""A streaming detector that hears a whole call in blocks, so that its audio is never all in memory."""

import itertools
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from turnlab.detectors import inference
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import Facts, Heard
from turnlab.detectors.runner import CallRunner


class Blockwise:
    """A subclass gives ``facts`` with one signal, the ``step`` of its trace in seconds, and ``values``."""

    facts: Facts
    step: float

    def values(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        """One value for each step of the caller's audio, however that is cut into blocks."""
        raise NotImplementedError

    def trace(self, heard: Heard) -> pd.DataFrame:
        return self._trace(iter([heard.caller]))

    def answer_all(self, runner: CallRunner, listener: Listener, moments: Sequence[Moment]) -> list[Answer]:
        return [self._answer(listener, moment) for moment in moments]

    def _answer(self, listener: Listener, moment: Moment) -> Answer:
        if moment != Moment(listener.call["duration"]):
            return inference.ask(self, listener.hear(moment), listener.call["call_id"])
        began = time.perf_counter()
        trace = self._trace(_whole_call(listener)).round({"time": 6})
        compute = (time.perf_counter() - began) / max(len(trace), 1)
        return {"compute": compute, "agent_silent": True, **trace.to_dict("list")}

    def _trace(self, blocks: Iterator[np.ndarray]) -> pd.DataFrame:
        values, (signal,) = self.values(blocks).astype(float), self.facts.signals
        return pd.DataFrame(
            {"time": np.arange(1, len(values) + 1) * self.step, "signal": signal, "value": values}
        )


def _whole_call(listener: Listener) -> Iterator[np.ndarray]:
    """The caller's audio for the length of the call. After the end of its file there is silence."""
    assert listener.caller is not None
    left = round(listener.call["duration"] * listener.rate)
    silence = itertools.repeat(np.zeros(listener.rate, dtype=np.float32))
    for block in itertools.chain(listener.caller.blocks(listener.rate), silence):
        if left <= 0:
            return
        yield block[:left]
        left -= len(block)
