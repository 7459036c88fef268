"""Sentences, tables and figures: shown in the notebook, and stored when there is a run folder."""

import base64
import html
import io
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display

from turnlab._base import files, privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab._base.run_files import FACTS_FILE, FOLDER_VARIABLE
from turnlab.core.outcomes import TEXT_COLUMNS
from turnlab.report import assets
from turnlab.report.formatting import readable, without_unmeasured
from turnlab.report.privacy import shareable_table

SHOWN_ROWS = 60
#: Figures are drawn at the first density and shown at the second, in pixels an inch.
_DRAWN_DPI, _SHOWN_DPI = 130, 105
#: A table with more columns than this is shown row by row on a phone.
_NARROW_COLUMNS = 3
#: A cell no longer than this stays on one line.
_SHORT_CELL = 24
_BOX = "padding:.6em 1em;margin:.6em 0;border-left:4px solid"
_STYLES = {
    "answer": f"{_BOX} #0173b2;background:#0173b214;font-size:1.08em;line-height:1.45",
    "warning": f"{_BOX} #de8f05;background:#de8f0514;white-space:pre-line",
    "alert": f"{_BOX} #de8f05;background:#de8f0514",
    "blocker": f"{_BOX} #c0392b;background:#c0392b14",
}
_left_out = {"sentence": ""}


def markup(content: str, kind: str = "text") -> str:
    """Wrap trusted HTML. The classes keep MathJax away from any dollar signs in it."""
    style = _STYLES.get(kind, "margin:.5em 0")
    return f'<div class="tex2jax_ignore mathjax_ignore" data-kind="{kind}" style="{style}">{content}</div>'


def show(content: str, plain: str, kind: str = "text", *, look: str | None = None) -> None:
    """Display trusted HTML with its plain form. ``kind`` decides its place in report.html, and its look."""
    page = markup(content, look or kind)
    if 'class="turnlab-' in content and FOLDER_VARIABLE not in os.environ:
        page += f"<style>{assets.STYLE}</style><script>{assets.SCRIPT}</script>"
    display({"text/html": page, "text/plain": plain}, raw=True, metadata={"turnlab": kind})


def show_text(text: str, kind: str) -> None:
    """Display plain text in the place and look of ``kind``."""
    show(html.escape(text), text, kind)


def say(text: object) -> None:
    """In a notebook, show ``text`` as a paragraph. It is shown as it is, and not read as Markdown or HTML."""
    show_text(without_private_names(str(text)), "text")


def warn(text: object, *, first: bool = False) -> None:
    """In a notebook, show ``text`` in a highlighted box, as a warning that the reader must not miss.

    Args:
        text: The warning.
        first: Pass True to move it to the top of the run's report.html, just under the answer.
    """
    show_text(without_private_names(str(text)), "alert" if first else "warning")


def findings(found: Iterable[Finding]) -> None:
    """In a notebook, show the remarks on a result. Under ``turnlab run``, also store them in the manifest.

    Each finding has one of three levels. A blocker means that the result cannot be trusted, and makes
    ``turnlab gate`` fail. A caution should be read before anything is shipped. A note explains the result.

    The run's report.html shows blockers and cautions just under the answer, and ``turnlab run`` prints them.
    Notes stay where the notebook shows them. A run shows each finding once, however often it is passed here.

    Args:
        found: The findings of a result, such as ``run.findings``.
    """
    stored = _facts().get("findings", [])
    shown = {(each["code"], each["text"]) for each in stored}
    distinct = dict.fromkeys(map(without_private_names, found))
    new = [each for each in distinct if (each.code, each.text) not in shown]
    for blocker in at_level(new, "blocker"):
        show(html.escape(blocker.text), blocker.text, "alert", look="blocker")
    for caution in at_level(new, "caution"):
        show_text(caution.text, "alert")
    for note in at_level(new, "note"):
        say(note)
    store_facts(findings=[*stored, *map(vars, new)])


def without_private_names(remark: Any) -> Any:
    """A finding or a sentence. In a private run it names no file, log or call."""
    run = privacy.current()
    return run.remark(remark) if run else remark


def answer(text: object, *, continued: bool = False) -> None:
    """Show ``text`` as the notebook's conclusion.

    report.html opens with it, wherever in the notebook it is given, and ``turnlab run`` prints it. If
    ``report.corpus`` found calls that were left out, a last sentence says how many and why.

    Args:
        text: The conclusion.
        continued: Whether this is a further paragraph of an answer that was begun earlier.
    """
    text = without_private_names(str(text))
    paragraph = str(text) if continued else f"{text} {_left_out['sentence']}".rstrip()
    show_text(paragraph, "answer")
    earlier = _facts().get("answer") if continued else None
    store_facts(answer="\n".join(filter(None, [earlier, paragraph])))


def set_left_out(sentence: str) -> None:
    """Say what the answers that follow must say of the calls that have no part in them."""
    _left_out["sentence"] = sentence


def record(**results: object) -> None:
    """Store a notebook's main results by name, as in ``record(cutoff_rate=0.04)``. Nothing is shown.

    The values go under ``results`` in the run's manifest, and into the summary of a batch. Outside ``turnlab
    run`` this does nothing.

    Args:
        **results: The values to store. ``turnlab gate`` prints three of them to say what it checked:
            ``setting``, ``detector``, and the setting's ``origin``, which is "given", "recommended" or
            "deployed".
    """
    store_facts(results={**_facts().get("results", {}), **results})


