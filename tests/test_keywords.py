"""No public function swallows an unknown keyword.

Python sees to that, except where a signature has ``**``. Each of those is called here, with arguments under
which it has no use for its options wherever there are such.
"""

import importlib
import inspect

import pytest

import turnlab as tl
from tests.test_architecture import documented_modules
from turnlab import analysis, conversation, detectors, runtimes, tuning

UNKNOWN = {"no_such_option": 1}
#: Their keywords are names of the user's own: results to store, and another notebook's parameters.
TAKE_ANY_NAME = {"record", "next_step"}


def replayer(calls):
    return runtimes.Replayer(calls)


CALLS = {
    "contrast": lambda calls: analysis.contrast({"timeout": 1}, {"timeout": 2}, corpus=calls, **UNKNOWN),
    "menu": lambda calls: analysis.menu({"silence": tl.sweep(calls.pauses)}, **UNKNOWN),
    "declare": lambda _: detectors.declare(**UNKNOWN)(lambda heard: 0.5),
    "score_all": lambda calls: detectors.score_all(calls, None, **UNKNOWN),
    "Setting.grid": lambda _: runtimes.LiveKit().grid(**UNKNOWN),
    "replay": lambda calls: runtimes.replay(calls, runtimes.LiveKit(), **UNKNOWN),
    "Replayer.sweep": lambda calls: replayer(calls).sweep(runtimes.LiveKit(), **UNKNOWN),
    "Replayer.sweep_barge_in": lambda calls: replayer(calls).sweep_barge_in(runtimes.LiveKit(), **UNKNOWN),
    "sweep": lambda calls: tuning.sweep(calls, None, detectors=None, **UNKNOWN),
    "sweep_barge_in": lambda calls: tuning.sweep_barge_in(calls, **UNKNOWN),
    "IdealSweep.select": lambda calls: tuning.sweep(calls, None, detectors=None).select(**UNKNOWN),
    "IdealSweep.menu": lambda calls: tuning.sweep(calls, None, detectors=None).menu(**UNKNOWN),
    "EndpointSweep.select": lambda calls: small_sweep(calls).select(**UNKNOWN),
    "EndpointSweep.menu": lambda calls: small_sweep(calls).menu(**UNKNOWN),
    "assert_no_races": lambda _: conversation.assert_no_races(conversation.Machine, **UNKNOWN),
}


def small_sweep(calls):
    return replayer(calls).sweep(runtimes.LiveKit(), min_delay=[0.5, 1.0])


def public_functions():
    """Every documented function, and the public methods of every documented class."""
    for module in map(importlib.import_module, documented_modules()):
        for found in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(found):
                yield found
            elif inspect.isclass(found):
                methods = inspect.getmembers(found, inspect.isroutine)
                yield from (
                    method for name, method in methods if hasattr(method, "__code__") and name[0] != "_"
                )


def test_every_signature_that_takes_any_keyword_is_tried_here():
    open_ended = {
        function.__qualname__
        for function in public_functions()
        if any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())
    }
    assert TAKE_ANY_NAME < open_ended <= {*CALLS, *TAKE_ANY_NAME}


@pytest.mark.parametrize("name", CALLS)
def test_an_unknown_keyword_is_refused_by_its_name(demo, name):
    with pytest.raises((tl.TurnlabError, TypeError), match="no_such_option"):
        CALLS[name](demo.select(demo.calls["call_id"][:8]))


@pytest.mark.parametrize("name", ["LiveKit", "Pipecat", "OpenAI", "Vapi", "Neutral"])
def test_a_setting_refuses_an_unknown_option(name):
    with pytest.raises(tl.TurnlabError, match="no_such_option"):
        getattr(runtimes, name)(**UNKNOWN)
