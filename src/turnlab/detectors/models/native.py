"""Models that run in environments of their own, and the rules that turn their outputs into signals."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab.detectors.protocol import END_OF_TURN, INTERRUPTION, Facts

BACKCHANNEL = "backchannel"
_ESPNET_FRAME, _ESPNET_MEMORY, _ESPNET_GATE = 0.04, 12, 0.25
_TAG = re.compile(r"<\s*(complete|incomplete|backchannel|wait)\s*>", re.IGNORECASE)

#: Gives the caller's and the agent's samples at 16 kHz, on the clock of the outputs.
Audio = Callable[[], tuple[np.ndarray, np.ndarray]]
Signals = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rule:
    """What a model writes beside ``time``, and how the caller's signals follow from it."""

    facts: Facts
    columns: Sequence[str]
    #: From the outputs, the caller's channel in the model's input, and the audio.
    derive: Callable[[pd.DataFrame, int, Audio], Signals]
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)


def _complementary(holds_floor: pd.Series) -> Signals:
    return {END_OF_TURN: 1 - holds_floor.to_numpy(), INTERRUPTION: holds_floor.to_numpy()}


def _vap(outputs: pd.DataFrame, channel: int, _: Audio) -> Signals:
    return _complementary(outputs[f"p_now_{channel}"])


def _mimi(outputs: pd.DataFrame, channel: int, _: Audio) -> Signals:
    return _complementary(outputs[f"class_{4 - channel}"])


def _kyutai(outputs: pd.DataFrame, _channel: int, _: Audio) -> Signals:
    return {END_OF_TURN: outputs["head_2"].to_numpy(), INTERRUPTION: 1 - outputs["head_2"].to_numpy()}


def _x2(outputs: pd.DataFrame, _channel: int, _: Audio) -> Signals:
    return {END_OF_TURN: outputs["turn_end"].to_numpy(), BACKCHANNEL: outputs["backchannel"].to_numpy()}


def _easy_turn(outputs: pd.DataFrame, _channel: int, _: Audio) -> Signals:
    """A text counts only if it has a single tag, at its end. Anything else is an abstention."""
    found = [_TAG.search(str(text).strip()) for text in outputs["text"]]
    tags = [match[1].lower() if match and match.end() == len(match.string) else None for match in found]
    return {
        signal: np.array([-np.inf if tag is None else float(tag == meant) for tag in tags])
        for signal, meant in ((END_OF_TURN, "complete"), (BACKCHANNEL, "backchannel"))
    }


def _espnet(outputs: pd.DataFrame, _channel: int, audio: Audio) -> Signals:
    """The model hears a mix, so its classes go to whoever had the larger share of the energy.

    The published rule gates on the median energy of the whole recording. That looks ahead, so here it
    is the median so far.
    """
    size = round(_ESPNET_FRAME * 16_000)
    ends = np.rint(outputs["time"].to_numpy() * 16_000).astype(int)
    energy = pd.DataFrame(
        {
            who: [
                np.sqrt(np.square(samples[max(end - size, 0) : end], dtype=float).sum() / size)
                for end in ends
            ]
            for who, samples in zip(("caller", "agent"), audio(), strict=True)
        }
    )
    total = energy.sum(axis=1) + 1e-8
    share = energy.div(total, axis=0).mul(total > _ESPNET_GATE * total.expanding().median(), axis=0)
    recent = share.rolling(_ESPNET_MEMORY, min_periods=1).mean().shift(fill_value=0.0)
    onset = (share["caller"] - recent["caller"]).clip(0, 1) * recent["agent"]
    return {
        END_OF_TURN: outputs["turn_change"].to_numpy() * recent["caller"].to_numpy(),
        INTERRUPTION: outputs["interruption"].to_numpy() * onset.to_numpy(),
    }


_DERIVED = {END_OF_TURN: "derived", INTERRUPTION: "derived"}
_CLASSES = {END_OF_TURN: "native", BACKCHANNEL: "native"}
_VAP_TITLES = {"p_now_0": ["p_now(0=left)"], "p_now_1": ["p_now(1=right)"]}


def _two_channels(name: str, languages: str = "English", licence: str = "CC-BY-4.0", **facts: Any) -> Facts:
    return Facts(name=name, channels="both", signals=_DERIVED, languages=languages, licence=licence, **facts)


RULES = {
    rule.facts.name: rule
    for rule in (
        Rule(
            _two_channels("maai", languages="English, Chinese, Japanese", licence="CC-BY-NC-SA-4.0"),
            ["p_now_0", "p_now_1"],
            _vap,
            _VAP_TITLES,
        ),
        Rule(_two_channels("vapgpt", context=20.0), ["p_now_0", "p_now_1"], _vap, _VAP_TITLES),
        Rule(_two_channels("espnet", context=30.0), ["turn_change", "interruption"], _espnet),
        # Two outputs share each 80 ms frame of the codec, so the first is taken to need the second's audio.
        Rule(_two_channels("mimi", sample_rate=24_000, look_ahead=0.04), ["class_3", "class_4"], _mimi),
        Rule(
            Facts(
                name="kyutai",
                signals={END_OF_TURN: "native", INTERRUPTION: "derived"},
                languages="English, French",
                licence="CC-BY-4.0",
                sample_rate=24_000,
            ),
            ["head_2"],
            _kyutai,
        ),
        Rule(
            Facts(
                name="easy-turn",
                signals=_CLASSES,
                execution="offline",
                languages="Chinese",
                licence="Apache-2.0",
                context=30.0,
                lead_in=0.5,
            ),
            ["text"],
            _easy_turn,
        ),
        Rule(
            Facts(
                name="x2-turn",
                signals=_CLASSES,
                execution="offline",
                look_ahead=0.0025,
                languages="Chinese, English",
                licence="Apache-2.0",
            ),
            ["turn_end", "backchannel"],
            _x2,
        ),
    )
}


def rule_of(model: object) -> Rule:
    checks.require_choice(model, "model", RULES)
    return RULES[str(model)]


def derive(rule: Rule, outputs: pd.DataFrame, where: str, channel: int, audio: Audio) -> pd.DataFrame:
    """A model's outputs as a trace of ``time``, ``signal`` and ``value``."""
    checks.require_columns(outputs, where, ["time", *rule.columns])
    numeric = [column for column in ("time", *rule.columns) if column != "text"]
    outputs = outputs.assign(**{column: checks.numbers(outputs, column, where, "time") for column in numeric})
    for column in numeric[1:]:
        odd, fix = ~outputs[column].between(-1e-4, 1 + 1e-4), "Apply the model's softmax first."
        checks.refuse_rows(outputs, odd, where, f"{column} is not a probability", ["time", column], fix)
    outputs = outputs.sort_values("time", kind="stable")
    twice, fix = outputs["time"].duplicated(keep=False), "Keep one row a frame, and one call to a file."
    checks.refuse_rows(outputs, twice, where, "duplicate time", ["time"], fix)
    return long_form(outputs["time"], rule.derive(outputs, channel, audio))


def long_form(time: Sequence[float] | np.ndarray, signals: Mapping[str, np.ndarray]) -> pd.DataFrame:
    parts = [pd.DataFrame({"time": np.asarray(time), "signal": s, "value": v}) for s, v in signals.items()]
    return pd.concat(parts, ignore_index=True)
