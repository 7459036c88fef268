"""The command that comes next, and code to take away."""

import html
import itertools
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from turnlab._base import lab_paths
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.report import kernel, output

#: In a command, this stands for the folder of the run that shows it.
THIS_RUN = "{run}"
#: The parameters that mean the same in every notebook, and so are carried from one to the next.
CALLS = ("corpus", "caller", "agent", "condition", "load_options", "limit")
CHOICES = (
    *("logs", "runtime", "today", "detectors", "vad", "transcripts", "stt", "model_lag"),
    *("cutoff_cost", "cancelled_cost", "max_wait", "max_cutoff", "max_latency", "per", "by"),
    *("confidence", "private", "seed"),
)
_PATHS = ("corpus", "logs", "today", "detectors", "run")


def code(name: str, text: str, *, caption: str = "", first: bool = False) -> None:
    """In a notebook, show a file's text with Copy and Download buttons.

    Under ``turnlab run`` the file is also stored in the run folder.

    Args:
        name: The file's name, such as "turn_taking.py".
        text: The file's content.
        caption: Text to show above the file, such as where to put it. Each line becomes a paragraph.
        first: Pass True to move it near the top of the run's report.html, as suits an exported setting.

    Raises:
        TurnlabError: If ``name`` is not a valid file name.
    """
    if path := output.stored_path(name, ""):
        path.write_text(text, encoding="utf-8")
    title = html.escape(name)
    paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in caption.splitlines())
    content = (
        f'{paragraphs}<div class="turnlab-code"><div>'
        f'<span><b>{title}</b></span><button>Copy</button><button data-file="{title}">Download</button></div>'
        f"<pre><code>{html.escape(text)}</code></pre></div>"
    )
    output.show(content, f"{caption}\n<File {name}>".lstrip(), "export" if first else "text")


def next_step(
    why: str,
    *words: object,
    carry: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> None:
    """In a notebook, suggest the next ``turnlab`` command, ready to copy into a POSIX shell.

    The run's report.html shows it near the top. If the command runs another notebook, it passes on the
    parameters that the two notebooks share, such as the folder of calls. JupyterLab writes no run folder, so
    there a command that needs one is preceded by a command that runs this notebook with its current
    parameters.

    Args:
        why: A sentence that says what the command is for.
        *words: The words of the command after ``turnlab``, such as "run", "errors". "{run}" stands for this
            run's folder, here and at the start of a parameter's value. A ``run`` command gets an ``--out``
            folder beside that one.
        carry: The parameters to pass on in place of this notebook's, such as those of an earlier run.
        **parameters: Each is added as ``-p NAME VALUE``, and replaces a value that would have been passed on.
            A value of None leaves that parameter out.
    """
    folder = kernel.run_folder()
    if words[0] == "run":
        parameters = (
            carried(str(words[1]), CHOICES if parameters.get("run") else CALLS + CHOICES, carry) | parameters
        )
    lines = []
    if folder is None and THIS_RUN in str((words, parameters)):
        if notebook := _live_notebook():
            folder = Path(unused(f"runs/{notebook.stem}"))
            lines.append(_run_again(notebook, folder))
            why += " The first line stores this notebook's results in a folder, which the second one reads."
        else:
            why += " RUN is the folder that turnlab run writes for this notebook."
    lines.append(command([str(word) for word in words], _for_a_terminal(parameters), folder))
    line = " &&\n".join(lines)
    output.show(_to_copy(why, line, "turnlab-code turnlab-command"), f"{why}\n{line}", "next")


def _live_notebook() -> Path | None:
    """The file of the notebook that is being run by hand, as JupyterLab or VS Code names it."""
    variables = kernel.variables()
    name = variables.get("__session__") or variables.get("__vsc_ipynb_file__")
    if not name or not kernel.is_interactive():
        return None
    # JupyterLab may name it from the server's root. The kernel starts in the notebook's own folder.
    found = [
        path for path in (Path(name), Path(Path(name).name)) if path.suffix == ".ipynb" and path.is_file()
    ]
    return found[0].resolve() if found else None


def _run_again(notebook: Path, out: Path) -> str:
    changed = carried(str(notebook), list(Notebook.read(notebook).parameters))
    return command(["run", str(notebook)], _for_a_terminal(changed), None, out=str(out))


def _for_a_terminal(parameters: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: findable(value) if name in _PATHS else value for name, value in parameters.items()}
    return dict(output.without_private_names(found))


def carried(notebook: str, names: Sequence[str], given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Those of ``names`` that ``notebook`` takes, and that this one has set to another value."""
    declared = Notebook.read(find_notebook(notebook)).parameters
    given = kernel.variables() if given is None else given
    return {
        name: "null" if given[name] is None else given[name]
        for name in names
        if name in declared
        and name in given
        and isinstance(given[name], str | float | int | list | dict | Path | None)
        and given[name] != declared[name].default
    }


def findable(path: Any) -> Any:
    """A path as a terminal finds it. JupyterLab runs a notebook in another folder than the user is in."""
    if kernel.is_interactive() and isinstance(path, str | Path) and path and lab_paths.find(path).exists():
        return path if path == "demo" else str(lab_paths.find(path).resolve())
    return path


def _to_copy(caption: str, lines: str, classes: str) -> str:
    return (
        f'<div class="{classes}"><div><span>{html.escape(caption)}</span>'
        f"<button>Copy</button></div><pre><code>{html.escape(lines)}</code></pre></div>"
    )


def command(words: list[str], parameters: Mapping[str, Any], folder: Path | None, *, out: str = "") -> str:
    """The line to type, for a report in ``folder``.

    >>> command(["run", "errors"], {"run": "{run}", "corpus": "my calls", "limit": None}, Path("runs/a"))
    "turnlab run errors -p run runs/a -p corpus 'my calls' --out runs/a-errors"
    """
    name = "RUN" if folder is None else _as_typed(folder)
    arguments = [_filled(word, name) for word in words]
    for parameter, value in parameters.items():
        if value is not None and value not in ("", {}):
            value = _filled(value, name)
            text = str(value) if isinstance(value, str | Path) else json.dumps(value, default=str)
            arguments += ["-p", parameter, text]
    if words[0] == "run":
        notebook = Path(words[1]).stem
        arguments += ["--out", out or unused(f"runs/{notebook}" if folder is None else f"{name}-{notebook}")]
    return shlex.join(["turnlab", *arguments])


def unused(folder: str) -> str:
    """``folder``, with a number after it if there is one of that name."""
    names = itertools.chain([folder], (f"{folder}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not lab_paths.find(name).exists())


def _filled(value: Any, folder: str) -> Any:
    if isinstance(value, list):
        return [_filled(item, folder) for item in value]
    if isinstance(value, str) and value.startswith(THIS_RUN):
        return folder + value.removeprefix(THIS_RUN)
    return value


def _as_typed(folder: Path) -> str:
    """From the working directory if it lies inside, and never so that it looks like a flag."""
    if folder.is_relative_to(Path.cwd()) and folder != Path.cwd():
        folder = folder.relative_to(Path.cwd())
    return f"./{folder}" if str(folder).startswith("-") else str(folder)
