"""Deepgram Flux's messages, and the threshold that their confidences point to."""

import re

import pytest

import turnlab as tl
from tests.production.calls import T0, deploy, events, found, write
from turnlab import production
from turnlab._base.findings import log_readers as findings
from turnlab.production import flux_thresholds


def turn(index, start, *steps, **fields):
    """The messages of one turn, from its times and confidences. The last ends it."""
    kinds = ["StartOfTurn", *["Update"] * (len(steps) - 1), "EndOfTurn"]
    common = {"type": "TurnInfo", "turn_index": index, "audio_window_start": start, **fields}
    return [
        {**common, "event": kind, "audio_window_end": time, "end_of_turn_confidence": confidence}
        for kind, (time, confidence) in zip(kinds, [(start + 0.2, 0.01), *steps], strict=True)
    ]


# The hold at 2 s reaches 0.55. The ends at 5 and 12.5 s reach 0.65 after 0.3 s, and 0.8 after 0.7 s.
MESSAGES = [
    *turn(0, 0, (2.3, 0.55), (3.4, 0.1), (5.3, 0.65), (5.7, 0.8)),
    *turn(1, 10, (12.8, 0.65), (13.2, 0.8)),
]


def test_each_end_of_turn_is_a_commit_and_each_confidence_a_probability(corpus, tmp_path):
    logs = production.read_logs(write(tmp_path / "a.jsonl", {"type": "Connected"}, *MESSAGES))
    assert logs.commits["commit"].tolist() == [5.7, 13.2]
    assert logs.predictions["probability"].tolist() == [m["end_of_turn_confidence"] for m in MESSAGES]
    deployed = production.align(logs, corpus)
    assert deployed.outcomes["verdict"].tolist() == ["waited", "answered", "answered", "ambiguous"]
    assert production.read_logs(tmp_path).findings[0].code == "flux_times_count_audio"
    best = (
        tl.sweep(deployed.pauses, deployed.scores)
        .frontier()
        .nsmallest(1, ["cutoffs", "latency_mean"])
        .iloc[0]
    )
    assert (best["cutoffs"], best["latency_mean"]) == (0, pytest.approx(0.3))
    assert 0.55 <= best["threshold"] < 0.65


def test_thresholds_up_to_the_deployed_one_are_judged(corpus, reported):
    quoted = [{key: str(value) for key, value in message.items()} for message in MESSAGES]
    ran = reported(corpus, *quoted)
    table = ran.table("flux_thresholds")
    assert table["eot_threshold"].tolist() == [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8]
    assert table["cutoffs"].tolist() == [1, 1, 0, 0, 0, 0, 0]
    assert table["latency_mean"].tolist() == pytest.approx([0.3] * 4 + [0.7] * 3)
    assert table["latency_saved"][2:].tolist() == pytest.approx([0.4, 0.4, 0, 0, 0])
    assert ran.facts["results"]["eot_threshold"] == 0.65


def test_a_threshold_that_would_fire_in_mid_speech_is_charged_for_it(corpus, tmp_path):
    deployed = deploy(corpus, tmp_path, *turn(0, 0, (4, 0.6), (4.5, 0.1), (5.4, 0.7)), clock="logged")
    assert flux_thresholds(deployed, corpus)["early_ends"].tolist() == [1, 1, 1, 0, 0]
    assert found(deployed)["holds_without_score"] == {"count": 1, "holds": 1}


def test_a_higher_threshold_gets_no_credit_for_confidences_that_were_never_seen(corpus, tmp_path):
    messages = [*turn(0, 0, (2.4, 0.7)), *turn(1, 3, (5.4, 0.9)), *turn(2, 10, (12.9, 0.9))]
    deployed = deploy(corpus, tmp_path, *messages, clock="logged")
    assert tl.evaluate(deployed.pauses, deployed.scores, tl.Policy(0.8, 0.2, 5))["verdict"][0] == "cutoff"


def test_messages_as_a_client_logs_them(corpus, tmp_path):
    words = [{"word": "a", "start": 0.02, "end": 1}, {"word": "table", "start": 4, "end": 5.02}]
    spoken = turn(0, 0, (5.7, 0.4), words=words, trigger="timeout")
    idle = {
        **spoken[0],
        "event": "Update",
        "turn_index": 1,
        "audio_window_end": 6,
        "end_of_turn_confidence": 1,
    }
    configured = {"type": "ConfigureSuccess", "thresholds": {"eot_threshold": 0.8, "eot_timeout_ms": 700}}
    lines = [{"received": T0, "message": message} for message in (configured, *spoken, idle)]
    deployed = deploy(corpus, tmp_path, *lines, clock="logged")
    assert deployed.predictions["probability"].tolist() == [0.01, 0.4]
    assert deployed.outcomes["cause"][1] == "timeout"
    assert deployed.clocks.loc[0, ["edges_that_fit", "residual"]].tolist() == [2, pytest.approx(0.02)]
    assert deployed.settings["a"].detector == "Deepgram Flux"
    assert dict(deployed.settings["a"].values) == {"eot_threshold": 0.8, "eot_timeout_ms": 700}
    assert re.search(r"eot_threshold 0\.8.*eot_timeout_ms 700", str(deployed.settings["a"]))


def test_several_connections_are_not_laid_on_one_clock(corpus, tmp_path):
    messages = [*turn(0, 0, (5.4, 0.8), request_id="x"), *turn(0, 0, (2.9, 0.8), request_id="y")]
    with pytest.raises(tl.TurnlabError, match=re.escape(str(findings.several_flux_connections("a")))):
        deploy(corpus, tmp_path, *messages, clock="logged")


def test_the_agents_own_commits_outrank_those_of_its_recogniser(corpus, tmp_path):
    deployed = deploy(corpus, tmp_path, *MESSAGES, *events(5.9, 13.4))
    assert deployed.commits["commit"].tolist() == [5.9, 13.4]
    assert found(deployed)["logs_set_aside"] == {"names": ["a (deepgram-flux)"], "logs": 2}


def test_a_threshold_that_changes_is_reported_with_its_turns(tmp_path):
    def configured(**thresholds):
        return {"type": "ConfigureSuccess", "thresholds": thresholds}

    first, second, third = (turn(n, 10 * n, (10 * n + 5, 0.9), transcript=f"Turn {n}") for n in range(3))
    changes = configured(eot_threshold=0.7, eot_timeout_ms=900), configured(eot_threshold=0.9)
    logs = production.read_logs(write(tmp_path / "a.jsonl", *first, changes[0], *second, changes[1], *third))
    assert [(dict(part.values), turns) for part, turns in logs.settings["a"].parts] == [
        ({}, 1),
        ({"eot_threshold": 0.7, "eot_timeout_ms": 900}, 1),
        ({"eot_threshold": 0.9, "eot_timeout_ms": 900}, 1),
    ]
