"""Who calls, what they say and how long they pause: all that is drawn before any sound is made."""

from dataclasses import dataclass, field

import numpy as np

from tools.demo import scripts
from tools.demo.scripts import Line, Scenarios

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
#: The agent speaks the most, so it keeps to the two voices that are quick to synthesise.
AGENT_VOICES = VOICES[:2]
CONDITIONS = {"clean": 5 / 8, "quiet": 1 / 8, "echo": 1 / 8, "background": 1 / 8}
#: eot-bench's 705 English holds by length, as counted in txya900619/turn-detection-benchmark.
HOLD_EDGES = (0.2, 0.3, 0.5, 1.0, 2.0, 5.0)
HOLD_COUNTS = (173, 246, 207, 61, 18)
#: The spread of callers' habits, and the push that each kind of hold gets towards being long.
#: Both are in standard deviations of one hold's own luck.
HABIT_SPREAD = 0.6
HOLD_TILT = {"think": 1.0, "more": 0.3, "digits": 0.0, "email": -0.2, "mid": -0.3}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One call. ``pace`` multiplies the speaking rate, and levels are dBFS.

    ``holds`` maps (line, words before the hold) to seconds.
    """

    call_id: str
    script: str
    lines: list[Line]
    condition: str
    voice: str
    agent_voice: str
    pace: float
    level: float
    noise_floor: float
    habit: float
    render_seed: int
    holds: dict[tuple[int, int], float] = field(default_factory=dict)


def plan_calls(scenarios: Scenarios, *, calls: int, seed: int) -> list[Plan]:
    """Go round the scripts, with another voice for each on every round."""
    names = list(scenarios.scripts)
    rng = np.random.default_rng(seed)
    kinds = np.searchsorted(np.cumsum(list(CONDITIONS.values())), (rng.permutation(calls) + 0.5) / calls)
    plans = []
    for index, own in enumerate(rng.spawn(calls)):
        lap, script = divmod(index, len(names))
        voice = VOICES[(lap + script) % len(VOICES)]
        condition = list(CONDITIONS)[kinds[index]]
        quiet = condition == "quiet"
        plans.append(
            Plan(
                call_id=f"demo-{index + 1:03d}",
                script=names[script],
                condition=condition,
                voice=voice,
                agent_voice=scripts.pick([other for other in AGENT_VOICES if other != voice], own),
                pace=round(own.uniform(0.85, 1.15), 2),
                level=own.uniform(-43, -41) if quiet else own.uniform(-29, -21),
                noise_floor=own.uniform(-70, -68 if quiet else -58),
                habit=own.normal(0, HABIT_SPREAD),
                render_seed=int(own.integers(2**32)),
                lines=scripts.perform(scenarios, names[script], own.uniform(0.3, 1.0), own),
            )
        )
    _assign_holds(plans, rng)
    return plans


def hold_quantiles(shares: np.ndarray) -> np.ndarray:
    """Hold lengths at these quantiles of the English table, spread evenly in log time within a bin."""
    cumulative = np.cumsum((0, *HOLD_COUNTS)) / sum(HOLD_COUNTS)
    return np.ceil(1000 * np.exp(np.interp(shares, cumulative, np.log(HOLD_EDGES)))) / 1000


def _assign_holds(plans: list[Plan], rng: np.random.Generator) -> None:
    """Habit and situation decide only who gets the long holds, so the pool always matches the table."""
    wanted = [
        (plan, (number, at), plan.habit + HOLD_TILT[mark] + rng.normal())
        for plan in plans
        for number, line in enumerate(plan.lines)
        for at, mark in line.marks.items()
        if mark in HOLD_TILT
    ]
    wanted.sort(key=lambda hold: hold[2])
    lengths = hold_quantiles((np.arange(len(wanted)) + 0.5) / len(wanted))
    for (plan, place, _), length in zip(wanted, lengths, strict=True):
        plan.holds[place] = float(length)
