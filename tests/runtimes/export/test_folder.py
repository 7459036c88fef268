"""An export's files: what they are, how they are saved and checked, and how the report hands them over."""

import ast
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import turnlab.live
from tests.runtimes.export.test_live import POLICY, waits
from tests.runtimes.export.test_render import session_of
from tests.support import replay_export
from tests.support.browser import file_page, needs_chromium
from tests.support.tuned import random_model
from turnlab import Policy, TurnlabError, cli
from turnlab.runtimes import LiveKit, Pipecat, export

agents = pytest.importorskip("livekit.agents")
aggregators = pytest.importorskip("pipecat.processors.aggregators.llm_response_universal")

LIVE = Path(turnlab.live.__file__).parent
PLAIN = Policy(None, 0.9, 0.9)
RUNTIMES = pytest.mark.parametrize("runtime", [LiveKit(), Pipecat()], ids=repr)


def run_in(folder, code):
    """What a new Python prints in the folder. turnlab and torch cannot be imported there."""
    barred = "import sys; sys.modules.update(turnlab=None, torch=None)\n"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", barred + code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_package_stands_alone_and_runs_on_python_3_10():
    for path in LIVE.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 10))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "turnlab" not in ast.unparse(node) and getattr(node, "level", 0) <= 1, path


@RUNTIMES
def test_the_code_is_a_plain_copy_and_the_file_has_none(runtime):
    made = export(runtime.with_policy(POLICY), previous=runtime)
    files = made.files()
    assert all(files[f"turnlab_live/{path.name}"] == path.read_bytes() for path in LIVE.glob("*.py"))
    assert b"Copyright (c) 2024" in files["NOTICE"] and "turnlab_live/LICENSE" in files
    assert not [node for node in ast.walk(ast.parse(made.text)) if isinstance(node, ast.FunctionDef)]

    plain = export(runtime.with_policy(PLAIN))
    assert list(plain.files()) == [plain.name]
    assert (LIVE / f"{runtime.runtime}_options.py").read_text() in plain.text


@RUNTIMES
def test_a_plain_file_needs_the_package_only_for_the_log(runtime, tmp_path):
    made = export(runtime.with_policy(PLAIN))
    path = made.save(tmp_path / "alone")
    assert waits(runtime, code=path, call="c", language="en") == [0.9]
    module = replay_export.imported(path)
    module.load_model()  # An agent that had an export with a model goes on calling it.
    with pytest.raises(ImportError, match="turnlab_live"):
        getattr(module, "session_options", getattr(module, "user_params", None))(log=tmp_path, call="c")
    assert waits(runtime, code=made.save(tmp_path / "logging", log=True), log=tmp_path, call="c") == [0.9]
    assert (tmp_path / "c.decisions.jsonl").is_file()


def test_save_makes_the_folder_and_writes_nowhere_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = export(LiveKit().with_policy(POLICY))
    for folder in ("new", "releases/v1.2"):
        assert made.save(folder) == Path(folder, made.name)
        assert {
            each.relative_to(folder).as_posix() for each in Path(folder).rglob("*") if each.is_file()
        } == {*made.files()}
    assert sorted(each.name for each in tmp_path.iterdir()) == ["new", "releases"]
    with pytest.raises(TurnlabError, match="NOTICE"):
        made.save("new/NOTICE")


def test_a_missing_or_changed_model_fails_the_import_and_a_newline_does_not(tmp_path):
    path = export(LiveKit().with_policy(POLICY), detector=random_model()).save(tmp_path)
    for file in (tmp_path / "detector.json", tmp_path / "whisper-tiny-encoder.onnx"):
        measured = file.read_bytes()
        for damage in (file.unlink, lambda: file.write_bytes(measured[:-9]), lambda: file.write_text("{}")):  # noqa: B023
            damage()
            with pytest.raises(ImportError, match=file.name):
                replay_export.imported(path)
        file.write_bytes(measured + b"\n")
    replay_export.imported(path).load_model()
    heads = tmp_path / "detector.json"
    heads.write_text(json.dumps(json.loads(heads.read_bytes()), indent=2))
    assert len(waits(LiveKit(), code=path, own_model=True)) == 1


