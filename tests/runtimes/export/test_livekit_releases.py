"""The export on livekit-agents 1.9, and on a release whose private interface is another."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.runtimes.export.test_live import POLICY, waits
from tests.runtimes.export.test_render import module_of
from tests.support.paths import ROOT
from turnlab.runtimes import LiveKit, export

turn = pytest.importorskip("livekit.agents.voice.turn")

SCENARIOS = 21  # The fifth and the last are decided by the rules that 1.9 changed in STT mode.


def test_the_real_1_9_decides_as_the_replay_does(tmp_path):
    """Its wheel of 1 MB lies over the installed release, in a process of its own."""
    install = ["pip", "install", "--no-deps", "--no-compile", "--retries=1", f"--target={tmp_path}"]
    fetched = subprocess.run(
        [sys.executable, "-m", *install, "livekit-agents==1.9.0"], capture_output=True, text=True
    )
    if fetched.returncode:
        pytest.skip(f"livekit-agents 1.9.0 cannot be fetched: {fetched.stderr[-200:]}")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    script = ["perf.runtime_versions", "--inside=livekit-agents", "--stubs", f"--scenarios={SCENARIOS}"]
    done = subprocess.run(
        [sys.executable, "-m", *script],
        env=os.environ | {"PYTHONPATH": path},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["options"] == {"release": "1.9"}
    agreeing = {kind: len(outcomes.get("agree", [])) for kind, outcomes in found["kinds"].items()}
    assert agreeing == dict.fromkeys(["vad", "stt", "text", "policy"], SCENARIOS), found


async def awaited(self, frame): ...


CHANGES = {
    "needs on_end_of_turn": lambda patch, stream: patch.setattr(
        stream, "on_end_of_turn", lambda self: None, raising=False
    ),
    "calls predict in another way": lambda patch, stream: patch.setattr(
        stream, "predict", lambda self, words: None
    ),
    "calls push_audio in another way": lambda patch, stream: patch.setattr(stream, "push_audio", awaited),
    "no longer calls flush": lambda patch, stream: patch.delattr(stream, "flush"),
    "TurnDetectionEvent": lambda patch, stream: patch.delattr(turn, "TurnDetectionEvent"),
    "_StreamingTurnDetectorStream": lambda patch, stream: patch.delattr(turn, stream.__name__),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_policy_refuses_to_load_on_a_changed_interface(monkeypatch, change):
    CHANGES[change](monkeypatch, turn._StreamingTurnDetectorStream)
    with pytest.raises(ImportError, match=f"livekit-agents .*interface.*{change}"):
        module_of(export(LiveKit().with_policy(POLICY)))


def test_a_release_on_which_a_recogniser_cannot_be_flushed_warns_at_import(monkeypatch, recwarn):
    made = export(LiveKit().with_policy(POLICY))
    module_of(made)
    assert not [each for each in recwarn if each.category is RuntimeWarning]
    monkeypatch.delattr("livekit.agents.voice.audio_recognition._STTPipeline.manual_flush")
    with pytest.warns(RuntimeWarning, match="manual_flush"):
        module_of(made)


def test_a_plain_timeout_needs_nothing_private_and_goes_on_without_its_log(monkeypatch, tmp_path, caplog):
    monkeypatch.delattr(turn, "_StreamingTurnDetectorStream")
    assert waits(LiveKit(min_delay=0.9), log=tmp_path, call="c", long_wait_share=1) == [0.9]
    assert re.search(r"not logged.*livekit-agents", caplog.text)
