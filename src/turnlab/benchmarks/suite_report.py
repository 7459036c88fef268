"""The suite report: shown in a notebook, and written as HTML, Markdown, CSV and JSON."""

import base64
import html
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.benchmarks import plots
from turnlab.benchmarks.report import run_folder, show
from turnlab.benchmarks.results import records
from turnlab.benchmarks.suite import BLOCKED, SCORED, UNRUN, Suite
from turnlab.report import formatting, output

FORMAT, FORMAT_VERSION = "turnlab suite", 1
_TITLE = "Models on the public benchmarks"
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;margin:2em}table{border-collapse:collapse;font-size:.86em}"
    "th,td{text-align:left;padding:.3em .7em;border-bottom:1px solid #ddd}img{max-width:100%}"
)


def summary(suite: Suite) -> str:
    scored, pairs = (
        suite.cells[suite.cells["status"] == SCORED],
        suite.coverage().iloc[:, 1:].to_numpy().ravel(),
    )
    filled, blocked = ((pairs == status).sum() for status in (SCORED, BLOCKED))
    models, benchmarks = (counted(scored[noun].nunique(), noun) for noun in ("model", "benchmark"))
    said = (
        f"{models} on {benchmarks}, from {counted(len(suite.inputs), 'run')}. Of the {len(pairs)} pairs of a "
        f"model and a benchmark, {filled} are scored, {blocked} blocked and {len(pairs) - filled - blocked} "
        f"unrun. Runs left out in whole or in part: {len(suite.ineligible)}. There is no overall score, "
        "because the benchmarks measure different things."
    )
    if scored["synthetic"].any():
        said += (
            " Figures marked synthetic come from the demo corpus and cannot be compared with published ones."
        )
    return said


def overview(suite: Suite) -> None:
    """Give the answer, and under ``turnlab run`` write the suite's files into the run folder."""
    output.answer(summary(suite))
    output.store_facts(corpus={"name": "suite", "synthetic": bool(suite.cells["synthetic"].any())})
    if folder := run_folder():
        write(suite, folder)


def tables(suite: Suite) -> None:
    """The lead figures, a table for each data set, without the models that have none there."""
    for (benchmark, data), rows in suite.matrix().groupby(["benchmark", "data"], sort=False):
        rows = rows.iloc[:, 2:]
        if data:
            output.say(f"{benchmark} on {data}:")
            show(rows.loc[:, ~rows.isin([BLOCKED, UNRUN]).all()])


def plot_data(suite: Suite) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """The file name, title and rows of a plot for each lead figure on each data set."""
    lead = suite.cells[(suite.cells["status"] == SCORED) & suite.cells["lead"].eq(True)]
    for (benchmark, data, figure), rows in lead.groupby(["benchmark", "data", "figure"], sort=False):
        yield (
            files.safe_name(re.sub(r"\W+", "-", f"{benchmark} {data} {figure}").strip("-")),
            f"{benchmark} on {data}",
            rows,
        )


def figures(suite: Suite) -> None:
    for name, title, rows in plot_data(suite):
        output.figure(name, plots.estimates(rows, title=title))


def write(suite: Suite, folder: str | Path) -> None:
    """Write suite.html, .md, .csv and .json, and each plot under figures/ beside a CSV of its data."""
    folder = Path(folder).expanduser()
    if (folder / "suite.json").exists():
        raise TurnlabError(f"{folder} holds a suite report, which is never overwritten. Name a new folder.")
    pictures = {}
    for name, title, rows in plot_data(suite):
        files.write_csv(folder / "figures" / f"{name}.csv", rows)
        pictures[name] = output.png(plots.estimates(rows, title=title))
        (folder / "figures" / f"{name}.png").write_bytes(pictures[name])
    files.write_csv(folder / "suite.csv", suite.cells)

    sections = {
        "Coverage": suite.coverage(),
        "Lead figures": suite.matrix(),
        "Empty cells": suite.gaps(),
        "How each model was run": suite.facts(),
        "All headline figures": suite.matrix(lead=False),
        "Runs left out": suite.ineligible,
        "Inputs": suite.inputs,
    }
    texts = {
        title: formatting.readable(table, keep_names=True) for title, table in sections.items() if len(table)
    }
    page = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{_TITLE}</title><style>{_STYLE}</style>'
    ]
    page += [f"<h1>{_TITLE}</h1><p>{html.escape(summary(suite))}</p>"]
    page += [f"<h2>{title}</h2>{output.table_html(table)}" for title, table in texts.items()]
    page += [
        f'<img alt="{name}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        for name, png in pictures.items()
    ]
    (folder / "suite.html").write_text("\n".join(page), encoding="utf-8")
    text = [
        f"# {_TITLE}",
        summary(suite),
        *(f"## {title}\n\n{_markdown(table)}" for title, table in texts.items()),
    ]
    text += [f"![{name}](figures/{name}.png)" for name in pictures]
    (folder / "suite.md").write_text("\n\n".join(text) + "\n", encoding="utf-8")
    content = {name: records(getattr(suite, name)) for name in ("cells", "ineligible", "inputs")}
    files.write_json(folder / "suite.json", {"format": FORMAT, "format_version": FORMAT_VERSION, **content})


def _markdown(table: pd.DataFrame) -> str:
    def line(cells: list[str]) -> str:
        literal = (re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(literal)} |"

    return "\n".join(map(line, [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]))
