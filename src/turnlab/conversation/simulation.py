"""The reference machine, driven by a replay's decisions: for one setting, or for it and its neighbours."""

import bisect
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.conversation import audibility
from turnlab.conversation.harness import Harness, Timer
from turnlab.conversation.latencies import Latencies, latencies_from
from turnlab.conversation.log import table_of
from turnlab.conversation.machine import SPECULATION, Machine
from turnlab.core.outcomes import HORIZON
from turnlab.runtimes import OpenAI, Pipecat, Replay, Replayer, Signals
from turnlab.runtimes.settings.base import Setting

#: Seconds by stage, or a sample of them to draw from for each reply.
Timings = Latencies | Mapping[str, float] | Sequence[Latencies] | None


def simulate(
    replay: Replay, *, latencies: Timings = None, speculation: str = "thinking", seed: int = 0
) -> pd.DataFrame:
    """Simulate how an agent prepares, plays and cancels its replies after each decision of a replay.

    The agent is the reference ``Machine``. Transcripts arrive when they did in the replay, so the
    ``transcription`` latency is used only if the replay had no speech-to-text.

    Args:
        replay: The result of ``turnlab.runtimes.replay``.
        latencies: How long each stage takes. Give seconds by stage, such as ``{"thinking": 0.8}``, or a list
            of ``Latencies`` from which one is drawn at random for each reply.
        speculation: How far the agent may work on a reply before it commits the turn. With "off" it only
            transcribes, with "thinking" it also asks the language model, and with "synthesis" it also
            synthesises the speech.
        seed: The random seed of those draws.

    Returns:
        A conversation log, with a row for each event: its ``call_id``, ``time``, ``kind``, ``generation`` and
        ``cause``. Times match the ``replay_time`` of the replay's events. ``heard`` and ``check`` take this
        log.

    Raises:
        TurnlabError: If a stage is unknown, or its latency is not seconds.
    """
    if not isinstance(replay, Replay):
        raise TurnlabError(f"Give the result of turnlab.runtimes.replay, not {type(replay).__name__}.")
    checks.require_count(seed, "seed", least=0)
    sample, signals = _sample(latencies), replay.calls.signals
    # A runtime lets the agent talk on until the caller's speech has lasted long enough to count.
    setting = getattr(replay.setting, "policy", replay.setting)
    patience = max(getattr(setting, "min_duration", 0.0) - getattr(setting, "min_speech_duration", 0.0), 0.0)

    events = list(zip(replay.events["replay_time"].tolist(), replay.events["kind"].tolist(), strict=True))
    rows = replay.events.groupby("call_id", sort=False).indices
    log, call_ids = [], []
    for number, (call_id, heard) in enumerate(signals.items()):
        decisions = list(decisions_of([events[row] for row in rows.get(call_id, ())]))
        # A draw for each second of the call, so that every setting meets the same luck in the same pause.
        drawn = np.random.default_rng([seed, number]).integers(len(sample), size=int(decisions[-1][0]) + 2)
        harness = Harness(sample[:1])
        machine = Machine(harness, speculation=speculation, idle_after=None)
        _Call(machine, heard, patience, [sample[index] for index in drawn]).play(decisions)
        log += harness.log
        call_ids += [call_id] * len(harness.log)
    table = table_of(log)
    table.insert(0, "call_id", call_ids)
    return table


def _sample(latencies: Any) -> list[Latencies]:
    if isinstance(latencies, Latencies):
        latencies = [latencies]
    if isinstance(latencies, list) and latencies and all(isinstance(one, Latencies) for one in latencies):
        checked = {one: latencies_from(one._asdict()) for one in set(latencies)}
        return [checked[one] for one in latencies]
    return [latencies_from({} if latencies is None else latencies)]


def decisions_of(events: Sequence[tuple[float, str]]) -> Iterator[tuple[float, str]]:
    """A replay's events as decisions about the caller.

    A sound over the recorded agent counts once it has stopped that agent, outlasted it or been committed.
    """
    agent = speaking = listening = False
    time = 0.0
    for time, kind in events:
        if kind in ("speech_start", "speech_end"):
            speaking = kind == "speech_start"
        elif kind in ("agent_start", "agent_end", "stop"):
            agent = kind == "agent_start"

        outlasted_agent = kind in ("agent_end", "stop") and not listening
        if speaking and not agent and (kind == "speech_start" or outlasted_agent):
            listening = True
            yield time, "listen"
        elif kind == "speech_end" and listening:
            yield time, "speech_end"
        elif kind == "commit":
            if not listening:
                yield time, "listen"
            listening = False
            yield time, "commit"
        elif listening and (
            kind in ("dropped", "never_committed") or (kind == "agent_start" and not speaking)
        ):
            listening = False
            yield time, "dropped"
    yield time + HORIZON, "hangup"


