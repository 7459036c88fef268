"""One run: the frontier, barge_in and errors notebooks, their files, and the commands that they print."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import turnlab as tl
from tests.support.paths import ROOT
from turnlab import cli, plots, tuning
from turnlab.parameters import values
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.report import kernel, output
from turnlab.runs.batch_file import read_batch
from turnlab.runtimes import LiveKit, Pipecat, export, setting_of
from turnlab.runtimes.export.reading import read_export

SMALL = {"limit": 14, "vad": None, "detectors": "silence", "private": True}


@dataclasses.dataclass
class Ran:
    folder: Path
    facts: dict
    shown: list

    def table(self, name):
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def file(self, option):
        (path,) = (self.folder / "export" / option).glob("*_turn_*")
        return path

    def commands(self):
        """The parameters of each printed command, by its notebook, as the command line reads them."""
        found = {}
        for words in (
            shlex.split(text.splitlines()[1])
            for kind, text in self.shown
            if kind == "next" and "turnlab run" in text
        ):
            typed = {
                words[n + 1]: values.from_text(words[n + 2]) for n, word in enumerate(words) if word == "-p"
            }
            found[words[2]] = Notebook.read(find_notebook(words[2])).check(typed)
        return found


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs a notebook's cells in this process, without its figures, and if asked with its examples."""
    monkeypatch.setattr(output, "png", lambda drawn: pyplot.close() or b"")

    def run(name, uncommented=False, **given):
        folder, shown = tmp_path / f"run-{len(list(tmp_path.iterdir()))}", []
        folder.mkdir()
        monkeypatch.setenv("TURNLAB_RUN_FOLDER", str(folder))
        monkeypatch.setenv("TURNLAB_RUN_OUT", str(folder))
        monkeypatch.setattr(output, "show", lambda _, plain, kind="text", **__: shown.append((kind, plain)))
        names = {}
        monkeypatch.setattr(kernel, "variables", lambda: names)
        cells = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_bytes())["cells"]
        with pyplot.rc_context():
            for cell in (cell for cell in cells if cell["cell_type"] == "code"):
                source = "".join(cell["source"])
                exec(re.sub(r"# (\S+ = )", r"\1", source) if uncommented else source, names)
                if cell["metadata"].get("tags") == ["parameters"]:
                    names |= given
        return Ran(folder, json.loads((folder / "facts.json").read_bytes()), shown)

    return run


@pytest.mark.parametrize(("runtime", "by"), [("livekit", None), ("pipecat", None), ("livekit", "voice")])
def test_each_rows_file_measured_again_gives_that_rows_cutoffs(notebook, demo, monkeypatch, runtime, by):
    few = demo.select(demo.calls["call_id"][:40])
    long_holds = few.pauses["task"] == "reference_number"
    few = dataclasses.replace(few, pauses=few.pauses.assign(voice=np.where(long_holds, "digits", "talk")))
    monkeypatch.setattr(tl, "load", lambda *_, **__: few)
    ran = notebook(
        "frontier",
        **SMALL | {"runtime": runtime, "today": 0.8, "detectors": "phrase", "by": by, "model_lag": 0.01},
    )
    menu = ran.table("menu").set_index("option")
    assert list(menu.index) == ["today", "simplest", "balanced", "faster", "safer", "budget"]
    assert "phrase" in set(menu.detector)
    assert bool(read_export(ran.file("balanced")).by_value) == bool(by)
    for option, row in menu.drop_duplicates("policy").iterrows():
        again = tuning.sweep(few, today=ran.file(option), fixed=True, vad=None, model_lag=0.01).menu()
        assert (again.cutoffs.item(), again.latency_mean.item()) == (row.cutoffs, row.latency_mean)
    assert (ran.table("outcomes").query("label == 'hold'").verdict == "cutoff").sum() == menu.cutoffs[
        menu.recommended
    ].item()
    candidates = ran.table("candidates")
    assert menu.policy["balanced"] == candidates.policy[candidates.query("allowed").expected_cost.idxmin()]


