"""The turn-taking setting that a deployed agent's log states."""

from typing import NamedTuple

from turnlab.endpointing.policy import Policy


class LoggedSetting(NamedTuple):
    """As much of a setting as a log shows.

    >>> print(LoggedSetting(Policy(None, 0.8, 0.8), "silence"))
    answer after 0.8 s of silence
    >>> print(LoggedSetting(options="LiveKit with min_delay 0.5 s"))
    LiveKit with min_delay 0.5 s
    """

    #: None if the log shows too little, or the runtime's rule is no ``Policy``.
    policy: Policy | None = None
    #: The detector whose scores the threshold is for, "silence" if there is none, or empty if not stated.
    detector: str = ""
    detector_version: str = ""
    #: The runtime's own options, in words.
    options: str = ""

    def __str__(self) -> str:
        return self.options if self.policy is None else str(self.policy)
