"""The setting that the options are measured against."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab._base.findings.today import replied_before_todays_wait, today_unknown
from turnlab.core.policies import ByState, Curve, Policy, default_of, plain_timeout
from turnlab.core.unpaired import SOONEST_REPLY
from turnlab.formats.logs.setting import LOGGED_MODEL as LOGGED_MODEL

#: Stands in ``Today.policy`` where today is unknown. It is never shown or compared with.
_ANY_TIMEOUT = 0.5
#: A labelled edge of speech and a runtime's can be this many seconds apart.
_EDGE_ERROR = 0.1
_FORMS = "Give seconds of silence, such as 0.8, or {threshold: 0.5, delay: 0.3, timeout: 3}."


@dataclass(frozen=True)
class ReplyTiming:
    """The seconds that an agent takes to answer, beside its wait. A figure that is not known is None.

    The time from the caller's last word to the agent's first is ``max(wait, preparing) + speaking``.

    Attributes:
        preparing: The work that overlaps the wait. It is 0 without preemptive generation.
        speaking: The mean time from there to the agent's first sound.
        measured: The mean time to the agent's first sound in the recordings.
        replies: The number of replies in that mean.
        source: Where ``preparing`` and ``speaking`` come from: "logs" or "recordings".
        speaking_median: The median of that time. It decides which cutoffs are heard, since a few slow
            replies raise the mean and would hide most of them.
    """

    preparing: float = 0.0
    speaking: float | None = None
    measured: float | None = None
    replies: int = 0
    source: str = ""
    speaking_median: float | None = None


@dataclass(frozen=True)
class Today:
    """The agent that the user runs today, which every other setting is compared with.

    Attributes:
        policy: A policy, a runtime's setting, or a ``ByState`` of either. If today is unknown, this only
            supplies the options that are not tuned, such as the voice detector's.
        detector: The name of the turn model whose scores the policy reads.
        origin: "given", "logs" or "unknown".
        sources: Where each of a runtime's options came from: "given", "logs" or "fitted" (to the logs). One
            that is not listed has the runtime's default.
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
    sources: Mapping[str, str] = field(default_factory=dict, compare=False)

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


def baseline(pauses: pd.DataFrame, today: Any = None) -> Today:
    """Today's agent for a menu without a runtime: the policy that you give, or else an unknown one.

    It is never guessed from the recordings, since a bot's reply time includes its time to think.
    ``turnlab.tuning.sweep`` also takes a runtime's options, an export and logs.

    Args:
        pauses: The corpus's pauses. If a bot answered in them, they give its mean reply time.
        today: Seconds of silence, a policy, or a mapping of ``threshold``, ``delay`` and ``timeout`` or of
            a ``curve``'s points. A mapping may also name the ``detector`` whose scores it is for.

    Returns:
        What ``menu`` takes as ``today``.

    Raises:
        TurnlabError: If ``today`` has none of those forms.

    >>> print(baseline(pd.DataFrame(), "0.8").policy)
    answer after 0.8 s of silence
    >>> baseline(pd.DataFrame()).known
    False
    """
    if isinstance(today, Today):
        return today
    replies = reply_times(pauses).dropna()
    reply = ReplyTiming(measured=float(replies.mean()) if len(replies) else None, replies=len(replies))
    if today is None:
        return Today(plain_timeout(_ANY_TIMEOUT), origin="unknown", findings=(today_unknown(),), reply=reply)
    parts = dict(today) if isinstance(today, Mapping) else {}
    detector = parts.pop("detector", None)
    return Today(_policy_of(parts or today), detector, reply=reply)


def seconds_in(today: Any) -> float | None:
    """The number that ``today`` is, also if it is written as text. None if it is anything else.

    >>> seconds_in("0,8"), seconds_in(1), seconds_in("runs/first")
    (0.8, 1.0, None)
    """
    if isinstance(today, str) and (number := re.fullmatch(r"\s*(-?\d*[.,]?\d+)\s*s?\s*", today)):
        return float(number[1].replace(",", "."))
    return float(today) if checks.is_number(today) else None


def _policy_of(today: Any) -> Policy | Curve | ByState:
    if isinstance(today, ByState):
        return today
    if (seconds := seconds_in(today)) is not None:
        today = {"timeout": seconds}
    if isinstance(today, Mapping):
        today = _policy_of_parts(today)
    if not isinstance(today, Policy | Curve):
        raise TurnlabError(f"today cannot be {today!r:.80}. {_FORMS}")
    return today


def _policy_of_parts(parts: Mapping[str, Any]) -> Policy | Curve:
    known = ("curve",) if "curve" in parts else ("threshold", "delay", "timeout")
    for name in parts:
        checks.require_choice(name, "part of today", (*known, "detector"))
    if "curve" in parts:
        return Curve(parts["curve"])
    threshold, delay, timeout = (_unquoted(parts.get(name)) for name in known)
    if timeout is None or (threshold is not None and delay is None):
        raise TurnlabError(f"today is incomplete: {dict(parts)!r}. {_FORMS}")
    return Policy(threshold, timeout if delay is None else delay, timeout)


def _unquoted(value: Any) -> Any:
    number = seconds_in(value)
    return value if number is None else number


def reply_times(pauses: pd.DataFrame) -> pd.Series:
    """Seconds from each end of a turn to the recorded bot's first sound. NaN where there was no reply."""
    if "bot_start" not in pauses:
        return pd.Series(np.nan, pauses.index)
    start = pauses["bot_start"].astype(float)
    return start.where((pauses["label"] == "end") & (start >= SOONEST_REPLY))


def with_reply_timing(today: Today, outcomes: pd.DataFrame) -> Today:
    """Today's agent, with the time that it takes to speak once it has decided.

    That is the recorded reply time less today's wait. It is left as it is where logs gave it, and where the
    setting is unknown or fixed, since the recorded bot may then have run another.

    Args:
        today: Today's agent.
        outcomes: What its setting does in the recorded pauses.
    """
    if today.reply.source or today.fixed or not today.known:
        return today
    replies = reply_times(outcomes).where(outcomes["verdict"] == "answered").dropna()
    if replies.empty:
        return today
    reply, wait = float(replies.mean()), float(outcomes["fire"][replies.index].mean())
    if reply < wait - _EDGE_ERROR:
        return today.with_findings(replied_before_todays_wait(reply, wait))
    return replace(today, reply=reply_timing(replies, outcomes["fire"][replies.index], 0.0, "recordings"))


def reply_timing(replies: pd.Series, waits: pd.Series, preparing: float, source: str) -> ReplyTiming:
    """The timing of an agent that replied after ``replies`` seconds, having decided after ``waits``."""
    speaking = replies - waits.clip(lower=preparing)
    mean, median = max(float(speaking.mean()), 0.0), max(float(speaking.median()), 0.0)
    return ReplyTiming(preparing, mean, float(replies.mean()), len(replies), source, median)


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