def test_a_fixed_setting_is_measured_and_exported_as_given(notebook):
    ran = notebook("frontier", **SMALL, runtime="livekit", today={"min_delay": 0.3}, fixed=True)
    assert setting_of("livekit", ran.file("today")) == LiveKit(turn_detection="unlogged", min_delay=0.3)
    results = ran.facts["results"]
    assert (results["origin"], results["detector"]) == ("given", "silence")
    assert results["setting"] == results["given_setting"] and "after 0.3 s" in results["setting"]
    assert ran.table("outcomes")["latency"].median() == pytest.approx(0.3, abs=0.04)


def test_the_printed_commands_lead_to_one_file_with_both_choices(notebook):
    ideal = notebook("frontier", **SMALL | {"limit": 30}, today=0.5, cutoff_cost=6, max_wait=2)
    assert not (ideal.folder / "export").exists()
    assert "ideal_voice_detector" in [each["code"] for each in ideal.facts["findings"]]

    carried = ideal.commands()["frontier"]
    assert {"today": 0.5, "cutoff_cost": 6, "max_wait": 2, "limit": 30}.items() <= carried.items()
    first = notebook("frontier", **carried)
    assert first.facts["results"]["origin"] == "recommended"

    second = notebook("barge_in", **first.commands()["barge_in"])
    turns, both = (setting_of("livekit", run.file("balanced")) for run in (first, second))
    assert both != turns
    assert dataclasses.replace(turns, min_duration=both.min_duration, min_words=both.min_words) == both
    evidence = read_export(second.file("balanced")).evidence
    assert "cutoff_rate" in evidence["measured"] and "stop_time_mean" in evidence["barge_in"]["measured"]
    assert second.commands() == {}


def test_with_nothing_on_one_axis_the_setting_stays(notebook, demo, monkeypatch):
    few = demo.select(demo.calls["call_id"][:3])
    pauses = few.pauses.assign(label=few.pauses["label"].replace("hold", "ambiguous"))
    few = dataclasses.replace(few, pauses=pauses, overlaps=few.overlaps.assign(label="noise"))
    monkeypatch.setattr(tl, "load", lambda *_, **__: few)
    for name in ("frontier", "barge_in"):
        ran = notebook(name, **SMALL, runtime="livekit", today={"min_words": 1})
        assert set(ran.table("menu").evidence) == {"too few calls"} and "barge_in" not in ran.commands()
        assert setting_of("livekit", ran.file("today")) == LiveKit(turn_detection="unlogged", min_words=1)
        unknown = notebook(name, **SMALL, runtime="livekit").table("menu")
        assert "today" not in set(unknown.option) and not unknown.recommended.any()


def test_a_refused_export_is_shown_with_its_reason(notebook):
    scores = str(ROOT / "tests" / "notebooks" / "smart-turn.csv")
    ran = notebook(
        "frontier", **SMALL | {"detectors": scores}, runtime="pipecat", today={"threshold": 0.3}, fixed=True
    )
    assert "export_refused" in [each["code"] for each in ran.facts["findings"]]
    assert not list(ran.folder.rglob("*.py"))


def test_a_detector_that_never_beats_a_timeout_is_still_drawn(demo, tmp_path):
    few = demo.select(demo.calls["call_id"][:6])
    few.pauses[["pause_id"]].assign(time=0.2, score=0.5).to_csv(tmp_path / "flat.csv", index=False)
    sweep = tuning.sweep(few, "livekit", 0.8, str(tmp_path / "flat.csv"), vad=None, model_lag=0.01)
    ax = plots.frontier(sweep.frontiers(), menu=sweep.menu())
    ax.figure.draw_without_rendering()
    markers = {line.get_label().partition(":")[0]: line.get_marker() for line in ax.lines}
    assert "flat (same line as silence)" in markers
    assert [marker for label, marker in markers.items() if label.startswith("today")] == ["o"]
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())
    pyplot.close(ax.figure)


def test_todays_threshold_is_for_the_same_detector_in_both_engines(demo):
    few, policy = demo.select(demo.calls["call_id"][:6]), {"threshold": 0.5, "delay": 0.3, "timeout": 2}
    detectors = ["phrase", str(ROOT / "tests" / "notebooks" / "smart-turn.csv")]
    for runtime in (None, "livekit", "pipecat"):
        for today, meant in ((policy, "smart-turn"), (policy | {"detector": "phrase"}, "phrase")):
            sweep = tuning.sweep(few, runtime, today, detectors, fixed=True, vad=None)
            assert sweep.menu().detector["today"] == meant


