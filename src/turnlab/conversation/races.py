"""The race explorer: many schedules against one agent, and each failure shrunk."""

import asyncio
import itertools
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.conversation import controllers, invariants, schedules
from turnlab.conversation.harness import Harness
from turnlab.conversation.invariants import REPLY_WITHIN, STOP_WITHIN, Monitor, Violation
from turnlab.conversation.latencies import require_seconds
from turnlab.conversation.log import Event, table_of
from turnlab.conversation.machine import Machine
from turnlab.conversation.schedules import Schedule, shrink
from turnlab.detectors.registry import imported_attribute

#: ``Machine``, a subclass or a partial of one; or else whatever makes a controller from ``Fakes``.
#: Either may be named, as "module:attribute" or "file.py:attribute".
Agent = Callable[[Any], Any] | str


@dataclass(frozen=True, eq=False)
class Race:
    """A violation, on the plainest schedule that was found to cause it."""

    invariant: str
    time: float
    detail: str
    timeline: str
    schedule: Schedule
    log: pd.DataFrame
    #: How many of the explored schedules broke this invariant.
    failures: int

    def __str__(self) -> str:
        return f"{self.invariant}: {self.detail}\n{self.schedule!r}\n{self.timeline}"


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """``races`` has one entry for each invariant that broke in any of the ``schedules``."""

    schedules: int
    races: tuple[Race, ...]

    def __repr__(self) -> str:
        tried = counted(self.schedules, "schedule")
        parts = [f"In {race.failures:,} of {tried}, {race}" for race in self.races]
        return "\n\n".join(parts) or f"No violation in {tried}."


def explore(
    agent: Agent = Machine,
    *,
    schedules: int = 2000,
    seed: int = 0,
    stop_within: float = STOP_WITHIN,
    reply_within: float = REPLY_WITHIN,
) -> Exploration:
    """Search an agent for race conditions, by running it on many simulated calls with different timings.

    Each simulated call is a ``Schedule``. In the first ones, the caller interrupts or hangs up just before,
    at and just after the end of each stage of a reply. The rest are random. Every call is checked against the
    rules that ``check`` lists. Finding no race does not prove that there is none.

    Args:
        agent: The agent to test: your controller's class, a function that makes a controller from ``Fakes``,
            a string such as "file.py:Class", or ``Machine`` or a subclass of it.
        schedules: How many calls to simulate.
        seed: The random seed of the random calls.
        stop_within: How many seconds the agent may stay audible after the caller starts a turn or hangs up.
        reply_within: How many seconds the agent has to answer aloud after it commits a turn.

    Returns:
        An object whose ``races`` has an entry for each rule that was broken. Each entry has the name of the
        ``invariant``, the simplest ``schedule`` that was found to break it, and a ``timeline`` of the events.

    Raises:
        TurnlabError: If the agent lacks a controller's methods, loops without ever waiting, or behaves
            differently when the same call is run again.

    >>> explore(Machine, schedules=100)
    No violation in 100 schedules.
    """
    checks.require_count(schedules, "schedules")
    checks.require_count(seed, "seed", least=0)
    return _outside_event_loop(_Trials(agent, stop_within, reply_within).explore, schedules, seed)


def assert_no_races(agent: Agent, schedule: Schedule | None = None, **options: Any) -> None:
    """Fail a test if the agent has a race condition. The message gives each race's schedule and timeline.

    Args:
        agent: The agent to test: your controller's class, a function that makes a controller from ``Fakes``,
            a string such as "file.py:Class", or ``Machine`` or a subclass of it.
        schedule: Run only this simulated call, such as the one from an earlier failure. By default many are
            tried, as in ``explore``.
        **options: Keyword arguments of ``explore``. With a ``schedule``, only ``stop_within`` and
            ``reply_within`` can be given.

    Raises:
        AssertionError: If the agent broke one of the rules that ``check`` lists, or let an exception escape.
    """
    __tracebackhide__ = True
    if schedule is None:
        found = explore(agent, **options)
        if found.races:
            raise AssertionError(repr(found))
        return
    schedules.validate(schedule)
    events, violations = _outside_event_loop(_Trials(agent, **options).run, schedule)
    if violations:
        parts = [f"{v.invariant}: {v.detail}\n{invariants.timeline(events, v)}" for v in violations]
        raise AssertionError("\n\n".join(parts))


