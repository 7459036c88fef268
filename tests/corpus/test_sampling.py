"""A sample takes whole callers at random, and its size is fixed before any result is known."""

import re

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support import recorders
from turnlab._base.findings import corpus as findings
from turnlab.cli import main
from turnlab.corpus.sampling import Precision
from turnlab.runs import open_run


def write_archive(path, scale=1.0, callers=600):
    """Each caller has two calls of three holds and an end."""
    random = np.random.default_rng(0)
    rows = [
        (f"{caller}-{call}", f"caller {caller}", 0.2 + scale * random.lognormal(-1.3, 1), label)
        for caller in range(callers)
        for call in range(2)
        for label in ("hold", "hold", "hold", "end")
    ]
    pd.DataFrame(rows, columns=["call_id", "group", "duration", "label"]).to_csv(path, index_label="pause_id")
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return write_archive(tmp_path_factory.mktemp("archive") / "pauses.csv")


def callers(corpus):
    return set(corpus.calls["group"])


def test_a_sample_has_whole_callers_and_grows_from_a_smaller_one(archive):
    small, large = tl.load(archive, sample=50), tl.load(archive, sample=200)
    assert (len(callers(small)), len(small.calls)) == (50, 100)
    assert callers(small) < callers(large)
    assert (
        callers(small) == callers(tl.load(archive, sample=50)) != callers(tl.load(archive, sample=50, seed=1))
    )
    assert small.title.endswith("(sample)")
    assert small.notes[0] == str(findings.random_sample(0, 50, of_callers=600, calls=100, of_calls=1200))


def test_the_size_does_not_look_at_how_long_the_holds_are(archive, tmp_path):
    slow = write_archive(tmp_path / "slow.csv", scale=3)
    one, other = (tl.load(path, sample={"precision": 0.02}) for path in (archive, slow))
    assert callers(one) == callers(other)
    # 1.96² × 0.05 × 0.95 / 0.02² = 456.2 holds, × (1 + 5 × 0.05) for six holds a caller, / 6.
    assert len(callers(one)) == 96


def test_the_size_gives_the_precision_that_was_asked_for():
    random, wanted = np.random.default_rng(0), Precision(0.01)
    count = wanted.callers(random.poisson(6, 5000))
    holds = random.poisson(6, (1000, count))
    # A beta distribution with a + b = 19 has the assumed correlation of 0.05.
    cutoffs = random.binomial(holds, random.beta(0.95, 18.05, holds.shape))
    within = np.abs(cutoffs.sum(axis=1) / holds.sum(axis=1) - 0.05) <= 0.01
    assert 0.93 <= within.mean() <= 0.97


def test_a_sample_of_everybody_is_no_sample(archive):
    corpus = tl.load(archive, sample=1000)
    assert corpus.sample is None and not corpus.partial
    assert corpus.notes[0] == str(findings.sample_takes_everybody(callers=600, wanted=1000))


def test_only_the_sampled_recordings_are_read(demo, tmp_path):
    for call in demo.calls.head(4).to_dict("records"):
        recorders.write(tmp_path / f"{call['call_id']}.wav", recorders.sound_of(call))
    demo.calls.head(4)[["call_id"]].assign(phone=["1", "2", "1", "2"]).to_csv(
        tmp_path / "calls.csv", index=False
    )
    sample = tl.load(tmp_path, sample=1)
    assert len(sample.calls) == 2 and len(callers(sample)) == 1
    whole = tl.load(tmp_path).select(sample.calls["call_id"])
    pd.testing.assert_frame_equal(sample.pauses, whole.pauses.reset_index(drop=True))


def test_the_mark_is_saved_and_reaches_the_report_and_the_gate(archive, tmp_path, capsys):
    tl.load(archive, sample=80).save(tmp_path / "saved")
    assert (
        main(["run", "frontier", "-p", "corpus", str(tmp_path / "saved"), "--out", str(tmp_path / "a")]) == 0
    )
    assert open_run(tmp_path / "a").manifest["corpus"]["sample"]["of_callers"] == 600
    assert "random sample of callers" in (tmp_path / "a" / "report.html").read_text(encoding="utf-8")
    (tmp_path / "rules.yaml").write_text("limits: [{metric: cutoff_rate, max: 0.5}]")
    assert main(["gate", str(tmp_path / "a"), "--rules", str(tmp_path / "rules.yaml")]) == 1
    assert re.search(r"FAIL  coverage: .*sample.* 80 of 600", capsys.readouterr().out)


def test_a_part_of_a_sample_is_not_called_a_random_sample(archive):
    sample = tl.load(archive, sample=50)
    part = sample.select(sample.calls["call_id"][:10])
    assert part.sample is None and part.partial


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": 0.1}, r"sample.*callers.*not 0\.1"),
        ({"sample": {"precision": 1}}, r"precision.*share.*not 1\b"),
        ({"sample": {"precison": 0.01}}, "'precison'.*'precision'"),
        ({"sample": {"precision": 0.1}}, r"precision.* 0\.1 .*rate"),
        ({"sample": 5, "limit": 5}, "limit.*sample"),
    ],
)
def test_a_bad_sample_is_refused(archive, options, message):
    with pytest.raises(tl.TurnlabError, match=message):
        tl.load(archive, **options)
