"""Five things that must hold in any call, judged by what was audible."""

import bisect
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from turnlab.conversation import log as logs
from turnlab.conversation.latencies import AN_HOUR, require_seconds
from turnlab.conversation.log import Event

#: Each invariant, with what one case of it is.
INVARIANTS = {
    "stale_reply": "numbered clip",
    "plays_while_listening": "clip",
    "slow_stop": "stop",
    "speculative_write": "write",
    "unfinished_turn": "turn",
}
STOP_WITHIN = 0.25
REPLY_WITHIN = 10.0
_SLACK = 1e-6
_CHECKED = frozenset(logs.CHECKED)
_BEFORE, _AFTER = 24, 4


class Violation(NamedTuple):
    """Which invariant broke, when, and how."""

    invariant: str
    time: float
    detail: str


class Checked(NamedTuple):
    """The result of ``check``."""

    #: ``invariant``, ``call_id``, ``time``, ``detail`` and ``timeline``.
    violations: pd.DataFrame
    #: For each invariant its ``violations``, and the ``cases`` in which the log let it be tested.
    coverage: pd.DataFrame


def check(
    log: pd.DataFrame, *, stop_within: float = STOP_WITHIN, reply_within: float = REPLY_WITHIN
) -> Checked:
    """Check a log of an agent's events against five rules, or invariants, that must hold in every call.

    ``stale_reply`` is broken when a reply starts although the caller has since spoken again or hung up.
    ``plays_while_listening`` is broken when audio is queued or starts during the caller's turn, and
    ``slow_stop`` when the agent takes too long to fall silent. ``speculative_write`` is broken when the agent
    acts on a turn that is not over yet, and ``unfinished_turn`` when a finished turn gets no answer in time.

    Args:
        log: A row for each event, with its ``time`` in seconds and its ``kind``. It may also have
            ``call_id``, ``generation`` and ``cause``. docs/studies/cancellation.md lists the kinds.
        stop_within: How many seconds the agent may stay audible after the caller starts a turn or hangs up.
        reply_within: How many seconds the agent has to answer aloud after it commits a turn.

    Returns:
        Two tables. ``violations`` has a row for each time that a rule was broken, with a timeline.
        ``coverage`` counts the cases and the violations of each rule. Its ``violations`` is missing, and not
        0, for a rule that the log gave no case to check.

    Raises:
        TurnlabError: If the log is empty, has an unknown kind, or has a time that is not a number.

    >>> kinds = ["audio_start", "listen", "audio_stop", "hangup"]
    >>> check(pd.DataFrame({"time": [0, 1, 1.9, 3], "kind": kinds})).violations.detail[0]
    'The agent was audible for 0.900 s after the caller took the floor; the bound is 0.25 s.'
    """
    require_seconds(stop_within, "stop_within")
    require_seconds(reply_within, "reply_within", most=AN_HOUR)
    rows, cases = [], Counter[str]()
    for call_id, events in logs.calls_of(logs.tidy(log)):
        monitor = Monitor(events, stop_within, reply_within)
        cases.update(monitor.cases)
        rows += [(v.invariant, call_id, v.time, v.detail, timeline(events, v)) for v in monitor.violations]
    columns = {"invariant": str, "call_id": str, "time": float, "detail": str, "timeline": str}
    violations = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    found = Counter(violations["invariant"])
    coverage = pd.DataFrame(
        [
            (name, found[name] if cases[name] + found[name] else None, cases[name], per)
            for name, per in INVARIANTS.items()
        ],
        columns=["invariant", "violations", "cases", "per"],
    )
    return Checked(violations, coverage.astype({"violations": "Int64"}))


def timeline(events: Sequence[Event], violation: Violation) -> str:
    """The events around a violation, a line each, with the violation in its place."""
    place = bisect.bisect_right(events, violation.time + _SLACK, key=lambda event: event[0])
    lines = [
        f"{time:10.3f}  {kind} {cause}".rstrip() + ("" if generation is None else f" #{generation}")
        for time, kind, generation, cause in events[max(place - _BEFORE, 0) : place + _AFTER]
    ]
    lines.insert(min(place, _BEFORE), f"{violation.time:10.3f}  <<< {violation.invariant}")
    return "\n".join(lines)


