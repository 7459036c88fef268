"""Several models on one benchmark: their figures, intervals, differences and slices."""

import dataclasses
import datetime
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import title_of
from turnlab.benchmarks.models import Model, Runner, Unsuited
from turnlab.core import bootstrap, paired, summary
from turnlab.core.metrics import Metrics
from turnlab.core.slices import By, keys_of, slices
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.registry import Source
from turnlab.report import formatting

IN_SAMPLE, HELD_OUT, FROZEN = "in sample", "held out", "frozen"
KEYS = ["model", "subset", "setting", "measured"]
FILE, FORMAT, FORMAT_VERSION = "benchmark.json", "turnlab benchmark results", 1
#: The columns that say how a model was run, and what that cost.
FACTS = ["channels", "execution", "signal", "licence", "compute_seconds", "real_time_factor"]
#: Stands in for infinity while quantiles are taken.
_OUT_OF_REACH = 1e12

Writers = dict[str, Callable[[Path], None]]


class Headline(NamedTuple):
    figure: str
    setting: str
    metric: str
    unit: str
    higher_is_better: bool = False
    #: Whether it is one of the few that a summary quotes.
    lead: bool = False


@dataclass(frozen=True)
class Rules:
    """What differs between benchmarks once there are outcomes."""

    title: str
    headlines: Sequence[Headline]
    summarize: Callable[..., pd.DataFrame]
    compare: Callable[..., pd.DataFrame]
    #: The columns of the outcomes that say which cases were scored. The first names a case.
    labels: Sequence[str]

    @classmethod
    def of(
        cls,
        title: str,
        headlines: Sequence[Headline],
        metrics: Callable[[pd.DataFrame], Metrics],
        *labels: str,
    ) -> "Rules":
        """For outcomes that are not pauses, and have one row for each ``item``."""

        def summarize(outcomes: pd.DataFrame, **options: Any) -> pd.DataFrame:
            rows = summary.estimates(metrics(outcomes), outcomes["group"], bootstrap.Resampling(**options))
            return pd.DataFrame(rows, columns=summary.COLUMNS).astype({"count": "Int64"})

        def compare(baseline: pd.DataFrame, candidate: pd.DataFrame, **options: Any) -> pd.DataFrame:
            old, new = (side.sort_values("item") for side in (baseline, candidate))
            return paired.as_table(
                paired.differences(metrics(old), metrics(new), old["group"], bootstrap.Resampling(**options))
            )

        return cls(title, headlines, summarize, compare, ["item", *labels])


