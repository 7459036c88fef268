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
from turnlab._base.run_files import FACTS_FILE, FOLDER_VARIABLE
from turnlab.corpus.corpus import Corpus
from turnlab.endpointing.outcomes import TEXT_COLUMNS
from turnlab.report import privacy
from turnlab.report.formatting import readable

SHOWN_ROWS = 60
_BOX = "padding:.6em 1em;margin:.6em 0;border-left:4px solid"
_STYLES = {
    "answer": f"{_BOX} #0173b2;background:#0173b214;font-size:1.15em;line-height:1.45",
    "warning": f"{_BOX} #de8f05;background:#de8f0514;white-space:pre-line",
    "alert": f"{_BOX} #de8f05;background:#de8f0514",
    "text": "margin:.5em 0",
}


def markup(content: str, kind: str = "text") -> str:
    """Wrap trusted HTML. The classes keep MathJax away from any dollar signs in it."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_STYLES[kind]}">{content}</div>'


def show(content: str, plain: str, kind: str = "text") -> None:
    """Display trusted HTML with its plain form. report.html opens with the kinds "answer" and "alert"."""
    display({"text/html": markup(content, kind), "text/plain": plain}, raw=True, metadata={"turnlab": kind})


def say(text: object) -> None:
    """Show ``text`` as a paragraph. It is never read as markup."""
    show(html.escape(str(text)), str(text))


def warn(text: object) -> None:
    """Show ``text`` in a box, as a caveat that the reader must not miss."""
    show(html.escape(str(text)), str(text), "warning")


def answer(text: object) -> None:
    """Show ``text`` as the notebook's conclusion.

    report.html opens with it, wherever in the notebook it is given, and ``turnlab run`` prints it.
    """
    show(html.escape(str(text)), str(text), "answer")
    store_facts(answer=str(text))


def record(**results: object) -> None:
    """Store headline values in the manifest's ``results``, and so in a batch's summary. Nothing is shown.

    The gate prints ``setting``, ``detector`` and ``origin`` as what it checked: see docs/runs.md.
    Outside ``turnlab run`` this does nothing.
    """
    store_facts(results={**_facts().get("results", {}), **results})


def protect(corpus: Corpus) -> None:
    """Tell a private run whose ids and columns to withhold, before anything of them is shown."""
    privacy.protect(corpus)


def table(name: str, frame: pd.DataFrame, *, show: bool = True) -> None:
    """Show a table's first rows, and under ``turnlab run`` store it whole.

    Args:
        name: The stored file is ``name``.parquet.
        frame: The table. Transcript columns are left out, and in a private run all but the safe ones.
        show: False only stores it.

    Raises:
        TurnlabError: If ``name`` cannot name a file.
    """
    frame = privacy.table(frame.drop(columns=list(TEXT_COLUMNS), errors="ignore"))
    if path := stored_path(name, ".parquet"):
        files.write_parquet(path, frame)
    if show:
        _show_rows(frame)


def show_table(frame: pd.DataFrame) -> None:
    """Show a table's first rows without storing it."""
    _show_rows(privacy.table(frame))


def _show_rows(frame: pd.DataFrame) -> None:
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
    """Show a figure, and under ``turnlab run`` store it.

    Args:
        name: The stored file is figures/``name``.png.
        drawn: A Matplotlib figure or one of its axes. The figure is closed afterwards.

    Raises:
        TurnlabError: If ``name`` cannot name a file.
    """
    picture = png(drawn)
    if path := stored_path(name, ".png", "figures"):
        path.write_bytes(picture)
    bundle = {"image/png": base64.b64encode(picture).decode(), "text/plain": f"<Figure {name}>"}
    display(bundle, raw=True, metadata={"turnlab": "figure"})


def png(drawn: Any) -> bytes:
    """The picture of a Matplotlib figure or of an axis's figure, which is then closed."""
    from matplotlib import pyplot

    privacy.redact_figure(drawn.figure)
    buffer = io.BytesIO()
    drawn.figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    pyplot.close(drawn.figure)
    return buffer.getvalue()


def stored_path(name: str, suffix: str, subfolder: str = "") -> Path | None:
    """Where to write a file of the run, or None outside ``turnlab run``."""
    if files.safe_name(name) != name:
        raise TurnlabError(f"{name!r} cannot name a stored file. Use letters, digits, - and _.")
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    Path(folder, subfolder).mkdir(exist_ok=True)
    return Path(folder, subfolder, name + suffix)


def _facts() -> dict[str, Any]:
    path = stored_path(FACTS_FILE, "")
    if path is None:
        return {}
    return files.read_cached(path) or {}


def store_facts(**facts: object) -> None:
    """Add entries to the run's manifest."""
    if path := stored_path(FACTS_FILE, ""):
        # Through pandas, which turns NumPy numbers into plain ones and NaN into null.
        plain = json.loads(pd.Series(facts, dtype=object).to_json(double_precision=15, default_handler=str))
        files.write_json(path, _facts() | plain)
