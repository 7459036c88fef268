"""Features of the timed words before a pause.

The caller's words count if they were over when the pause began. The agent's count if they were over when
the caller's last utterance began: anything later is already the agent's next move.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab.corpus.tables import MIN_HOLD
from turnlab.corpus.utterances import TIE
from turnlab.fitting.features import RECENT_WORDS, Features

#: The agent had the floor, and was not just listening, in an utterance of this many words.
_FLOOR_WORDS = 3

TIMING = (
    *("last_word", "word_before", "gap_before_last_word", "utterance", "utterance_words", "pace"),
    *("pace_change", "previous_pause", "previous_utterance", "since_agent_sound", "since_agent_floor"),
    *("pauses_in_turn", "listener_sounds", "agent_utterance", "share_10s", "share_30s", "share_of_call"),
    *("usual_pause", "long_pause", "yield_rate", "agent_usual_gap", "call_time"),
)


@dataclass(frozen=True, eq=False)
class Words:
    """``Heard.words`` as arrays. Taking a table's columns for every pause costs as much as its features."""

    start: np.ndarray
    end: np.ndarray
    text: np.ndarray
    is_caller: np.ndarray

    @staticmethod
    def of(table: pd.DataFrame) -> "Words":
        start, end = (table[column].to_numpy(dtype=float) for column in ("start", "end"))
        text, speaker = (np.asarray(table[column].array, dtype=object) for column in ("text", "speaker"))
        return Words(start, end, text, speaker == "caller")

    def first(self, count: int) -> "Words":
        return Words(self.start[:count], self.end[:count], self.text[:count], self.is_caller[:count])


class Side:
    """One party's words in order, and their utterances as ranges of them."""

    def __init__(self, start: np.ndarray, end: np.ndarray, text: np.ndarray) -> None:
        self.start, self.end, self.text = start, end, text
        self.first = np.flatnonzero(start - np.append(-np.inf, end[:-1]) >= MIN_HOLD - TIE)
        self.last = np.append(self.first[1:], len(start))[: len(self.first)] - 1
        self.opens, self.closes = start[self.first], end[self.last]

    def spoken_since(self, time: float) -> float:
        return float(np.maximum(self.closes - np.maximum(self.opens, time), 0).sum())


def sides(words: Words, pause_start: float) -> tuple[Side, Side]:
    """The caller's and the agent's words that a model may know."""
    start, end, text, own = words.start, words.end, words.text, words.is_caller
    said = own & (end <= pause_start + TIE)
    caller = Side(start[said], end[said], text[said])
    said = ~own & (end <= (caller.opens[-1] if len(caller.opens) else -np.inf) + TIE)
    return caller, Side(start[said], end[said], text[said])


def _floor_lost(agent: Side) -> tuple[np.ndarray, float]:
    """The agent's utterances that held the floor, and when the last of them ended."""
    floors = np.flatnonzero(agent.last - agent.first + 1 >= _FLOOR_WORDS)
    return floors, float(agent.closes[floors[-1]]) if len(floors) else 0.0


def add_timing(features: Features, caller: Side, agent: Side, now: float) -> None:
    if not len(caller.start):
        return
    lengths, gaps = caller.end - caller.start, caller.opens[1:] - caller.closes[:-1]
    floors, handed = _floor_lost(agent)
    # The caller's earlier silences, all of them over by now: did the agent take the floor in them?
    yielded = np.diff(np.searchsorted(agent.closes[floors], caller.opens + TIE)) > 0
    own_gaps = np.log(gaps[~yielded])
    numbers = {
        "last_word": lengths[-1],
        "utterance": now - caller.opens[-1],
        "utterance_words": len(lengths) - caller.first[-1],
        "pace": lengths[-5:].mean(),
        "pace_change": lengths[-3:].mean() - lengths.mean(),
        "since_agent_floor": now - handed,
        "pauses_in_turn": (caller.opens > handed).sum(),
        "listener_sounds": (agent.opens > handed).sum(),
        "usual_pause": (own_gaps.sum() + 3 * np.log(0.5)) / (len(own_gaps) + 3),
        "long_pause": ((own_gaps > 0).sum() + 0.5) / (len(own_gaps) + 4),
        "yield_rate": (yielded.sum() + 1) / (len(yielded) + 4),
        "call_time": now,
    }
    for name, span in {"share_10s": 10, "share_30s": 30, "share_of_call": now}.items():
        own, other = caller.spoken_since(now - span), agent.spoken_since(now - span)
        numbers[name] = (own + 0.1) / (own + other + 0.2)
    if len(lengths) > 1:
        numbers |= {"word_before": lengths[-2], "gap_before_last_word": caller.start[-1] - caller.end[-2]}
    if len(gaps):
        numbers |= {"previous_pause": gaps[-1], "previous_utterance": caller.closes[-2] - caller.opens[-2]}
    if len(agent.start):
        numbers["since_agent_sound"] = caller.opens[-1] - agent.end[-1]
        numbers["agent_utterance"] = agent.closes[-1] - agent.opens[-1]
        before = np.searchsorted(caller.opens, agent.opens) - 1
        replies = (agent.opens[before >= 0] - caller.closes[before[before >= 0]]).clip(-0.5, 1.5)
        numbers["agent_usual_gap"] = replies.sum() / (len(replies) + 3)
    features.numbers |= numbers


def add_words(features: Features, caller: Side, agent: Side) -> None:
    if not len(caller.start):
        return
    said = list(caller.text[caller.first[-1] :])
    ending = ["", "", "", *said]
    terms = {f"last {count}={' '.join(ending[-count:])}": 1.0 for count in (1, 2, 3)}
    terms |= {f"back {place}={ending[-place]}": 1.0 for place in (2, 3)}
    terms |= {f"opening {count}={' '.join(said[:count])}": 1.0 for count in (1, 2)}
    # A drawn-out "and" is not a quick one.
    terms[f"drawl={said[-1]}"] = float(np.log((caller.end[-1] - caller.start[-1] + 0.05) / 0.4))
    terms[f"suffix={said[-1][-2:]}"] = 1.0
    turn = caller.text[caller.end > min(_floor_lost(agent)[1], caller.opens[-1])][-12:]
    terms |= {f"has={word}": 0.5 for word in turn}
    terms |= {f"has={one} {other}": 0.5 for one, other in itertools.pairwise(turn)}
    if len(caller.first) > 1:
        terms[f"ended before={caller.text[caller.last[-2]]}"] = 0.5
    if len(agent.start) and (len(caller.first) == 1 or agent.end[-1] > caller.closes[-2]):
        terms |= {f"agent={word}": 0.5 for word in agent.text[agent.first[-1] :][-8:]}
    features.terms |= terms


def add_recent(features: Features, caller: Side, agent: Side, *, text: bool, timing: bool) -> None:
    """Both parties' latest words in the order they began."""
    latest = slice(-RECENT_WORDS - 1, None)
    words = sorted(
        (start, end, word, side is agent)
        for side in (caller, agent)
        for start, end, word in zip(side.start[latest], side.end[latest], side.text[latest], strict=True)
    )
    quiet_from = 0.0
    for start, end, word, agents in words:
        length, gap = (end - start, start - quiet_from) if timing else (0.0, 0.0)
        features.recent.append((word if text else "", length, gap, agents))
        quiet_from = max(quiet_from, end)
    del features.recent[:-RECENT_WORDS]
