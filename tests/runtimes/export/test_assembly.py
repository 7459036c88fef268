"""An exported file is whole, and has only the code that its setting needs."""

import ast
import importlib
import itertools
import re
import subprocess
import sys

import pytest

from tests.runtimes.export.test_render import module_of
from turnlab import Curve, Policy
from turnlab.runtimes import LiveKit, Pipecat, export
from turnlab.runtimes.export import assembly

PLAIN, CURVE = Policy(None, 1, 1), Curve([(0, 2.5), (1, 0.5)])
RUNTIMES = pytest.mark.parametrize("runtime", [LiveKit(), Pipecat()], ids=repr)


def every_file():
    """A file for each set of parts that an export can have, and the files of the log."""
    rules = {
        "livekit": [{}, {"detector": {"curve": []}}, {"detector": {"unlikely_threshold": 0.5}}],
        "pipecat": [{}, {"policy": {"curve": []}}, {"smart_turn": {}}, {"policy": {"timeout": 1}}],
    }
    seen = set()
    for runtime, own in rules.items():
        yield assembly.log_module(runtime)
        scorers, states = [None, "smart_turn", "tuned", "sidecar"], [None, "task", "prompt"]
        for rule, previous, scorer, by in itertools.product(own, own, scorers, states):
            setting = {"turn_handling" if runtime == "livekit" else "vad": {}, **rule}
            if "curve" in repr([rule, previous]) and not scorer:
                continue
            if by == "prompt" and runtime == "pipecat" and "policy" not in rule:
                continue
            values = {"SETTING": setting, "PREVIOUS": previous, "EVIDENCE": {"by": by}, "RUNTIME": {"a": 1}}
            values["BY_VALUE"] = {"a": setting} if by else {}
            values["PROMPTS"] = {"a": []} if by == "prompt" else {}
            values["DETECTOR"] = {"name": scorer} if scorer else {}
            if (kind := (runtime, scorer, assembly.parts_of(values, scorer))) not in seen:
                seen.add(kind)
                yield assembly.assemble(
                    format_version=3, docstring="", values=values, runtime=runtime, scorer=scorer
                )


def test_every_combination_of_parts_is_whole_and_runs_on_python_3_10(tmp_path):
    for number, text in enumerate(every_file()):
        (tmp_path / f"{number}.py").write_text(text, encoding="utf-8")
        names = [node.name for node in ast.parse(text, feature_version=(3, 10)).body if hasattr(node, "name")]
        assert len(names) == len(set(names))
        assert set(re.findall(r"self\.(_[a-z]\w*)\(", text)) <= {*re.findall(r"def (\w+)", text), "_resample"}
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F,E4", tmp_path]
    done = subprocess.run(lint, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@RUNTIMES
def test_a_setting_brings_only_its_own_code(runtime):
    others = {"Transcript", "prompt_of", "setting_for", "report_scores", "aiohttp"}
    plain, curve = (
        set(re.findall(r"^(?:class |def |import )?(\w+)", export(runtime.with_policy(each)).text, re.M))
        for each in (PLAIN, CURVE)
    )
    assert not plain & {*others, "Call", "Scorer", "DETECTOR", "BY_VALUE", "numpy", "asyncio"}
    assert not curve & others and {"Call", "Scorer", "DecisionLog"} <= curve


@RUNTIMES
@pytest.mark.parametrize("package", ["", "my_agent"])
def test_a_plain_timeout_needs_its_second_file_only_for_the_log(runtime, package, tmp_path, monkeypatch):
    pytest.importorskip(type(runtime).__name__.lower())
    made, folder = export(runtime.with_policy(PLAIN)), tmp_path / package
    entry = "session_options" if isinstance(runtime, LiveKit) else "user_params"
    alone = module_of(made)[entry]
    alone(log=None, call="c", language="en", weights="unused", sidecar="unused")
    with pytest.raises(ImportError, match=f"log= needs {made.log_file[0]}"):
        alone(log=tmp_path, call="c")

    folder.mkdir(exist_ok=True)
    name = f"{package}.{made.save(folder).stem}".lstrip(".")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        beside = getattr(importlib.import_module(name), entry)
        built = beside(log=tmp_path, call="c")
        if isinstance(runtime, LiveKit):
            assert type(built["turn_handling"]["turn_detection"]).__name__ == "PolicyDetector"
        else:
            assert type(built.user_turn_strategies.start[0]).__name__ == "CallObserver"
        with pytest.raises(ValueError, match="needs log="):
            beside(long_wait_share=0.1)
    finally:
        for loaded in (name, name.replace("turn_handling", "decision_log"), package):
            sys.modules.pop(loaded, None)
