"""Detectors and stored runs on eot-bench, from predictions to ``Results``."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import models
from turnlab.benchmarks.eot_bench import predictions as official
from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.eot_bench.data import silences_of
from turnlab.benchmarks.eot_bench.inference import TRANSCRIPT_LAG, predict_with
from turnlab.benchmarks.eot_bench.leaderboard import POINTS, PolicySelector, operating_points, vad_baseline
from turnlab.benchmarks.eot_bench.predictions import Submission
from turnlab.benchmarks.eot_bench.scoring import Score, checked_point, official_grid, score_spans
from turnlab.benchmarks.models import Detectors, Model, Runner
from turnlab.benchmarks.reading import Allow, allowed
from turnlab.benchmarks.results import HELD_OUT, IN_SAMPLE, Data, Headline, Results, Rules, Scoreboard
from turnlab.core.bootstrap import Resampling
from turnlab.core.comparison import compare
from turnlab.core.grid import make_grid
from turnlab.core.outcomes import outcomes_of
from turnlab.core.policies import Policy
from turnlab.core.scored_pauses import join_scores
from turnlab.core.summary import summarize
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.named_scores import SILENCE
from turnlab.detectors.protocol import END_OF_TURN
from turnlab.formats.source import PathLike

_METRICS = {"cutoff_rate": ("cutoff_rate", "%"), "mean_latency": ("latency_mean", "ms")}
_LEAD = "latency at 5%"


def _headlines() -> Iterator[Headline]:
    """Each point's figure, and how much of its budget it really spends."""
    for name, point in POINTS.items():
        spent = "its cutoffs" if point.limited == "cutoff_rate" else "its latency"
        yield Headline(name, name, *_METRICS[point.target], lead=name == _LEAD)
        yield Headline(f"{name}: {spent}", name, *_METRICS[point.limited], lead=name == _LEAD)


RULES = Rules("eot-bench", [*_headlines()], summarize, compare, ["pause_id", "label"])


def run(
    corpus: Corpus | None,
    detectors: Detectors = (),
    *,
    output: PathLike | None = None,
    predictions: Mapping[str, official.Predictions] | None = None,
    score_point_s: float | None = 0.2,
    allow: Allow = (),
    folds: int = 5,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    jobs: int | None = None,
) -> Results:
    """Score detectors and saved predictions on eot-bench, separately for each language.

    A plain silence timeout, named "silence", is always scored too, as the baseline.

    Args:
        corpus: The benchmark's data, as ``load`` returns it. It can be None if you score only saved
            predictions.
        detectors: One detector or several, each in any form that ``turnlab.score`` takes. "auto" stands for
            the default detectors.
        output: The output folder of eot-bench's own tools. Every run in it is scored.
        predictions: Saved predictions by model name, each a file or a DataFrame. The score at every time step
            counts, which the benchmark calls trace mode.
        score_point_s: How many seconds into each silence a detector is asked for its score, unless it
            declares a ``score_point`` of its own. With None it is asked at every time step. A streaming
            detector is always scored at every step.
        allow: The kinds of doubtful input to accept, as described under ``score``.
        folds: The number of cross-validation folds for the held-out figures.
        confidence: The confidence level of the intervals, such as 0.95.
        resamples: The number of bootstrap resamples that the intervals are computed from.
        seed: The random seed. The same seed gives the same intervals.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        The ``Results``, with every model's figures and their confidence intervals.

    Raises:
        TurnlabError: If there is nothing to score, two models share a name, or predictions leave out
            silences.
    """
    board = Scoreboard(RULES, Resampling(confidence, resamples, seed))
    checks.require_count(folds, "folds", least=2)
    lenient = allowed(allow, spans.LENIENCIES)
    board.entries.append(models.rule(SILENCE))
    given = []
    if corpus is None and detectors not in (None, (), [], "auto", ["auto"]):
        raise TurnlabError("A detector needs a corpus to listen to. Load one with eot_bench.load.")

    def predict(runner: Runner) -> Model:
        point = getattr(runner.detector, "score_point", score_point_s)
        point = checked_point(point) if runner.queried and not isinstance(point, tuple | list) else None
        given.append(Submission(predict_with(runner, point), runner.name, runner.name, point))
        return runner.model(runner.facts.signals[END_OF_TURN])

    if corpus is not None:
        board.run_detectors(corpus, models.listed(corpus, detectors), predict, lag=TRANSCRIPT_LAG, jobs=jobs)
    given += map(official.open_submission, official.find_runs(output) if output else [])
    for name, stored in (predictions or {}).items():
        given.append(dataclasses.replace(official.open_submission(stored), model=name))

    data = Data.of(corpus) if corpus is not None else Data("stored predictions")
    marks = {
        mark for mark in official.MARKS if getattr(data, mark) or any(mark in one.marks for one in given)
    }
    given = [dataclasses.replace(one, marks=tuple(sorted(marks))) for one in given]
    whole = [_add_language(board, *language, lenient, folds) for language in _by_language(corpus, given)]
    entered = [entry.model for entry in board.entries]
    stored_names = dict.fromkeys(one.model for one in given if one.model not in entered)
    board.entries += [Model(model=str(name)) for name in stored_names]
    return board.results(
        Data(data.name, "synthetic" in marks, "partial" in marks or not all(whole), data.notes)
    )


