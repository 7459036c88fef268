"""The table of hosted platforms, against the vendors' own types. sdk_types/extract.py stored those."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import turnlab as tl
from turnlab import tuning
from turnlab.tuning.platforms import KNOBS

SDKS = json.loads((Path(__file__).parent / "sdk_types" / "fields.json").read_text())


@pytest.mark.parametrize(
    "knob", [knob for knob in KNOBS if knob.platform != "Ultravox"], ids=lambda knob: knob.platform
)
def test_names_and_ranges_are_those_of_the_sdk(knob):
    fields = SDKS["fields"][knob.platform].split()
    mentioned = re.findall(r"\b(?:eot|min|turn|end_of)_\w+", knob.caveat)
    assert {knob.parameter, *mentioned} - {""} <= set(fields)
    if knob.platform in SDKS["limits"]:
        assert list(knob.limits) == SDKS["limits"][knob.platform]


@pytest.mark.parametrize(
    ("platform", "timeout", "value"),
    [
        ("Twilio ConversationRelay", 0.5, "out of range"),
        ("Twilio ConversationRelay", 0.6, "600"),
        ("Speechmatics", 0.9, "0.9"),
        ("Speechmatics", 1.0, "1, with max_delay raised above that"),
        ("Soniox", 0.8, "800"),
        ("Soniox", 3.5, "out of range"),
    ],
)
def test_a_value_keeps_to_its_platforms_limits(platform, timeout, value):
    assert tuning.platform_options(timeout).set_index("platform").value[platform] == value


def test_each_value_is_in_its_platforms_unit_or_says_why_there_is_none():
    values = tuning.platform_options(0.4, today=0.9).set_index("platform").value
    assert values[["AssemblyAI", "Speechmatics", "Ultravox", "Retell"]].tolist() == [
        "400",
        "0.4",
        "0.384s",
        "+0.10",
    ]
    assert values[["Deepgram Flux", "ElevenLabs"]].tolist() == ["out of range", "none"]
    assert tuning.platform_options(0.4).set_index("platform").value["Retell"] == "needs today's timeout"
    with pytest.raises(tl.TurnlabError, match=r"timeout.*seconds.*800"):
        tuning.platform_options(800)


def test_only_a_menus_plain_timeouts_are_translated():
    policies = {
        "today": tl.Policy(None, 0.5, 0.5),
        "faster": tl.Policy(0.5, 0.3, 2),
        "safer": tl.Policy(None, 1, 1),
    }
    table = tuning.menu_on_platforms(pd.DataFrame({"policy": policies}))
    retell = table[table.platform == "Retell"]
    assert dict(zip(retell.option, retell.value, strict=True)) == {"today": "+0.00", "safer": "-0.10"}
