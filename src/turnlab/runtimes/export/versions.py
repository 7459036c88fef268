"""The releases on which an export works. ``python -m perf.runtime_versions`` measures them."""

from collections.abc import Sequence
from typing import Any

from turnlab.live.checks import release_numbers
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.pipecat import Pipecat

#: The releases that decide as the replay does.
PIPECAT_UP_TO_1_17 = ["1.8.1", "1.12.0", "1.14.0", "1.15.0", "1.17.0"]
PIPECAT_FROM_1_19 = ["1.19.0"]
LIVEKIT = ["1.6.10", "1.7.1", "1.8.0", "1.8.10", "1.9.0"]
LIVEKIT_STT_MODE = {"1.8": ["1.8.0", "1.8.10"], "1.9": ["1.9.0"]}


def requirements(settings: Sequence[Setting]) -> dict[str, Any]:
    """The export's ``RUNTIME``, for a file with these settings. The first is the one in use."""
    package = settings[0].version.split()[0]
    needs = [need for setting in settings for need in _needs(setting)]
    oldest, because = max(needs, key=lambda need: release_numbers(need[0]))
    tested, known = _tested(settings[0])
    found = {"package": package, "tested": tested, "oldest": oldest, "because": because}
    return found | {"known": known} if known else found


def _tested(setting: Setting) -> tuple[list[str], str]:
    """The releases on which it was tested, and what is known to differ on others."""
    if isinstance(setting, LiveKit):
        if setting.turn_detection == "stt":
            known = (
                "In STT mode, turns often end at other times before 1.8, and from 1.9 on a late transcript "
                "is a turn of its own. Measure with release: '1.8' or '1.9'."
            )
            return LIVEKIT_STT_MODE[setting.release], known
        return LIVEKIT, ""
    assert isinstance(setting, Pipecat)
    if setting.runs_policy or not setting.has_model:
        return PIPECAT_UP_TO_1_17 + PIPECAT_FROM_1_19, ""
    known = "From 1.19 on, Pipecat's Smart Turn strategy forgets a transcript when speech resumes."
    if setting.release == "1.19":
        return PIPECAT_FROM_1_19, f"{known} For earlier releases, measure with release: '1.15'."
    return PIPECAT_UP_TO_1_17, f"{known} For that rule, measure with release: '1.19'."


def _needs(setting: Setting) -> list[tuple[str, str]]:
    """Each release below which it cannot work, with what is wrong with an older one."""
    if isinstance(setting, LiveKit):
        needs = [("1.5.0", "it has no turn_handling")]
        if setting.vad == "builtin" and not setting.has_own_model:
            needs.append(("1.6.1", "it has no built-in VAD (measure with vad='plugin')"))
        if setting.turn_detection == "audio":
            needs.append(("1.6.1", "it takes no turn detector that hears audio"))
        return needs
    assert isinstance(setting, Pipecat)
    needs = [("1.0.0", "it handles turns in other ways")]
    if not setting.wait_for_transcript:
        needs.append(("1.4.0", "it ignores wait_for_transcript"))
    if setting.runs_policy:
        needs.append(("1.6.0", "it does not tell a strategy that a turn is over"))
    return needs
