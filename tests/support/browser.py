"""Chromium, on a page from disk or on a notebook in a private JupyterLab."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import sync_playwright

needs_chromium = pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("TURNLAB_REQUIRE_SHARED"), reason="needs chromium"
)

_PATIENCE_MS = 180_000
_LAB_OPTIONS = (
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
    "--LabApp.extension_manager=readonly",
)
#: Every cell is in the page, and not only those in view. Nothing is fetched from outside.
_LAB_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}


@contextlib.contextmanager
def chromium(width=1200, height=1500):
    """An empty page in a new browser."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": width, "height": height}
        )
        page.set_default_timeout(_PATIENCE_MS)
        yield page


@contextlib.contextmanager
def file_page(path, **size):
    """An HTML file, opened as by a double click. An error in its scripts fails the test."""
    errors = []
    with chromium(**size) as page:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(path.resolve().as_uri())
        yield page
    assert not errors


@contextlib.contextmanager
def lab_page(folder, cells, **size):
    """A notebook of ``cells`` (code as text, or nbformat's cells), open in JupyterLab and not yet run.

    The server listens on the loopback interface. It and the kernel work in ``folder``.
    """
    cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    notebook = nbformat.v4.new_notebook(cells=cells)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / "page.ipynb")
    with _lab_server(folder) as address, chromium(**size) as page:
        page.goto(f"{address['url']}lab/tree/page.ipynb?token={address['token']}")
        wait_until_idle(page)
        yield page


def wait_until_idle(page):
    page.get_by_text("(ipykernel) | Idle").wait_for()


def command(page, name):
    """Give a command of JupyterLab, such as "notebook:run-all-cells", and wait until it is done."""
    page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)


def restart_kernel(page):
    page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")


def reload_lab(page):
    """Save the notebook and reload the browser's tab. The kernel lives on."""
    command(page, "docmanager:save")
    page.reload()
    wait_until_idle(page)


@contextlib.contextmanager
def _lab_server(folder):
    private = {f"JUPYTER_{name}_DIR": folder / name for name in ("RUNTIME", "CONFIG")}
    private |= {f"JUPYTERLAB_{name}_DIR": folder / name for name in ("SETTINGS", "WORKSPACES")}
    for plugin, settings in _LAB_SETTINGS.items():
        path = folder / "SETTINGS" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    variables = os.environ | {name: str(path) for name, path in private.items()}
    start = [sys.executable, "-m", "jupyterlab", *_LAB_OPTIONS]
    with subprocess.Popen(start, cwd=folder, env=variables, stderr=subprocess.DEVNULL) as server:
        try:
            while not (found := [p for p in folder.glob("RUNTIME/jpserver-*.json") if p.stat().st_size]):
                assert server.poll() is None, "JupyterLab did not start."
                time.sleep(0.2)
            yield json.loads(found[0].read_text())
        finally:
            server.terminate()
