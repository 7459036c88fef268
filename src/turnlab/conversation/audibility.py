"""What the caller hears of each decision: the real delay, and which cutoffs were audible."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.conversation.log import tidy
from turnlab.core.bootstrap import Resampling
from turnlab.core.comparison import compare
from turnlab.core.metrics import Metric, metrics_of, turn_numbers
from turnlab.core.outcomes import HORIZON
from turnlab.core.summary import estimates, summarize
from turnlab.runtimes import Replay

_TIE = 1e-3


def heard(replay: Replay, log: pd.DataFrame) -> pd.DataFrame:
    """Add to a replay's outcomes what the caller would have heard, according to a simulation.

    A cutoff is a decision to answer during a hold, which is a pause within the caller's turn. If the caller
    goes on before the reply is audible, the reply is cancelled and the cutoff is "absorbed". Its ``verdict``
    is still "cutoff".

    Args:
        replay: The result of ``turnlab.runtimes.replay``.
        log: The result of ``simulate`` for that replay.

    Returns:
        The replay's ``outcomes``, with more columns. At the end of a turn, ``audible_delay`` is the wait in
        seconds until the agent is heard. A turn without an audible answer within 10 s is ``unanswered``, and
        counts as a wait of 10 s. At a cutoff, ``reply`` is "heard" or "absorbed", ``talk_over`` is how many
        seconds a heard reply overlaps the caller's speech, and ``recovered`` says whether the end of that
        turn still got an answer.

    Raises:
        TurnlabError: If the log was simulated from another replay.
    """
    outcomes, log = replay.outcomes.reset_index(drop=True), tidy(log)
    clock = replay.calls.clock
    start = clock.replayed(clock.numbers(outcomes), outcomes["start"].to_numpy(dtype=float), ending=True)
    decided = outcomes[["call_id"]].astype(str).assign(time=start + outcomes["fire"]).dropna()
    end, cut = outcomes["label"] == "end", (outcomes["label"] == "hold") & (outcomes["verdict"] == "cutoff")

    def nearest(kind: str, direction: str, tolerance: float | None = None) -> pd.DataFrame:
        events = log.assign(at=log["time"])[log["kind"] == kind].sort_values("time")
        left = decided.sort_values("time")
        found = pd.merge_asof(left, events, on="time", by="call_id", direction=direction, tolerance=tolerance)
        return found.set_axis(left.index).reindex(outcomes.index)

    commits = nearest("commit", "nearest", _TIE)
    if commits["at"][cut].isna().any():
        raise TurnlabError("The log lacks commits of this replay. Give the one that simulate made from it.")
    audio = log[log["kind"].isin(["audio_start", "audio_stop"])]
    spans = audio.groupby(["call_id", "generation"])["time"].agg(began="min", ended="max")
    own = commits.join(spans, on=["call_id", "generation"])
    audible = cut & own["began"].notna()
    overlap = own["ended"] - np.maximum(own["began"], start + outcomes["duration"])

    decided["time"] -= _TIE
    wait = nearest("audio_start", "forward")["at"] - start
    answered = end & commits["at"].notna() & (wait <= HORIZON)
    earliest = outcomes.reindex(columns=["earliest"])["earliest"].astype(float).fillna(0.0)
    turn = turn_numbers(outcomes)
    return outcomes.assign(
        replay_start=start,
        audible_delay=(wait.where(answered, HORIZON) - earliest).where(end).round(5),
        unanswered=(~answered).astype("boolean").where(end),
        reply=pd.Series(np.where(audible, "heard", "absorbed")).where(cut),
        talk_over=overlap.clip(lower=0).where(audible).round(5),
        recovered=pd.Series(np.isin(turn, turn[answered]), dtype="boolean").where(
            cut & np.isin(turn, turn[end])
        ),
    )


def summarize_heard(
    outcomes: pd.DataFrame, *, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """The metrics of ``heard``'s table, in the form of ``turnlab.summarize``."""
    options: dict[str, Any] = {"confidence": confidence, "resamples": resamples, "seed": seed}
    decided = summarize(outcomes, **options).set_index("metric")
    audible = summarize(_as_heard(outcomes), **options).set_index("metric")
    rows = [
        {"metric": name, **source.loc[metric]}
        for name, source, metric in [
            ("endpointing_delay_mean", decided, "latency_mean"),
            ("audible_delay_mean", audible, "latency_mean"),
            ("audible_delay_p90", audible, "latency_p90"),
            ("cutoff_rate", decided, "cutoff_rate"),
            ("heard_cutoff_rate", audible, "cutoff_rate"),
        ]
    ]
    unit = decided["resampled"].iloc[0]
    rows += [{**row, "resampled": unit} for row in _estimates(outcomes, Resampling(**options))]
    return pd.DataFrame(rows).astype({"count": "Int64"})


