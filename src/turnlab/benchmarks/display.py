"""What the benchmark notebooks show: the answer with its caveats, long tables, and the forest plot."""

import dataclasses
import os
from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from turnlab._base.findings import runs as findings
from turnlab._base.run_files import FOLDER_VARIABLE
from turnlab._base.wording import joined
from turnlab.benchmarks.results import HELD_OUT, IN_SAMPLE, Results
from turnlab.benchmarks.suite import Suite
from turnlab.core.paired import CLEAR, TOO_FEW, UNCLEAR
from turnlab.plots import style
from turnlab.plots.estimates import forest
from turnlab.report import formatting, output

#: The most subsets, and the most models in each, that the answer spells out.
_QUOTED = 3
#: The answer stands above the definitions, so it spells out the short names that the tables use.
_IN_WORDS = {
    "latency at 5%": "mean latency with a cutoff budget of 5%",
    "latency at 5%: its cutoffs": "cutoff rate",
    "incomplete taken as complete": "share of incomplete clips predicted to be complete",
    "APT": "average penalty time",
    "FIR": "false interruption rate",
    "EOT recall": "end-of-turn recall",
    "EOT false positives": "end-of-turn false-positive rate",
    "INT recall": "interruption recall",
    "INT false positives": "interruption false-positive rate",
}


def overview(results: Results | Suite) -> None:
    """In a notebook, show a summary of benchmark results and the caveats that go with it.

    Under ``turnlab run`` this also stores the tables and the benchmark's official files in the run folder.

    Args:
        results: The result of a benchmark's ``run``, or of ``suite.collect``.
    """
    if isinstance(results, Suite):
        output.answer(results.summary())
        output.store_facts(corpus={"name": "suite", "synthetic": bool(results.cells["synthetic"].any())})
    else:
        output.answer(" ".join(_answer(results)))
        _show_caveats(results)
        _store(results)
    if folder := os.environ.get(FOLDER_VARIABLE):
        results.save(folder)


def show(table: pd.DataFrame) -> None:
    """In a notebook, show every row of a table, and leave the models' names as you wrote them.

    Args:
        table: Any table, such as the result of ``Results.table``. It is not stored.
    """
    if table.empty:
        output.say("None.")
        return
    shown = formatting.readable(table, keep_names=True)
    output.show(output.table_html(shown), shown.to_string(index=False))


def _show_caveats(results: Results) -> None:
    if results.data.notes:
        output.warn(" ".join(results.data.notes))
    found = [findings.partial_benchmark()] if results.data.partial else []
    for entry in results.entries:
        if entry.note:
            found.append(findings.detector_note(entry.model, entry.note))
        if entry.blocked:
            found.append(findings.model_not_scored(entry.model, entry.blocked_on, entry.blocked))
    output.findings(found)
    groups = results.outcomes.groupby("subset", sort=False)["group"].nunique()
    counts = joined([f"{count:,} in {subset}" for subset, count in groups.items()])
    output.say(
        f"The {results.confidence:.0%} confidence intervals resample whole groups of related cases, such as "
        f"conversations. The number of groups is {counts}."
    )


def _store(results: Results) -> None:
    data = results.data
    detectors = [{"name": entry.model, **dataclasses.asdict(entry)} for entry in results.entries]
    output.store_facts(
        corpus={"name": data.name, "synthetic": data.synthetic}, partial=data.partial, detectors=detectors
    )
    output.record(benchmark=results.rules.title, data=data.name)
    tables = {
        "figures": results.figures,
        "headlines": results.table(),
        "differences": results.differences(),
        "models": results.models.drop(columns="blocked_on"),
        # Not "outcomes", which the gate would take for those of a single setting.
        "cases": results.outcomes,
        **results.tables,
    }
    for name, table in tables.items():
        output.table(name, table, show=False)


def _out_of_sample(rows: pd.DataFrame) -> pd.DataFrame:
    """The lead figures, in sample only where there is no other."""
    lead = rows[rows["lead"].astype(bool)]
    in_sample_last = lead.sort_values("measured", key=lambda how: how == IN_SAMPLE, kind="stable")
    return in_sample_last.drop_duplicates(["subset", "model", "figure"]).sort_index()


