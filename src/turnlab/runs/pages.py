"""Self-contained HTML pages: a run's report and a batch's index."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import mistune

#: Cells with this tag are for someone at the keyboard, and stay out of the report.
HIDDEN_TAG = "not-in-report"

_templates = jinja2.Environment(loader=jinja2.PackageLoader("turnlab.runs"), autoescape=True)


def report(notebook: Any, manifest: Mapping[str, Any]) -> str:
    """An executed notebook's words and outputs without its code, under its title, answer and alerts."""
    title = ""
    lifted: dict[str, list[str]] = {"answer": [], "alert": []}
    blocks: list[str] = []
    for cell in notebook.cells:
        if HIDDEN_TAG in cell.metadata.get("tags", []):
            continue
        if cell.cell_type == "markdown":
            text = cell.source
            if not title and text.startswith("# "):
                title, _, text = text[2:].partition("\n")
            blocks.append(str(mistune.html(text)))
        for output in cell.get("outputs", []):
            kind = output.get("metadata", {}).get("turnlab")
            lifted.get(kind, blocks).append(_output_html(output))
    opening = lifted["answer"] + lifted["alert"]
    page = _templates.get_template("report.html")
    return page.render(title=title or manifest["notebook"], opening=opening, blocks=blocks, manifest=manifest)


def _output_html(output: Mapping[str, Any]) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "image/png" in data:
        description = html.escape(data.get("text/plain", "Figure"))
        return f'<img alt="{description}" src="data:image/png;base64,{html.escape(data["image/png"])}">'
    if "text/markdown" in data:
        return str(mistune.html(data["text/markdown"]))
    text = output["text"] if output.get("name") == "stdout" else data.get("text/plain")
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def index(title: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """A batch's page, from the rows of its summary."""
    complete = sum(row["status"] == "complete" for row in rows)
    return _templates.get_template("index.html").render(title=title, rows=rows, complete=complete)
