"""A file to take away: a button that downloads it, beside the lines that load it."""

import html
from collections.abc import Sequence
from pathlib import PurePosixPath

from turnlab.report import output


def offer(
    name: str,
    text: str,
    *,
    title: str,
    label: str,
    usage: str,
    notes: Sequence[str],
    beside: Sequence[str] = (),
    log_file: tuple[str, str] | None = None,
    first: bool = False,
    is_command: bool = False,
) -> None:
    """Show a file's download button. It stores nothing.

    Args:
        name: The file's name.
        text: Its content.
        title: What it is, such as the menu's row.
        label: Of the button.
        usage: The lines to paste, if there are any.
        notes: Further instructions, which are folded away.
        beside: Files of the run folder that belong beside it.
        log_file: The name and text of a second file that only the decision log needs.
        first: Whether report.html shows it right under the answer. Otherwise it follows the menu.
        is_command: Whether ``usage`` is for a shell, and not for the agent's code.
    """
    escape = html.escape
    links = "".join(
        f' <a href="{escape(path)}" download>and {escape(PurePosixPath(path).name)}</a>' for path in beside
    )
    button = (
        f'<div class="turnlab-code turnlab-download"><b>{escape(title)}</b> '
        f'<button data-file="{escape(name)}">{escape(label)}</button>{links}'
        f"<pre hidden><code>{escape(text)}</code></pre></div>"
    )
    lines = ""
    if usage:
        how = "In its folder, run:" if is_command else "Put it beside your agent, and add:"
        lines = (
            f'<div class="turnlab-code"><div><span>{how}</span>'
            f"<button>Copy</button></div><pre><code>{escape(usage)}</code></pre></div>"
        )
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    if log_file:
        paragraphs += (
            f'<div class="turnlab-code turnlab-download"><button data-file="{escape(log_file[0])}">'
            f"Download {escape(log_file[0])}</button>"
            f"<pre hidden><code>{escape(log_file[1])}</code></pre></div>"
        )
    more = f"<details><summary>Setting up, logging and rolling back</summary>{paragraphs}</details>"
    content = f'<div class="turnlab-file"><div>{button}{more}</div>{lines}</div>'
    output.show(content, f"<File {name}: {title}>\n{usage}".rstrip(), "file" if first else "export")
