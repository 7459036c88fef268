"""The runner's part in a private run: the notebook, the manifest and text files without ids and paths.

Tables and figures are redacted where they are made, by ``turnlab.report.privacy``.
"""

import html
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.redaction import Redaction
from turnlab.runs import inputs

#: A failure's message can quote any row of any file.
FAILURE = "It failed or was stopped. A private run prints the cause, and does not store it."

_REDACTION_FILE = "redaction.json"
_SLICE_PARAMETERS = ("slice_by", "by", "cohorts")
_PROSE_FILES = (".csv", ".tsv", ".jsonl", ".md", ".txt")
_CODE_FILES = (".py", ".yaml", ".yml", ".js", ".ts")
#: File names that say nothing of a caller, and that advice in a report may have to mention.
_COMMON_STEMS = ("calls", "pauses", "segments", "words", "audio", "caller", "agent", "session_report")
_TAG = re.compile(r"(<[^<>]*>)")


def is_asked_for(parameters: Mapping[str, Any]) -> bool:
    return bool(parameters.get("private"))


def prepare(work: Path, parameters: Mapping[str, Any], directory: Path) -> Path:
    """Write what the parameters alone say must be withheld, and return that file for the kernel."""
    named = list(inputs.named_paths(parameters, directory))
    paths = {str(form): f".../{path.name}" for path in named for form in (path, path.resolve())}
    paths |= {str(folder): "." for folder in (work, directory) if folder != folder.parent}
    names = {name for path in named if path.is_dir() for name in _telling_names(path)}
    redaction = Redaction(
        slices=list(inputs.texts([parameters.get(name) for name in _SLICE_PARAMETERS])),
        paths=paths,
        secrets=sorted(names - {path.stem for path in named}),
    )
    redaction.write(work / _REDACTION_FILE)
    return work / _REDACTION_FILE


def _telling_names(folder: Path) -> Iterator[str]:
    """A recording that was left out, or a log without a recording, has no id. Its name is withheld."""
    for path in inputs.files_under(folder):
        relative = path.relative_to(folder)
        parts = list(relative.parent.parts)
        if parts:
            yield relative.as_posix()
        if path.stem.lower() not in _COMMON_STEMS:
            parts += [path.name, path.stem, path.name.partition(".")[0]]
        yield from (part for part in parts if not (part.isalpha() and part.islower()))


def redact(work: Path, executed: Any, facts: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """Redact the notebook and the text files in ``work`` in place, and return the manifest's entries."""
    redaction = Redaction.read(work / _REDACTION_FILE)
    (work / _REDACTION_FILE).unlink()
    shown = {name: redaction.value(value) for name, value in parameters.items()}
    _redact_notebook(executed, shown, redaction)
    for path in work.rglob("*"):
        if path.is_file() and path.suffix in (".json", *_PROSE_FILES, *_CODE_FILES):
            _redact_file(path, redaction)
    # This hash is of the ids and times alone, so with few calls a guessed phone number could be confirmed.
    facts.get("corpus", {}).pop("label_hash", None)
    private = {
        "withheld_columns": redaction.withheld_columns,
        "redacted_parameters": [name for name in parameters if shown[name] != parameters[name]],
    }
    entries = {name: redaction.value(value) for name, value in facts.items()}
    return entries | {"parameters": shown, "private": private}


def _redact_file(path: Path, redaction: Redaction) -> None:
    text = files.read_text(path)
    if path.suffix == ".json":
        content = json.loads(text)
        if (redacted := redaction.value(content)) != content:
            path.write_text(json.dumps(redacted, indent=2) + "\n", encoding="utf-8")
        return
    rewritten = redaction.text(text) if path.suffix in _PROSE_FILES else redaction.without_paths(text)
    if rewritten != text:
        path.write_text(rewritten, encoding="utf-8")


def _redact_notebook(executed: Any, shown: dict[str, Any], redaction: Redaction) -> None:
    injected = {name: shown[name] for name in executed.metadata.papermill.get("parameters", {})}
    executed.metadata.papermill["parameters"] = injected
    executed.metadata.pop("widgets", None)
    for cell in executed.cells:
        tags = cell.metadata.get("tags", [])
        if "injected-parameters" in tags:
            cell.source = "".join(f"{name} = {value!r}\n" for name, value in injected.items())
        elif "parameters" in tags or cell.cell_type != "code":
            cell.source = redaction.text(cell.source)
        else:
            cell.source = redaction.without_paths(cell.source)
        if cell.cell_type == "code":
            # Warnings and progress lines were printed while it ran, and can name anything.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                _redact_output(output, redaction)


def _redact_output(output: Any, redaction: Redaction) -> None:
    if "text" in output:
        output["text"] = redaction.text(output["text"])
    for kind, content in output.get("data", {}).items():
        if kind in ("text/html", "image/svg+xml"):
            output["data"][kind] = "".join(_redact_markup(part, redaction) for part in _TAG.split(content))
        elif not kind.startswith("image/"):
            output["data"][kind] = redaction.value(content)


def _redact_markup(part: str, redaction: Redaction) -> str:
    """``part`` is one tag, or the text between two."""
    if part.startswith("<"):
        return part if ";base64," in part else redaction.without_paths(part)
    text = html.unescape(part)
    redacted = redaction.text(text)
    return part if redacted == text else html.escape(redacted)
