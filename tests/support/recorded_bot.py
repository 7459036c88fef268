"""Real holds, replayed against a simulated bot. Callers whom it cuts off sometimes give up."""

import numpy as np
import pandas as pd

from turnlab.corpus.labelling import CUT_OFF


def record(pauses: pd.DataFrame, start: float, giving_up: float, rng: np.random.Generator) -> pd.DataFrame:
    """The pauses as they are labelled when a bot begins to speak about ``start`` seconds into each.

    A hold that outlasts it becomes an end, unless the caller goes on at once. What follows is a new turn.
    """
    begins = start + rng.uniform(-0.05, 0.05, len(pauses))
    hold, duration = (pauses["label"] == "hold").to_numpy(), pauses["duration"].to_numpy()
    cut = hold & (duration > begins)
    hidden = cut & ((rng.random(len(pauses)) < giving_up) | (duration > begins + CUT_OFF))
    end = ~hold | hidden
    return pauses.assign(
        label=np.where(end, "end", "hold"),
        duration=np.where(end, begins, duration),
        turn_id=np.cumsum(end) - end,
        bot_start=np.where(end | cut, begins, np.nan),
    )


def short_calls(pauses: pd.DataFrame, turns: int) -> pd.DataFrame:
    """Long conversations cut into calls of so many ``turns``, each its own group. Ambiguous pauses go."""
    pauses = pauses.loc[pauses["label"] != "ambiguous", ["pause_id", "group", "duration", "label"]]
    end = pauses["label"] == "end"
    turn = end.groupby(pauses["group"]).cumsum() - end
    group = pd.MultiIndex.from_arrays([pauses["group"], turn // turns]).factorize()[0]
    return pauses.assign(group=group, turn_id=turn).reset_index(drop=True)


def resample(pauses: pd.DataFrame, groups: int, rng: np.random.Generator) -> pd.DataFrame:
    """So many of the groups, drawn with replacement, so that the whole table is the true population."""
    rows = list(pauses.groupby("group").indices.values())
    drawn = [rows[number] for number in rng.integers(len(rows), size=groups)]
    sample = pauses.iloc[np.concatenate(drawn)].reset_index(drop=True)
    return sample.assign(group=np.repeat(np.arange(groups), list(map(len, drawn))), pause_id=sample.index)


def impatient_bot(calls: int = 300, start: float = 0.85, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Segments of calls with one hold in each turn, and those holds' true lengths.

    The bot speaks about ``start`` seconds into every silence, and nobody whom it talks over goes on.
    """
    rng = np.random.default_rng(seed)
    holds = 0.2 + rng.lognormal(-1, 0.8, (calls, 3))
    rows = []
    for call, lengths in enumerate(holds):
        for turn, hold in enumerate(lengths):
            begun, reply = 10.0 * turn, start + rng.uniform(-0.05, 0.05)
            rows.append((call, "caller", begun, silent := begun + 2))
            if hold < reply:
                rows.append((call, "caller", silent + hold, silent := silent + hold + 2))
            rows.append((call, "agent", silent + reply, begun + 9.5))
    return pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end"]).round(3), holds.ravel()
