"""A user's way through the reports: shipped defaults on unlabelled recordings, then the command they show."""

import contextlib
import re
import shlex
import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup

import turnlab as tl
from tests.support import browser
from tests.support.small_notebooks import write_notebook
from turnlab import analysis
from turnlab._base.findings import corpus as findings
from turnlab.cli import main
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.report import commands
from turnlab.runs import open_run, pages

CALLS = "it's my $calls"
EXPORT = '\nif a < b and "</pre><script>" in c:  # é &amp;\n    pass\n'
PLAYING = "audio => !audio.paused && audio.currentTime > 0.3"


@pytest.fixture(scope="module")
def lab(demo, tmp_path_factory):
    """Recordings without labels or words, so the real VAD finds the pauses and Smart Turn scores them."""
    lab = tmp_path_factory.mktemp("lab")
    (lab / CALLS).mkdir()
    calls = demo.calls[demo.calls.condition == "clean"].head(6)
    for call in calls.itertuples():
        shutil.copy(call.caller_audio, lab / CALLS / f"{call.call_id}.opus")
    calls[["call_id"]].assign(task=["billing", "sales"] * 3).to_csv(lab / CALLS / "calls.csv", index=False)
    with contextlib.chdir(lab):
        given = ["-p", "corpus", CALLS, "-p", "limit", "5", "-p", "agent", "human", "-p", "today", "0.5"]
        assert main(["run", "frontier", *given, "-p", "max_cutoff", "0.5", "--out", "my runs/a"]) == 0
        assert main(commands_in(lab / "my runs" / "a")[-1]) == 0
    return lab


def commands_in(run):
    page = BeautifulSoup((run / "report.html").read_text(encoding="utf-8"), "html.parser")
    return [shlex.split(code.text)[1:] for code in page.select(".turnlab-command code")]


