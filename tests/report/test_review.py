"""The reviewer in Chromium: as a page of its own, and in the shipped notebook in JupyterLab."""

import dataclasses
import json
import re
import shlex

import nbformat
import pytest

import turnlab as tl
from tests.support import browser
from turnlab import analysis, cli
from turnlab.corpus import review
from turnlab.corpus.review.queue import make_queue
from turnlab.formats.run_folder import open_run
from turnlab.parameters.notebook import find_notebook

COUNT = 9
ODD_TEXT = '</script><img src=x onerror="throw 1"> $x$'
PLAYING = "() => document.querySelector('.turnlab-reviewer audio').played.length > 0"


@pytest.fixture(scope="module")
def calls(demo):
    part = demo.select(demo.calls["call_id"][:10])
    return dataclasses.replace(part, name=ODD_TEXT, words=part.words.assign(text=ODD_TEXT))


def answer_of(corpus):
    results = {"silence": tl.sweep(corpus.pauses)}
    return analysis.chosen(analysis.menu(results))["setting"]


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def commands_in(text):
    return [shlex.split(line)[1:] for line in re.findall(r"^\s*(turnlab .*)", text, re.MULTILINE)]


@browser.needs_chromium
def test_a_colleague_corrects_labels_in_the_page(calls, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    calls.save("my calls")
    options = ["-p", "review_count", str(COUNT), "-p", "detectors", "silence", "-p", "vad", "rms"]
    assert cli.main(["run", "corpus", "-p", "corpus", "my calls", *options, "--out", "first"]) == 0
    queue = make_queue(calls, COUNT, None, 0, overlaps=False).pauses

    with browser.file_page(tmp_path / "first" / "review.html", width=390) as page:
        assert ODD_TEXT in page.inner_text(".before")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        before = page.locator(".playhead").bounding_box()["x"]
        press(page, " ")
        page.wait_for_function(
            "x => document.querySelector('.playhead').getBoundingClientRect().x > x + 3", arg=before
        )
        press(page, "hzenu")  # The first is corrected after an undo, and the second passed over.
        page.reload()
        assert page.inner_text(".heading").split("\n") == [f"Pause 4 of {COUNT}", "2 answered"]
        press(page, "z" + "e" * (COUNT - 2))
        assert page.inner_text(".place") == f"Pause 2 of {COUNT}"
        press(page, "u")
        assert page.is_visible(".done")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / download.value.suggested_filename)

    outputs = [o for cell in nbformat.read("first/notebook.ipynb", 4).cells for o in cell.get("outputs", [])]
    shown = "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)
    capsys.readouterr()
    assert cli.main(commands_in(shown)[0]) == 0
    (saved,) = tmp_path.glob("my-calls-*-reviewed")
    corrected = tl.load(saved)
    labels = corrected.pauses.set_index("pause_id")["label"][queue["id"]]
    assert labels.tolist() == ["end", "ambiguous", *["end"] * (COUNT - 2)]
    assert answer_of(corrected) != answer_of(calls)

    before, after, compare = commands_in(capsys.readouterr().out)
    assert (before[4], after[4]) == ("my calls", saved.name)
    assert (compare[4], compare[7]) == (before[-1], after[-1])


@browser.needs_chromium
def test_the_page_loses_no_answer_and_gives_none_unheard(calls, tmp_path):
    review.export_labels(calls.select(calls.calls["call_id"][:1]), tmp_path)

    def state():
        place, count = page.inner_text(".heading").split("\n")
        return int(place.split()[1]), int(count.split()[0])

    with browser.file_page(tmp_path / "review.html") as page:
        press(page, ["h", "e", "ArrowLeft", "ArrowLeft", "ArrowLeft"])
        assert state() == (1, 2) and "Hold" in page.inner_text("[aria-pressed=true]")
        press(page, ["ArrowRight", "u"])  # The second is answered again.
        assert state() == (3, 2)
        page.dblclick("[data-action=end]")
        assert state() == (4, 3)
        press(page, ["ArrowRight"])
        assert state() == (5, 3)
        page.focus("#save")
        with page.expect_download(timeout=20_000) as download:
            press(page, " ")
        steps = json.loads(download.value.path().read_text())["steps"]
    assert [step["label"] for step in steps] == ["hold", "end", "ambiguous", "end"]
    assert steps[1]["pause"] == steps[2]["pause"]