def run(agent: Agent, schedule: Schedule) -> pd.DataFrame:
    """Run an agent on one simulated call, and return the log of what happened.

    Args:
        agent: The agent to test: your controller's class, a function that makes a controller from ``Fakes``,
            a string such as "file.py:Class", or ``Machine`` or a subclass of it.
        schedule: When the caller speaks, and how long each stage takes.

    Returns:
        A conversation log, with a row for each event: its ``time``, ``kind``, ``generation`` and ``cause``.
        ``check`` and ``spans`` take it.

    Raises:
        TurnlabError: If the agent lacks a controller's methods, or the schedule is not valid.
    """
    schedules.validate(schedule)
    return table_of(_outside_event_loop(_Trials(agent).run, schedule)[0])


def _outside_event_loop(work: Callable[..., Any], *arguments: object) -> Any:
    """In a thread of its own if this one runs an event loop already, as Jupyter and async tests do."""
    if not _loop_is_running():
        return work(*arguments)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _Trials:
    def __init__(
        self, agent: Agent, stop_within: float = STOP_WITHIN, reply_within: float = REPLY_WITHIN
    ) -> None:
        if isinstance(agent, str) and ":" in agent:
            agent = imported_attribute(agent)
        if not callable(agent):
            raise TurnlabError(
                f"Give the controller's class, a function that makes one, or 'file.py:Class', not {agent!r}."
            )
        # Tighter bounds would be broken by the fakes, whatever the agent did.
        require_seconds(stop_within, "stop_within", least=schedules.SLOWEST_STOP)
        require_seconds(reply_within, "reply_within", least=schedules.SLOWEST_ANSWER)
        self.agent: Callable[[Any], Any] = agent
        self.stop_within, self.reply_within = stop_within, reply_within
        made = agent.func if isinstance(agent, partial) else agent
        self.is_machine = isinstance(made, type) and issubclass(made, Machine)

    def run(self, schedule: Schedule) -> tuple[list[Event], list[Violation]]:
        wordless = [n for n, utterance in enumerate(schedule.utterances, 1) if utterance.sound != "words"]
        harness = Harness([utterance.latencies for utterance in schedule.utterances], wordless)
        decisions = schedules.decisions(schedule, self.reply_within)
        errors = []
        if self.is_machine:
            self.agent(harness).follow(decisions)
        else:
            errors = controllers.drive(self.agent, harness, decisions)
        violations = Monitor(harness.log, self.stop_within, self.reply_within).violations
        for time, error in errors[:1]:
            violations.insert(
                0, Violation("exception", time, "".join(traceback.format_exception(error)).rstrip())
            )
        return harness.log, violations

    def explore(self, count: int, seed: int) -> Exploration:
        drawn = schedules.randomised(seed, only_words=not self.is_machine)
        first: dict[str, Schedule] = {}
        failures: Counter[str] = Counter()
        for schedule in itertools.islice(itertools.chain(schedules.enumerated(), drawn), count):
            for invariant in dict.fromkeys(violation.invariant for violation in self.run(schedule)[1]):
                first.setdefault(invariant, schedule)
                failures[invariant] += 1
        return Exploration(count, tuple(self._race(name, first[name], failures[name]) for name in first))

    def _race(self, invariant: str, schedule: Schedule, failures: int) -> Race:
        def broken(violations: list[Violation]) -> Violation | None:
            return next((violation for violation in violations if violation.invariant == invariant), None)

        schedule = shrink(schedule, lambda candidate: broken(self.run(candidate)[1]) is not None)
        events, violations = self.run(schedule)
        if (violation := broken(violations)) is None:
            raise TurnlabError(
                f"The controller broke {invariant} on {schedule!r}, and not when that was run again. Keep no "
                "state between calls, seed any randomness, and read the time from the event loop."
            )
        timeline = invariants.timeline(events, violation)
        return Race(*violation, timeline, schedule, table_of(events), failures)
