import json
import os
import shlex
import sys

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from tests.support.small_notebooks import write_notebook
from turnlab.cli import main

PARAMETERS = "option = 'auto'\nseed = 0"
CELL = """
from turnlab import report
report.answer(f"The row is {option}.")
report.next_step("Check it.", "validate", "{run}")
"""


class ThisPython(KernelManager):
    kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])


def test_in_jupyterlab_the_next_command_makes_the_run_that_it_reads(tmp_path, monkeypatch):
    notebook = write_notebook(tmp_path / "my notebook.ipynb", PARAMETERS, CELL)
    manager, shown = ThisPython(), []
    manager.start_kernel(cwd=tmp_path, env=os.environ | {"JPY_SESSION_NAME": str(notebook)})
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        by_hand = f"{PARAMETERS}\noption = 'faster'\n{CELL}"
        client.execute_interactive(by_hand, allow_stdin=True, output_hook=shown.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

    *_, last = (message["content"]["data"] for message in shown if message["msg_type"] == "display_data")
    commands = last["text/plain"].partition("\n")[2].split("&&")
    monkeypatch.chdir(tmp_path)
    assert [main(shlex.split(command)[1:]) for command in commands] == [0, 0]
    manifest = json.loads((tmp_path / "runs/my notebook/manifest.json").read_text())
    assert manifest["parameters"] == {"option": "faster", "seed": 0}
