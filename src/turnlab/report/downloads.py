"""The pieces with which a report hands a setting over: lines to copy, and buttons that download a file.

Each function returns HTML, in which all given text is escaped.
"""

import base64
from collections.abc import Iterable
from html import escape


def lines(lead: str, text: str) -> str:
    """Code with a button that copies it."""
    return (
        f'<div class="turnlab-code"><div><span>{escape(lead)}</span><button>Copy</button></div>'
        f"<pre><code>{escape(text)}</code></pre></div>"
    )


def text_button(name: str, text: str) -> str:
    """A button that saves ``text`` as a file. The text is in the page, so the report can travel alone."""
    return (
        f'<div class="turnlab-code turnlab-download"><button data-file="{escape(name)}">'
        f"Download {escape(name)}</button><pre hidden><code>{escape(text)}</code></pre></div>"
    )


def embedded_zip_button(name: str, content: bytes) -> str:
    """A button that saves a small zip, which is in the page."""
    return _link(
        f"data:application/zip;base64,{base64.b64encode(content).decode()}", name, f"Download {name}"
    )


def stored_zip_button(path: str, size: int) -> str:
    """A button that saves a zip of the run folder. ``path`` is relative to the report."""
    name = path.rpartition("/")[2]
    button = _link(path, name, f"Download {name} ({size / 1e6:.1f} MB)")
    return button + paragraphs([f"If you were sent this report alone, ask for {path} from its folder."])


def paragraphs(texts: Iterable[str]) -> str:
    return "".join(f'<p class="turnlab-note">{escape(text)}</p>' for text in texts if text)


def folded(summary: str, content: str) -> str:
    """``content`` is HTML."""
    return f"<details><summary>{escape(summary)}</summary>{content}</details>"


def side_by_side(*columns: str) -> str:
    """Columns of HTML, which a narrow screen shows one under the other."""
    return f'<div class="turnlab-file">{"".join(f"<div>{column}</div>" for column in columns)}</div>'


def _link(address: str, name: str, label: str) -> str:
    return (
        f'<div class="turnlab-download"><a role="button" href="{escape(address)}" download="{escape(name)}">'
        f"{escape(label)}</a></div>"
    )