class _Call:
    def __init__(
        self, machine: Machine, signals: Signals, patience: float, drawn: Sequence[Latencies]
    ) -> None:
        self._drawn = drawn
        self._machine, self._harness, self._patience = machine, machine.harness, patience
        self._confirmation: Timer | None = None
        self._finals: list[list[float]] | None = None
        if signals.transcripts is not None:
            finals = signals.transcripts[signals.transcripts["final"]].sort_values("speech_end")
            self._finals = [finals[column].tolist() for column in ("speech_end", "time")]

    def play(self, decisions: Sequence[tuple[float, str]]) -> None:
        for time, kind in decisions:
            self._harness.clock.after(time, self._decide, kind)
        self._harness.clock.run()

    def _decide(self, kind: str) -> None:
        harness = self._harness
        if self._confirmation is not None and harness.clock.cancel(self._confirmation):
            harness.decide("listen", self._machine.tell)
        if kind == "listen" and harness.player.audible and self._patience:
            self._confirmation = harness.clock.after(self._patience, harness.decide, kind, self._machine.tell)
            return
        if self._machine.draft is None:
            harness.latencies = self._drawn[int(harness.clock.now)]
        if kind != "listen" and self._finals is not None:
            spoken, arrived = self._finals
            last = bisect.bisect_right(spoken, harness.clock.now)
            wait = (arrived[last - 1] if last else -math.inf) - harness.clock.now
            harness.latencies = harness.latencies._replace(transcription=max(wait, 0.0))
        harness.decide(kind, self._machine.tell)


MOST_SETTINGS = 50
_DELAYS = (0.3, 0.5, 0.7, 0.9, 1.2, 1.5, 2.0)


class Sweep(NamedTuple):
    """The result of ``sweep``."""

    #: Of the setting itself, at the chosen level of speculation.
    log: pd.DataFrame
    outcomes: pd.DataFrame
    summary: pd.DataFrame
    #: What each level gains and wastes under the setting.
    speculation: pd.DataFrame
    #: The summary for each ``setting`` and ``speculation``. ``chosen`` marks the one above.
    curves: pd.DataFrame


def sweep(
    replayer: Replayer,
    setting: Setting,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    latencies: Sequence[Latencies] | None = None,
    speculation: str = "thinking",
    confidence: float = 0.95,
    seed: int = 0,
) -> Sweep:
    """Simulate what callers hear under a setting and under variations of it.

    Each setting is simulated at all three levels of speculation, which is work on a reply that starts before
    the turn is judged to be over.

    Args:
        replayer: A ``turnlab.runtimes.Replayer`` of your calls.
        setting: The runtime's setting, such as ``LiveKit(min_delay=0.7)``.
        vary: The options to vary and the values to try, such as ``{"min_delay": [0.3, 0.6]}``. By default the
            setting's main delay is varied.
        latencies: A list of ``Latencies``, as from ``stage_latencies``. One is drawn at random for each
            reply.
        speculation: The level that your agent uses: "off", "thinking" or "synthesis". See ``simulate``.
        confidence: The confidence level of the intervals, such as 0.95.
        seed: The random seed of the latencies and of the bootstrap.

    Returns:
        Five tables. ``log``, ``outcomes`` and ``summary`` are for ``setting`` at your level of speculation.
        ``speculation`` gives the time that each level saves and the requests that it wastes. ``curves`` has
        the summary of every setting at every level.

    Raises:
        TurnlabError: If ``vary`` names an unknown option, or makes more than 50 settings.
    """
    checks.require_choice(speculation, "speculation", SPECULATION)
    vary = vary or _main_wait(setting)
    if not isinstance(vary, Mapping):
        raise TurnlabError(
            f"vary gives options with their values, as in {{min_delay: [0.3, 0.6]}}, not {vary!r}."
        )
    settings = list(dict.fromkeys([setting, *setting.grid(**vary)]))
    if len(settings) > MOST_SETTINGS:
        raise TurnlabError(f"vary makes {len(settings):,} settings, past the limit of {MOST_SETTINGS}.")

    curves, own = [], {}
    for other in settings:
        replay = replayer.replay(other)
        name = ", ".join(f"{option}={dataclasses.asdict(other)[option]}" for option in vary)
        for level in SPECULATION:
            log = simulate(replay, latencies=latencies, speculation=level, seed=seed)
            outcomes = audibility.heard(replay, log)
            summary = audibility.summarize_heard(outcomes, confidence=confidence, seed=seed)
            keys = {
                "setting": name,
                "speculation": level,
                "chosen": other is setting and level == speculation,
            }
            curves.append(pd.DataFrame({**keys, **summary}))
            if other is setting:
                own[level] = log, outcomes, summary
    levels = {level: found[:2] for level, found in own.items()}
    gains = audibility.compare_speculation(levels, confidence=confidence, seed=seed)
    return Sweep(*own[speculation], gains, pd.concat(curves, ignore_index=True))


def _main_wait(setting: Setting) -> dict[str, Sequence[Any]]:
    if isinstance(setting, OpenAI):
        if setting.type == "semantic_vad":
            return {"eagerness": ("high", "medium", "low")}
        return {"silence_duration_ms": [round(1000 * delay) for delay in _DELAYS]}
    if isinstance(setting, Pipecat) and setting.strategy == "smart_turn":
        return {"stop_secs": (0.2, *_DELAYS[:5])}
    return {setting.knobs["delay"]: _DELAYS}
