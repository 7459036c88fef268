"""``turnlab serve``: any detector on loopback gives the scores that it gives here."""

import base64
import contextlib
import re
import socket
import subprocess
import sys
import threading

import httpx
import numpy as np
import pandas as pd
import pytest
import soundfile

import turnlab as tl
from tests.detectors.test_scoring import RATE, Frames, Spy, make_call
from turnlab import cli, fitting
from turnlab.detectors import Facts, resolve, trace
from turnlab.detectors.identity import identity
from turnlab.detectors.sidecar import serving, sidecar_server


@pytest.fixture
def call(tmp_path):
    return make_call(tmp_path)


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with contextlib.ExitStack() as stack:

        def start(source=None, server=None):
            server = stack.enter_context(server or serving.make_server(source))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start


def everything(heard):
    """A score that any change in what is heard would move."""
    audio = np.arange(len(heard.caller)) @ (heard.caller - 2.0 * heard.agent)
    clock = heard.start + heard.time * heard.turn_start - heard.pause_start
    return audio + clock + len(str(heard.messages())) + heard.words["start"].sum() + len(heard.language)


def assert_served_alike(corpus, source, url, tolerance=0.0):
    """Another repetition, so that the served scores cannot come from the cache."""
    served = tl.score(corpus, url, repetition="served")
    pd.testing.assert_frame_equal(served, tl.score(corpus, source), check_exact=False, rtol=0, atol=tolerance)
    assert served["score"].nunique() > 1


@pytest.mark.parametrize(
    "source",
    [
        "phrase",
        Spy(everything, channels="both", context=2.5),
        Spy(everything, channels="both", sample_rate=None, lead_in=0.3, look_ahead=0.05),
        Frames(look_ahead=0.03),
    ],
)
def test_served_scores_are_identical(call, serve, source):
    assert_served_alike(call, source, serve(source))


def test_smart_turn_is_identical(demo, serve):
    assert_served_alike(demo.select(demo.calls["call_id"][:1]), "smart-turn", serve("smart-turn"))


def test_a_fitted_folder_is_identical_at_its_own_score_points(demo, serve, tmp_path):
    ids = demo.calls["call_id"]
    fit = fitting.fit(demo.select(ids[:24]), features=["timing", "words"], inputs=["phrase"], folds=2)
    fit.save(folder := tmp_path / "model")
    url = serve(folder)
    # Here a call is one batch, whose sums are rounded in another order.
    assert_served_alike(demo.select(ids[23:25]), folder, url, tolerance=1e-12)
    assert identity(url) == identity(folder) and identity(url)["version"].startswith("source ")


def live_request(call, time, pause_start, **changes):
    """As an agent sends it: the call so far at the line's rate, and words as a recogniser wrote them."""
    sound, _ = soundfile.read(call.calls["caller_audio"][0], frames=round(time * RATE), dtype="float32")
    words = call.words[call.words["end"] <= time - 0.2 + 1e-9].drop(columns="call_id")
    return {
        "protocol": 1,
        "sample_rate": RATE,
        **{"start": 0, "time": time, "turn_start": 1.0, "pause_start": pause_start},
        "caller": base64.b64encode(sound[:, 0].tobytes()).decode(),
        "agent": base64.b64encode(sound[:, 1].tobytes()).decode(),
        "language": "en",
        "words": words.to_dict("records")[::-1],
        **changes,
    }


def test_a_live_request_is_cut_resampled_and_spelt_as_in_scoring(call, serve):
    spy = Spy(everything, channels="both", context=2.5, lead_in=0.5)
    url = serve(spy)
    live = [
        httpx.post(f"{url}/query", json=live_request(call, *at)).json() for at in [(2.2, 2.0), (4.2, 4.0)]
    ]
    assert [reply["score"] for reply in live] == tl.score(call, spy)["score"].tolist()


def test_a_streaming_detector_answers_a_query_with_its_latest_frame_of_the_pause(call, serve):
    detector = Frames(context=0.95)  # Its frames end 0.05, 0.15, ... s into a pause.
    url, scores = serve(detector), tl.score(call, detector)["score"]
    replies = [httpx.post(f"{url}/query", json=live_request(call, time, 2.0)) for time in (2.04, 2.05, 2.34)]
    assert [reply.json()["score"] for reply in replies] == [None, scores[0], scores[2]]


