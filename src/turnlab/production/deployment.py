"""``align``: a deployed agent's logs on the recordings, judged like any other policy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.analysis.tables import points
from turnlab.corpus.corpus import Corpus
from turnlab.endpointing.outcomes import HORIZON
from turnlab.endpointing.policy import EPSILON
from turnlab.production import alignment as clocks
from turnlab.production.logs import TIMES, Logs
from turnlab.production.pause_matching import LoggedCall
from turnlab.production.validation import STAGES
from turnlab.stats.summary import summarize

#: The columns of the outcomes that time an end, and what tables call them.
DELAYS = {
    "latency": "endpointing delay",
    "response_delay": "response delay, by the log",
    "audible_delay": "audible delay, on the recording",
    **{stage: stage.removesuffix("_delay") for stage in STAGES},
}
#: A steady difference between logged and labelled speech beyond this many seconds is worth a warning.
_SKEW = 0.1
_AIMS = {"no more cutoffs": ("cutoffs", "latency_mean"), "no longer a wait": ("latency_mean", "cutoffs")}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Deployment:
    """What a deployed agent did in a corpus's pauses. docs/production.md lists the columns.

    ``pauses`` are those that the logs can judge, and so the ones to sweep for a fair comparison.
    ``scores`` are the logged probabilities as ``turnlab.sweep`` takes them, or None.
    """

    clocks: pd.DataFrame
    commits: pd.DataFrame
    pauses: pd.DataFrame
    outcomes: pd.DataFrame
    scores: pd.DataFrame | None
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        calls = counted(self.outcomes["call_id"].nunique(), "call")
        return f"<Deployment: {counted(len(self.commits), 'commit')} on {calls}>"

    def summary(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """``turnlab.summarize`` without the share of timeouts, which logs do not tell."""
        table = summarize(self.outcomes, confidence=confidence, seed=seed)
        return table[table["metric"] != "timeout_rate"].reset_index(drop=True)

    def delays(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """The mean and the 90th percentile of each delay, over the ends at which it is known."""
        ends = self.outcomes[self.outcomes["label"] == "end"]
        parts = [
            summarize(
                known.assign(delay=name, latency=known[column]), by="delay", confidence=confidence, seed=seed
            )
            for column, name in DELAYS.items()
            if len(known := ends.dropna(subset=column))
        ]
        if not parts:
            raise TurnlabError("The aligned calls have no end of a turn, so there is no delay to measure.")
        table = pd.concat(parts)
        return table[table["metric"].isin(["latency_mean", "latency_p90"])].reset_index(drop=True)

    def headroom(self, frontiers: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Each frontier's best policy with no more cutoffs than the agent, and with no longer a wait.

        These are the best on these pauses, with no guarantee for new ones. One out of reach is left out.
        """
        agent = points({"deployed": self.outcomes}).iloc[0]
        rows = [
            {"aim": aim, "detector": name, **best}
            for aim, (held, gained) in _AIMS.items()
            for name, frontier in frontiers.items()
            for best in frontier[frontier[held] <= agent[held] + EPSILON]
            .nsmallest(1, gained)
            .to_dict("records")
        ]
        return pd.DataFrame(rows, columns=["aim", "detector", *next(iter(frontiers.values()))])


