"""The words as an export knows them: those that have arrived, with times that it has had to guess."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

from turnlab.live.timing import TURN_GAP
from turnlab.live.transcript import Transcript
from turnlab.runtimes.engine.core import TIE, WINDOW, Input
from turnlab.runtimes.engine.signals import Signals

Step = tuple[float, Callable[[], None]]


def words_at(
    times: np.ndarray, signals: Signals, edges: np.ndarray, recorded: Callable[[np.ndarray], np.ndarray]
) -> list[list[dict[str, object]]]:
    """One call's words at each of ``times``, from the export's own ``Transcript``.

    ``edges`` are the VAD's starts and stops. All are on the replay's clock, and the words on the recording's.
    """

    def heard_by(times: np.ndarray) -> list[float]:
        """The export's clock is the audio that it has received, in whole windows here."""
        return recorded(np.floor(np.asarray(times, dtype=float) / WINDOW + 1e-4) * WINDOW).tolist()

    transcript = Transcript()
    steps = _caller_speech(transcript, edges, heard_by(edges["since"]))
    if (said := signals.transcripts) is not None:
        for row, now in zip(said.itertuples(), heard_by(said["time"]), strict=True):
            steps.append(
                (row.time, functools.partial(transcript.said, "caller", row.text, now, final=row.final))
            )
    # The agent is taken to fall silent when the caller speaks over it.
    agent, onsets = signals.agent, np.append(edges["time"][edges["kind"] == Input.VAD_START], np.inf)
    ends = np.minimum(agent["end"].to_numpy(), onsets[np.searchsorted(onsets, agent["start"])])
    for row, end, *span in zip(
        agent.itertuples(), ends, heard_by(agent["start"]), heard_by(ends), strict=True
    ):
        steps.append((end, functools.partial(_agent_spoke, transcript, row.text, *span)))

    steps.sort(key=lambda step: step[0])
    found: dict[int, list[dict[str, object]]] = {}
    taken, nows = 0, heard_by(times)
    for query in np.argsort(times, kind="stable"):
        while taken < len(steps) and steps[taken][0] <= times[query] + TIE:
            steps[taken][1]()
            taken += 1
        found[query] = transcript.words(nows[query])
    return [found[query] for query in range(len(times))]


def agent_texts(agent: pd.DataFrame, words: pd.DataFrame) -> list[str]:
    """What the agent said in each of its turns. ``agent`` has their ``call_id`` and ``recorded_start``."""
    spoken = words[words["speaker"] == "agent"].dropna(subset="text")
    if agent.empty or spoken.empty:
        return [""] * len(agent)
    turns = pd.DataFrame(
        {"call": agent["call_id"].astype(str), "time": agent["recorded_start"].astype(float)}
    )
    said = pd.DataFrame({"call": spoken["call_id"].astype(str), "time": spoken["end"].astype(float)})
    placed = pd.merge_asof(
        said.assign(text=spoken["text"].astype(str)).sort_values("time", kind="stable"),
        turns.assign(turn=np.arange(len(turns))).sort_values("time"),
        on="time",
        by="call",
    )
    return placed.groupby("turn")["text"].agg(" ".join).reindex(range(len(agent)), fill_value="").tolist()


def _caller_speech(transcript: Transcript, edges: np.ndarray, since: list[float]) -> list[Step]:
    steps: list[Step] = []
    speech_end = -np.inf
    for edge, at in zip(edges, since, strict=True):
        if edge["kind"] == Input.VAD_START:
            step = functools.partial(transcript.started, "caller", at, new_turn=at - speech_end >= TURN_GAP)
        else:
            step, speech_end = functools.partial(transcript.stopped, "caller", at), at
        steps.append((edge["time"], step))
    return steps


def _agent_spoke(transcript: Transcript, text: str, start: float, end: float) -> None:
    transcript.started("agent", start, new_turn=True)
    transcript.stopped("agent", end)
    transcript.said("agent", text, end)
