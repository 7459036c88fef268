"""One setting and its neighbours, simulated at each level of speculation."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.conversation import audibility
from turnlab.conversation.latencies import Latencies
from turnlab.conversation.machine import SPECULATION
from turnlab.conversation.simulation import simulate
from turnlab.runtimes import OpenAI, Pipecat, Replayer
from turnlab.runtimes.settings.base import Setting

MOST_SETTINGS = 50
_DELAYS = (0.3, 0.5, 0.7, 0.9, 1.2, 1.5, 2.0)


class Sweep(NamedTuple):
    """The result of ``sweep``."""

    #: Of the setting itself, at the chosen level of speculation.
    log: pd.DataFrame
    outcomes: pd.DataFrame
    summary: pd.DataFrame
    #: What each level gains and wastes under the setting.
    speculation: pd.DataFrame
    #: The summary for each ``setting`` and ``speculation``. ``chosen`` marks the one above.
    curves: pd.DataFrame


def sweep(
    replayer: Replayer,
    setting: Setting,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    latencies: Sequence[Latencies] | None = None,
    speculation: str = "thinking",
    confidence: float = 0.95,
    seed: int = 0,
) -> Sweep:
    """Simulate a setting and its neighbours at each level of speculation.

    Args:
        replayer: The calls.
        setting: The runtime's setting.
        vary: Options and their values for the neighbours. By default it varies the main wait.
        latencies: A sample to draw from for each reply, as from ``stage_latencies``.
        speculation: The level whose log and outcomes are kept.
        confidence: The level of the intervals.
        seed: The seed of the draws and of the bootstrap.

    Returns:
        The setting's own log, outcomes and summary, what speculation gains, and every neighbour's summary.

    Raises:
        TurnlabError: If ``vary`` names an unknown option, or makes more than 50 settings.
    """
    checks.require_choice(speculation, "speculation", SPECULATION)
    vary = vary or _main_wait(setting)
    if not isinstance(vary, Mapping):
        raise TurnlabError(
            f"vary gives options with their values, as in {{min_delay: [0.3, 0.6]}}, not {vary!r}."
        )
    settings = list(dict.fromkeys([setting, *setting.grid(**vary)]))
    if len(settings) > MOST_SETTINGS:
        raise TurnlabError(f"vary makes {len(settings):,} settings, past the limit of {MOST_SETTINGS}.")

    curves, own = [], {}
    for other in settings:
        replay = replayer.replay(other)
        name = ", ".join(f"{option}={dataclasses.asdict(other)[option]}" for option in vary)
        for level in SPECULATION:
            log = simulate(replay, latencies=latencies, speculation=level, seed=seed)
            outcomes = audibility.heard(replay, log)
            summary = audibility.summarize_heard(outcomes, confidence=confidence, seed=seed)
            keys = {
                "setting": name,
                "speculation": level,
                "chosen": other is setting and level == speculation,
            }
            curves.append(pd.DataFrame({**keys, **summary}))
            if other is setting:
                own[level] = log, outcomes, summary
    levels = {level: found[:2] for level, found in own.items()}
    gains = audibility.compare_speculation(levels, confidence=confidence, seed=seed)
    return Sweep(*own[speculation], gains, pd.concat(curves, ignore_index=True))


def _main_wait(setting: Setting) -> dict[str, Sequence[Any]]:
    if isinstance(setting, OpenAI):
        if setting.type == "semantic_vad":
            return {"eagerness": ("high", "medium", "low")}
        return {"silence_duration_ms": [round(1000 * delay) for delay in _DELAYS]}
    if isinstance(setting, Pipecat) and setting.strategy == "smart_turn":
        return {"stop_secs": (0.2, *_DELAYS[:5])}
    return {setting.knobs["delay"]: _DELAYS}