def _in_words(figure: str) -> str:
    return _IN_WORDS.get(figure, figure)


def _answer(results: Results) -> Iterator[str]:
    rows, changes = _out_of_sample(results.headlines), _out_of_sample(results.differences())
    contested = rows[rows.groupby("subset")["model"].transform("nunique") > 1]
    rows = contested if len(contested) else rows
    own_baselines = {entry.model for entry in results.entries if entry.only_here}
    yield f"These are the results of {results.title}."
    for subset in rows["subset"].unique()[:_QUOTED]:
        own = rows[rows["subset"] == subset]
        baseline, *others = own["model"].unique()
        quoted = [baseline, *(name for name in others if name not in own_baselines)][:_QUOTED]
        first = results.headlines.merge(own[["subset", "figure"]][:1])
        official = first[(first["measured"] == IN_SAMPLE) & first["model"].isin(quoted)].to_dict("records")
        if official:
            said = joined([f"{formatting.brief(row)} for {row['model']}" for row in official])
            yield (
                f"On the {subset} subset, scored in sample as the official tools do, the "
                f"{_in_words(official[0]['figure'])} is {said}."
            )
        for model in quoted:
            figures = own[own["model"] == model].to_dict("records")
            said = joined([f"the {_in_words(row['figure'])} is {formatting.brief(row)}" for row in figures])
            where = "held-out conversations" if figures[0]["measured"] == HELD_OUT else f"the {subset} subset"
            yield f"For {model} on {where}, {said}."
            yield from _verdict(changes[(changes["subset"] == subset) & (changes["model"] == model)])
    if rows["subset"].nunique() > _QUOTED or rows["model"].nunique() > _QUOTED:
        yield "The tables below have the other results."


def _verdict(paired: pd.DataFrame) -> Iterator[str]:
    for against, rows in paired.groupby("against"):
        figures = {
            verdict: joined([f"the {_in_words(name)}" for name in own])
            for verdict, own in rows.groupby("verdict")["figure"]
        }
        clear = [f"{verdict} in {figures[verdict]}" for verdict in CLEAR if verdict in figures]
        if clear:
            yield f"Compared with {against}, it is {', and '.join(clear)}."
        elif UNCLEAR in figures:
            yield f"Compared with {against}, there is {UNCLEAR} in {figures[UNCLEAR]}."
        if TOO_FEW in figures:
            yield f"There are {TOO_FEW} whether it differs from {against} in {figures[TOO_FEW]}."


_BASELINES = ("silence", "majority")


def forest_plot(rows: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Draw one headline figure as a forest plot: a dot and a confidence interval for each model.

    There is a line for each subset of the data, model and way of choosing the setting. The dot is hollow
    where the setting was chosen on the cases that it is scored on ("in sample").

    Args:
        rows: The rows of ``Results.headlines``, or of a suite's ``cells``, that share one value of
            ``figure``.
        title: The plot's title.
        ax: The axes to draw on. By default there is a new figure.

    Returns:
        The Matplotlib axes that were drawn on.
    """
    palette = style.colours()
    colour_of = {name: style.GREY if name in _BASELINES else next(palette) for name in rows["model"].unique()}
    labels = []
    for row in rows.to_dict("records"):
        subset, model = style.plain(row["subset"], 40), style.plain(row["model"], 40)
        labels.append(f"{subset}, {model}, {row['measured']}: {formatting.brief(row)}")
    colours, in_sample = list(rows["model"].map(colour_of)), list(rows["measured"] == IN_SAMPLE)
    ax = forest(rows, "estimate", labels, colours, hollow=in_sample, title=title, ax=ax)
    ax.set_xlim(left=min(0.0, rows["low"].min()))
    if len(rows):
        first = rows.iloc[0]
        better = "higher" if first["higher_is_better"] else "lower"
        unit = {"%": "", "/h": ", an hour"}.get(first["unit"], ", s")
        ax.set_xlabel(f"{style.plain(first['figure'])}{unit} ({better} is better)")
        if first["unit"] == "%":
            ax.xaxis.set_major_formatter(style.percent())
    return ax
