"""Self-contained HTML pages: a run's report and a batch's index."""

import base64
import hashlib
import html
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import mistune

from turnlab.report import assets, glossary

#: Cells with this tag are for someone at the keyboard, and stay out of the report.
HIDDEN_TAG = "not-in-report"
#: A heading with this tag folds its section, down to the next heading.
FOLDED_TAG = "folded"
#: Cells with this tag stand on the first screen, beside the next command.
FIRST_SCREEN_TAG = "first-screen"

#: Outputs of these kinds have their own place at the top, wherever the notebook shows them.
_LIFTED = ("answer", "clips", "comparison", "file", "alert", "menu", "next", "export")
#: On a phone, a figure scrolls rather than shrink below this share of its width.
_SMALLEST_FIGURE = 0.6

_templates = jinja2.Environment(loader=jinja2.PackageLoader("turnlab.runs"), autoescape=True)
_templates.globals |= {"style": assets.STYLE}


@dataclass
class _Section:
    title: str = ""
    folded: bool = False
    #: A fold that holds a caveat starts open.
    has_caveat: bool = False
    blocks: list[str] = field(default_factory=list)


def report(notebook: Any, manifest: Mapping[str, Any]) -> str:
    """An executed notebook's words and outputs without its code. ``turnlab.report`` describes the layout."""
    title, introduction = "", ""
    top: dict[str, list[str]] = defaultdict(list)
    sections = [_Section()]
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        if HIDDEN_TAG in tags:
            continue
        if cell.cell_type == "markdown":
            heading, _, text = cell.source.partition("\n")
            if not title and heading.startswith("# "):
                title, introduction = heading[2:], _markdown(text)
            elif FIRST_SCREEN_TAG in tags:
                top["caption"].append(_markdown(text if heading.startswith("#") else cell.source))
            elif heading.startswith("## "):
                sections.append(_Section(heading[3:], FOLDED_TAG in tags, blocks=[_markdown(text)]))
            else:
                sections[-1].blocks.append(_markdown(cell.source))
        for output in cell.get("outputs", []):
            kind = output.get("metadata", {}).get("turnlab")
            if kind in _LIFTED:
                top["answer" if kind == "clips" else kind].append(_output_html(output))
            elif FIRST_SCREEN_TAG in tags:
                top["figure"].append(_output_html(output))
            else:
                sections[-1].blocks.append(_output_html(output))
                sections[-1].has_caveat |= kind == "warning"

    blocks = [block for part in (*top.values(), *(one.blocks for one in sections)) for block in part]
    script_hash = base64.b64encode(hashlib.sha256(assets.SCRIPT.encode()).digest()).decode()
    return _templates.get_template("report.html").render(
        title=title or manifest["notebook"],
        introduction=introduction,
        top=top,
        sections=sections,
        terms=glossary.used_in(re.sub("<[^>]*>", " ", " ".join(blocks))),
        manifest=manifest,
        script=assets.SCRIPT,
        script_hash=script_hash,
    )


def _markdown(text: str) -> str:
    # A link to another notebook works in JupyterLab, and would lead nowhere from a run folder.
    return str(mistune.html(re.sub(r"\[([^]]+)\]\([\w./]+\.ipynb\)", r"\1", text)))


def _output_html(output: Mapping[str, Any]) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "image/png" in data:
        return _figure_html(data, output.get("metadata", {}).get("image/png", {}).get("width"))
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    text = output["text"] if output.get("name") == "stdout" else data.get("text/plain")
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def _figure_html(data: Mapping[str, str], width: float | None) -> str:
    size = f' style="width:{width:.0f}px;min-width:{_SMALLEST_FIGURE * width:.0f}px"' if width else ""
    description = html.escape(data.get("text/plain", "Figure"))
    source = f"data:image/png;base64,{html.escape(data['image/png'])}"
    return f'<figure><img alt="{description}"{size} src="{source}"></figure>'


def index(title: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """A batch's page, from the rows of its summary."""
    complete = sum(row["status"] == "complete" for row in rows)
    return _templates.get_template("index.html").render(title=title, rows=rows, complete=complete)
