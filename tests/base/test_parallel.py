"""The ordered map, on local cores and on a real Dask scheduler with two workers on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
import types

import pandas as pd
import pytest

import turnlab as tl
from tests.support.small_notebooks import write_batch
from turnlab._base import parallel, progress
from turnlab._base.parallel import ordered_map
from turnlab.detectors import trace
from turnlab.runs.batch import run_batch


@pytest.fixture(autouse=True)
def _local(monkeypatch):
    monkeypatch.delenv(parallel.SCHEDULER_VARIABLE, raising=False)


def test_threads_work_side_by_side_and_results_keep_their_order():
    second_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_done.wait(60)
        else:
            second_done.set()
        return number * number

    assert ordered_map(work, iter(range(5)), jobs=2) == [0, 1, 4, 9, 16]
    assert ordered_map(work, []) == []


def test_the_first_items_error_stops_the_rest_and_no_work_is_left_running():
    begun, ended = [], []

    def work(number):
        begun.append(number)
        time.sleep(0.05 if number == 0 else 0.01)
        ended.append(number)
        if number < 2:
            raise ValueError(number)

    with pytest.raises(ValueError, match="0"):
        ordered_map(work, range(1000), jobs=2)
    assert sorted(begun) == sorted(ended) and len(begun) < 500
    with pytest.raises(tl.TurnlabError, match=r"^jobs .* 0\b"):
        ordered_map(abs, [1], jobs=0)


def test_a_map_inside_a_map_starts_no_more_threads():
    def inner(_):
        return set(ordered_map(lambda _: threading.get_ident(), range(4), jobs=2)) == {threading.get_ident()}

    assert ordered_map(inner, range(2), jobs=2) == [True, True]


def test_long_work_shows_a_bar_and_a_moment_shows_none(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 3600)
    ordered_map(abs, range(100))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_DELAY", 0)
    ordered_map(abs, range(36), title="model", jobs=1)
    shown = capsys.readouterr().err
    assert shown.startswith("\rmodel: ") and "/36 " in shown and "\n" not in shown


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, f"tcp://127.0.0.1:{held.getsockname()[1]}")
        with pytest.raises(tl.TurnlabError, match=r"scheduler .*tcp://127\.0\.0\.1.*TURNLAB_SCHEDULER"):
            ordered_map(abs, [1])
        with pytest.raises(tl.TurnlabError, match=r"cluster.*lock.*load\(\)"):
            ordered_map(threading.Lock().acquire, [1])
        assert ordered_map(abs, [-1], local=True) == [1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Nothing restarts a worker, and the workers have a cache of their own."""
    import distributed

    folder = tmp_path_factory.mktemp("cluster")
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", **quiet) as local:
        address = local.scheduler_address
        environment = os.environ | {
            "TURNLAB_CACHE": str(folder / "cache"),
            parallel.SCHEDULER_VARIABLE: address,
        }
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen([*command, "--local-directory", folder], env=environment) for _ in "ab"]
        try:
            with distributed.Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield types.SimpleNamespace(address=address, workers=workers, cache=folder / "cache")
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_scores_and_traces_from_the_cluster_equal_the_local_ones(cluster, demo, monkeypatch):
    calls = demo.select(demo.calls["call_id"][:3])

    def level(heard):
        return heard.caller.std() + len(heard.words)

    def results():
        return tl.score(calls, level), tl.score(calls, "phrase"), trace(calls, "silero")

    local = results()
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster.address)
    for here, there in zip(local, results(), strict=True):
        pd.testing.assert_frame_equal(here, there, check_exact=True)
    assert len(list(cluster.cache.rglob("answers/*.json"))) == 3
    with pytest.raises(tl.TurnlabError, match=r"returned 'high'.*number"):
        tl.score(calls, lambda heard: "high")


def test_a_batch_runs_on_the_workers_and_its_runs_do_not_wait_for_them(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster.address)
    summary = run_batch(write_batch(tmp_path, "matrix: {size: [2, 3]}"), tmp_path / "out")
    assert summary["square"].tolist() == [4, 9]
    assert set(summary["cache"]) == {str(cluster.cache)} and not summary["scheduler"].any()


def test_a_worker_killed_in_mid_run_loses_nothing(cluster, demo, tmp_path, monkeypatch):
    calls, doomed, waiting = demo.select(demo.calls["call_id"][:12]), cluster.workers[0], tmp_path / "waiting"
    pid, asked = doomed.pid, []

    def words(heard):
        asked.append(heard.time)
        if os.getpid() == pid and len(asked) > 8:  # By now it has finished a call, and is inside another.
            waiting.touch()
            time.sleep(120)
        while os.getpid() != pid and remote and not waiting.exists():
            time.sleep(0.01)
        return len(heard.words) + heard.time

    def kill_when_waiting():
        deadline = time.monotonic() + 120
        while not waiting.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        doomed.kill()
        waiting.touch()

    detector, remote = {"detector": words, "facts": {"channels": "none"}}, False
    expected = tl.score(calls, detector)
    asked, remote = [], True
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster.address)
    (killer := threading.Thread(target=kill_when_waiting)).start()
    pd.testing.assert_frame_equal(tl.score(calls, detector), expected)
    killer.join()
    assert doomed.wait(10) != 0 and not asked
