"""The setting that the options are measured against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.tables import MIN_HOLD
from turnlab.endpointing.policy import LONGEST_WAIT, ByState, Curve, Policy, plain_timeout
from turnlab.stats.hidden_holds import RecordedBot

DEFAULT_TIMEOUT = 0.5
_FORMS = "Give seconds of silence, such as 0.8, or {threshold: 0.5, delay: 0.3, timeout: 3}."


@dataclass(frozen=True)
class Baseline:
    """A setting to compare with. It is today's unless ``origin`` is "default".

    ``origin`` is "given", "logs", "recorded" or "default", and ``notes`` tell the reader more. A ``fixed``
    setting is measured alone. ``check`` says how its measurement compares with the agent's logs, and
    ``doubt`` why the measurements cannot be trusted, if they cannot. ``warning`` must be read before any row
    is shipped, and ``caveats``, which are pairs of a detector and a sentence, before one with that detector.
    ``reply_time`` is the seconds from the recorded bot's decision to its first sound, if its logs show that.
    """

    policy: Any
    detector: str | None = None
    origin: str = "given"
    notes: tuple[str, ...] = ()
    fixed: bool = False
    check: str = ""
    doubt: str = ""
    warning: str = ""
    caveats: tuple[tuple[str, str], ...] = ()
    reply_time: float | None = None

    @property
    def was_recorded(self) -> bool:
        """Whether the bot in the calls is taken to have run it. A fixed setting may be a proposal."""
        return self.origin in ("given", "logs") and not self.fixed

    @property
    def name(self) -> str:
        """Its row in the menu."""
        return "default" if self.origin == "default" else "today"


def baseline(pauses: pd.DataFrame, today: Policy | float | Mapping[str, Any] | None = None) -> Baseline:
    """Today's setting: the one given, else the recorded bot's if the calls show it, else a named default.

    Args:
        pauses: The corpus's pauses.
        today: A ``Policy``, seconds of silence, or a mapping of ``threshold``, ``delay``, ``timeout``
            (or of a ``curve``'s points) and optionally the ``detector`` whose scores they are for.

    Returns:
        What ``menu`` takes as ``today``.

    Raises:
        TurnlabError: If ``today`` has none of those forms.

    >>> print(baseline(pd.DataFrame(), 0.8).policy)
    answer after 0.8 s of silence
    """
    if today is not None:
        return given(today)
    shortest = pauses.attrs.get("min_hold", MIN_HOLD)
    bot = RecordedBot.of(pauses)
    if bot is not None and bot.steady and bot.usual_start >= shortest:
        wait = max(round(bot.usual_start, 2), shortest)
        note = (
            f"Today's setting is read from the calls: the recorded bot began to speak after a median of "
            f"{wait:.2f} s. That includes its time to think and start speaking, which the other rows leave "
            "out, so its own timeout is shorter. For an exact comparison, give it as today."
        )
        return Baseline(plain_timeout(wait), origin="recorded", notes=(note,))
    wait = max(DEFAULT_TIMEOUT, shortest)
    note = (
        f"No setting was given and the calls do not show one, so the comparison is with a common default, a "
        f"plain timeout of {wait:g} s. To compare with your own, give it as today."
    )
    return Baseline(plain_timeout(wait), origin="default", notes=(note,))


def given(today: Any) -> Baseline:
    """A baseline from any of the forms that ``baseline`` describes."""
    if isinstance(today, Baseline):
        return today
    if isinstance(today, ByState | Curve):
        return Baseline(today)
    if isinstance(today, Mapping) and "curve" in today:
        for name in today:
            checks.require_choice(name, "part of today", ("curve", "detector"))
        return Baseline(Curve(today["curve"]), today.get("detector"))
    if checks.is_number(today):
        today = {"timeout": today}
    if isinstance(today, Mapping):
        for name in today:
            checks.require_choice(name, "part of today", ("threshold", "delay", "timeout", "detector"))
        if "timeout" not in today or (today.get("threshold") is not None and today.get("delay") is None):
            raise TurnlabError(f"today is incomplete: {dict(today)!r}. {_FORMS}")
        delay = today["timeout"] if today.get("delay") is None else today["delay"]
        found = Baseline(Policy(today.get("threshold"), delay, today["timeout"]), today.get("detector"))
    elif isinstance(today, Policy):
        found = Baseline(today)
    else:
        raise TurnlabError(f"today cannot be {today!r:.80}. {_FORMS}")
    if found.policy.timeout > LONGEST_WAIT:
        raise TurnlabError(
            f"today's timeout is {found.policy.timeout:g} s. Is it in milliseconds? Give seconds."
        )
    return found


def detector_for(named: str | None, scored: Sequence[str]) -> str:
    """Whose scores today's threshold is for: the detector that it names, the only one, or Smart Turn."""
    if not scored:
        raise TurnlabError(
            "today has a threshold or a curve, so it needs a detector's scores. There are none."
        )
    if named is not None:
        checks.require_choice(named, "detector of today", scored)
        return named
    if len(scored) == 1:
        return scored[0]
    if "smart-turn" in scored:
        return "smart-turn"
    raise TurnlabError(
        f"today has a threshold, and {' and '.join(scored)} score differently. Say whose it is, as in "
        f"{{detector: {scored[0]}, threshold: 0.5, delay: 0.3, timeout: 3}}."
    )
