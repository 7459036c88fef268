"""Real audio through real runtimes built from an export, with the real VAD and the real detector."""

import pytest

from tests.support import replay_sound
from turnlab import Curve, Policy, fitting
from turnlab.analysis import ByState
from turnlab.runtimes import LiveKit, Pipecat

pytest.importorskip("livekit.agents")
pytest.importorskip("pipecat")


def check(found, policy):
    assert found.within_a_window == found.live_commits == found.replayed_commits >= 1
    assert found.verdicts["live"].tolist() == found.verdicts["replayed"].tolist()
    assert found.logs.policy() == policy
    assert "model" in set(found.logs.commits["cause"]) and "wait" in set(found.logs.decisions["action"])


@pytest.mark.parametrize("runtime", [Pipecat(), LiveKit()], ids=repr)
def test_smart_turn_decides_live_as_in_the_replay(demo, runtime, tmp_path):
    quick, slow = Curve([(0.05, 1.4), (0.8, 0.7), (0.99, 0.3)]), Curve([(0.05, 1.8), (0.8, 1.2), (0.99, 0.6)])
    policy = ByState("prompt", {"yes_no": quick, "open": quick, "dictation": slow}, slow)
    call = demo.select(["demo-004"])  # It has no echo, after which a live prompt cannot be told.
    assert call.pauses["prompt"].nunique() > 1
    found = replay_sound.compare(call, runtime.with_policies(policy), tmp_path / "run", model_lag=0.05)
    check(found, policy)


def test_so_does_a_fitted_model_behind_a_sidecar(demo, tmp_path):
    training, saved = demo.select(demo.calls["call_id"][-12:]), tmp_path / "model"
    fitting.fit(training, features=["prosody"], folds=2).save(saved)
    policy = Policy(0.7, 0.4, 1.2)
    with replay_sound.served(saved) as url:
        options = {"detector": saved, "sidecar": url, "model_lag": 0.02}
        found = replay_sound.compare(
            demo.select(["demo-003"]), Pipecat().with_policy(policy), tmp_path / "run", **options
        )
    check(found, policy)
