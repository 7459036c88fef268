"""Detectors and stored files on FastTurn, each suite apart."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from turnlab._base import checks, files
from turnlab.benchmarks import models
from turnlab.benchmarks.fastturn import formats, scoring
from turnlab.benchmarks.fastturn.data import clips_of
from turnlab.benchmarks.fastturn.formats import STATES, SUITES
from turnlab.benchmarks.models import Detectors, Model, Runner, Unsuited, series
from turnlab.benchmarks.reading import Lines
from turnlab.benchmarks.results import FROZEN, Data, Headline, Results, Rules, Scoreboard
from turnlab.core.bootstrap import Resampling
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import END_OF_TURN
from turnlab.detectors.registry import Source
from turnlab.detectors.runner import CallRunner

BASELINE, _SETTING = "majority", "state"
RULES = Rules.of(
    "FastTurn",
    [
        Headline("macro-F1", _SETTING, "macro_f1", "%", higher_is_better=True, lead=True),
        Headline("incomplete taken as complete", _SETTING, "incomplete_to_complete", "%", lead=True),
        Headline("balanced accuracy", _SETTING, "balanced_accuracy", "%", higher_is_better=True),
        Headline("accuracy", _SETTING, "accuracy", "%", higher_is_better=True),
        Headline("abstentions", _SETTING, "abstention_rate", "%"),
    ],
    scoring.metrics,
    "state",
)
_LENGTHS = {"0 to 1 s": 1.0, "1 to 3 s": 3.0, "3 s and over": math.inf}


def predict(
    corpus: Corpus, detector: Source, *, threshold: float = 0.5, jobs: int | None = None
) -> pd.DataFrame:
    """A state for each clip, from the detector's answer at the clip's end.

    It is complete if the end-of-turn score is above ``threshold``, and otherwise incomplete. A streaming
    detector that also has ``backchannel`` or ``wait`` signals says its likeliest state instead, with
    incomplete as whatever probability is left.

    Args:
        corpus: What ``load`` returns.
        detector: A detector, in any form that ``turnlab.score`` takes.
        threshold: A score above this is a complete turn.
        jobs: How many calls a thread-safe detector scores at a time.

    Returns:
        A row for each clip, for ``score`` or ``write_predictions``.

    Raises:
        TurnlabError: If the detector cannot score these clips.
    """
    return _predict(Runner(corpus, detector, jobs=jobs), STATES, threshold)


def run(
    corpus: Corpus,
    detectors: Detectors = (),
    *,
    thresholds: float | Mapping[str, float] = 0.5,
    predictions: Mapping[str, Lines] | None = None,
    suites: str | Sequence[str] = tuple(SUITES),
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    jobs: int | None = None,
) -> Results:
    """Score the majority class, ``detectors`` at declared ``thresholds``, and stored ``predictions``.

    A detector is scored in the suites all of whose states it can say, and a file in those whose every state
    it has clips of.

    Args:
        corpus: What ``load`` returns.
        detectors: A detector or several, in any form that ``turnlab.score`` takes, or "auto".
        thresholds: One number, or one for each detector's name.
        predictions: Files or frames by model name.
        suites: Any of eot, real and full.
        confidence: The level of the intervals.
        resamples: How many bootstrap replicates to draw.
        seed: The seed of all random draws.
        jobs: How many calls a thread-safe detector scores at a time.

    Returns:
        Every model's figures with their intervals, and the official files to save.

    Raises:
        TurnlabError: If a suite is unknown, or a file breaks the format or leaves clips out.
    """
    board = Scoreboard(RULES, Resampling(confidence, resamples, seed))
    suites = [suites] if isinstance(suites, str) else list(dict.fromkeys(suites))
    for suite in suites:
        checks.require_choice(suite, "suite", SUITES)
    clips = clips_of(corpus)
    mark = "" if corpus.words.empty else " with transcripts"

    def judge(entry: Model, table: pd.DataFrame, name: str, states: set[str], lack: str) -> Model:
        """Score a model in the suites whose states it has. Its entry then says why it is in no other."""
        unsuited = [suite for suite in suites if not set(SUITES[suite]) <= states | set(SUITES["eot"])]
        for suite in (suite for suite in suites if suite not in unsuited):
            judged = scoring.judge(table, name, clips, suite).rename(columns={"key": "item"})
            length = pd.cut(judged["duration"], [-1.0, *_LENGTHS.values()], labels=list(_LENGTHS))
            board.add(judged.assign(length=length), entry.model, suite + mark, _SETTING, FROZEN)
            confusion = scoring.confusion(judged, SUITES[suite]).stack()
            named = pd.concat({(entry.model, suite + mark): confusion}, names=["model", "subset"])
            board.tables["confusion"].append(named.rename("count").reset_index())
        why = f"{entry.model} {lack} {' or '.join(state for state in STATES[2:] if state not in states)}."
        where = tuple(suite + mark for suite in unsuited)
        return dataclasses.replace(entry, blocked=why, blocked_on=where) if unsuited else entry

    def score(runner: Runner) -> Model:
        states = _states(runner)
        needed = {state for suite in suites if set(SUITES[suite]) <= states for state in SUITES[suite]}
        table = _predict(runner, needed or SUITES["eot"], thresholds)
        path = f"output/{files.safe_name(runner.name)}.jsonl"
        board.writers[path] = functools.partial(formats.write_predictions, table)
        return judge(
            runner.model(runner.facts.signals[END_OF_TURN]), table, runner.name, states, "cannot say"
        )

    commonest = clips["state"].value_counts().reindex(SUITES["eot"]).fillna(0).idxmax()
    majority = models.rule(BASELINE, only_here=True)
    board.entries.append(judge(majority, clips.assign(state=commonest), BASELINE, set(STATES), ""))
    board.run_detectors(corpus, models.with_silence(corpus, detectors), score, jobs=jobs)
    for model, stored in (predictions or {}).items():
        table, name = formats.open_predictions(stored)
        covered = set(clips.loc[clips["key"].isin(table["key"]), "state"])
        lack = "has no prediction for the clips of"
        board.entries.append(judge(Model(model=model), table, name, covered, lack))
    return board.results(Data.of(corpus))


def _states(runner: Runner) -> set[str]:
    """The states that a detector can say."""
    if END_OF_TURN not in runner.facts.signals:
        raise Unsuited(
            f"{runner.name} does not judge whether a turn is over, and a clip has no silence to time."
        )
    return {
        *SUITES["eot"],
        *(state for state in STATES if state in runner.facts.signals and not runner.queried),
    }


def _predict(
    runner: Runner, states: Collection[str], thresholds: float | Mapping[str, float]
) -> pd.DataFrame:
    """Predictions for the clips of these ``states``."""
    others = [state for state in STATES[2:] if state in _states(runner)]
    threshold = None if others else models.threshold_for(runner.name, thresholds)

    def classify(hearing: CallRunner) -> tuple[str | None, dict[str, float] | None]:
        end = hearing.call["duration"]
        answer = hearing.ask([hearing.moment(end, 0.0, end)])[0] if hearing.queried else hearing.whole()
        last = [series(answer, signal).to_numpy()[-1:] for signal in (END_OF_TURN, *others)]
        scores = [float(value[0]) for value in last if len(value) and math.isfinite(value[0])]
        if len(scores) < len(last):
            return None, None
        probs = dict(zip([STATES[0], *others], scores, strict=True)) | {STATES[1]: 1 - sum(scores)}
        return max(probs, key=probs.__getitem__) if threshold is None else STATES[
            scores[0] <= threshold
        ], probs

    found = runner.over_calls(classify, runner.corpus.calls[clips_of(runner.corpus)["state"].isin(states)])
    return pd.DataFrame([(key, *answer) for key, answer in found.items()], columns=["key", "state", "probs"])
