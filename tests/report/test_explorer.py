import nbformat
import numpy as np
import pytest

import turnlab as tl
from perf.explorer import SCORES, move
from tests.support import browser
from turnlab import analysis
from turnlab.formats import read_scores
from turnlab.report.explorer import Explorer

START = f"""import turnlab as tl
from turnlab import analysis, formats, report
data = tl.load(corpus)
report.corpus(data)
scores = {{"silence": None, "smart-turn": formats.read_scores({str(SCORES)!r})}}
menu = analysis.menu({{name: tl.sweep(data.pauses, table) for name, table in scores.items()}}, today=0.8)"""
SLOW = """import time
from turnlab._base import progress
for step in progress.bar(range(2), total=2, title="listening", unit="call"):
    input("shown") if step else time.sleep(2)"""


@pytest.fixture(scope="module")
def scores():
    return read_scores(SCORES)


def cutoffs(demo, scores, policy):
    return (tl.evaluate(demo.pauses, scores, policy).verdict == "cutoff").sum()


def test_a_threshold_is_never_rounded(demo, scores):
    # Just under one hold's score, so that rounding it up would lose that cutoff.
    long_holds = demo.pauses.pause_id[(demo.pauses.label == "hold") & demo.pauses.duration.between(0.6, 1.9)]
    score = scores.score[scores.pause_id.isin(long_holds)].sort_values().iloc[40]
    policy = tl.Policy(np.nextafter(score, 0), 0.523, 2.0)
    explorer = Explorer(demo, scores, policy, None, private=True)
    assert [slider.value for slider in explorer.sliders.values()] == [policy.threshold, 0.523, 2.0]
    assert f" {cutoffs(demo, scores, policy)} of 415 holds" in explorer.sentence


def test_the_view_is_of_the_sliders_after_any_move(demo, scores):
    explorer, rng = Explorer(demo, scores, None, None, private=True), np.random.default_rng(0)
    for name in rng.choice(list(explorer.sliders), 20):
        slider = explorer.sliders[name]
        slider.index = index = int(rng.integers(len(slider.options)))
        policy = tl.Policy(*(each.value for each in explorer.sliders.values()))
        assert slider.index == index
        assert f" {cutoffs(demo, scores, policy)} of 415 holds" in explorer.sentence


def test_silence_alone_has_only_a_timeout(demo):
    explorer = Explorer(demo, None, None, None, private=True)
    explorer.sliders["timeout"].value = 0.8
    assert list(explorer.sliders) == ["timeout"] and explorer.policy == tl.Policy(None, 0.8, 0.8)


def test_the_sliders_open_with_no_more_cutoffs_than_a_curve_or_the_chosen_row(demo, scores):
    curve = tl.Curve([(0.1, 2.0), (0.9, 0.6)])
    opened = Explorer(demo, scores, curve, None, private=True).policy
    assert 0 <= cutoffs(demo, scores, curve) - cutoffs(demo, scores, opened) <= 3

    lineup = {"silence": None, "smart-turn": scores}
    menu = analysis.menu({name: tl.sweep(demo.pauses, table) for name, table in lineup.items()}, today=0.8)
    opened = Explorer(demo, lineup, None, menu, private=True).policy
    assert 0 <= analysis.chosen(menu).holds_cut - cutoffs(demo, scores, opened) <= 3


@browser.needs_chromium
def test_in_jupyterlab_every_slider_acts_clips_play_and_a_reopened_notebook_is_still(demo, scores, tmp_path):
    parameters = nbformat.v4.new_code_cell("corpus = 'demo'", metadata={"tags": ["parameters"]})
    cells = [
        parameters,
        START,
        SLOW,
        "report.explore(data, scores, tl.Policy(0.5, 0.5, 2.0), menu=menu)",
        "outcomes = tl.evaluate(data.pauses, None, tl.Policy(None, 0.8, 0.8))",
        "report.cases(data, analysis.worst_cases(outcomes, count=1))",
        "tl.load(corpus, limit=-1)",
    ]
    with browser.lab_page(tmp_path, cells) as page:
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        slow = page.locator(".jp-CodeCell").nth(2).locator(".jp-OutputArea")
        slow.locator(".progress-bar").wait_for()
        page.locator(".jp-Stdin-input").press("Enter")
        result = page.locator(".turnlab-live .turnlab-result")
        result.wait_for()
        assert not slow.locator(".jupyter-widgets, [data-mime-type*=stderr]").count()
        mistake = page.locator(".jp-CodeCell").last.locator(".jp-OutputArea-output")
        mistake.scroll_into_view_if_needed()
        page.wait_for_function("output => output.innerText.trim()", arg=mistake.element_handle())
        assert mistake.inner_text().strip().startswith("TurnlabError: limit")
        assert len(mistake.inner_text().strip().splitlines()) == 1
        assert not page.locator(".turnlab-still").is_visible()

        for slider in range(3):
            dot, before = page.locator(".turnlab-live .turnlab-dot"), result.inner_text()
            place = dot.get_attribute("style")
            move(page, slider, "ArrowRight")
            assert result.inner_text() != before and dot.get_attribute("style") != place

        page.locator(".turnlab-track").click()
        page.wait_for_function("parseFloat(document.querySelector('.turnlab-playhead').style.left) > 52")

        browser.command(page, "docmanager:save")
        browser.restart_kernel(page)
        page.get_by_text("The sliders are stopped").wait_for()
        assert page.locator(".noUi-handle").first.evaluate("handle => Boolean(handle.closest('[inert]'))")
        page.reload()
        browser.wait_until_idle(page)
        page.get_by_text("model not found").wait_for(state="attached")
        assert not page.get_by_text("model not found").is_visible()
        assert page.locator(".turnlab-still img").is_visible()