@browser.needs_chromium
def test_on_a_phone_the_buttons_stay_put_and_space_plays_after_a_save(calls, tmp_path):
    one = calls.select(calls.calls["call_id"][:1])  # Its clips have from a few of the long words to many.
    review.export_labels(one, tmp_path)
    with browser.file_page(tmp_path / "review.html", width=390, height=844) as page:
        with page.expect_download():
            page.click("#save")
        press(page, " ")
        page.wait_for_function(PLAYING, timeout=20_000)
        places = set()
        for _ in range(len(one.pauses) + 1):
            places.add(page.evaluate("document.querySelector('.keys').getBoundingClientRect().y + scrollY"))
            press(page, "e")
        assert page.is_visible(".done") and len(places) == 1


@browser.needs_chromium
def test_labels_are_corrected_in_jupyterlab(calls, tmp_path):
    calls.save(tmp_path / "calls")
    cells = nbformat.read(find_notebook("corpus"), 4).cells
    cells = [cell for cell in cells if cell.cell_type == "code"]
    cells = cells[: 1 + next(i for i, cell in enumerate(cells) if "before_and_after" in cell.source)]
    cells[0].source += f'\ncorpus, review_count, detectors = "calls", {COUNT}, "silence"'

    with browser.lab_page(tmp_path, cells) as page:
        browser.command(page, "notebook:run-all-cells")
        page.click(".turnlab-reviewer .heading")
        press(page, " ")
        page.wait_for_function(PLAYING)
        press(page, "hzeee")
        page.get_by_text("3 answers saved").wait_for()
        assert page.locator(".jp-CodeCell").count() == len(cells)
        browser.reload_lab(page)
        page.get_by_text(f"Pause 4 of {COUNT}").click()
        press(page, "e" * (COUNT - 3))
        page.get_by_text(f"{COUNT} answers saved").wait_for()

        browser.command(page, "notebook:run-all-cells")  # A new reviewer, which goes on from the file.
        page.get_by_text(f"{COUNT} answered").wait_for()
        shown = page.locator("[data-kind=answer]", has_text="Before the corrections").inner_text()

        browser.restart_kernel(page)
        page.get_by_text("Stopped, as answers cannot be saved: the kernel was restarted").click()
        press(page, "z")
        assert page.inner_text(".turnlab-reviewer .count") == f"{COUNT} answered"

    (path,) = (tmp_path / "reviews").iterdir()
    assert [step["label"] for step in json.loads(path.read_text())["steps"]] == ["end"] * COUNT
    before, after = answer_of(calls), answer_of(review.read_corrections(calls, path))
    assert before != after
    assert re.findall('"(.*?)"', shown) == [before, after]


def test_a_private_run_shows_both_answers_and_holds_no_sound(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = demo.select(demo.calls["call_id"][:10])
    calls.save("calls")
    review.export_labels(calls, "check", count=COUNT, audio=False)
    for path in (tmp_path / "check").glob("*.txt"):
        path.write_text(path.read_text().replace("hold", "end"))
    given = {"corpus": "calls", "answers": "check", "private": "true", "detectors": "silence", "vad": "rms"}
    words = [word for name, value in given.items() for word in ("-p", name, value)]
    assert cli.main(["run", "corpus", *words, "--out", "run"]) == 0

    before, after = open_run("run").table("before_and_after")["latency_mean"]
    assert after < before
    assert not (tmp_path / "run" / "review.html").exists()
    assert "data:audio" not in (tmp_path / "run" / "notebook.ipynb").read_text()
