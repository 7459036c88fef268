"""Settings in words. A report never prints ``LiveKit(...)``, which looks like code for LiveKit."""

import dataclasses
from collections.abc import Iterable

from turnlab._base.wording import counted
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.vapi import Vapi

#: Options that say which rule runs. A policy in words already shows that.
_RULES = ("turn_detection", "strategy", "type")


def end_of_turn(setting: Setting, policy_in_words: str = "", today: Setting | None = None) -> str:
    """When a setting answers. ``policy_in_words`` takes the place of its three numbers.

    Options of the VAD that are as in ``today`` go without saying.

    >>> from turnlab.runtimes import LiveKit
    >>> end_of_turn(LiveKit(min_delay=0.8, activation_threshold=0.3, min_words=2))
    'answer after 0.8 s of silence, with activation_threshold 0.3'
    >>> end_of_turn(LiveKit(mode="dynamic"))
    'answer after a wait that varies, with mode dynamic'
    """
    if isinstance(setting, Vapi):
        return f"{setting.in_words()} (an approximation)"
    policy = setting.nominal_policy
    others = [name for name in changed_options(setting) if name not in setting.barge_in_options]
    if today is not None:
        kept = [name for name in setting.vad_options if getattr(setting, name) == getattr(today, name)]
        others = [name for name in others if name not in kept]
    if policy is None:
        return _with("answer after a wait that varies", setting, others)
    said = policy_in_words or str(policy)
    if isinstance(setting, Pipecat) and setting.has_model and not setting.runs_policy:
        said += ", by Pipecat's own rule"
    if isinstance(setting, OpenAI):
        if setting.type == "server_vad":
            said = f"answer after {setting.silence_duration_ms / 1000:g} s of silence"
        return _with(f"{said} (an approximation)", setting, [n for n in others if n in setting.vad_options])
    return _with(said, setting, [name for name in others if name not in (*_RULES, *setting.switchable)])


def barge_in(setting: Setting) -> str:
    """When a setting halts the agent.

    >>> from turnlab.runtimes import LiveKit, Pipecat
    >>> barge_in(LiveKit(min_duration=0.8, min_words=2))
    'stop after 0.8 s of sound and 2 words'
    >>> barge_in(Pipecat(confidence=0.9))
    'stop after 0.2 s of sound, with confidence 0.9'
    """
    if isinstance(setting, Vapi):
        after = (
            counted(setting.num_words, "word")
            if setting.num_words
            else f"{setting.voice_seconds:g} s of sound"
        )
        return f"stop after {after} (an approximation)"
    duration = "start_secs" if isinstance(setting, Pipecat) else "min_duration"
    words = getattr(setting, "min_words", 0)
    if isinstance(setting, OpenAI):
        said = "stop at any speech (an approximation)"
    elif isinstance(setting, Pipecat) and words:
        said = f"stop after {counted(words, 'word')}"
    else:
        said = f"stop after {getattr(setting, duration):g} s of sound"
        if words:
            said += f" and {counted(words, 'word')}"
    relevant = {*setting.barge_in_options, *setting.vad_options} - {"min_words"}
    if not (isinstance(setting, Pipecat) and words):
        relevant.discard(duration)
    return _with(said, setting, [name for name in changed_options(setting) if name in relevant])


def changed_options(setting: Setting) -> list[str]:
    """The names of the options that are not at the runtime's default."""
    plain, same_kind = type(setting)(), setting.defaults()
    names = [field.name for field in dataclasses.fields(setting)]
    kinds = [name for name in ("vad", "release", *_RULES) if name in names]
    return [
        name
        for name in names
        if getattr(setting, name) != getattr(plain if name in kinds else same_kind, name)
    ]


def _with(said: str, setting: Setting, names: Iterable[str]) -> str:
    values = {name: getattr(setting, name) for name in names}
    parts = [
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    ]
    return f"{said}, with {' and '.join(parts)}" if parts else said
