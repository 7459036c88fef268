"""An export goes back only to a setting that its user ran."""

import pytest

from tests.runtimes.export.test_reading import written
from turnlab.runtimes import LiveKit, Pipecat, export
from turnlab.runtimes.export.reading import read_export
from turnlab.runtimes.sweeps.today import today_of


@pytest.mark.parametrize(
    ("runtime", "given", "previous"),
    [
        ("livekit", 0.8, LiveKit(min_delay=0.8)),
        ("livekit", {"turn_handling": {"turn_detection": "stt"}}, LiveKit(turn_detection="stt")),
        ("pipecat", {"stop_secs": 0.3}, Pipecat(stop_secs=0.3)),
        ("livekit", None, None),
        ("pipecat", None, None),
        # Such a session runs LiveKit's own model, which is not the plain timeout that is replayed.
        ("livekit", {"min_delay": 0.8}, None),
        ("livekit", {"min_words": 2}, None),
    ],
)
def test_only_a_stated_setting_is_the_previous_one(demo, runtime, given, previous):
    assert today_of(runtime, given, demo).previous == previous


def test_an_earlier_proposal_is_not_the_previous_setting(demo, tmp_path):
    assert today_of("livekit", written(export(LiveKit(min_delay=1.7)), tmp_path), demo).previous is None


def test_a_second_choice_keeps_the_rollback_of_the_first(tmp_path):
    first = written(export(LiveKit(min_delay=1.7), previous=LiveKit(min_delay=0.8)), tmp_path, "first.py")
    both = written(export(first, barge_in=LiveKit(min_words=2)), tmp_path)
    assert LiveKit(**read_export(both).previous) == LiveKit(min_delay=0.8)
    first.write_text(first.read_text().replace("format 3", "format 2"))  # Its PREVIOUS may be a guess.
    assert "PREVIOUS =" not in export(first, barge_in=LiveKit(min_words=2)).text


def test_without_a_previous_setting_rollback_is_to_remove_the_file():
    made = export(LiveKit(min_delay=1.7))
    assert "PREVIOUS =" not in made.text and "To roll back, remove this file" in " ".join(made.instructions)


def test_a_plain_timeout_is_not_called_livekits_default(demo):
    (note,) = today_of("livekit", None, demo, recorded=False).notes
    assert "a plain timeout of 0.5 s" in note and "default is its own audio model" in note
