"""The race explorer: the reference machine's survival and speed, and how soon each classic fault shows."""

import runpy
import sys
import time
from functools import partial

from tests.support.paths import ROOT
from turnlab.conversation import FAULTS, Machine, explore
from turnlab.conversation.machine import SPECULATION

SCHEDULES = 100_000


def timed(agent, schedules):
    began = time.process_time()
    return explore(agent, schedules=schedules), time.process_time() - began


def main():
    survived = True
    print("The reference machine, with every log checked (target 2,000 schedules a second of CPU time)")
    for speculation in SPECULATION:
        found, took = timed(partial(Machine, speculation=speculation), SCHEDULES)
        print(f"  speculation {speculation}: {SCHEDULES / took:,.0f} a second. {found}")
        survived &= not found.races

    print("Faulty machines")
    for name, machine in FAULTS.items():
        found, took = timed(machine, 2000)
        print(f"  {name}: explored and shrunk in {took:.1f} s")
        for race in found.races:
            print(f"    {race.invariant} in {race.failures:,} of {found.schedules:,}: {race.schedule!r}")

    example = runpy.run_path(str(ROOT / "examples" / "controller.py"))
    found, took = timed(example["Careful"], 10_000)
    print(f"The example's asyncio controller: {found.schedules / took:,.0f} a second. {found}")
    return 0 if survived and not found.races else 1


if __name__ == "__main__":
    sys.exit(main())