def _as_heard(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Outcomes as the caller would judge them, so that the usual statistics apply."""
    verdict = outcomes["verdict"].mask(outcomes["reply"] == "absorbed", "waited")
    # Whether a reply in a hidden hold would be heard is not simulated, so only the seen holds count here.
    seen = outcomes.drop(columns="bot_start", errors="ignore")
    return seen.assign(latency=outcomes["audible_delay"], verdict=verdict)


def _estimates(outcomes: pd.DataFrame, resampling: Resampling) -> list[dict[str, Any]]:
    def metric(values: pd.Series, per: str, is_rate: bool = True) -> Metric:
        return Metric(values.to_numpy(dtype=float, na_value=0.0), values.notna().to_numpy(), per, is_rate)

    metrics = {
        "absorbed_rate": metric(outcomes["reply"].map({"heard": 0, "absorbed": 1}), "cutoff"),
        "talk_over_mean": metric(outcomes["talk_over"], "heard cutoff", is_rate=False),
        "recovery_rate": metric(outcomes["recovered"], "cutoff"),
        "unanswered_rate": metric(outcomes["unanswered"], "end"),
    }
    return estimates(metrics, outcomes["group"], resampling)


def work(log: pd.DataFrame) -> pd.DataFrame:
    """For each stage its ``requests``, how many were ``speculative``, and how many nobody heard."""
    made = log[log["kind"].isin(["request", "speculate"])]
    keys = ["call_id", "generation"]
    played = pd.MultiIndex.from_frame(log.loc[log["kind"] == "audio_start", keys])
    counts = pd.DataFrame(
        {
            "requests": 1,
            "speculative": made["kind"] == "speculate",
            "discarded": ~pd.MultiIndex.from_frame(made[keys]).isin(played),
        }
    )
    return counts.groupby(made["cause"]).sum().reindex(["thinking", "synthesis"], fill_value=0)


def compare_speculation(
    levels: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]], *, confidence: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """What each level of speculation gains over none, paired on the same ends, and what it wastes.

    ``levels`` has each level's log and the outcomes that were heard in it.
    """
    views = {level: _as_heard(outcomes) for level, (_, outcomes) in levels.items()}
    rows = []
    for level, view in views.items():
        paired = compare(views["off"], view, confidence=confidence, seed=seed).set_index("metric")
        delay, cutoffs = paired.reindex(["latency_mean"]).iloc[0], metrics_of(view)["cutoff_rate"]
        rows.append(
            {
                "speculation": level,
                "audible_delay": delay["candidate"],
                "gain": 0.0 - delay["difference"],
                "gain_low": 0.0 - delay["high"],
                "gain_high": 0.0 - delay["low"],
                "heard_cutoffs": int(cutoffs.total.sum()),
                "holds": int(cutoffs.count.sum()),
                **{
                    f"{stage}_{name}": int(row[name])
                    for stage, row in work(levels[level][0]).iterrows()
                    for name in ("discarded", "requests")
                },
            }
        )
    return pd.DataFrame(rows)
