"""docs/export.md, run as it is written: calls, a menu row, a real pipeline, its log, and the gate."""

import re
import shlex
import zipfile
from pathlib import Path

import pytest
import soundfile

import turnlab as tl
from tests.support import replay_scenarios, replay_sound
from turnlab.cli import main
from turnlab.runtimes import Replayer, setting_of

PAGE = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")


def test_the_worked_example_ends_in_a_passed_gate(demo, tmp_path, monkeypatch, capsys):
    pytest.importorskip("pipecat")
    monkeypatch.chdir(tmp_path)
    choose, check, gate = map(shlex.split, re.findall(r"^turnlab ((?:run|gate) .*)", PAGE, re.MULTILINE))
    Path("rules.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    ids = demo.calls["call_id"]
    demo.select(ids[:12]).save("calls")
    assert main(choose) == 0

    # The agent serves other calls. The driver builds the pipeline from the file's user_params.
    exported = tmp_path / "runs" / "turns" / "export" / "balanced" / "pipecat_turn_handling.py"
    setting = setting_of("pipecat", exported)
    zipfile.ZipFile("runs/turns/export/turnlab_live.zip").extractall(exported.parent)
    (audio := tmp_path / "audio").mkdir()
    replay_sound.as_played(demo.select(ids[12:16]), audio).save("served")
    served = tl.load("served")
    signals = Replayer(replay_sound.unbroken(served), runtime=setting, detector=None).signals
    with replay_sound.served("phrase") as url:
        for call in served.calls.itertuples():
            samples = soundfile.read(audio / f"{call.call_id}.wav", dtype="int16")[0]
            live = {"own_vad": True, "own_model": True, "code": exported, "sidecar": url}
            replay_scenarios.drive(
                setting, signals[call.call_id], samples, **live, log="logs", call=call.call_id
            )

    assert main(check) == 0
    capsys.readouterr()
    assert main(gate) == 0
    printed = capsys.readouterr().out
    assert "the deployed agent" in printed and str(setting.nominal_policy) in printed