def test_the_defaults_run_the_real_vad_and_model(lab):
    run = open_run(lab / "my runs" / "a")
    assert run.manifest["corpus"]["label_sources"] == ["rule"]
    assert [facts["name"] for facts in run.manifest["detectors"]] == ["smart-turn"]
    assert run.table("frontier").query("detector == 'smart-turn'").threshold.between(0, 1).any()
    page = BeautifulSoup((run.folder / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert str(findings.agent_is_a_bot()) not in page.get_text()


def test_errors_shows_the_setting_and_the_calls_of_a_finished_run(lab):
    frontier, errors = (open_run(lab / "my runs" / name) for name in ("a", "a-errors"))
    row = frontier.table("menu").set_index("option").loc[frontier.manifest["results"]["option"]]
    assert [errors.manifest["results"][name] for name in ("cutoffs", "holds")] == [row.cutoffs, row.holds]
    for fact in ("setting", "corpus", "detectors"):
        assert errors.manifest[fact] == frontier.manifest[fact]


def test_every_next_command_names_the_same_calls_and_is_accepted(lab):
    for words in commands_in(lab / "my runs" / "a")[:-1] + commands_in(lab / "my runs" / "a-errors"):
        given = {words[at + 1]: words[at + 2] for at, word in enumerate(words) if word == "-p"}
        checked = Notebook.read(find_notebook(words[1])).check(given)
        assert (checked["corpus"], checked["agent"], checked["limit"]) == (CALLS, "human", 5)


def test_a_run_is_reopened_from_anywhere_but_not_on_other_labels(lab):
    assert len(analysis.reopen(lab / "my runs" / "a").corpus.calls) == 5
    with pytest.raises(tl.TurnlabError, match=r"set corpus.*gone"):
        analysis.reopen(lab / "my runs" / "a", corpus=lab / "gone")
    others = shutil.copytree(lab / CALLS, lab / "others")
    first, second = sorted(others.glob("*.opus"))[:2]
    first.unlink()
    with pytest.raises(tl.TurnlabError, match=r"labels.*others.*no longer"):
        analysis.reopen(lab / "my runs" / "a", corpus=second.parent)


@browser.needs_chromium
def test_the_first_screen_has_today_the_change_and_their_table_in_that_order(lab):
    with browser.file_page(lab / "my runs" / "a" / "report.html", width=1100, height=800) as page:
        today, change = page.locator("[data-kind=answer]").all()
        parts = [today, page.locator("audio").first, change, page.locator("[data-kind=comparison] table")]
        below = [page.locator(part).first for part in ("[data-kind=menu] table", ".lead img")]
        boxes = [part.bounding_box() for part in parts + below]
        assert [box["y"] for box in boxes] == sorted(box["y"] for box in boxes)
        assert boxes[3]["y"] + boxes[3]["height"] <= 800

        page.set_viewport_size({"width": 390, "height": 800})
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).map(p => p.outerHTML)"
        assert page.eval_on_selector_all("html, figure, .turnlab-table", too_wide) == []
        assert "unavailable" not in page.inner_text("body")


@browser.needs_chromium
def test_a_chosen_slice_plays_alone_with_a_playhead_on_the_calls_clock(lab):
    run = open_run(lab / "my runs" / "a-errors")
    with browser.file_page(run.folder / "report.html") as page:
        assert page.locator("audio").first.bounding_box()["y"] < 600
        slices = page.locator(".turnlab-slice", has_text="cutoff where")
        assert slices.count() > 1
        first, chosen = slices.first, slices.last
        first.locator("summary").click()
        first.locator(".turnlab-track").first.click(position={"x": 1, "y": 9})
        page.wait_for_function(PLAYING, arg=first.locator("audio").first.element_handle())

        chosen.locator("summary").click()
        column, value = re.search(r"where (\w+) is (.+)", chosen.locator("summary").inner_text()).groups()
        caption = chosen.locator("p").first.inner_text()
        case = run.table("outcomes").set_index("pause_id").loc[re.search(r"\((\S+/p\d+)\)", caption)[1]]
        assert (case[column], case.verdict) == (value, "cutoff")

        chosen.locator(".turnlab-track").click(position={"x": 1, "y": 9})
        audio = chosen.locator("audio")
        page.wait_for_function(PLAYING, arg=audio.element_handle())
        assert first.locator("audio").first.evaluate("audio => audio.paused")

        into_clip = min(case.start, 3.5) + case.fire
        audio.evaluate("(audio, time) => { audio.pause(); audio.currentTime = time }", into_clip)
        chosen.get_by_text(f"{case.start + case.fire:.1f} s", exact=True).wait_for()
        assert (
            abs(red_line(chosen.locator("img")) - chosen.locator(".turnlab-playhead").bounding_box()["x"]) < 3
        )


def red_line(image):
    """Where on the page the timeline draws the agent's answer."""
    return image.evaluate("""image => {
        const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext('2d');
        canvas.drawImage(image, 0, 0);
        const row = canvas.getImageData(0, image.naturalHeight / 2, image.naturalWidth, 1).data;
        const at = row.findIndex((red, n) => n % 4 == 0 && red == 0xd5 && row[n + 1] == 0x5e) / 4;
        const box = image.getBoundingClientRect();
        return box.left + at * box.width / image.naturalWidth;
    }""")


@browser.needs_chromium
def test_an_export_is_copied_and_downloaded_exactly_and_no_other_script_runs(tmp_path):
    code = f"""from IPython.display import HTML, display
from turnlab import report
display(HTML("<p>Method</p><script>document.title = 'ran'</script>"))
report.code("turns.py", {EXPORT!r}, caption="Put it beside your agent.", first=True)"""
    notebook = write_notebook(tmp_path / "own.ipynb", "", code)
    assert main(["run", str(notebook), "--out", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "turns.py").read_text(encoding="utf-8") == EXPORT
    with browser.file_page(tmp_path / "out" / "report.html") as page:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        assert page.title() == "own"
        assert page.inner_text("body").index("turns.py") < page.inner_text("body").index("Method")
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download").click()
        assert saved.value.suggested_filename == "turns.py"
        assert saved.value.path().read_bytes() == EXPORT.encode()
        page.get_by_role("button", name="Copy").click()
        page.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == EXPORT


def test_a_fold_ends_at_the_next_heading_and_never_hides_a_caveat():
    def folded(text):
        return nbformat.v4.new_markdown_cell(text, metadata={"tags": ["folded"]})

    caveat = nbformat.v4.new_output("display_data", {"text/html": "Careful"}, metadata={"turnlab": "warning"})
    cells = [
        nbformat.v4.new_code_cell("agent = 'human'\nseed = 0", metadata={"tags": ["parameters"]}),
        folded("## Method\nHow"),
        nbformat.v4.new_markdown_cell("## Result\nWhat"),
        folded("## Sources"),
        nbformat.v4.new_code_cell("load(agent=None, seed=seed)", outputs=[caveat]),
    ]
    manifest = {"notebook": "own", "parameters": {}, "versions": {}, "finished": ""}
    page = BeautifulSoup(pages.report(nbformat.v4.new_notebook(cells=cells), manifest), "html.parser")
    folds = [(fold.get_text(" ", strip=True), fold.has_attr("open")) for fold in page.select(".fold")]
    assert folds == [("Method How", False), ("Sources Careful", True)]


@pytest.mark.parametrize(
    "path", sorted(find_notebook("start").parent.rglob("*.ipynb")), ids=lambda path: path.stem
)
def test_a_shipped_notebook_takes_both_parties(path):
    declared = Notebook.read(path).parameters
    assert ("corpus" in declared) == ("agent" in declared) == ("caller" in declared)


def test_a_command_survives_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"corpus": "a; rm $x 'b'", "load_options": {"agent": "human"}, "caller": 0, "runs": ["{run}"]}
    words = shlex.split(commands.command(["run", "errors"], given, tmp_path / "-odd run"))
    assert words[5::3][:4] == ["a; rm $x 'b'", '{"agent": "human"}', "0", '["./-odd run"]']
    assert words[-2:] == ["--out", "./-odd run-errors"]
