"""``align``: a deployed agent's logs on the recordings, judged like any other policy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab._base.findings import logs as findings
from turnlab._base.wording import counted
from turnlab.analysis.tables import stack
from turnlab.analysis.today import LOGGED_MODEL, reply_times
from turnlab.core.outcomes import HORIZON
from turnlab.core.policies import EPSILON
from turnlab.core.summary import summarize
from turnlab.core.sweep import sweep
from turnlab.corpus.clock import AGREEMENT
from turnlab.corpus.corpus import Corpus
from turnlab.formats.logs import decisions, deepgram
from turnlab.formats.logs.setting import LoggedSetting
from turnlab.formats.logs.validation import STAGES
from turnlab.production.alignment import ALIGNED, Alignment, Start
from turnlab.production.logs import Logs
from turnlab.production.pause_matching import NO_COMMIT, UNSTATED_CAUSE, LoggedCall

#: The columns of the outcomes that time an end, and what tables call them.
DELAYS = {
    "latency": "endpointing delay",
    "response_delay": "response delay, by the log",
    "audible_delay": "audible delay, on the recording",
    **{stage: stage.removesuffix("_delay") for stage in STAGES},
}
#: A steady difference between logged and labelled speech beyond this many seconds is worth a warning.
_SKEW = 0.1
#: The causes in an export's decision log that mean that its detector gave no score.
_FAILURES = ("sidecar_slow", "sidecar_down", "sidecar_mismatch", "error")
#: The share of the logged waits that an agent's usual longest wait covers.
_USUAL_WAITS = 0.95


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Deployment:
    """What a deployed agent did in a corpus's pauses.

    ``outcomes`` has every pause that the logs can judge. ``pauses`` are those among them that the deployed
    setting served, and so the ones to sweep for a fair comparison. ``scores`` are the logged
    probabilities as ``turnlab.sweep`` takes them, or None. ``settings`` has what each call's log shows of
    the setting. ``clocks`` says for each call how its log fits, and ``left_out`` lists the turns of aligned
    calls that could not be judged. ``findings`` says what was left out or assumed.
    """

    clocks: pd.DataFrame
    commits: pd.DataFrame
    pauses: pd.DataFrame
    outcomes: pd.DataFrame
    scores: pd.DataFrame | None
    findings: tuple[Finding, ...]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    decisions: pd.DataFrame = field(default_factory=pd.DataFrame)
    settings: Mapping[str, LoggedSetting] = field(default_factory=dict)
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        calls = counted(self.outcomes["call_id"].nunique(), "call")
        return f"<Deployment: {counted(len(self.commits), 'commit')} on {calls}>"

    @property
    def served(self) -> pd.DataFrame:
        """The outcomes of ``pauses``: without the calls that had the long wait, unless all of them had."""
        return self.outcomes[self.outcomes["pause_id"].isin(self.pauses["pause_id"])]

    @property
    def omissions(self) -> str:
        """How many calls and turns were left out and why, in words. It is empty if none was."""
        return " ".join(map(str, _omissions(self.clocks, self.outcomes, self.left_out)))

    def require_agreement(self) -> None:
        """Raise ``TurnlabError`` if the result disagrees with the delays that the logs state."""
        if blockers := at_level(self.findings, "blocker"):
            raise TurnlabError(str(blockers[0]))

    def summary(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """``turnlab.summarize`` of the pauses that the setting served, with intervals at ``confidence``.

        The share of timeouts is left out unless the logs give the cause of every commit.

        Raises:
            TurnlabError: If the result disagrees with the delays that the log states.
        """
        self.require_agreement()
        table = summarize(self.served, confidence=confidence, seed=seed)
        if (self.served["cause"] == UNSTATED_CAUSE).any():
            table = table[table["metric"] != "timeout_rate"]
        return table.reset_index(drop=True)

    def frontier(self, scores: Mapping[str, pd.DataFrame | None]) -> pd.DataFrame:
        """Each detector's frontier in the pauses that the setting served, and that of the logged model.

        Args:
            scores: What ``turnlab.detectors.score_all`` returns for these calls.

        Returns:
            The rows of ``Sweep.frontier``, with the ``detector``. It is empty without a hold and an end.
        """
        if not {"hold", "end"} <= set(self.pauses["label"]):
            return pd.DataFrame(columns=["detector", "cutoffs", "holds", "cutoff_rate", "latency_mean"])
        if self.scores is not None:
            scores = {**scores, LOGGED_MODEL: self.scores}
        return stack(
            {name: sweep(self.pauses, table).frontier() for name, table in scores.items()}, "detector"
        )

    def delays(self, *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """The mean and the 90th percentile of each delay, over the ends at which it is known.

        Returns:
            A table as from ``turnlab.summarize``, with the delay's name in ``delay``.

        Raises:
            TurnlabError: If the calls have no end of a turn, or disagree with the delays that the log states.
        """
        self.require_agreement()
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


def align(logs: Logs, corpus: Corpus, *, clock: Start = "logged") -> Deployment:
    """Put the logs on the recordings' clocks, check the fit, and judge each pause by what the agent did.

    Args:
        logs: The result of ``read_logs``.
        corpus: The recordings of the same calls.
        clock: When each recording begins on its log's clock: ``"logged"`` (where the log says), a number
            for all calls, a mapping or a table file by ``call_id``, or ``"speech"`` (ignore what the log
            says). Where no start is stated, or the recording leaves it, the clock follows the speech.

    Returns:
        The verdicts and delays. Calls and turns that cannot be placed are left out, with a finding.

    Raises:
        TurnlabError: If no log is of a call in the corpus, or none can be aligned with its recording.
    """
    if not isinstance(logs, Logs) or not isinstance(corpus, Corpus):
        raise TurnlabError("align takes the result of read_logs and then a corpus from turnlab.load.")
    needs = f"Logs are placed on the calls' clocks, which takes more of the pauses of {corpus.name}"
    checks.require_columns(corpus.pauses, needs, ["start", "turn_id"])
    alignment = Alignment(logs, corpus, clock)
    clocks, aligned = alignment.table, alignment.aligned
    if aligned.empty:
        first = clocks[clocks["log"].notna()].iloc[0]
        raise TurnlabError(
            f"No log could be aligned with its recording. For {first['call_id']!r}, {first['status']}. "
            "Check that they are of the same call, and that caller names the side that the agent listened "
            "to. A log with few times of speech needs clock: a table of call_id and recording_start, or 0 if "
            f"logs and recordings start together. {' '.join(map(str, logs.findings[:3]))}".strip()
        )
    predictions = alignment.moved("predictions")
    commits, outcomes, left_out, scores = _judge_calls(corpus, alignment, predictions)
    found = [*_omissions(clocks, outcomes, left_out), *_caveats(logs, alignment, outcomes)]

    served = outcomes
    if (aligned["runtime"] == decisions.RUNTIME).any():
        outcomes["long_wait"] = outcomes["call_id"].isin(aligned["call_id"][aligned["long_wait"]])
        if outcomes["long_wait"].all():
            found.append(findings.only_long_wait_calls())
        else:
            served = outcomes[~outcomes["long_wait"]]
    if scores is not None:
        flux_calls = aligned["call_id"][aligned["runtime"] == deepgram.RUNTIME]
        scores = _with_every_end(scores, served, found)
        scores = _with_hidden_confidences(scores, served[served["call_id"].isin(flux_calls)], found)
    elif len(logs.predictions):
        found.append(findings.scores_not_placed())
    call_of_log = dict(zip(aligned["log"], aligned["call_id"], strict=True))
    return Deployment(
        clocks=clocks,
        commits=commits,
        pauses=corpus.pauses.loc[served.index],
        outcomes=outcomes.reset_index(drop=True),
        scores=scores,
        findings=(*_disagreement(served), *found),
        predictions=predictions,
        decisions=alignment.moved("decisions"),
        left_out=left_out,
        settings={call_of_log[log]: setting for log, setting in logs.settings.items() if log in call_of_log},
    )


def _judge_calls(
    corpus: Corpus, alignment: Alignment, predictions: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The placed commits, the outcomes under the index of the pauses, the turns left out and the scores."""
    commits, unplaced = alignment.moved("commits"), alignment.unplaced()
    parts = {"pauses": corpus.pauses, "turns": corpus.turns, "commits": commits, "predictions": predictions}
    rows = {name: part.groupby("call_id").indices for name, part in parts.items()}
    placed, judged, skipped, scored = [], [], [], []
    longest_wait = np.nan_to_num(commits["endpointing_delay"].quantile(_USUAL_WAITS))
    for call_id in alignment.aligned["call_id"]:
        own = {name: part.iloc[rows[name].get(call_id, [])] for name, part in parts.items()}
        lost = unplaced[unplaced.index.isin(own["commits"].index)]
        call = LoggedCall(own["pauses"], own["turns"], own["commits"], lost, longest_wait)
        placed.append(call.placed_commits())
        judged.append(call.outcomes())
        skipped.append(call.left_out())
        if len(own["predictions"]):
            scored.append(call.scores(own["predictions"]))
    outcomes, left_out = pd.concat(judged).sort_index(), pd.concat(skipped, ignore_index=True)
    if outcomes.empty:
        why = " ".join(map(str, _omissions(alignment.table, outcomes, left_out)))
        raise TurnlabError(f"The aligned calls have no pause that the logs can judge. {why}".strip())
    scores = pd.concat(scored) if any(map(len, scored)) else None
    if scores is not None:
        scores = scores[scores["pause_id"].isin(outcomes["pause_id"])]
    return pd.concat(placed, ignore_index=True), _with_replies(outcomes), left_out, scores