def table(name: str, frame: pd.DataFrame, *, show: bool = True, first: bool = False) -> None:
    """In a notebook, show the first rows of a table. Under ``turnlab run``, also store the whole table.

    Args:
        name: The table is stored as ``name``.parquet. Characters that a file name cannot have are replaced.
        frame: The table. Columns of transcript text are always left out. A private run keeps only the columns
            that are known not to identify a caller.
        show: Pass False to store the table without showing it.
        first: Pass True to move it to the top of the run's report.html, just under the answer.
    """
    frame = shareable_table(frame.drop(columns=list(TEXT_COLUMNS), errors="ignore"))
    if path := stored_path(files.safe_name(name), ".parquet"):
        files.write_parquet(path, frame)
        store_facts()  # The table may have added to the columns that a private run withheld.
    if show:
        _show_rows(frame, "menu" if first else "text")


def show_table(frame: pd.DataFrame, *, kind: str = "text", chosen: int | None = None) -> None:
    """Show a table's first rows without storing it. The row at position ``chosen`` stands out."""
    _show_rows(shareable_table(frame), kind, chosen)


def _show_rows(frame: pd.DataFrame, kind: str = "text", chosen: int | None = None) -> None:
    frame, note = without_unmeasured(frame)
    shown = readable(frame.head(SHOWN_ROWS))
    if len(frame) > SHOWN_ROWS:
        note = f"The first {SHOWN_ROWS} of {len(frame):,} rows. {note}".rstrip()
    if shown.empty:
        say(note or "None.")
        return
    content = table_html(shown, chosen)
    if note:
        content += f'<p class="turnlab-note">{html.escape(note)}</p>'
    show(content, f"{shown.to_string(index=False)}\n{note}".rstrip(), kind)


def table_html(shown: pd.DataFrame, chosen: int | None = None) -> str:
    """A table of text. Each cell carries its column's title, which a phone shows beside it."""
    titles = [html.escape(str(column)) for column in shown.columns]
    rows = []
    for position, values in enumerate(shown.astype(str).to_numpy()):
        cells = "".join(_cell_html(title, text) for title, text in zip(titles, values, strict=True))
        rows.append(f'<tr class="turnlab-chosen">{cells}</tr>' if position == chosen else f"<tr>{cells}</tr>")
    classes = "turnlab-table turnlab-wide" if len(titles) > _NARROW_COLUMNS else "turnlab-table"
    head = "".join(f"<th>{title}</th>" for title in titles)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    return f'<div class="{classes}">{table}</div>'


def _cell_html(title: str, text: str) -> str:
    short = ' class="turnlab-short"' if len(text) <= _SHORT_CELL else ""
    # A figure's counts move to the next line together.
    content = re.sub(
        r"^(.*)(\(\d[^()]*\))$", r'<div>\1<span class="turnlab-counts">\2</span></div>', html.escape(text)
    )
    return f'<td data-title="{title}"{short}>{content}</td>'


def figure(name: str, drawn: Any) -> None:
    """In a notebook, show a Matplotlib figure. Under ``turnlab run``, also store it as a PNG file.

    Args:
        name: The stored file is figures/``name``.png.
        drawn: A Matplotlib figure or one of its axes. The figure is closed afterwards.
    """
    picture = png(drawn)
    if path := stored_path(files.safe_name(name), ".png", "figures"):
        with files.atomic(path) as scratch:
            scratch.write_bytes(picture)
    bundle = {"image/png": base64.b64encode(picture).decode(), "text/plain": f"<Figure {name}>"}
    display(bundle, raw=True, metadata={"turnlab": "figure", "image/png": {"width": shown_width(drawn)}})


def shown_width(drawn: Any) -> int:
    """The width in pixels at which a figure is shown where there is room."""
    return round(drawn.figure.get_figwidth() * _SHOWN_DPI)


def png(drawn: Any) -> bytes:
    """The picture of a Matplotlib figure or of an axis's figure, which is then closed."""
    from matplotlib import pyplot

    buffer = io.BytesIO()
    drawn.figure.savefig(buffer, format="png", dpi=_DRAWN_DPI, metadata={"Software": None})
    pyplot.close(drawn.figure)
    return buffer.getvalue()


def stored_path(name: str, suffix: str, subfolder: str = "") -> Path | None:
    """Where to write a file of the run, or None outside ``turnlab run``."""
    if files.safe_name(name) != name:
        raise TurnlabError(f"{name!r} cannot name a stored file. Use letters, digits, - and _.")
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    Path(folder, subfolder).mkdir(parents=True, exist_ok=True)
    return Path(folder, subfolder, name + suffix)


def _facts() -> dict[str, Any]:
    path = stored_path(FACTS_FILE, "")
    return json.loads(path.read_bytes()) if path and path.exists() else {}


def store_facts(**facts: object) -> None:
    """Add entries to the run's manifest."""
    if run := privacy.current():
        facts["withheld_columns"] = sorted(run.withheld_columns)
    if path := stored_path(FACTS_FILE, ""):
        # Through pandas, which turns NumPy numbers into plain ones and NaN into null.
        plain = json.loads(pd.Series(facts, dtype=object).to_json(double_precision=15, default_handler=str))
        files.write_json(path, _facts() | plain)
