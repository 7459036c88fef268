"""``align``: a deployed agent's logs on the recordings, judged like any other policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted, listed
from turnlab.analysis.tables import points
from turnlab.corpus.corpus import Corpus
from turnlab.endpointing.outcomes import HORIZON
from turnlab.endpointing.policy import EPSILON
from turnlab.production.alignment import ALIGNED, Clock, clock_table, match_logs
from turnlab.production.logs import TIMES, Logs
from turnlab.production.pause_matching import NO_COMMIT, UNSTATED_CAUSE, LoggedCall
from turnlab.production.readers import decisions, deepgram
from turnlab.production.setting import LoggedSetting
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
#: Each aim of the headroom, with the column that it holds and the one that it lowers.
_AIMS = {"no more cutoffs": ("cutoffs", "latency_mean"), "no longer a wait": ("latency_mean", "cutoffs")}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Deployment:
    """What a deployed agent did in a corpus's pauses. docs/production.md lists the columns.

    ``outcomes`` has every pause that the logs can judge. ``pauses`` are those among them that the deployed
    setting served, and so the ones to sweep for a fair comparison. ``scores`` are the logged
    probabilities as ``turnlab.sweep`` takes them, or None. ``settings`` has what each call's log shows of
    the setting.
    """

    clocks: pd.DataFrame
    commits: pd.DataFrame
    pauses: pd.DataFrame
    outcomes: pd.DataFrame
    scores: pd.DataFrame | None
    notes: tuple[str, ...]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    decisions: pd.DataFrame = field(default_factory=pd.DataFrame)
    settings: Mapping[str, LoggedSetting] = field(default_factory=dict)

    def __repr__(self) -> str:
        calls = counted(self.outcomes["call_id"].nunique(), "call")
        return f"<Deployment: {counted(len(self.commits), 'commit')} on {calls}>"

    @property
    def served(self) -> pd.DataFrame:
        """The outcomes of ``pauses``: without the calls that had the long wait, unless all of them had."""
        return self.outcomes[self.outcomes["pause_id"].isin(self.pauses["pause_id"])]

    def summary(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """``turnlab.summarize`` of the pauses that the setting served, with intervals at ``confidence``.

        The share of timeouts is left out unless the logs give the cause of every commit.
        """
        table = summarize(self.served, confidence=confidence, seed=seed)
        if (self.served["cause"] == UNSTATED_CAUSE).any():
            table = table[table["metric"] != "timeout_rate"]
        return table.reset_index(drop=True)

    def delays(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """The mean and the 90th percentile of each delay, over the ends at which it is known.

        Returns:
            A table as from ``turnlab.summarize``, with the delay's name in ``delay``.

        Raises:
            TurnlabError: If the calls have no end of a turn.
        """
        ends = self.served[self.served["label"] == "end"]
        parts = []
        for column, name in DELAYS.items():
            known = ends.assign(delay=name, latency=ends[column]).dropna(subset="latency")
            if len(known):
                parts.append(summarize(known, by="delay", confidence=confidence, seed=seed))
        if not parts:
            raise TurnlabError("The aligned calls have no end of a turn, so there is no delay to measure.")
        table = pd.concat(parts)
        return table[table["metric"].isin(["latency_mean", "latency_p90"])].reset_index(drop=True)

    def headroom(self, frontiers: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Each frontier's best policy with no more cutoffs than the agent, and with no longer a wait.

        These are the best on these pauses, with no guarantee for new ones. One out of reach is left out.

        Args:
            frontiers: For each detector's name, the ``frontier()`` of a sweep of ``pauses``.

        Returns:
            Those rows of the frontiers, with ``aim`` and ``detector``.
        """
        agent = points({"deployed": self.served}).iloc[0]
        rows = []
        for aim, (held, lowered) in _AIMS.items():
            for name, frontier in frontiers.items():
                best = frontier[frontier[held] <= agent[held] + EPSILON].nsmallest(1, lowered)
                rows += [{"aim": aim, "detector": name, **row} for row in best.to_dict("records")]
        return pd.DataFrame(rows, columns=["aim", "detector", *next(iter(frontiers.values()))])