def _by_language(
    corpus: Corpus | None, given: list[Submission]
) -> Iterator[tuple[str, pd.DataFrame, list[Submission]]]:
    """Each language's span set and predictions. With no span set, the first predictions imply one."""
    span_sets = {} if corpus is None else dict(iter(spans.span_set(silences_of(corpus)).groupby("language")))
    own: dict[str, list[Submission]] = {language: [] for language in span_sets}
    for one in given:
        checks.require_columns(one.table, one.source, official.COLUMNS)
        checks.require_filled(one.table, "language", one.source, "id")
        for language, table in one.table.groupby("language"):
            if corpus is not None and language not in span_sets:
                raise TurnlabError(f"{one.source} has {language!r}, and the corpus does not. Load it too.")
            if (
                any(other.model == one.model for other in own.setdefault(language, []))
                or one.model == SILENCE
            ):
                raise TurnlabError(f"{one.source}: another run on {language!r} is also called {one.model!r}.")
            own[language].append(dataclasses.replace(one, table=table))
            if language not in span_sets:
                stated = one.spans if one.spans is not None else _implied_spans(table)
                span_sets[language] = stated[stated["language"] == language]
    for language in sorted(own, key=lambda language: (language != "en", language)):
        yield language, span_sets[language], own[language]


def _implied_spans(table: pd.DataFrame) -> pd.DataFrame:
    extent = {"start": ("timestamp", "min"), "end": ("timestamp", "max"), "duration": ("silence_dur", "max")}
    return table.groupby(spans.SPAN_COLUMNS[:4], as_index=False).agg(**extent)


def _add_language(
    board: Scoreboard,
    language: str,
    span_set: pd.DataFrame,
    given: list[Submission],
    lenient: set[str],
    folds: int,
) -> bool:
    """Score silence alone and each submission on one language. Return whether they all cover every span."""
    limits, folder = (spans.MIN_HOLD, spans.MAX_HOLD), f"output/{files.safe_name(language)}"
    board.writers[f"{folder}/{official.SPAN_SET}"] = functools.partial(files.write_parquet, table=span_set)
    whole = span_set.assign(silence_dur=span_set["duration"], p_eot=0.0)
    everything = spans.scored_spans(whole, language, None, limits, set())
    pauses, baseline = join_scores(everything.scored_pauses.pauses, None), vad_baseline(span_set)
    selector = PolicySelector(pauses, make_grid(pauses, None, None, baseline["timeout"]))
    _add_model(board, SILENCE, language, baseline, selector, folds)
    covered = True
    for one in given:
        spans.require_coverage(one.table, one.source, span_set, lenient)
        scored = spans.scored_spans(one.table, one.source, one.score_point, limits, lenient)
        covered &= len(scored.score) == len(everything.score)
        score, model = score_spans(scored, one.score_point), str(one.model)
        selector = PolicySelector(
            scored.scored_pauses, official_grid(scored.scored_pauses, one.score_point)[0]
        )
        _add_model(board, model, language, score.tradeoff, selector, folds)
        board.writers[f"{folder}/{files.safe_name(model)}"] = functools.partial(_write_run, one, score)
    return covered


def _add_model(
    board: Scoreboard, model: str, language: str, tradeoff: pd.DataFrame, selector: PolicySelector, folds: int
) -> None:
    keys, points = {"model": model, "subset": language}, operating_points(tradeoff)
    frontier = tradeoff[tradeoff["is_pareto"]].sort_values("mean_latency")
    board.tables["frontier"].append(frontier.assign(**keys))
    board.tables["points"].append(points.assign(**keys))
    for (name, how, column), values in selector.replicates(board.resampling).items():
        board.replicates[model, language, name, how, _METRICS[column][0]] = values
    missed = points.loc[points["value"].isna(), "point"]
    board.unreached += [(model, language, point, IN_SAMPLE) for point in missed]
    for point in points.dropna(subset="value").itertuples():
        policy = Policy(point.threshold, point.action_delay, point.timeout)
        measured = {
            IN_SAMPLE: outcomes_of(selector.scored_pauses, policy),
            HELD_OUT: selector.held_out(point.point, folds, board.resampling.seed),
        }
        for how, outcomes in measured.items():
            if outcomes is not None:
                ids = outcomes["turn_id"] + "/" + outcomes["span_index"].astype(str)
                nth = np.where(outcomes["span_index"] == 0, "first", "later")
                named = outcomes.assign(pause_id=ids, pause_in_turn=nth).rename(
                    columns={"duration": "length"}
                )
                board.add(named, model, language, point.point, how)


def _write_run(given: Submission, score: Score, folder: Path) -> None:
    official.write_predictions(given.table, folder / official.FILE)
    manifest = {"display_name": given.model, "score_point": given.score_point, "n_rows": len(given.table)}
    files.write_json(folder / official.MANIFEST, manifest | dict.fromkeys(given.marks, True))
    files.write_parquet(folder / "metrics" / "tradeoff.parquet", score.tradeoff)
    files.write_json(folder / "metrics" / "summary.json", score.summary)
