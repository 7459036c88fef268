"""After the decision: cancellation, races and what the caller hears. See docs/studies/cancellation.md."""

from turnlab.conversation.audibility import heard
from turnlab.conversation.controllers import Controller, Fakes
from turnlab.conversation.invariants import check
from turnlab.conversation.latencies import Latencies
from turnlab.conversation.log import read_log, spans
from turnlab.conversation.machine import FAULTS, Machine
from turnlab.conversation.production_logs import import_log, stage_latencies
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
    "import_log",
    "read_log",
    "run",
    "simulate",
    "spans",
    "stage_latencies",
    "sweep",
]
