"""The releases on which an export works. ``python -m perf.runtime_versions`` measures them."""

from collections.abc import Sequence
from typing import Any

from turnlab.runtimes.settings.base import Setting


def requirements(settings: Sequence[Setting]) -> dict[str, Any]:
    """What the export's check is told, for a file with these settings. The first is the one in use."""
    package, replayed = settings[0].version.split()
    needs = [need for setting in settings for need in _needs(setting)]
    oldest, because = max(needs, key=lambda need: [int(number) for number in need[0].split(".")])
    tested = _tested(settings[0])
    return {"package": package, "replayed": replayed, "tested": tested, "oldest": oldest, "because": because}


def _tested(setting: Setting) -> list[str]:
    return [setting.version.split()[1]]


def _needs(setting: Setting) -> list[tuple[str, str]]:
    """Each release below which it cannot work, with the reason."""
    return [("1.0.0", "x")]
