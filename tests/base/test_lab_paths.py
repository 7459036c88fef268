import pytest

import turnlab as tl


def test_calls_in_the_labs_folder_are_found_from_a_notebook(demo, tmp_path, monkeypatch):
    demo.select(["demo-001"]).save(tmp_path / "calls")
    (tmp_path / "notebooks" / "benchmarks").mkdir(parents=True)
    for folder in ("notebooks", "notebooks/benchmarks"):
        monkeypatch.chdir(tmp_path / folder)
        assert len(tl.load("./calls").calls) == 1
    with pytest.raises(tl.TurnlabError) as refusal:
        tl.load("cals")
    assert f"{tmp_path / folder / 'cals'} and {tmp_path / 'cals'}" in str(refusal.value)
