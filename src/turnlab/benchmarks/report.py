"""What the benchmark notebooks show and store."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import files
from turnlab._base.wording import counted, title_of
from turnlab.benchmarks import plots
from turnlab.benchmarks.results import FROZEN, HELD_OUT, IN_SAMPLE, Results
from turnlab.report import formatting, output
from turnlab.stats.paired import CLEAR, TOO_FEW, UNCLEAR

#: The most subsets, and the most models in each, that the answer spells out.
_QUOTED = 3


def run_folder() -> Path | None:
    """Where ``turnlab run`` stores this notebook's results, if it is running it."""
    folder = os.environ.get(output.FOLDER_VARIABLE)
    return Path(folder) if folder else None


def overview(results: Results) -> None:
    """Give the answer and the data's caveats, and store the results with the official files."""
    data, changes = results.data, results.differences()
    output.answer(" ".join(_answer(results, changes)))
    caveats = []
    if data.partial:
        caveats.append("Partial: only some of the cases were scored, so the suite leaves this run out.")
    caveats += [*data.notes, *(f"{entry.model}: {entry.note}" for entry in results.entries if entry.note)]
    if caveats:
        output.warn(" ".join(caveats))
    for entry in results.entries:
        if entry.blocked:
            where = f" on {' or '.join(entry.blocked_on)}" if entry.blocked_on else ""
            output.say(f"Not scored{where}: {entry.blocked}")

    detectors = [{"name": entry.model, **dataclasses.asdict(entry)} for entry in results.entries]
    output.store_facts(
        corpus={"name": data.name, "synthetic": data.synthetic}, partial=data.partial, detectors=detectors
    )
    output.record(benchmark=results.rules.title, data=data.name)
    # Not "outcomes", which the gate would take for those of a single setting.
    stored = {"figures": results.figures, "differences": changes, "cases": results.outcomes, **results.tables}
    for name, table in stored.items():
        output.table(name, table, show=False)
    if folder := run_folder():
        results.save(folder)


def _unseen(rows: pd.DataFrame) -> pd.DataFrame:
    """The lead figures, in sample only where there is no other."""
    lead = rows[rows["lead"].astype(bool)]
    best = lead.sort_values("measured", key=lambda how: how == IN_SAMPLE, kind="stable")
    return best.drop_duplicates(["subset", "model", "figure"]).sort_index()


def _answer(results: Results, changes: pd.DataFrame) -> Iterator[str]:
    rows, changes = _unseen(results.headlines), _unseen(changes)
    contested = rows[rows.groupby("subset")["model"].transform("nunique") > 1]
    rows = contested if len(contested) else rows
    minor = {entry.model for entry in results.entries if entry.only_here}
    yield f"Measured: {results.title}."
    for subset in rows["subset"].unique()[:_QUOTED]:
        own = rows[rows["subset"] == subset]
        baseline, *others = own["model"].unique()
        quoted = [baseline, *(name for name in others if name not in minor)][:_QUOTED]
        first = results.headlines.merge(own[["subset", "figure"]][:1])
        official = first[(first["measured"] == IN_SAMPLE) & first["model"].isin(quoted)].to_dict("records")
        if official:
            said = formatting.joined([f"{formatting.brief(row)} for {row['model']}" for row in official])
            yield f"On {subset}, the official in-sample {official[0]['figure']} is {said}."
        for model in quoted:
            figures = own[own["model"] == model].to_dict("records")
            said = formatting.joined(
                [f"{row['figure'].split(': its ')[-1]} of {formatting.brief(row)}" for row in figures]
            )
            lead = figures[0]["measured"].capitalize() if official else f"On {subset}"
            yield f"{lead}, {model} has {said}."
            yield from _verdict(changes[(changes["subset"] == subset) & (changes["model"] == model)])
    if rows["subset"].nunique() > _QUOTED or rows["model"].nunique() > _QUOTED:
        yield "The tables have the rest."


def _verdict(paired: pd.DataFrame) -> Iterator[str]:
    for against, rows in paired.groupby("against"):
        figures = {
            verdict: formatting.joined(list(own)) for verdict, own in rows.groupby("verdict")["figure"]
        }
        clear = [f"{verdict} in {figures[verdict]}" for verdict in CLEAR if verdict in figures]
        if clear:
            yield f"Against {against} it is {', and '.join(clear)}."
        elif UNCLEAR in figures:
            yield f"Against {against} there is {UNCLEAR} in {figures[UNCLEAR]}."
        if TOO_FEW in figures:
            yield f"Against {against} there are {TOO_FEW} {figures[TOO_FEW]}."