def test_an_exported_file_is_replayed_with_its_own_runtime_and_detector(demo, tmp_path):
    few = demo.select(demo.calls["call_id"][:2])
    path = export(Pipecat(threshold=0.5), detector="phrase").save(tmp_path)
    row = tuning.sweep(few, today=path, fixed=True, vad=None).menu().loc["today"]
    assert (row.detector, row.policy.nominal_policy) == ("phrase", Pipecat(threshold=0.5).nominal_policy)
    with pytest.raises(tl.TurnlabError, match=r"today.*pipecat.*runtime.*livekit"):
        tuning.sweep(few, "livekit", path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"today": {"min_delay": 0.8}}, "today.*runtime: .*livekit"),
        ({"runtime": "livkit"}, "'livkit'.*'livekit'"),
        ({"runtime": "livekit", "fixed": True}, "fixed.*today"),
        ({"runtime": "livekit", "today": 800}, "milliseconds"),
        (
            {"runtime": "livekit", "today": {"threshold": 0.5, "detector": "mine.py:f"}},
            r"mine\.py:f.*detectors",
        ),
    ],
)
def test_a_bad_question_is_named(demo, given, message):
    with pytest.raises(tl.TurnlabError, match=message):
        tuning.sweep(demo.select(demo.calls["call_id"][:1]), **given, detectors="phrase", vad=None)


def test_files_stored_for_the_runtime_notebook_open(tmp_path):
    stored = {"options": {"min_delay": 0.8}, "detector": "phrase", "policy_by": "task"}
    meant = {"today": {"min_delay": 0.8}, "detectors": "phrase", "by": "task"}
    assert Notebook.read(find_notebook("frontier")).check(stored) == meant

    nested = {"load_options": {"caller": 1, "min_hold": 0.3}}
    assert Notebook.read(find_notebook("frontier")).check(nested) == {
        "caller": 1,
        "load_options": {"min_hold": 0.3},
    }

    batch = {"notebook": "runtime", "parameters": {"detector": "phrase"}, "matrix": {"options": [0.8]}}
    (tmp_path / "batch.yaml").write_text(json.dumps(batch))
    (job,), _ = read_batch(tmp_path / "batch.yaml", tmp_path / "out")
    assert job.notebook.name == "frontier"
    assert job.parameters == {"runtime": "livekit", "detectors": "phrase", "today": 0.8}


def test_todays_setting_outlasts_a_review(notebook, demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ran = notebook("corpus", limit=2, review_count=3, runtime="pipecat", today=0.8, cutoff_cost=6)
    kept = {"runtime": "pipecat", "today": 0.8, "cutoff_cost": 6}
    assert ran.commands()["frontier"] == {"limit": 2, **kept}

    answers = json.loads(re.search("const file = (.*);", (ran.folder / "review.html").read_text())[1])
    answers["steps"] = [{"pause": answers["pauses"][0], "label": "ambiguous"}]
    (tmp_path / "answers.json").write_text(json.dumps(answers))
    (line,) = (text.splitlines()[1] for _, text in ran.shown if "turnlab review import" in text)
    assert cli.main(shlex.split(line)[1:]) == 0
    after = capsys.readouterr().out.splitlines()[-2]
    assert "-p corpus demo-reviewed -p runtime pipecat -p today 0.8 -p cutoff_cost 6" in after


@pytest.mark.filterwarnings("error")
def test_the_frontier_can_be_zoomed_past_a_rows_marker(demo):
    sweep = tuning.sweep(demo, today=0.5, detectors="silence")
    ax = plots.frontier(sweep.frontiers(), menu=sweep.menu())
    ax.figure.canvas.draw()
    whole = ax.get_position().bounds
    ax.set(xlim=(1.0, 1.2), ylim=(0, 0.02))
    ax.figure.canvas.draw()
    assert ax.get_position().bounds == pytest.approx(whole, abs=0.1)
    pyplot.close(ax.figure)
