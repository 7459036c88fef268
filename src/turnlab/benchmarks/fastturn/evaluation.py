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
    """Run a detector on every clip, and predict the clip's state from the score at its end.

    The state is "complete" if the end-of-turn score is above ``threshold``, and otherwise "incomplete". If a
    streaming detector also gives ``backchannel`` or ``wait`` scores, the most probable state is taken
    instead. The probability of "incomplete" is then what the other states leave over.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detector: The detector, in any form that ``turnlab.score`` takes, such as a name or your own object.
        threshold: An end-of-turn score above this counts as a complete turn.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        A row for each clip, with its ``key`` and predicted ``state``. ``score`` and ``write_predictions``
        take this table.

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
    """Score detectors and saved predictions on the FastTurn test set.

    The baseline, named "majority", always answers "complete" or always "incomplete", whichever is more
    common. A detector is scored in a suite only if it can predict every state of that suite. Saved
    predictions are scored in a suite only if they include clips of each of its states.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detectors: One detector or several, each in any form that ``turnlab.score`` takes. "auto" stands for
            the default detectors.
        thresholds: The end-of-turn score above which a clip counts as complete. Give one number for every
            detector, or a mapping from each detector's name to its threshold.
        predictions: Saved predictions by model name, each a file or a DataFrame.
        suites: One or more of "eot" (complete and incomplete clips), "real" (with backchannels too) and
            "full" (with requests to wait too).
        confidence: The confidence level of the intervals, such as 0.95.
        resamples: The number of bootstrap resamples that the intervals are computed from.
        seed: The random seed. The same seed gives the same intervals.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        The ``Results``, with every model's figures and their confidence intervals.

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
