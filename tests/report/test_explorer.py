import nbformat
import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from perf.explorer import SCORES, move
from tests.support import browser
from turnlab import analysis
from turnlab.core.outcomes import outcomes_of
from turnlab.core.scored_pauses import join_scores
from turnlab.formats import read_scores
from turnlab.report.explorer import Explorer, idle_sliders, opening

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


def test_a_dearer_price_gives_a_slower_curve(demo, scores):
    explorer, seen = Explorer(demo, scores, None, None, private=True), []
    for price in (1, 30):
        explorer.price.value = price
        outcomes = tl.evaluate(demo.pauses, scores, explorer.other)
        seen.append(((outcomes.verdict == "cutoff").sum(), outcomes.latency.mean()))
        assert f" {seen[-1][0]} of 415 holds" in explorer.sentence
    assert isinstance(explorer.other, tl.Curve) and seen[0][0] > seen[1][0] and seen[0][1] < seen[1][1]


def test_a_button_gives_each_row_of_the_menu_its_own_count(demo, scores):
    lineup = {"silence": None, "smart-turn": scores}
    menu = analysis.menu({name: tl.sweep(demo.pauses, table) for name, table in lineup.items()}, today=0.8)
    explorer = Explorer(demo, lineup, None, menu, private=True)
    assert list(explorer.options) == list(menu.index)
    for option, policy in explorer.options.items():
        explorer.go_to(policy)
        assert f" {menu.cutoffs[option]} of 415 holds" in explorer.sentence
    legend = [text.get_text() for text in explorer.ax.get_legend().texts]
    assert any(text.startswith("today") for text in legend)


@pytest.mark.parametrize(
    ("position", "idle"),
    [
        ((0.5, 0.5, 2.0), set()),
        ((0.5, 2.0, 2.0), {"threshold", "delay"}),
        ((0.9, 0.5, 2.0), {"delay"}),
        ((0.5, 0.2, 2.0), {"delay"}),
        ((0.1, 0.5, 2.0), {"timeout"}),
    ],
)
def test_a_slider_is_called_idle_just_when_a_small_move_changes_nothing(position, idle):
    pauses = pd.DataFrame(
        {"pause_id": [1, 2, 3], "group": "a", "duration": 3.0, "label": ["hold", "end", "end"]}
    )
    scored = join_scores(pauses, pd.DataFrame({"pause_id": [1, 2, 3], "time": 0.4, "score": [0.2, 0.3, 0.9]}))
    assert set(idle_sliders(scored, *position)) == idle
    threshold, delay, timeout = position
    if delay < timeout:
        fire = outcomes_of(scored, tl.Policy(*position)).fire
        moved = {"delay": (threshold, delay + 0.05, timeout), "timeout": (threshold, delay, timeout + 0.05)}
        assert {
            name for name in moved if outcomes_of(scored, tl.Policy(*moved[name])).fire.equals(fire)
        } == idle
    assert not idle_sliders(scored, **vars(opening(scored, tl.Policy(1.0, 2.0, 2.0))))


@browser.needs_chromium
def test_in_jupyterlab_every_slider_acts_clips_play_and_a_reopened_notebook_is_still(demo, scores, tmp_path):
    parameters = nbformat.v4.new_code_cell("corpus = 'demo'", metadata={"tags": ["parameters"]})
    cells = [
        parameters,
        START,
        SLOW,
        "report.explore(data, scores, tl.Policy(1.0, 2.0, 2.0), menu=menu)",
        "outcomes = tl.evaluate(data.pauses, None, menu.policy.today)",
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
        assert not page.get_by_text("nothing here").count()
        page.get_by_text("Go to today").click()
        page.get_by_text("Threshold and delay do nothing here: the delay is not shorter").wait_for()
        result.get_by_text(f"{cutoffs(demo, None, tl.Policy(None, 0.8, 0.8))} of 415 holds").wait_for()

        typed = page.locator(".turnlab-live input[type=number]").nth(2)
        assert typed.input_value() == "0.8"
        typed.fill("0.637")
        typed.press("Enter")
        result.get_by_text(f"{cutoffs(demo, None, tl.Policy(None, 0.637, 0.637))} of 415 holds").wait_for()
        move(page, 2, "ArrowRight")
        assert typed.input_value() == "0.7"  # The handle stood at the nearest stop, 0.65.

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