class Monitor:
    """One pass over a call's events, which leaves its ``violations`` and the ``cases`` of each invariant."""

    def __init__(self, events: Sequence[Event], stop_within: float, reply_within: float) -> None:
        self.violations: list[Violation] = []
        self.cases = dict.fromkeys(INVARIANTS, 0)
        self._stop_within, self._reply_within = stop_within, reply_within
        self._listening = self._listened = self._audible = self._over = False
        #: The newest generation, and those in which the caller gave up the floor.
        self._current: int | None = None
        self._settled: set[int | None] = set()
        #: A turn is under way or waits for its answer; one that was committed is owed it.
        self._open = self._owed = False
        self._reply_by = math.inf
        #: Since when, and why, the agent should have been silent.
        self._silence_due: tuple[float, str] | None = None
        self._flagged_play = False

        for time, kind, generation, _ in events:
            if kind in _CHECKED:
                if time > self._reply_by + _SLACK:
                    self._unanswered(self._reply_by, f"within {reply_within:g} s")
                getattr(self, "_" + kind)(time, generation)
        self._finish(events[-1][0] if events else 0.0)
        if not self._listened:
            self.cases["plays_while_listening"] = 0
            if self._current is None:
                self.cases["speculative_write"] = 0
        self.violations.sort(key=lambda violation: violation.time)

    def _flag(self, invariant: str, time: float, detail: str) -> None:
        self.violations.append(Violation(invariant, time, detail))

    def _advance(self, generation: int | None) -> None:
        if generation is not None and (self._current is None or generation > self._current):
            self._current = generation

    def _expect_silence(self, time: float, why: str) -> None:
        if self._audible and self._silence_due is None:
            self.cases["slow_stop"] += 1
            self._silence_due = time, why

    def _begin_turn(self) -> None:
        if not self._open:
            self.cases["unfinished_turn"] += 1
        self._open = True

    def _end_turn(self) -> None:
        self._open, self._owed, self._reply_by = self._listening, False, math.inf

    def _unanswered(self, time: float, when: str) -> None:
        self._flag("unfinished_turn", time, f"A committed turn got no audible answer {when}.")
        self._end_turn()

    def _listen(self, time: float, generation: int | None) -> None:
        self._advance(generation)
        self._begin_turn()
        self._listening, self._listened, self._reply_by = True, True, math.inf
        self._expect_silence(time, "the caller took the floor")

    def _commit(self, time: float, generation: int | None) -> None:
        self._begin_turn()
        self._owed = True
        self._dropped(time, generation)

    def _dropped(self, time: float, generation: int | None) -> None:
        self._advance(generation)
        self._listening, self._open = False, self._owed
        self._settled.add(self._current)
        if self._owed:
            self._reply_by = min(self._reply_by, time + self._reply_within)

    def _hangup(self, time: float, generation: int | None) -> None:
        self._over, self._listening = True, False
        self._end_turn()
        self._expect_silence(time, "the hang-up")

    def _no_reply(self, time: float, generation: int | None) -> None:
        self._end_turn()

    def _play(self, time: float, generation: int | None) -> None:
        self._flagged_play = self._listening
        if self._listening:
            self._flag("plays_while_listening", time, "Audio was scheduled while the caller had the floor.")

    def _audio_start(self, time: float, generation: int | None) -> None:
        self._audible = True
        self.cases["plays_while_listening"] += 1
        if self._listening and not self._flagged_play:
            self._flag("plays_while_listening", time, "Audio began while the caller had the floor.")
        self._flagged_play, stale = False, None
        if generation is not None and self._current is not None:
            self.cases["stale_reply"] += 1
            if generation < self._current:
                stale = f"The reply to generation {generation} was audible in generation {self._current}."
        if self._over or stale:
            self._flag("stale_reply", time, stale or "Audio began after the hang-up.")
        if not self._listening:
            self._end_turn()

    def _audio_stop(self, time: float, generation: int | None) -> None:
        if self._silence_due is not None:
            since, why = self._silence_due
            if time - since > self._stop_within + _SLACK:
                detail = f"The agent was audible for {time - since:.3f} s after {why}"
                self._flag(
                    "slow_stop", since + self._stop_within, f"{detail}; the bound is {self._stop_within:g} s."
                )
        self._audible, self._silence_due = False, None

    def _write(self, time: float, generation: int | None) -> None:
        self.cases["speculative_write"] += 1
        if generation is not None and self._current is not None:
            uncommitted = generation not in self._settled
        else:
            uncommitted = self._listening
        if uncommitted:
            self._flag("speculative_write", time, "A write was made for a turn that had not been committed.")

    def _finish(self, time: float) -> None:
        self._audio_stop(time, None)
        if self._listening:
            self._flag(
                "unfinished_turn", time, "The log ends, with no hang-up, while the caller has the floor."
            )
        elif self._owed:
            self._unanswered(min(time, self._reply_by), "before the log ends, and there is no hang-up")
