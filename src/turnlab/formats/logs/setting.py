"""The turn-taking setting that a deployed agent's log states."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from turnlab._base.wording import counted
from turnlab.core.policies import ByState, Curve, Policy

#: The probabilities in an agent's logs stand in for its turn model under this name.
LOGGED_MODEL = "the logged model"
UNSTATED = "a setting that the log does not state"


class LoggedSetting(NamedTuple):
    """As much of a setting as a log shows.

    >>> print(LoggedSetting(Policy(None, 0.8, 0.8), "silence"))
    answer after 0.8 s of silence
    >>> print(LoggedSetting(options="LiveKit with min_delay 0.5 s"))
    LiveKit with min_delay 0.5 s
    """

    #: None if the log shows too little, the runtime's rule is no ``Policy``, or the setting changes.
    policy: Policy | Curve | ByState | None = None
    #: The detector whose scores the threshold is for, "silence" if there is none, or empty if not stated.
    detector: str = ""
    detector_version: str = ""
    #: The runtime's own options, in words.
    options: str = ""
    #: The same as pairs of a name and a value, under the names that ``turnlab.runtimes`` takes.
    values: tuple[tuple[str, object], ...] = ()
    #: If the setting changes during the call: each setting, with the number of turns that it served.
    parts: tuple[tuple["LoggedSetting", int], ...] = ()
    #: The runtime that an export ran in. Any other log is its runtime's own.
    runtime: str = ""

    def __str__(self) -> str:
        return self.options if self.policy is None else str(self.policy)

    def is_like(self, other: "LoggedSetting") -> bool:
        """Whether the two differ at most in what their words leave out, such as barge-in."""
        return self._replace(values=()) == other._replace(values=())


def of_call(served: Iterable[LoggedSetting | None], last: LoggedSetting | None) -> LoggedSetting | None:
    """A call's setting, from the one that served each turn. A call without turns has its ``last``.

    >>> quick, slow = (LoggedSetting(Policy(None, wait, wait)) for wait in (0.4, 1.5))
    >>> print(of_call([quick, quick, slow], slow))
    answer after 0.4 s of silence (2 turns); answer after 1.5 s of silence (1 turn)
    """
    turns = Counter(served)
    if len(turns) < 2:
        return next(iter(turns), last)
    parts = tuple((setting or LoggedSetting(options=UNSTATED), count) for setting, count in turns.items())
    words = "; ".join(f"{setting} ({counted(count, 'turn')})" for setting, count in parts)
    return LoggedSetting(options=words, parts=parts)


class Use(NamedTuple):
    """How much one setting served."""

    setting: LoggedSetting
    calls: int
    turns: int


def turns_by_setting(settings: Mapping[str, LoggedSetting], commits: pd.DataFrame) -> list[Use]:
    """Each of some calls' settings, the one that ended the most turns first.

    Settings that differ only in what their words leave out, such as the rule for interruptions, are one.
    """
    ended = commits["call_id"].value_counts()
    uses: dict[LoggedSetting, list[tuple[LoggedSetting, int]]] = {}
    for call, whole in settings.items():
        for setting, turns in whole.parts or [(whole, int(ended.get(call, 0)))]:
            uses.setdefault(setting._replace(values=()), []).append((setting, turns))
    found = [
        Use(max(own, key=lambda use: use[1])[0], len(own), sum(turns for _, turns in own))
        for own in uses.values()
    ]
    return sorted(found, key=lambda use: -use.turns)
