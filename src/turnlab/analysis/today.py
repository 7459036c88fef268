"""The setting that the options are measured against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.pauses import min_hold_of
from turnlab.core.policies import LONGEST_WAIT, ByState, Curve, Policy, default_of, plain_timeout

DEFAULT_TIMEOUT = 0.5
_FORMS = "Give seconds of silence, such as 0.8, or {threshold: 0.5, delay: 0.3, timeout: 3}."


#: The probabilities in an agent's logs stand in for its turn model under this name.
LOGGED_MODEL = "the logged model"


@dataclass(frozen=True)
class ReplyTiming:
    """The seconds that an agent takes to answer, beside its wait. A figure that is not known is None.

    The time from the caller's last word to the agent's first is ``max(wait, preparing) + speaking``.

    Attributes:
        preparing: The work that overlaps the wait. It is 0 without preemptive generation.
        speaking: The time from there to the agent's first sound.
        measured: The mean time to the agent's first sound in the recordings.
        replies: The number of replies in that mean.
        source: Where ``preparing`` and ``speaking`` come from: "logs" or "recordings".
    """

    preparing: float = 0.0
    speaking: float | None = None
    measured: float | None = None
    replies: int = 0
    source: str = ""


@dataclass(frozen=True)
class Today:
    """The agent that the user runs today, which every other setting is compared with.

    Attributes:
        policy: A policy, a runtime's setting, or a ``ByState`` of either. If today is unknown, this only
            supplies the options that are not tuned, such as the voice detector's.
        detector: The name of the turn model whose scores the policy reads.
        origin: "given", "logs" or "unknown".
        findings: What the reader should know about it. A blocker means that nothing may be recommended. A
            finding with a ``detector`` among its values concerns only the settings that run that detector.
        fixed: Whether this setting is measured alone. It may then be a proposal that no agent has run.
        reply: How long the recorded agent took to answer.
        file: The export that it was read from.
        previous: The setting to roll back to, if all of it is known.
    """

    policy: Any
    detector: str | None = None
    origin: str = "given"
    findings: tuple[Finding, ...] = ()
    fixed: bool = False
    reply: ReplyTiming = ReplyTiming()
    file: Any = None
    previous: Any = None

    @property
    def known(self) -> bool:
        """Whether it was given or read from logs. If not, a menu has no ``today`` row and claims no gain."""
        return self.origin in ("given", "logs")

    @property
    def setting(self) -> Any:
        """The policy, or of one for each state, the one that serves any other state."""
        return default_of(self.policy)

    @property
    def blockers(self) -> list[Finding]:
        """The reasons why the measurements cannot be trusted."""
        return at_level(self.findings, "blocker")

    def with_findings(self, *findings: Finding) -> "Today":
        """A copy that has these findings too."""
        return replace(self, findings=tuple(dict.fromkeys([*self.findings, *findings])))


def baseline(pauses: pd.DataFrame, today: Policy | float | Mapping[str, Any] | None = None) -> Today:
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
    shortest = min_hold_of(pauses)
    bot = RecordedBot.of(pauses)
    if bot is not None and bot.steady and bot.usual_start >= shortest:
        wait = max(round(bot.usual_start, 2), shortest)
        note = (
            f"Today's setting is read from the calls: the recorded bot began to speak after a median of "
            f"{wait:.2f} s. That includes its time to think and start speaking, which the other rows leave "
            "out, so its own timeout is shorter. For an exact comparison, give it as today."
        )
        return Today(
            plain_timeout(wait), origin="recorded", findings=(Finding("today_assumed", "note", note),)
        )
    wait = max(DEFAULT_TIMEOUT, shortest)
    note = (
        f"No setting was given and the calls do not show one, so the comparison is with a common default, a "
        f"plain timeout of {wait:g} s. To compare with your own, give it as today."
    )
    return Today(plain_timeout(wait), origin="default", findings=(Finding("today_assumed", "note", note),))


def given(today: Any) -> Today:
    """A baseline from any of the forms that ``baseline`` describes."""
    if isinstance(today, Today):
        return today
    if isinstance(today, ByState | Curve):
        return Today(today)
    if isinstance(today, Mapping) and "curve" in today:
        for name in today:
            checks.require_choice(name, "part of today", ("curve", "detector"))
        return Today(Curve(today["curve"]), today.get("detector"))
    if checks.is_number(today):
        today = {"timeout": today}
    if isinstance(today, Mapping):
        for name in today:
            checks.require_choice(name, "part of today", ("threshold", "delay", "timeout", "detector"))
        if "timeout" not in today or (today.get("threshold") is not None and today.get("delay") is None):
            raise TurnlabError(f"today is incomplete: {dict(today)!r}. {_FORMS}")
        delay = today["timeout"] if today.get("delay") is None else today["delay"]
        found = Today(Policy(today.get("threshold"), delay, today["timeout"]), today.get("detector"))
    elif isinstance(today, Policy):
        found = Today(today)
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
