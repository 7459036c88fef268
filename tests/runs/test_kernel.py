"""Runs and batches that are killed, and kernels that are."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.small_notebooks import write_notebook
from turnlab.cli import main
from turnlab.runs import open_run

#: Starts a child, tells the test through a named pipe, and waits to be killed.
WAITS = """import os, subprocess, time
if os.path.exists("started"):
    subprocess.Popen(["sleep", "600"])
    open("started", "w").close()
    time.sleep(600)"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start the command, and return it with all its descendants once its notebook is running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TURNLAB_SCHEDULER", raising=False)
    write_notebook(tmp_path / "waits.ipynb", "seed = 0\nprivate = False", WAITS)
    (tmp_path / "batch.yaml").write_text("notebook: waits.ipynb\nmatrix: {seed: [1, 2, 3]}")
    os.mkfifo("started")
    processes = []

    def started(*arguments):
        command = [sys.executable, "-m", "turnlab", *arguments, "--out", "out"]
        process = psutil.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        subprocess.run(["cat", "started"], timeout=300, check=True)
        processes.extend(descendants := process.children(recursive=True))
        return process, descendants

    yield started
    for process in processes:
        if process.is_running():
            process.kill()


def survivors(processes):
    """An orphan stays a zombie where nothing reaps it, as in a container."""
    for _ in range(600):
        _, alive = psutil.wait_procs(processes, timeout=0.1)
        if not (processes := [one for one in alive if one.status() != psutil.STATUS_ZOMBIE]):
            break
    return processes


def test_a_killed_kernel_gives_one_sentence_and_a_failed_run(start):
    process, descendants = start("run", "waits.ipynb")
    next(one for one in descendants if "ipykernel_launcher" in one.cmdline()).kill()
    (sentence,) = process.communicate()[1].splitlines()
    assert process.returncode == 2 and sentence.startswith("turnlab: ") and "kernel died" in sentence
    assert open_run("out", check=False).manifest["status"] == "failed"
    assert survivors(descendants) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_stopped_batch_leaves_no_process(start, how):
    process, descendants = start("batch", "batch.yaml", "--jobs", "2")
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=300)[1]
    assert len(descendants) >= 3 and survivors(descendants) == []


def test_a_killed_private_run_has_stored_nothing_and_resumes(start, tmp_path):
    arguments = ["run", "waits.ipynb", "-p", "private", "yes"]
    process, _ = start(*arguments)
    process.kill()
    process.communicate()
    assert {path.name for path in (tmp_path / "out").iterdir()} == {".lock", "manifest.json"}
    assert main(["validate", "out"]) == 1
    (tmp_path / "started").unlink()
    assert main([*arguments, "--out", "out"]) == main(["validate", "out"]) == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
def test_a_killed_run_is_marked_failed(start, tmp_path, how):
    process, descendants = start("run", "waits.ipynb")
    running = (manifest := tmp_path / "out" / "manifest.json").read_bytes()
    assert open_run("out", check=False).manifest["status"] == "running"
    process.send_signal(how)
    process.communicate()
    assert survivors(descendants) == []
    assert json.loads(manifest.read_bytes())["status"] == "failed"
    manifest.write_bytes(running)  # As after a power cut, which leaves no process to mark it.
    assert open_run("out", check=False).manifest["status"] == "failed"