@dataclass(frozen=True)
class Data:
    """What the models were scored on."""

    name: str
    synthetic: bool = False
    partial: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, corpus: Corpus) -> "Data":
        return cls(corpus.name, corpus.synthetic, corpus.partial, corpus.notes)

    @property
    def title(self) -> str:
        marks = [mark for mark in ("synthetic", "partial") if getattr(self, mark)]
        return f"{self.name} ({', '.join(marks)})" if marks else self.name


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The figures of every model on one benchmark, as the benchmark's ``run`` returns them.

    Start with ``table()``. ``differences()`` compares the models, and ``slices()`` breaks the figures down.

    A setting, such as a threshold, looks better on the cases that it was chosen on. So every table has a
    ``measured`` column that says how the setting was chosen. "in sample" means on the same cases that it is
    scored on, as the official tools do. "held out" means on other conversations, by cross-validation.
    "frozen" means before this data was seen. The ``subset`` column names the part of the benchmark, such as a
    language or a split.

    Attributes:
        outcomes: A row for each case under each model and setting, with what the model did there.
        tables: Tables that only this benchmark has, by name, such as its curves or confusion matrices.
    """

    rules: Rules
    data: Data
    entries: Sequence[Model]
    outcomes: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]
    confidence: float
    resamples: int
    seed: int
    #: How to write each official file, by its path within a folder.
    writers: Writers = field(default_factory=dict)
    #: For figures whose policy is picked again in every replicate, by ``KEYS`` and metric.
    replicates: Mapping[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    #: The ``KEYS`` of the settings whose budget no policy meets.
    unreached: Sequence[tuple[str, ...]] = ()
    _compared: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        checks.require_unique(self.models, "model", "The models of one run need names of their own")

    def __repr__(self) -> str:
        return f"<{self.title}: {', '.join(self.models['model'])}>"

    @property
    def title(self) -> str:
        return f"{self.rules.title} on {self.data.title}"

    @functools.cached_property
    def models(self) -> pd.DataFrame:
        """A row for each model: its declared facts, its compute time, and why it was skipped, if it was."""
        table = pd.DataFrame(map(dataclasses.asdict, self.entries))
        return table.assign(real_time_factor=table["compute_seconds"] / table["audio_seconds"])

    def facts(self) -> pd.DataFrame:
        """Return a row for each scored model, with how it was run and how much compute it took."""
        return self.models.loc[self.models["model"].isin(self.headlines["model"]), ["model", *FACTS]]

    @functools.cached_property
    def figures(self) -> pd.DataFrame:
        """Every metric of every model, with its counts and a confidence interval from ``low`` to ``high``.

        The interval comes from a bootstrap that resamples whole groups of cases, such as conversations.
        """
        table = self._summarize(self.outcomes, KEYS)
        for index, row in zip(table.index, table.to_dict("records"), strict=True):
            values = self.replicates.get(tuple(row[key] for key in [*KEYS, "metric"]))
            if values is not None:
                table.loc[index, ["low", "high"]] = self._interval(values, row, row["measured"])
        return table

    @functools.cached_property
    def headlines(self) -> pd.DataFrame:
        """The benchmark's main rows of ``figures``. A figure is NaN if no setting meets its budget."""
        tried = pd.concat([self.outcomes[KEYS].drop_duplicates(), pd.DataFrame(self.unreached, columns=KEYS)])
        table = pd.DataFrame(self.rules.headlines).merge(tried, on="setting")
        table = table.merge(self.figures, on=[*KEYS, "metric"], how="left")
        order = {
            "subset": tried["subset"].unique(),
            "figure": [headline.figure for headline in self.rules.headlines],
            "model": self.models["model"],
            "measured": [IN_SAMPLE, HELD_OUT, FROZEN],
        }
        return table.sort_values(
            [*order], key=lambda column: column.map(list(order[column.name]).index), ignore_index=True
        )

    def table(
        self,
        rows: pd.DataFrame | None = None,
        *,
        by: Sequence[str] = ("subset", "figure", "model"),
        across: str = "measured",
    ) -> pd.DataFrame:
        """Format results for reading, with the counts and the confidence interval in each cell.

        By default the table has the headline figures, with a column for each way of choosing the setting.

        Args:
            rows: The rows to show, taken from ``headlines``, ``figures``, ``slices()`` or ``differences()``.
                The default is ``headlines``.
            by: The columns that identify a row of the table. ``figure`` is the metric's readable name.
            across: The column whose values become the table's columns.

        Returns:
            A table of text, with the ``by`` columns and a column for each value of ``across``.
        """
        headlines = {(one.setting, one.metric): one for one in self.rules.headlines}
        described = []
        for row in (self.headlines if rows is None else rows).to_dict("records"):
            headline = headlines.get((row["setting"], row["metric"]))
            row["figure"] = headline.figure if headline else title_of(row["metric"])
            row["unit"] = headline.unit if headline else _unit_of(row["metric"])
            if "verdict" in row:
                row["text"] = f"{formatting.change(row)}: {row['verdict']}"
            described.append(row)
        return formatting.side_by_side(pd.DataFrame(described), list(by), across)

    def slices(self, by: By) -> pd.DataFrame:
        """Compute every metric separately for each slice of the cases, such as each kind of sound.

        Only held-out and frozen settings are included, because an in-sample one was tuned on these cases.

        Args:
            by: The column of ``outcomes`` whose values define the slices, or a list of columns.

        Returns:
            A table like ``figures``, with the ``by`` columns added.

        Raises:
            TurnlabError: If the outcomes have no such column.
        """
        unseen = self.outcomes[self.outcomes["measured"] != IN_SAMPLE]
        return self._summarize(unseen, [*KEYS, *keys_of(by)])

    def differences(self, baseline: str | None = None) -> pd.DataFrame:
        """Subtract a baseline model's headline figures from those of every other model.

        The comparison is paired: both models are measured on the same cases and the same bootstrap resamples.

        Args:
            baseline: The name of the model to compare with. The default is the first model that was scored.

        Returns:
            A row for each headline figure and model, with the ``difference``, its interval and a ``verdict``
            such as "better", as in ``turnlab.analysis.compare``.

        Raises:
            TurnlabError: If no model has that name.
        """
        names = list(self.outcomes["model"].unique())
        baseline = names[0] if baseline is None else baseline
        checks.require_choice(baseline, "baseline", names)
        if baseline not in self._compared:
            self._compared[baseline] = self._differences(baseline)
        return self._compared[baseline].copy()

    def _differences(self, baseline: str) -> pd.DataFrame:
        parts, case = dict(iter(self.outcomes.groupby(KEYS, sort=False))), self.rules.labels[0]
        tables = []
        for own, part in parts.items():
            hows = [IN_SAMPLE] if own[3] == IN_SAMPLE else [own[3], HELD_OUT, FROZEN]
            rival = next((key for how in hows if (key := (baseline, *own[1:3], how)) in parts), None)
            if own[0] != baseline and rival is not None:
                old = parts[rival][parts[rival][case].isin(part[case])]
                table = self.rules.compare(old, part[part[case].isin(old[case])], **self._options)
                if len(old) == len(part) == len(parts[rival]):
                    table = self._with_reselection(table, rival, own)
                tables.append(table.assign(against=baseline, **dict(zip(KEYS, own, strict=True))))
        front = [*KEYS, "against", "metric", "baseline", "candidate", "difference", "low", "high", "verdict"]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=front)
        table = table[[*front, *table.columns.difference(front, sort=False)]]
        return pd.DataFrame(self.rules.headlines).merge(table, on=["setting", "metric"])

    def save(self, folder: str | Path) -> None:
        """Write the benchmark's official files, and the benchmark.json that ``suite.collect`` reads.

        Args:
            folder: The folder to write into.

        Raises:
            TurnlabError: If the folder holds results already. They are never overwritten.
        """
        folder = Path(folder).expanduser()
        if (folder / FILE).exists():
            raise TurnlabError(f"{folder} holds results, which are never overwritten. Name a new folder.")
        for name, write in self.writers.items():
            write(folder / name)
        labels = list(self.rules.labels)
        cases = {
            subset: files.hash_table(part[labels].drop_duplicates().sort_values(labels))
            for subset, part in self.outcomes.groupby("subset")
        }
        content = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "benchmark": self.rules.title,
            "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
            "data": dataclasses.asdict(self.data),
            "cases": cases,
            "confidence": self.confidence,
            "models": [dataclasses.asdict(entry) for entry in self.entries],
            "figures": records(self.headlines),
        }
        files.write_json(folder / FILE, content)

    @property
    def _options(self) -> dict[str, Any]:
        return {"confidence": self.confidence, "resamples": self.resamples, "seed": self.seed}

    def _summarize(self, outcomes: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        columns = [*by, "metric", "estimate", "low", "high", "count", "n", "groups", "per"]
        parts = [
            self.rules.summarize(part, **self._options).assign(**keys) for keys, part in slices(outcomes, by)
        ]
        table = pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)
        place = list(self.models["model"]).index
        return table.sort_values(
            "model", key=lambda names: names.map(place), kind="stable", ignore_index=True
        )

    def _interval(self, values: np.ndarray, row: Mapping[Any, Any], measured: str) -> list[float]:
        """From replicates that pick the policy again. ``row`` has the interval for the policy as it is."""
        values = np.clip(values, -_OUT_OF_REACH, _OUT_OF_REACH)
        edges = bootstrap.percentiles(values, row["groups"], self.confidence)
        low, high = (edge * np.inf if abs(edge) > 1e6 else edge for edge in edges)
        if measured == HELD_OUT or low == high:  # Percentiles alone are too narrow for rare events.
            return [np.fmin(low, row["low"]), np.fmax(high, row["high"])]
        return [low, high]

    def _with_reselection(
        self, table: pd.DataFrame, old: tuple[str, ...], new: tuple[str, ...]
    ) -> pd.DataFrame:
        higher = {headline.metric for headline in self.rules.headlines if headline.higher_is_better}
        for index, row in zip(table.index, table.to_dict("records"), strict=True):
            sides = [self.replicates.get((*side, row["metric"])) for side in (old, new)]
            if sides[0] is not None and sides[1] is not None:
                with np.errstate(invalid="ignore"):
                    low, high = self._interval(sides[1] - sides[0], row, new[3])
                judged = paired.verdict(
                    low,
                    high,
                    groups=row["groups"],
                    differing=row["groups"],
                    confidence=self.confidence,
                    higher_is_better=row["metric"] in higher,
                )
                if new[3] == HELD_OUT and judged in paired.CLEAR and row["verdict"] not in paired.CLEAR:
                    judged = row["verdict"]
                table.loc[index, ["low", "high", "verdict"]] = [low, high, judged]
        return table