def headlines(results: Results) -> None:
    """The headline figures with their counts and intervals, a table for each subset."""
    table = results.table()
    output.table("headlines", table, show=False)
    for subset, own in table.groupby("subset", sort=False):
        groups = results.outcomes.loc[results.outcomes["subset"] == subset, "group"].nunique()
        output.say(f"On {subset}, with {results.confidence:.0%} intervals from {counted(groups, 'group')}:")
        show(_merged(own.drop(columns="subset")))


def differences(results: Results) -> None:
    """Each model against the baseline on the lead figures."""
    table = results.differences()
    table = table[table["lead"].astype(bool)]
    if table.empty:
        output.say("There is no second model to compare with.")
        return
    output.say(f"Each model minus {table['against'].iloc[0]}, on the same resampled groups:")
    text = [f"{formatting.change(row)}: {row['verdict']}" for row in table.to_dict("records")]
    show(_merged(formatting.side_by_side(table.assign(text=text), ["subset", "figure", "model"], "measured")))


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    """A row is held out or frozen and never both, so the two can share a column."""
    table = table.loc[:, (table != "").any()]
    if HELD_OUT not in table or FROZEN not in table:
        return table
    frozen = table[FROZEN].map(lambda text: text and f"{FROZEN}: {text}")
    return table.assign(**{HELD_OUT: table[HELD_OUT] + frozen}).drop(columns=FROZEN)


def details(results: Results, setting: str, metrics: Sequence[str]) -> None:
    """Further metrics of one setting, out of sample."""
    table = results.figures
    table = table[
        (table["setting"] == setting) & table["metric"].isin(metrics) & (table["measured"] != IN_SAMPLE)
    ]
    table = table[table["n"] > 0]
    show(formatting.side_by_side(_described(table), ["subset", "figure"], "model"))


def _described(figures: pd.DataFrame) -> pd.DataFrame:
    """Rows of ``Results.figures`` with a ``figure`` and a ``unit``, as the headlines have."""
    metric = figures["metric"].astype(str)
    unit = np.select([metric.str.startswith("latency"), metric.str.endswith("per_hour")], ["ms", "/h"], "%")
    titles = metric.replace("latency_p10", "10th percentile latency").map(title_of)
    return figures.assign(figure=titles, unit=unit)


def slices(results: Results, by: str, figures: Sequence[str]) -> None:
    """Headline figures for each value of a column of the outcomes, at policies not tuned to those cases."""
    table = results.slices(by)
    output.table(files.safe_name(f"by_{by}"), table, show=False)
    table = pd.DataFrame(results.rules.headlines).merge(table[table["n"] > 0], on=["setting", "metric"])
    order = {"subset": list(results.headlines["subset"].unique()), "figure": list(figures)}
    table = table[table["figure"].isin(figures)].sort_values(
        [*order, by],
        key=lambda column: column.map(order[column.name].index) if column.name in order else column,
        kind="stable",
    )
    show(
        formatting.side_by_side(table, ["subset", "figure", by], "model").rename(
            columns={by: by.replace("_", " ")}
        )
    )


def figure(results: Results, name: str) -> None:
    """One headline figure of every model, with its intervals."""
    rows = results.headlines[results.headlines["figure"] == name]
    output.figure(
        files.safe_name(name.replace(" ", "_").replace("%", "")), plots.estimates(rows, title=results.title)
    )


def models(results: Results) -> None:
    """Each model's declared facts, and the time it took."""
    table = results.models.assign(real_time_factor=lambda t: t["compute_seconds"] / t["audio_seconds"])
    output.table("models", table.drop(columns="blocked_on"), show=False)
    scored = table["model"].isin(results.headlines["model"])
    facts = ["model", "channels", "execution", "signal", "licence", "compute_seconds", "real_time_factor"]
    show(table.loc[scored, facts])


def show(table: pd.DataFrame) -> None:
    """A whole table, however long, with model names as they were given."""
    if table.empty:
        output.say("None.")
        return
    shown = formatting.readable(table, keep_names=True)
    output.show(output.table_html(shown), shown.to_string(index=False))