def align(logs: Logs, corpus: Corpus, *, clock: clocks.Clock = "logged") -> Deployment:
    """Put the logs on the recordings' clocks, check the fit, and judge each pause by what the agent did.

    ``clock`` tells when each recording begins on its log's clock: ``"logged"`` (the log says),
    a number for all calls, a mapping or a table file by ``call_id``, or ``"speech"`` (estimate it
    from the caller's speech). A call whose logged speech does not fit its labels is left out.
    """
    if not isinstance(logs, Logs) or not isinstance(corpus, Corpus):
        raise TurnlabError("align takes the result of read_logs and then a corpus from turnlab.load.")
    needs = f"Logs are placed on the calls' clocks, which takes more of the pauses of {corpus.name}"
    checks.require_columns(corpus.pauses, needs, ["start", "turn_id"])
    table = clocks.clock_table(logs, corpus, clock)
    aligned = table[table["status"] == clocks.ALIGNED]
    if aligned.empty:
        first = table[table["log"].notna()].iloc[0]
        raise TurnlabError(
            f"No log could be aligned with its recording. For {first['call_id']!r}, {first['status']}. Set "
            "clock to a table of call_id and recording_start, to 0 if logs and recordings start together, "
            "or to 'speech' for an estimate."
        )
    commits, predictions = (_on_call_clocks(logs, name, aligned) for name in ("commits", "predictions"))
    parts = {"pauses": corpus.pauses, "turns": corpus.turns, "commits": commits, "predictions": predictions}
    rows = {name: part.groupby("call_id").indices for name, part in parts.items()}
    durations = corpus.calls.set_index("call_id")["duration"]

    placed, judged, scored = [], [], []
    for call_id in aligned["call_id"]:
        own = {name: part.iloc[rows[name].get(call_id, [])] for name, part in parts.items()}
        call = LoggedCall(own["pauses"], own["turns"], own["commits"], durations[call_id])
        placed.append(call.placed_commits())
        judged.append(call.outcomes())
        if len(own["predictions"]):
            scored.append(call.scores(own["predictions"]))
    commits, outcomes = pd.concat(placed, ignore_index=True), pd.concat(judged).sort_index()
    if outcomes.empty:
        raise TurnlabError("The aligned calls have no pause that the logs can judge: no commit has a time.")
    pauses, outcomes = corpus.pauses.loc[outcomes.index], outcomes.reset_index(drop=True)
    notes = [*logs.notes, *_caveats(logs, corpus, table, outcomes, estimated=clock == "speech")]
    scores = _with_every_end(pd.concat(scored), pauses, notes) if any(map(len, scored)) else None
    if scores is None and len(logs.predictions):
        notes.append("No logged probability falls in a pause of these calls. Do their records name the call?")
    return Deployment(
        clocks=table, commits=commits, pauses=pauses, outcomes=outcomes, scores=scores, notes=tuple(notes)
    )


def _on_call_clocks(logs: Logs, name: str, aligned: pd.DataFrame) -> pd.DataFrame:
    calls, table = aligned.set_index("log"), getattr(logs, name)
    table = table[table["call_id"].isin(calls.index)]
    start = table["call_id"].map(calls["recording_start"]).astype(float)
    moved = {column: (table[column] - start).round(6) for column in TIMES[name]}
    return table.assign(call_id=table["call_id"].map(calls["call_id"]), **moved)


def _with_every_end(scores: pd.DataFrame, pauses: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """An end with no logged probability gets one that crosses no threshold."""
    ends = pauses["pause_id"][pauses["label"] == "end"]
    if len(unscored := ends[~ends.isin(scores["pause_id"])]):
        notes.append(
            f"{len(unscored):,} of {counted(len(ends), 'end')} have no logged probability. On the logged "
            "model's frontier they wait for the timeout."
        )
    never = pd.DataFrame({"pause_id": unscored, "time": 0.0, "score": -np.inf})
    return pd.concat([scores, never], ignore_index=True)


def _caveats(
    logs: Logs, corpus: Corpus, table: pd.DataFrame, outcomes: pd.DataFrame, *, estimated: bool
) -> list[str]:
    aligned = table[table["status"] == clocks.ALIGNED]
    turns = corpus.pauses[corpus.pauses["call_id"].isin(aligned["call_id"])]["turn_id"].nunique()
    ends = outcomes[outcomes["label"] == "end"]
    with_turns = logs.calls["runtime"] != ""
    skewed = aligned["residual"].abs() > _SKEW
    counts = {
        "Calls left out, with no log or none that fits": (len(table) - len(aligned), len(table)),
        "Logs of no call in this corpus": (with_turns.sum() - table["log"].count(), with_turns.sum()),
        "Calls whose clock could not be checked against speech": (
            aligned["residual"].isna().sum(),
            len(aligned),
        ),
        f"Calls whose logged speech is steadily over {_SKEW:g} s off, which shifts their delays": (
            skewed.sum(),
            len(aligned),
        ),
        "Turns left out, because the time of a commit in them is missing or impossible": (
            turns - outcomes["turn_id"].nunique(),
            turns,
        ),
        f"Ends with no commit, each charged {HORIZON:g} s": ((ends["cause"] == "no commit").sum(), len(ends)),
    }
    notes = [f"{what}: {count:,} of {total:,}." for what, (count, total) in counts.items() if count]
    if estimated:
        notes.append(
            "Clocks were estimated from speech, which hides any steady lag in the runtime's hearing."
        )
    return notes
