"""How long the explorer takes to follow a slider, in JupyterLab in a real browser."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

SCORES = Path(__file__).resolve().parents[1] / "tests" / "notebooks" / "smart-turn.csv"
CELL = f"""import turnlab as tl
from turnlab import formats, report
report.explore(tl.load("demo"), formats.read_scores({str(SCORES)!r}), tl.Policy(0.5, 0.5, 2.0))"""
#: From a key press on a slider to the first frame after the sentence and the slices have changed.
MOVE = """([handle, key]) => new Promise(done => {
    const text = () => document.querySelector('.turnlab-result')?.textContent, before = text();
    const began = performance.now();
    const changed = () => text() && text() !== before;
    const watch = () => changed() ? done(performance.now() - began) : requestAnimationFrame(watch);
    setTimeout(() => done(Infinity), 60000);
    handle.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true, cancelable: true}));
    watch();
})"""


@contextlib.contextmanager
def explorer_page(folder):
    """A page of a private JupyterLab on the loopback interface, with the explorer running in it."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / "explore.ipynb")
    private = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("RUNTIME", "CONFIG")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, *offline, "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | private, stderr=subprocess.DEVNULL) as server:
        try:
            while not (found := [p for p in folder.glob("RUNTIME/jpserver-*.json") if p.stat().st_size]):
                assert server.poll() is None, "JupyterLab did not start."
                time.sleep(0.2)
            address = json.loads(found[0].read_text())
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1200, "height": 1500})
                page.set_default_timeout(180_000)
                page.goto(f"{address['url']}lab/tree/explore.ipynb?token={address['token']}")
                page.get_by_text("(ipykernel) | Idle").wait_for()
                page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
                page.wait_for_selector(".noUi-handle")
                page.wait_for_selector(".turnlab-result")
                yield page
        finally:
            server.terminate()


def move(page, slider, key):
    """Press a key on one of the three sliders. Returns the milliseconds until the page followed."""
    return page.evaluate(MOVE, [page.query_selector_all(".noUi-handle")[slider], key])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, explorer_page(Path(name)) as shown:
        waits = []
        for step in range(60):
            waits.append(move(shown, step % 3, "PageUp" if step % 12 < 6 else "PageDown"))
            shown.wait_for_timeout(300)
    middle = statistics.median(waits)
    print(f"{len(waits)} moves: median {middle:.0f} ms, slowest {max(waits):.0f} ms (target 200 ms)")
