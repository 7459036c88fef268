"""A week of simulated calls with a bot that decides after a timeout, and replies a little later."""

import numpy as np
import pandas as pd

from turnlab.corpus.labelling import CUT_OFF

PROMPTS = ("yes_no", "dictation", "open")
#: The mean number of holds in a turn after each prompt.
_HOLDS = np.array([0.2, 2.0, 1.0])


def week(rng, calls, timeout, reply=0.8, *, turns=6, shares=(0.3, 0.2, 0.5), giving_up=0.7, name="week"):
    """Outcomes as logs and recordings would show them. Callers differ in how long they pause.

    A hold that outlasts the bot's start looks like an end, unless the caller goes on at once. ``was_cut``
    marks the turns that were truly cut off, which no recording shows.
    """
    call = np.repeat(np.arange(calls), turns)
    kind = rng.choice(len(PROMPTS), len(call), p=shares)
    turn = np.repeat(np.arange(len(call)), rng.poisson(_HOLDS[kind]) + 1)
    hold = np.append(turn[1:] == turn[:-1], False)
    duration = 0.2 + rng.lognormal(rng.normal(-1.1, 0.4, calls)[call[turn]], 0.8)
    fire = timeout + rng.normal(0, 0.03, len(turn))
    begins = fire + reply * rng.lognormal(0, 0.15, len(turn))
    heard, cut = hold & (duration > begins), hold & (duration > fire)
    end = ~hold | (heard & ((rng.random(len(turn)) < giving_up) | (duration > begins + CUT_OFF)))
    duration = np.where(end, begins, duration)
    calls = np.char.add(f"{name}-", call[turn].astype(str))
    return pd.DataFrame(
        {
            "pause_id": [f"{name}/{number}" for number in range(len(turn))],
            "call_id": calls,
            "group": calls,
            "turn_id": np.cumsum(end) - end,
            "start": np.cumsum(duration + 2).round(3),
            "duration": duration,
            "label": np.where(end, "end", "hold"),
            "prompt": np.take(PROMPTS, kind[turn]),
            "bot_start": np.where(end | heard, begins, np.nan),
            "fire": np.where(end | cut, fire, np.nan),
            "cause": "logged",
            "verdict": np.select([end, cut], ["answered", "cutoff"], "waited"),
            "latency": np.where(end, fire, np.nan),
            "was_cut": (np.bincount(turn, cut) > 0)[turn] & ~hold,
        }
    )
