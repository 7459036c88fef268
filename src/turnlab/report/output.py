"""Sentences, tables and figures: shown in the notebook, and stored when there is a run folder."""

import base64
import html
import io
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.endpointing.outcomes import TEXT_COLUMNS
from turnlab.report.formatting import readable

#: ``turnlab run`` tells the kernel where to store things through this environment variable.
FOLDER_VARIABLE = "TURNLAB_RUN_FOLDER"
FACTS_FILE = "facts.json"
SHOWN_ROWS = 60
_BOX = "padding:.6em 1em;margin:.6em 0;border-left:4px solid"
_STYLES = {
    "answer": f"{_BOX} #0173b2;background:#0173b214;font-size:1.15em;line-height:1.45",
    "warning": f"{_BOX} #de8f05;background:#de8f0514;white-space:pre-line",
    "text": "margin:.5em 0",
}


def markup(content: str, kind: str = "text") -> str:
    """Wrap trusted HTML. The classes keep MathJax away from any dollar signs in it."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_STYLES[kind]}">{content}</div>'


def show(content: str, plain: str, kind: str = "text") -> None:
    display({"text/html": markup(content, kind), "text/plain": plain}, raw=True, metadata={"turnlab": kind})


def say(text: object) -> None:
    """A paragraph."""
    show(html.escape(str(text)), str(text))


def warn(text: object) -> None:
    """A caveat that the reader must not miss."""
    show(html.escape(str(text)), str(text), "warning")


def answer(text: object) -> None:
    """The notebook's conclusion. report.html opens with it, wherever in the notebook it is given."""
    show(html.escape(str(text)), str(text), "answer")
    store_facts(answer=str(text))


def record(**results: object) -> None:
    """Headline values for the manifest's ``results`` and for a batch's summary table."""
    store_facts(results={**_facts().get("results", {}), **results})


def table(name: str, frame: pd.DataFrame, *, show: bool = True) -> None:
    """Store a table as ``name``.parquet, without any transcript columns, and show its first rows."""
    frame = frame.drop(columns=list(TEXT_COLUMNS), errors="ignore")
    if path := stored_path(name, ".parquet"):
        files.write_parquet(path, frame)
    if show:
        show_table(frame)


def show_table(frame: pd.DataFrame) -> None:
    shown = readable(frame.head(SHOWN_ROWS))
    more = f"The first {SHOWN_ROWS} of {len(frame):,} rows." if len(frame) > SHOWN_ROWS else ""
    if shown.empty:
        say("None.")
    else:
        show(table_html(shown) + more, f"{shown.to_string(index=False)}\n{more}".rstrip())


def table_html(shown: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return f'<div style="overflow-x:auto">{shown.to_html(index=False, border=0, justify="left")}</div>'


def figure(name: str, drawn: Any) -> None:
    """Show a figure (or the figure of an axis) and store it as figures/``name``.png."""
    picture = png(drawn)
    if path := stored_path(name, ".png", "figures"):
        path.write_bytes(picture)
    bundle = {"image/png": base64.b64encode(picture).decode(), "text/plain": f"<Figure {name}>"}
    display(bundle, raw=True, metadata={"turnlab": "figure"})


def png(drawn: Any) -> bytes:
    from matplotlib import pyplot

    buffer = io.BytesIO()
    drawn.figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    pyplot.close(drawn.figure)
    return buffer.getvalue()


def stored_path(name: str, suffix: str, subfolder: str = "") -> Path | None:
    if files.safe_name(name) != name:
        raise TurnlabError(f"{name!r} cannot name a stored file. Use letters, digits, - and _.")
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    Path(folder, subfolder).mkdir(exist_ok=True)
    return Path(folder, subfolder, name + suffix)


def _facts() -> dict[str, Any]:
    path = stored_path(FACTS_FILE, "")
    return (path and files.read_cached(path)) or {}


def store_facts(**facts: object) -> None:
    """Add entries to the run's manifest."""
    if path := stored_path(FACTS_FILE, ""):
        # Through pandas, which turns NumPy numbers into plain ones and NaN into null.
        plain = json.loads(pd.Series(facts, dtype=object).to_json(double_precision=15, default_handler=str))
        files.write_json(path, _facts() | plain)