def test_a_trace_comes_in_rows_or_as_version_1_gave_it(call, serve):
    class Uneven:
        facts = Facts(name="uneven", signals={"end_of_turn": "native", "speech": "native"})

        def trace(self, heard):
            return pd.DataFrame({"time": [0.2, 0.1], "signal": ["speech", "end_of_turn"], "value": [1, 0.5]})

    url, request = serve(Uneven()), live_request(call, 0.2, 0.0)
    pd.testing.assert_frame_equal(trace(call, url), trace(call, Uneven()))
    assert httpx.post(f"{url}/trace", json=request).status_code == 400
    frames = httpx.post(f"{serve(Frames())}/trace", json=request).json()["frames"]
    assert list(frames) == ["time", "end_of_turn"] and frames["time"] == [0.1, 0.2]


def test_another_detector_than_the_measured_one_is_refused(call, serve):
    spy = Spy(version="2")
    url, served = serve(spy), {"name": "spy", "version": "2"}
    assert httpx.get(f"{url}/facts").json()["detector"] == served
    refused = httpx.post(
        f"{url}/query", json=live_request(call, 2.2, 2.0, detector=served | {"version": "1"})
    )
    assert (refused.status_code, refused.json()["detector"], spy.heard) == (409, served, [])
    reply = httpx.post(f"{url}/query", json=live_request(call, 2.2, 2.0, detector=served))
    assert reply.json() == {"score": 0.5, "detector": served}


def test_a_sidecar_that_is_replaced_in_mid_run_gives_no_score(call, serve):
    detector = resolve(serve(Spy(version="1")))
    reference = sidecar_server.make_server({"facts": {"name": "spy", "version": "2"}, "query": lambda _: 1})
    detector.connection.url = serve(server=reference)
    with pytest.raises(tl.TurnlabError, match="status 409"):
        tl.score(call, detector, repetition="replaced")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": 2200}, "17,600 samples"),
        ({"time": "2.2"}, r"^time .*seconds.*'2\.2'"),
        ({"start": 3}, r"^start.* 3\b.*time.* 2\.2"),
        ({"sample_rate": 8}, r"^sample_rate .* 8\b"),
        ({"caller": "?"}, "protocol.*base64"),
        ({"words": "hello"}, "^words .*list.*'hello'"),
        ({"words": [{"speaker": "user", "start": 0, "end": 1, "text": "a"}]}, "speaker.*'speaker': 'user'"),
        ({"words": [{"speaker": "caller", "start": None, "end": 1, "text": "a"}]}, "are seconds"),
    ],
)
def test_a_bad_request_is_explained(call, serve, change, message):
    reply = httpx.post(f"{serve(Spy())}/query", json=live_request(call, 2.2, 2.0) | change)
    assert reply.status_code == 400 and re.search(message, reply.json()["error"])


def test_a_detector_without_a_version_is_known_by_its_source_and_options(tmp_path):
    path = tmp_path / "own.py"
    path.write_text("def level(heard, gain=1):\n    return gain\n")
    source = f"{path}:level"
    first = identity(source)
    assert identity({"detector": source}) == first and first["name"] == "level"
    others = [{"detector": source, "gain": 2}, {"detector": source, "facts": {"context": 2}}]
    versions = [first["version"], *(identity(other)["version"] for other in others)]
    path.write_text("def level(heard, gain=1):\n    return -gain\n")
    assert len({*versions, identity(source)["version"]}) == 4
    assert identity(eval("lambda heard: 1"))["version"] is None


def test_the_command_serves_on_loopback_and_stops_cleanly(call, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    source = {"detector": "phrase", "name": "rules"}
    command = [sys.executable, "-m", "turnlab", "serve", "{detector: phrase, name: rules}", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert line.startswith(f"Serving rules ({identity(source)['version']}) at http://127.0.0.1:")
            assert_served_alike(call, source, line.split()[-1])
        finally:
            server.terminate()
        assert (server.wait(), server.stderr.read()) == (0, "")


def test_the_command_explains_a_taken_port_and_a_mistaken_detector(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["phrase", "--port", str(taken.getsockname()[1])], "Choose another --host or --port"),
            (["phrase", "--port", "70000"], "port must be 0-65535"),
            (["frase"], "Did you mean 'phrase'"),
            (["{detector: phrase"], "is not a mapping"),
        ]:
            assert cli.main(["serve", *arguments]) == 2 and message in capsys.readouterr().err