def _omissions(clocks: pd.DataFrame, outcomes: pd.DataFrame, left_out: pd.DataFrame) -> Iterator[Finding]:
    if reasons := clocks["status"][clocks["status"] != ALIGNED].value_counts().to_dict():
        yield findings.calls_not_judged(reasons, len(clocks))
    if reasons := left_out["problem"].value_counts().to_dict():
        yield findings.turns_not_judged(reasons, len({*outcomes["turn_id"], *left_out["turn_id"]}))


def _disagreement(outcomes: pd.DataFrame) -> Iterator[Finding]:
    checked = outcomes.dropna(subset="logged_latency")
    measured, stated = checked["latency"].mean(), checked["logged_latency"].mean()
    if len(checked) and abs(measured - stated) > AGREEMENT + EPSILON:
        yield findings.logs_disagree(stated, measured, len(checked))


def _with_replies(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Adds the time until each reply, and on a bot's recordings, whether the bot spoke in each cutoff."""
    reply = reply_times(outcomes) if "bot_start" in outcomes else outcomes["audible_delay"]
    if reply.isna().all():
        reply = outcomes["response_delay"].where(outcomes["label"] == "end")
    outcomes = outcomes.assign(reply_time=reply)
    if "bot_start" in outcomes:
        spoke = (outcomes["label"] == "hold") & outcomes["bot_start"].notna()
        outcomes["cutoff_heard"] = spoke & (outcomes["verdict"] == "cutoff")
    return outcomes


def _with_every_end(scores: pd.DataFrame, pauses: pd.DataFrame, found: list[Finding]) -> pd.DataFrame:
    """An end with no logged probability gets one that crosses no threshold. A hold needs none for that."""
    holds = pauses["pause_id"][pauses["label"] == "hold"]
    if unscored_holds := int((~holds.isin(scores["pause_id"])).sum()):
        found.append(findings.holds_without_score(unscored_holds, len(holds)))
    ends = pauses["pause_id"][pauses["label"] == "end"]
    if len(unscored := ends[~ends.isin(scores["pause_id"])]):
        found.append(findings.ends_without_score(len(unscored), len(ends)))
    never = pd.DataFrame({"pause_id": unscored, "time": 0.0, "score": -np.inf})
    return pd.concat([scores, never], ignore_index=True)


def _with_hidden_confidences(
    scores: pd.DataFrame, outcomes: pd.DataFrame, found: list[Finding]
) -> pd.DataFrame:
    """Flux's confidence is unknown once it has cut a hold off. Assume the worst, or any higher threshold
    would seem to avoid that cutoff.
    """
    cut = outcomes[
        (outcomes["label"] == "hold") & (outcomes["verdict"] == "cutoff") & (outcomes["fire"] >= 0)
    ]
    if cut.empty:
        return scores
    found.append(findings.flux_confidences_hidden(len(cut)))
    certain = pd.DataFrame({"pause_id": cut["pause_id"], "time": cut["fire"] + 0.001, "score": 1.0})
    return pd.concat([scores, certain], ignore_index=True)


def _caveats(logs: Logs, alignment: Alignment, outcomes: pd.DataFrame) -> Iterator[Finding]:
    clocks, aligned = alignment.table, alignment.aligned
    set_aside = [log.call_id for own in alignment.matched.values() for log in own[1:]]
    names = logs.calls["call_id"][logs.calls["runtime"] != ""]
    if strangers := names[~names.isin([*clocks["log"], *set_aside])].tolist():
        yield findings.logs_without_call(strangers, len(names))
    if set_aside:
        yield findings.logs_set_aside(set_aside, len(names))
    if count := int(aligned["residual"].isna().sum()):
        yield findings.clock_unchecked(count, len(aligned))
    if count := int((aligned["residual"].abs() > _SKEW).sum()):
        yield findings.clock_skewed(count, len(aligned), _SKEW)
    if count := int(aligned["start_from_speech"].sum()):
        yield findings.clock_from_speech(count, len(aligned))
    if count := int((aligned["steps"] > 0).sum()):
        yield findings.clock_steps(count, len(aligned))
    ends = outcomes[outcomes["label"] == "end"]
    if count := int((ends["cause"] == NO_COMMIT).sum()):
        yield findings.ends_never_committed(count, len(ends), HORIZON)
    causes = alignment.moved("decisions")["cause"]
    if count := int(causes.isin(_FAILURES).sum()):
        yield findings.detector_failed(count, len(causes))
