"""What a clip says, and which stretch of the call it plays."""

import re

import numpy as np
import pytest

from turnlab.report import listening

HOLD = {
    "pause_id": "p",
    "start": 20.0,
    "duration": 0.9,
    "label": "hold",
    "verdict": "cutoff",
    "cause": "timeout",
}


def seconds_in(case):
    return [float(number) for number in re.findall(r"([-−]?[\d.]+) s\b", listening.sentence(case))]


@pytest.mark.parametrize("cause", ["timeout", "logged"])
@pytest.mark.parametrize(("fire", "said"), [(0.5, 0.5), (-0.67, 0.67), (1.2, 0.3)])
def test_a_decision_outside_the_pause_is_timed_from_its_nearer_edge(cause, fire, said):
    assert seconds_in(HOLD | {"fire": fire, "cause": cause}) == [0.9, said]


def test_a_hold_that_was_waited_out_has_no_time_of_decision():
    assert seconds_in(HOLD | {"fire": np.nan, "verdict": "waited"}) == [0.9]


def test_a_clip_holds_the_decision_and_the_reply():
    assert listening.window(HOLD | {"fire": -6.0})[0] < 14
    assert listening.window(HOLD | {"label": "end", "fire": 0.5, "reply_time": 4.0})[1] > 24
    assert listening.window(HOLD | {"label": "end", "fire": 0.5, "reply_time": np.nan}) == (16.5, 22.0)
