"""An archive in shards gives what the same calls give in one corpus."""

import shutil

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support import recorders
from turnlab import analysis
from turnlab._base.findings import corpus as findings
from turnlab.runs import inputs


def menu_of(corpus):
    results = {
        "silence": tl.sweep(corpus.pauses),
        "phrase": tl.sweep(corpus.pauses, tl.score(corpus, "phrase")),
    }
    return analysis.menu(results, today=tl.Policy(None, 0.8, 0.8), max_cutoff=0.1)


def write_pauses(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=["call_id", "group", "duration", "label"]).to_csv(path, index_label="pause_id")


@pytest.fixture(scope="module")
def archive(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    ids = np.random.default_rng(0).permutation(demo.calls["call_id"][:45])
    for number, own in enumerate(np.array_split(ids, 3)):
        demo.select(own).save(folder / f"part-{number}")
    return folder


def test_the_menu_does_not_depend_on_how_the_calls_were_cut(demo, archive):
    whole = demo.select(demo.calls["call_id"][:45])
    joined = tl.load(archive)
    assert joined.synthetic and not joined.partial
    assert joined.notes[0] == str(findings.shards_joined(3, recurring=0))
    pd.testing.assert_frame_equal(menu_of(joined), menu_of(whole))


def test_a_folder_a_pattern_and_a_list_name_the_same_shards(archive, monkeypatch):
    monkeypatch.chdir(archive.parent)
    expected = tl.load(archive).pauses
    names = [f"{archive.name}/part-*", f"{archive}/*/corpus.json", [*sorted(archive.iterdir(), reverse=True)]]
    for source in names:
        pd.testing.assert_frame_equal(tl.load(source).pauses, expected)


def test_a_limit_counts_across_shards(archive):
    first = tl.load(archive, limit=20)
    assert len(first.calls) == 20 and first.partial


def test_a_caller_in_two_shards_is_one_caller_and_clashing_ids_are_kept_apart(tmp_path):
    write_pauses(tmp_path / "may.csv", [("1", "Ann", 0.4, "hold"), ("1", "Ann", 2, "end")])
    write_pauses(tmp_path / "june.csv", [("1", "ann", 0.9, "hold"), ("2", "Bo", 2, "end")])
    joined = tl.load(tmp_path / "*.csv")
    assert joined.calls["call_id"].tolist() == ["june.csv/1", "june.csv/2", "may.csv/1"]
    assert joined.calls["group"].nunique() == 2 and joined.pauses["pause_id"].is_unique
    assert joined.notes[0] == str(findings.shards_joined(2, recurring=1))


def test_a_table_of_pauses_without_ids_is_asked_for_those(tmp_path):
    (tmp_path / "may.csv").write_text("call_id,duration,label\n1,0.4,hold\n1,2,end\n")
    with pytest.raises(tl.TurnlabError, match=r"column pause_id\."):
        tl.load(tmp_path / "may.csv")


def test_a_recording_in_two_shards_counts_once(demo, tmp_path):
    first, second = demo.calls.head(2).to_dict("records")
    recorders.write(tmp_path / "a" / "one.wav", recorders.sound_of(first))
    recorders.write(tmp_path / "b" / "two.wav", recorders.sound_of(second))
    recorders.write(tmp_path / "b" / "one again.flac", recorders.sound_of(first))
    joined = tl.load([tmp_path / "a", tmp_path / "b"])
    assert joined.calls["call_id"].tolist() == ["one", "two"]
    assert joined.health["call_id"].tolist() == ["one again"]


def test_shards_that_cannot_be_joined_are_refused(demo, archive, tmp_path):
    write_pauses(tmp_path / "table.csv", [("1", "a", 0.4, "hold"), ("1", "a", 2, "end")])
    for source, message in [
        ([archive / "part-0", tmp_path / "table.csv"], "shards.*table.*one kind"),
        ([], "corpora.*empty"),
        (tmp_path / "none-*", r"no corpus.*none-\*"),
    ]:
        with pytest.raises(tl.TurnlabError, match=message):
            tl.load(source)
    tl.load(tmp_path / "table.csv", min_hold=0.3).save(tmp_path / "other")
    with pytest.raises(tl.TurnlabError, match=r"min_hold.*0\.3"):
        tl.load([tmp_path / "table.csv", tmp_path / "other"])


@pytest.mark.parametrize("source", ["shards", "shards/part-*", "shards/*/corpus.json"])
def test_a_run_notices_a_change_in_any_shard(archive, tmp_path, source):
    shutil.copytree(archive, tmp_path / "shards")
    before = inputs.fingerprint({"corpus": source}, tmp_path, ())
    pauses = tmp_path / "shards" / "part-2" / "pauses.parquet"
    pd.read_parquet(pauses).assign(label="end").to_parquet(pauses)
    assert inputs.fingerprint({"corpus": source}, tmp_path, ())["files"] != before["files"]
