"""A suite as HTML, Markdown, CSV and JSON."""

import base64
import html
import re
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.plots import forest_plot
from turnlab.benchmarks.results import records
from turnlab.report import formatting, output

if TYPE_CHECKING:
    from turnlab.benchmarks.suite import Suite

FORMAT, FORMAT_VERSION = "turnlab suite", 1
_TITLE = "Models on the public benchmarks"
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;margin:2em}table{border-collapse:collapse;font-size:.86em}"
    "th,td{text-align:left;padding:.3em .7em;border-bottom:1px solid #ddd}img{max-width:100%}"
)


def write(suite: "Suite", folder: Path) -> None:
    if (folder / "suite.json").exists():
        raise TurnlabError(f"{folder} holds a suite report, which is never overwritten. Name a new folder.")
    pictures = {}
    for name, title, rows in suite.lead_figures():
        files.write_csv(folder / "figures" / f"{name}.csv", rows)
        pictures[name] = output.png(forest_plot(rows, title=title))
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
    page += [f"<h1>{_TITLE}</h1><p>{html.escape(suite.summary())}</p>"]
    page += [f"<h2>{title}</h2>{output.table_html(table)}" for title, table in texts.items()]
    page += [
        f'<img alt="{name}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        for name, png in pictures.items()
    ]
    (folder / "suite.html").write_text("\n".join(page), encoding="utf-8")
    text = [
        f"# {_TITLE}",
        suite.summary(),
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
