"""What bounds a reviewer's pace: how long the clips play, and how soon the next one starts.

Run as ``python -m perf.review [CORPUS]``. No person takes part, so the time to decide is not measured.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import turnlab as tl
from tests.support.browser import file_page
from turnlab.corpus.review.answers import Answers
from turnlab.corpus.review.page import clips_of, write_page
from turnlab.corpus.review.queue import make_queue

COUNT = 120
TIMER = """() => {
    window.waits = [];
    addEventListener('keydown', () => { window.pressed = performance.now() }, true);
    const audio = document.querySelector('audio');
    audio.addEventListener('playing', () => waits.push(performance.now() - pressed));
}"""

if __name__ == "__main__":
    corpus = tl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
    queue = make_queue(corpus, COUNT, None, 0, overlaps=False)
    answers = Answers.blank(corpus, queue.pauses, queue.sample)
    played = np.array([clip["seconds"] - clip["play_from"] for clip in clips_of(corpus, answers)])
    print(
        f"{len(played)} clips play for {played.mean():.1f} s on average (median {np.median(played):.1f} s); "
        f"{(played < 5).sum()} for under 5 s (target: 5 s a label)"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "review.html")
        write_page(path, corpus, answers)
        with file_page(path) as page:
            page.evaluate(TIMER)
            for done in range(min(30, len(played) - 1)):
                page.keyboard.press("e")
                page.wait_for_function("done => waits.length > done", arg=done)
            waits = page.evaluate("waits")
        print(
            f"From a key to the next clip's sound: median {np.median(waits):.0f} ms of {len(waits)} presses"
        )
        print(f"The page takes {path.stat().st_size / 1e6:.1f} MB")