def align(logs: Logs, corpus: Corpus, *, clock: Clock = "logged") -> Deployment:
    """Put the logs on the recordings' clocks, check the fit, and judge each pause by what the agent did.

    Args:
        logs: The result of ``read_logs``.
        corpus: The recordings of the same calls.
        clock: When each recording begins on its log's clock: ``"logged"`` (the log says), a number for all
            calls, a mapping or a table file by ``call_id``, or ``"speech"`` (estimate it from the caller's
            speech).

    Returns:
        The verdicts and delays. A call whose logged speech does not fit its labels is left out, with a note.

    Raises:
        TurnlabError: If no log is of a call in the corpus, or none can be aligned with its recording.
    """
    if not isinstance(logs, Logs) or not isinstance(corpus, Corpus):
        raise TurnlabError("align takes the result of read_logs and then a corpus from turnlab.load.")
    needs = f"Logs are placed on the calls' clocks, which takes more of the pauses of {corpus.name}"
    checks.require_columns(corpus.pauses, needs, ["start", "turn_id"])
    matched, set_aside = match_logs(logs, corpus)
    clocks = clock_table(logs, corpus, matched, clock)
    aligned = clocks[clocks["status"] == ALIGNED]
    if aligned.empty:
        first = clocks[clocks["log"].notna()].iloc[0]
        raise TurnlabError(
            f"No log could be aligned with its recording. For {first['call_id']!r}, {first['status']}. Set "
            "clock to a table of call_id and recording_start, to 0 if logs and recordings start together, "
            f"or to 'speech' for an estimate. {' '.join(logs.notes[:3])}".strip()
        )
    predictions = _on_call_clocks(logs, "predictions", aligned)
    commits, outcomes, scores = _judge_calls(
        corpus, aligned, _on_call_clocks(logs, "commits", aligned), predictions
    )
    notes = [*logs.notes, *_caveats(logs, corpus, clocks, outcomes, set_aside)]
    if isinstance(clock, str) and clock == "speech":
        notes.append(
            "Clocks were estimated from speech, which hides any steady lag in the runtime's hearing."
        )

    served = outcomes
    if (aligned["runtime"] == decisions.RUNTIME).any():
        outcomes["long_wait"] = outcomes["call_id"].isin(aligned["call_id"][aligned["long_wait"]])
        if outcomes["long_wait"].all():
            notes.append("Every call was served with the long wait, so nothing here measures the setting.")
        else:
            served = outcomes[~outcomes["long_wait"]]
    if scores is not None:
        flux_calls = aligned["call_id"][aligned["runtime"] == deepgram.RUNTIME]
        scores = _with_every_end(scores, served, notes)
        scores = _with_hidden_confidences(scores, served[served["call_id"].isin(flux_calls)], notes)
    elif len(logs.predictions):
        notes.append("No logged probability falls in a pause of these calls. Do their records name the call?")
    call_of_log = dict(zip(aligned["log"], aligned["call_id"], strict=True))
    return Deployment(
        clocks=clocks,
        commits=commits,
        pauses=corpus.pauses.loc[served.index],
        outcomes=outcomes.reset_index(drop=True),
        scores=scores,
        notes=tuple(notes),
        predictions=predictions,
        decisions=_on_call_clocks(logs, "decisions", aligned),
        settings={call_of_log[log]: setting for log, setting in logs.settings.items() if log in call_of_log},
    )


def _on_call_clocks(logs: Logs, name: str, aligned: pd.DataFrame) -> pd.DataFrame:
    calls, table = aligned.set_index("log"), getattr(logs, name)
    table = table[table["call_id"].isin(calls.index)]
    start = table["call_id"].map(calls["recording_start"]).astype(float)
    moved = {column: (table[column] - start).round(6) for column in TIMES[name]}
    return table.assign(call_id=table["call_id"].map(calls["call_id"]), **moved)


def _judge_calls(
    corpus: Corpus, aligned: pd.DataFrame, commits: pd.DataFrame, predictions: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The commits with their places, the outcomes under the index of the corpus's pauses, and the scores."""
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
    outcomes = pd.concat(judged).sort_index()
    if outcomes.empty:
        raise TurnlabError("The aligned calls have no pause that the logs can judge: no commit has a time.")
    return (
        pd.concat(placed, ignore_index=True),
        outcomes,
        pd.concat(scored) if any(map(len, scored)) else None,
    )


def _with_every_end(scores: pd.DataFrame, pauses: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """An end with no logged probability gets one that crosses no threshold. A hold needs none for that."""
    holds = pauses["pause_id"][pauses["label"] == "hold"]
    if unscored_holds := int((~holds.isin(scores["pause_id"])).sum()):
        notes.append(
            f"Holds with no logged probability: {unscored_holds:,} of {len(holds):,}. No threshold cuts them "
            "off on the logged model's frontier, which flatters it if the model scored them."
        )
    ends = pauses["pause_id"][pauses["label"] == "end"]
    if len(unscored := ends[~ends.isin(scores["pause_id"])]):
        notes.append(
            f"{len(unscored):,} of {counted(len(ends), 'end')} have no logged probability. On the logged "
            "model's frontier they wait for the timeout."
        )
    never = pd.DataFrame({"pause_id": unscored, "time": 0.0, "score": -np.inf})
    return pd.concat([scores, never], ignore_index=True)


def _with_hidden_confidences(scores: pd.DataFrame, outcomes: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Flux's confidence is unknown once it has cut a hold off. Assume the worst, or any higher threshold
    would seem to avoid that cutoff.
    """
    cut = outcomes[
        (outcomes["label"] == "hold") & (outcomes["verdict"] == "cutoff") & (outcomes["fire"] >= 0)
    ]
    if cut.empty:
        return scores
    notes.append(
        f"Flux's confidences stop where it cut off {counted(len(cut), 'hold')}. On the logged model's "
        "frontier they count as 1 from then on, so a higher threshold may do better than is shown."
    )
    certain = pd.DataFrame({"pause_id": cut["pause_id"], "time": cut["fire"] + 0.001, "score": 1.0})
    return pd.concat([scores, certain], ignore_index=True)


def _caveats(
    logs: Logs, corpus: Corpus, clocks: pd.DataFrame, outcomes: pd.DataFrame, set_aside: list[str]
) -> list[str]:
    aligned = clocks[clocks["status"] == ALIGNED]
    turns = corpus.pauses[corpus.pauses["call_id"].isin(aligned["call_id"])]["turn_id"].nunique()
    ends = outcomes[outcomes["label"] == "end"]
    with_turns = (logs.calls["runtime"] != "").sum()
    skewed = aligned["residual"].abs() > _SKEW
    counts = {
        "Calls left out, with no log or none that fits": (len(clocks) - len(aligned), len(clocks)),
        "Logs of no call in this corpus": (with_turns - clocks["log"].count() - len(set_aside), with_turns),
        f"Logs set aside for another kind of log of the same call ({listed(set_aside, most=3)})": (
            len(set_aside),
            with_turns,
        ),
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
        f"Ends with no commit, each charged {HORIZON:g} s": ((ends["cause"] == NO_COMMIT).sum(), len(ends)),
    }
    return [f"{what}: {count:,} of {total:,}." for what, (count, total) in counts.items() if count]
