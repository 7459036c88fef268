import os
import shutil

import pytest

import turnlab as tl
from perf.explorer import SCORES, explorer_page, move
from turnlab.formats import read_scores


@pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("TURNLAB_REQUIRE_SHARED"), reason="needs chromium"
)
def test_a_slider_moves_the_point_the_counts_and_the_cases(demo, tmp_path):
    outcomes = tl.evaluate(demo.pauses, read_scores(SCORES), tl.Policy(0.5, 0.55, 2.0))
    with explorer_page(tmp_path) as page:
        before = page.locator(".turnlab-dot").bounding_box()
        move(page, 1, "ArrowRight")
        assert f"{(outcomes.verdict == 'cutoff').sum()} of 415 holds" in page.inner_text(".turnlab-result")
        after = page.locator(".turnlab-dot").bounding_box()
        assert after["x"] > before["x"]
        assert after["y"] > before["y"]
        page.get_by_text("would answer after 0.55 s").first.wait_for()
        page.wait_for_function("document.querySelector('audio').duration > 3")
