"""The exported TextGrids and recordings, opened, corrected and saved by Praat itself."""

import re

import parselmouth
import pytest
from parselmouth.praat import call

from turnlab.corpus import review


def intervals(grid):
    for tier in range(1, call(grid, "Get number of tiers") + 1):
        for number in range(1, call(grid, "Get number of intervals", tier) + 1):
            if text := call(grid, "Get label of interval", tier, number):
                times = (
                    call(grid, f"Get {edge} time of interval", tier, number) for edge in ("start", "end")
                )
                yield tier, number, text, *times


@pytest.mark.parametrize("save", ["Save as text file", "Save as short text file"])
def test_praat_reads_every_label_and_its_corrections_come_back(demo, tmp_path, save):
    calls = demo.select(demo.calls["call_id"][:2])
    queue = review.export_labels(calls, tmp_path, format="textgrid", count=18)
    wrong = queue[queue["shown"] == "hold"].iloc[0]
    for name, own in queue.groupby("file"):
        path = str(tmp_path / f"{name}.TextGrid")
        grid, sound = parselmouth.read(path), parselmouth.Sound(str(tmp_path / f"{name}.flac"))
        assert sound.n_channels == 2
        assert sound.duration == pytest.approx(grid.xmax, abs=0.25)
        found = list(intervals(grid))
        sent = {f"{row.shown} #{row.number}": (row.start, row.end) for row in own.itertuples()}
        assert {text: (start, end) for _, _, text, start, end in found} == sent
        for tier, number, text, *_ in found:
            if text == f"hold #{wrong['number']}":  # The remark makes Praat save the file as UTF-16.
                call(grid, "Set interval text", tier, number, f"end #{wrong['number']} 終わり")
        call(grid, save, path)

    new = review.read_corrections(calls, tmp_path)
    assert new.pauses["pause_id"][new.pauses["label"] != calls.pauses["label"]].tolist() == [wrong["id"]]
    assert re.search(r"\b18 of 18 \D* 1 changed\D* 0 moved", new.notes[-1])
    assert "were shown" in new.notes[-1]
