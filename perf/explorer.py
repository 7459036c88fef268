"""How long the explorer takes to follow a slider, in JupyterLab in a real browser."""

import statistics
import tempfile
from pathlib import Path

from tests.support import browser

SCORES = Path(__file__).resolve().parents[1] / "tests" / "notebooks" / "smart-turn.csv"
CELL = f"""import turnlab as tl
from turnlab import formats, report
report.explore(tl.load("demo"), formats.read_scores({str(SCORES)!r}), tl.Policy(0.5, 0.5, 2.0))"""
#: From a key press on a slider to the first frame after the sentence and the slices have changed.
MOVE = """([handle, key]) => new Promise(done => {
    const text = () => document.querySelector('.turnlab-live .turnlab-result')?.textContent, before = text();
    const began = performance.now();
    const changed = () => text() && text() !== before;
    const watch = () => changed() ? done(performance.now() - began) : requestAnimationFrame(watch);
    setTimeout(() => done(Infinity), 60000);
    handle.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true, cancelable: true}));
    watch();
})"""


def move(page, slider, key):
    """Press a key on one of the three sliders. Returns the milliseconds until the page followed."""
    return page.evaluate(MOVE, [page.query_selector_all(".noUi-handle")[slider], key])


def main():
    with tempfile.TemporaryDirectory() as folder, browser.lab_page(Path(folder), [CELL]) as page:
        browser.command(page, "notebook:run-all-cells")
        page.wait_for_selector(".turnlab-live .turnlab-result")
        waits = []
        for step in range(60):
            waits.append(move(page, step % 3, "ArrowRight" if step % 12 < 6 else "ArrowLeft"))
            page.wait_for_timeout(300)
    middle = statistics.median(waits)
    print(f"{len(waits)} moves: median {middle:.0f} ms, slowest {max(waits):.0f} ms (target 200 ms)")


if __name__ == "__main__":
    main()