@pytest.mark.parametrize(
    "edit", ["'timeout': 1500", "'timeout': 0.1", "'timout': 1.5", "'timeout': 1.5, 'curve': [[0, 1]]"]
)
def test_an_edit_that_makes_no_sense_fails_the_import(edit, tmp_path):
    path = export(LiveKit().with_policy(POLICY), detector="phrase").save(tmp_path)
    path.write_text(path.read_text().replace("'timeout': 1.5", edit))
    with pytest.raises(ValueError, match=edit[:9]):
        replay_export.imported(path)


@pytest.mark.parametrize(
    ("setting", "name", "edit"),
    [
        (LiveKit(min_delay=0.9), "min_delay", "900"),
        (LiveKit(min_delay=0.9), "min_delay", "'0,9'"),
        (LiveKit(turn_detection="logged", min_delay=0.9, max_delay=1.5), "min_delay", "2"),
        (LiveKit(activation_threshold=0.9), "activation_threshold", "9"),
        (Pipecat(strategy="timeout", user_speech_timeout=0.9), "user_speech_timeout", "-0.9"),
        (Pipecat(start_secs=0.9).with_policy(Policy(0.5, 1, 2)), "start_secs", "900"),
    ],
    ids=str,
)
def test_so_does_such_an_edit_of_the_runtimes_own_options(setting, name, edit, tmp_path):
    path = export(setting, detector="phrase").save(tmp_path)
    replay_export.imported(path)
    path.write_text(path.read_text().replace(f"'{name}': 0.9", f"'{name}': {edit}"))
    with pytest.raises(ValueError, match=name):
        replay_export.imported(path)


@pytest.mark.parametrize(
    "setting",
    [
        LiveKit(min_delay=0.9),
        LiveKit(
            vad="plugin", mode="dynamic", activation_threshold=0.6, min_words=2, aec_warmup_duration=None
        ),
        Pipecat(strategy="timeout", user_speech_timeout=0.9, stop_secs=0.3, min_words=2),
        Pipecat(
            smart_turn_stop_secs=1.7, wait_for_transcript=False, use_interim=False, user_turn_stop_timeout=4
        ),
    ],
    ids=repr,
)
def test_the_lines_to_paste_do_what_the_file_does(setting):
    made = export(setting)
    pasted = {"AgentSession": dict, "LLMUserAggregatorParams": aggregators.LLMUserAggregatorParams}
    exec(made.own_options, pasted)
    module = replay_export.imported(made)

    def of_session(keywords):
        session = session_of(keywords)
        return session.options.turn_handling, session.options.aec_warmup_duration, session.vad._opts

    def of_params(params):
        every = [*params.user_turn_strategies.start, *params.user_turn_strategies.stop]
        numbers = [
            {k: v for k, v in vars(each).items() if isinstance(v, int | float) and k != "_id"}
            for each in every
        ]
        model = getattr(every[-1], "_turn_analyzer", None)
        return (
            [*map(type, every)],
            numbers,
            model and model.params,
            params.vad_analyzer.params,
            params.user_turn_stop_timeout,
        )

    if setting.runtime == "livekit":
        assert of_session(pasted["session"]) == of_session(module.session_options())
    else:
        assert of_params(pasted["params"]) == of_params(module.user_params())


@needs_chromium
def test_the_reports_button_gives_a_zip_from_which_a_session_is_built(tmp_path):
    run, agent = tmp_path / "run", tmp_path / "agent"
    given = {"limit": "2", "runtime": "livekit", "vad": "null", "fixed": "true", "detectors": "smart-turn"}
    given["today"] = "{threshold: 0.5, delay: 0.4, timeout: 1.5}"
    parameters = [word for name, value in given.items() for word in ("-p", name, value)]
    assert cli.main(["run", "frontier", *parameters, "--out", str(run)]) == 0

    with file_page(run / "report.html") as page:
        block = page.locator(".turnlab-file").first
        assert "pip install onnxruntime soxr" in block.inner_text()
        with page.expect_download() as saved:
            block.get_by_role("button", name="Download").click()
        assert f"export/{saved.value.suggested_filename}" in block.inner_text()
        zipfile.ZipFile(saved.value.path()).extractall(agent)
        pasted = block.locator("code", has_text="session_options").inner_text()

    lines = "".join(f"    {line}\n" for line in pasted.replace("stt=..., llm=..., tts=...", "").splitlines())
    code = f"import asyncio\nfrom livekit.agents import AgentSession\nasync def main():\n{lines}"
    assert (
        run_in(agent, f"{code}    print(session.turn_detection.model)\nasyncio.run(main())") == "smart-turn"
    )
