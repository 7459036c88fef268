"""Simulate what callers hear after the agent decides to answer, and search an agent for race conditions.

An agent commits a turn when it decides that the caller has finished. If the caller then goes on, the reply
must be cancelled. A race is a bug in that logic which shows only at unlucky timings. A conversation log is a
table of one agent's events, and an invariant is a rule that every such log must obey. In a log, the
generation is a counter that goes up whenever the caller starts to speak, so a reply to an earlier generation
is out of date. The manual is docs/studies/cancellation.md.
"""

from turnlab.conversation.audibility import heard
from turnlab.conversation.controllers import Controller, Fakes
from turnlab.conversation.invariants import check
from turnlab.conversation.latencies import Latencies
from turnlab.conversation.log import read_log, spans
from turnlab.conversation.machine import FAULTS, Machine
from turnlab.conversation.production_logs import import_findings, import_log, stage_latencies
from turnlab.conversation.races import assert_no_races, explore, run
from turnlab.conversation.schedules import Schedule, Utterance
from turnlab.conversation.simulation import simulate, sweep

__all__ = [
    "FAULTS",
    "Controller",
    "Fakes",
    "Latencies",
    "Machine",
    "Schedule",
    "Utterance",
    "assert_no_races",
    "check",
    "explore",
    "heard",
    "import_findings",
    "import_log",
    "read_log",
    "run",
    "simulate",
    "spans",
    "stage_latencies",
    "sweep",
]
