"""Models in other environments: behind the sidecar on loopback, and their outputs in files."""

import contextlib
import runpy
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.detectors.test_scoring import Frames, make_call
from turnlab.detectors import audit, read_outputs, resolve, score_all, trace
from turnlab.detectors.models import native
from turnlab.detectors.sidecar import client as sidecar
from turnlab.detectors.sidecar import sidecar_server


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(sidecar, "_LONGEST_WAIT", 0.001)
    return make_call(tmp_path)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(server=None, **names):
            server = stack.enter_context(server or sidecar_server.make_server({"facts": {}, **names}))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start


def scripted(replies, card=b'{"protocol": 1, "kind": "queried", "facts": {"version": "1"}}'):
    """A server that gives these statuses and bodies in turn, and notes each request's token."""
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, reply=(200, card)):
            self.send_response_only(reply[0])
            self.end_headers()
            self.wfile.write(reply[1])

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            tokens.append(self.headers["Authorization"])
            self.do_GET(replies[min(len(tokens), len(replies)) - 1])

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler), tokens


def test_the_reference_server_runs_with_no_packages_and_passes_on_what_was_heard(call, tmp_path):
    (tmp_path / "model.py").write_text(
        'facts = {"name": "bare", "channels": "both", "licence": "MIT"}\n'
        "def query(request):\n"
        '    sound = sum(request["caller"]) - sum(request["agent"])\n'
        '    return sound + len(request["words"]) + request["time"]\n'
    )
    command = [sys.executable, "-S", sidecar_server.__file__, tmp_path / "model.py", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            remote = score_all(call, [server.stdout.readline().split()[-1]])["bare"]
        finally:
            server.kill()

    def local(heard):
        return heard.caller.sum(dtype=float) - heard.agent.sum(dtype=float) + len(heard.words) + heard.time

    pd.testing.assert_frame_equal(remote, tl.score(call, {"detector": local, "facts": {"channels": "both"}}))
    assert remote.attrs["facts"]["licence"] == "MIT"


def test_a_streaming_sidecar_equals_the_same_detector_here(call, serve):
    def frames(request):
        audio = np.asarray(request["caller"])
        levels = np.abs(audio[: len(audio) // 800 * 800].reshape(-1, 800)).mean(axis=1)
        return {"time": np.arange(1, len(levels) + 1) / 10, "end_of_turn": levels}

    url = serve(facts={"sample_rate": 8000}, trace=frames)
    pd.testing.assert_frame_equal(tl.score(call, url), tl.score(call, Frames()))
    assert set(audit(call, url)["verdict"]) == {"causal"}


def test_a_busy_server_is_tried_again_with_the_token(call, serve, monkeypatch):
    monkeypatch.setenv("MODEL_TOKEN", "for-this-test")
    server, tokens = scripted([(503, b""), (429, b""), (200, b'{"score": 0.75}'), (200, b'{"score": null}')])
    scores = tl.score(call, {"detector": serve(server), "token_variable": "MODEL_TOKEN"})
    assert scores["score"].tolist() == [0.75, -np.inf] and tokens == ["Bearer for-this-test"] * 4


@pytest.mark.parametrize(
    ("reply", "tries", "message"),
    [
        ((500, b"out of memory"), 3, "try 3 .*status 500 .out of memory"),
        ((401, b""), 1, "status 401"),
        ((200, b"<html>"), 1, "JSON object.*<html>"),
        ((200, b'{"error": "busy"}'), 1, "without 'score'"),
        ((200, b'{"score": NaN}'), 1, r"returned nan\b"),
    ],
)
def test_a_failed_request_is_never_a_score(call, serve, tmp_path, reply, tries, message):
    server, tokens = scripted([reply])
    with pytest.raises(tl.TurnlabError, match=message):
        tl.score(call, serve(server))
    assert len(tokens) == tries and not list((tmp_path / "cache").rglob("*.json"))


def test_a_slow_or_absent_server_is_an_error(call, serve):
    released = threading.Event()
    detector = resolve({"detector": serve(query=lambda request: released.wait(30)), "retries": 1})
    detector.connection.timeout = 0.1
    with pytest.raises(tl.TurnlabError, match="try 2 with ReadTimeout"):
        tl.score(call, detector)
    released.set()
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(tl.TurnlabError, match="try 3 with ConnectError"):
            resolve(f"http://127.0.0.1:{held.getsockname()[1]}")


@pytest.mark.parametrize(
    "opening", [b"HTTP/1.0 200 OK\r\n\r\n", b"HTTP/1.0 200 OK\r\nX:"], ids=["body", "head"]
)
def test_a_reply_that_drips_is_given_up_at_the_timeout(call, serve, opening):
    given_up = threading.Event()

    class Dripping(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(opening)
            for _ in range(200):
                if given_up.wait(0.05):
                    return
                self.wfile.write(b" ")

    url = serve(ThreadingHTTPServer(("127.0.0.1", 0), Dripping))
    with pytest.raises(tl.TurnlabError, match="try 1 with ReadTimeout"):
        resolve({"detector": url, "timeout": 0.5, "retries": 0})
    given_up.set()


def test_sidecars_that_state_the_same_facts_do_not_share_scores(call, serve, tmp_path):
    facts = {"name": "same", "version": "1"}
    urls = [serve(facts=facts, query=lambda request, value=value: value) for value in (0.25, 0.75)]
    assert [tl.score(call, url)["score"][0] for url in urls] == [0.25, 0.75]

    first, second = (sidecar_server.make_server(model) for model in models(tmp_path, facts))
    assert tl.score(call, url := serve(first))["score"][0] == 1
    first.RequestHandlerClass = second.RequestHandlerClass  # Another model, at the same address.
    second.server_close()
    sidecar._client.cache_clear()
    assert tl.score(call, url)["score"][0] == 2


def models(folder, facts):
    for value in (1, 2):
        (folder / "model.py").write_text(f"facts = {facts}\nquery = lambda request: {value}")
        yield runpy.run_path(str(folder / "model.py"))


def test_bad_settings_and_requests_are_refused_and_the_server_lives_on(call, serve):
    url = serve(query=lambda request: 1 / (request["time"] < 3))
    for source, message in [
        ({"detector": url, "retries": 99}, "from 0 to 10"),
        ({"detector": url, "token_variable": "UNSET_IN_THIS_TEST"}, "no usable token"),
        (f"{url}?key=x", "no password and no query"),
        (serve(scripted([], b'{"protocol": 2}')[0]), "speaks protocol 2"),
        (url, "ZeroDivisionError"),
    ]:
        with pytest.raises(tl.TurnlabError, match=message):
            tl.score(call, source)
    assert httpx.post(f"{url}/query", content=b"{").status_code == 400
    assert httpx.get(f"{url}/facts").json()["kind"] == "queried"


def test_a_sidecar_may_give_a_models_own_outputs(call, serve):
    url = serve(model="maai", trace=lambda request: {"time": [0.1], "p_now_0": [0.75], "p_now_1": [0.25]})
    assert trace(call, url)[["signal", "value"]].to_numpy().tolist() == [
        ["end_of_turn", 0.25],
        ["interruption", 0.75],
    ]
    assert resolve(url).facts.licence == "CC-BY-NC-SA-4.0"
    url = serve(model="easy-turn", query=lambda r: {"text": "好<COMPLETE>" if r["time"] > 3 else "好"})
    assert tl.score(call, url)["score"].tolist() == [-np.inf, 1.0]


def test_a_real_vap_trace(shared):
    path = shared / "data/formats/score-traces/output_offline.txt"
    raw = pd.read_csv(path).to_numpy()
    for channel in (0, 1):
        found = read_outputs(path, "maai", channel=channel).pivot(
            index="time", columns="signal", values="value"
        )
        assert found.index.to_numpy() == pytest.approx(raw[:, 0])
        assert found["end_of_turn"].to_numpy() == pytest.approx(1 - raw[:, 1 + channel])
        assert found["interruption"].to_numpy() == pytest.approx(raw[:, 1 + channel])


@pytest.mark.parametrize(
    ("model", "channel", "content", "time", "expected"),
    [
        (
            "vapgpt",
            1,
            "time_ms;P now 0;P now 1\n1000;0,75;0,25",
            1,
            {"end_of_turn": 0.75, "interruption": 0.25},
        ),
        ("mimi", 0, "time,class_3,class_4\n1,0.5,0.25", 1.04, {"end_of_turn": 0.75, "interruption": 0.25}),
        ("mimi", 1, "time,class_3,class_4\n1,0.5,0.25", 1.04, {"end_of_turn": 0.5, "interruption": 0.5}),
        ("kyutai", 0, "time,head_2\n1,0.75", 1, {"end_of_turn": 0.75, "interruption": 0.25}),
        (
            "x2-turn",
            0,
            "time,turn_end,backchannel\n1,0.5,0.25",
            1.0025,
            {"end_of_turn": 0.5, "backchannel": 0.25},
        ),
        ("easy-turn", 0, "time,text\n1,嗯<BACKCHANNEL>", 1, {"end_of_turn": 0, "backchannel": 1}),
        (
            "easy-turn",
            0,
            "time,text\n1,<wait><complete>",
            1,
            {"end_of_turn": -np.inf, "backchannel": -np.inf},
        ),
    ],
)
def test_the_rule_of_each_model(tmp_path, model, channel, content, time, expected):
    (tmp_path / "c.csv").write_text(content, encoding="utf-8")
    found = read_outputs(tmp_path / "c.csv", model, channel=channel)
    assert dict(zip(found["signal"], found["value"], strict=True)) == expected and set(found["time"]) == {
        time
    }


def test_espnet_classes_go_to_the_speaker_with_the_energy_and_never_look_ahead():
    # 20 frames of the agent, then 20 of the caller.
    caller, agent = np.repeat([[0.0, 0.5], [0.5, 0.0]], 20 * 640, axis=1)
    outputs = pd.DataFrame({"time": np.arange(1, 41) * 0.04, "turn_change": 0.6, "interruption": 0.8})

    def signals(frames, louder=1):
        audio = (caller * np.where(np.arange(len(caller)) < 22 * 640, 1, louder), agent)
        found = native.derive(native.RULES["espnet"], outputs[:frames], "test", 0, lambda: audio)
        return found.pivot(index="time", columns="signal", values="value").to_numpy()

    assert signals(40)[[10, 20, 26, 35]] == pytest.approx(np.array([[0, 0], [0, 0.8], [0.3, 0.2], [0.6, 0]]))
    assert signals(40, louder=100)[:22] == pytest.approx(signals(22))


def outputs_in(folder, time):
    folder.mkdir(exist_ok=True)
    pd.DataFrame({"time": time, "head_2": np.minimum(time, 10) / 10}).to_csv(folder / "c.csv", index=False)
    return {"outputs": str(folder), "model": "kyutai"}


def test_recorded_outputs_count_only_until_someone_speaks(call, tmp_path):
    scores = score_all(call, [outputs_in(tmp_path / "out", np.arange(0, 8, 0.4))])["kyutai"]
    assert scores["pause_id"].tolist() == ["hold"] * 3 + ["end"] * 2
    assert scores[["time", "score"]].to_numpy()[2:] == pytest.approx(
        np.array([[0.8, 0.28], [0, 0.4], [0.4, 0.44]])
    )
    assert "until the real reply" in scores.attrs["facts"]["note"]
    sparse = score_all(call, [outputs_in(tmp_path / "out", np.array([3.9, 4.6]))])["kyutai"]
    assert sparse.to_numpy().tolist() == [["end", 0.0, -np.inf]]


@pytest.mark.parametrize(
    ("time", "message"),
    [([0.1, 0.2], r"stop.* 0\.2 s"), ([80, 160], r"outside.*time=80"), ([4, 4], "duplicate time")],
)
def test_recorded_outputs_that_do_not_fit_the_call_are_refused(call, tmp_path, time, message):
    with pytest.raises(tl.TurnlabError, match=message):
        score_all(call, [outputs_in(tmp_path / "out", np.array(time))])


def test_missing_files_and_logits_are_refused(call, tmp_path):
    (tmp_path / "other.csv").write_text("time,head_2\n1,3.5")
    with pytest.raises(tl.TurnlabError, match=r"no outputs.*call_id='c'"):
        score_all(call, [{"outputs": tmp_path, "model": "kyutai"}])
    with pytest.raises(tl.TurnlabError, match=r"probability.*head_2=3\.5"):
        read_outputs(tmp_path / "other.csv", "kyutai")