def _unit_of(metric: str) -> str:
    if metric.startswith("latency"):
        return "ms"
    return "/h" if metric.endswith("per_hour") else "%"


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows that strict JSON can hold: NaN is null, and infinity is the text "inf"."""
    cells = table.astype(object).where(table.notna(), None).to_dict("records")
    text = json.dumps(cells, default=lambda value: value.item())
    return json.loads(text, parse_constant=lambda name: name.replace("Infinity", "inf"))


class Scoreboard:
    """What a benchmark's ``run`` gathers, one model at a time, on its way to ``Results``."""

    def __init__(self, rules: Rules, resampling: bootstrap.Resampling) -> None:
        self.rules, self.resampling = rules, resampling
        self.entries: list[Model] = []
        #: The fields of ``Results`` that have these names. Each table is still in parts.
        self.tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.writers: Writers = {}
        self.replicates: dict[tuple[str, ...], np.ndarray] = {}
        self.unreached: list[tuple[str, ...]] = []
        self._outcomes: list[pd.DataFrame] = []

    def run_detectors(
        self, corpus: Corpus, detectors: Iterable[Source], score: Callable[[Runner], Model], **options: Any
    ) -> None:
        """Enter each detector as ``score`` describes it, or as blocked if this benchmark cannot score it.

        ``score`` also adds the detector's outcomes and files. ``options`` are those of ``Runner``.
        """
        for detector in detectors:
            runner = Runner(corpus, detector, **options)
            try:
                self.entries.append(score(runner))
            except Unsuited as why:
                self.entries.append(runner.blocked(why))

    def add(self, outcomes: pd.DataFrame, model: str, subset: str, setting: str, measured: str) -> None:
        """Add a model's outcomes on one subset."""
        self._outcomes.append(outcomes.assign(model=model, subset=subset, setting=setting, measured=measured))

    def results(self, data: Data) -> Results:
        """Raises ``TurnlabError`` if no model has outcomes."""
        if not self._outcomes:
            why = " ".join(entry.blocked for entry in self.entries if entry.blocked)
            raise TurnlabError(
                f"There is nothing to score on {self.rules.title}. {why or 'Name a detector or a file.'}"
            )
        return Results(
            rules=self.rules,
            data=data,
            entries=self.entries,
            outcomes=pd.concat(self._outcomes, ignore_index=True),
            tables={name: pd.concat(parts, ignore_index=True) for name, parts in self.tables.items()},
            writers=self.writers,
            replicates=self.replicates,
            unreached=self.unreached,
            confidence=self.resampling.confidence,
            resamples=self.resampling.resamples,
            seed=self.resampling.seed,
        )
