"""The runner's part in a private run: telling the kernel what to withhold, and hiding the run's parameters.

The kernel works on aliases from the start (see ``_base/privacy.py``), so no id is looked for here. What is
left are the parameters, and the absolute paths and phone numbers that a cell may have printed from them.
"""

import json
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from turnlab._base import files, privacy
from turnlab._base.privacy import PHONE_NUMBER, WITHHELD
from turnlab.runs import inputs

#: A failure's message can quote any row of any file.
FAILURE = "It failed or was stopped. A private run prints the cause, and does not store it."

_SLICE_PARAMETERS = ("slice_by", "by", "cohorts")
#: A single file that one of these names is a call's recording or log.
_CALL_PARAMETERS = ("corpus", "logs")
#: File names that say nothing of a caller, and that advice in a report may have to mention.
_COMMON_STEMS = ("calls", "pauses", "segments", "words", "audio", "caller", "agent", "session_report")
_CODE_FILES = (".py", ".yaml", ".yml", ".js", ".ts")
_TEXT_FILES = (*_CODE_FILES, ".json", ".csv", ".tsv", ".jsonl", ".md", ".txt")

_EMBEDDED_DATA = re.compile(r"(;base64,[\w+/=]*)")
_PATH_PART = r"""[^\s/\\"'`<>|:,;()]+"""
_POSIX_PATH = re.compile(rf"(?:file://|(?<![\w.:/<-]))(/{_PATH_PART})(?:/{_PATH_PART})+")
_WINDOWS_PATH = re.compile(rf"\b[A-Z]:(?:\\+{_PATH_PART})+")


def is_asked_for(parameters: Mapping[str, Any]) -> bool:
    return bool(parameters.get("private"))


class Concealer:
    """Hides the parameters of one private run.

    Args:
        parameters: All of the run's parameters.
        directory: Where their relative paths start from.
        work: The folder in which the kernel stores its files.
    """

    def __init__(self, parameters: Mapping[str, Any], directory: Path, work: Path) -> None:
        self._parameters, self._work = parameters, work
        named = list(inputs.named_paths(parameters, directory))
        names = {name for path in named if path.is_dir() for name in _file_names(path)}
        names -= {path.stem for path in named}
        of_calls = inputs.named_paths([parameters.get(name) for name in _CALL_PARAMETERS], directory)
        names |= {name for path in of_calls if path.is_file() for name in _forms(path)}
        slices = privacy.texts_in([parameters.get(name) for name in _SLICE_PARAMETERS])
        self._run = privacy.PrivateRun(list(slices), names)
        self._short_paths = {
            str(form): f".../{self._run.without_names(path.name)}"
            for path in named
            for form in (path, path.resolve())
        }
        self._short_paths |= {str(folder): "." for folder in (work, directory) if folder != folder.parent}
        self._kernel_file = work / "private.json"

    def tell_kernel(self) -> Path:
        """Write what the kernel must withhold, and return that file."""
        files.write_json(self._kernel_file, {"slices": self._run.slices, "names": sorted(self._run.names)})
        return self._kernel_file

    def finish(self, executed: Any, facts: dict[str, Any]) -> dict[str, Any]:
        """Hide the parameters in the notebook and in the stored text files. Return the manifest's entries."""
        self._kernel_file.unlink()
        shown = {name: self._shown(name, value) for name, value in self._parameters.items()}
        self._in_notebook(executed, shown)
        for path in self._work.rglob("*"):
            if path.is_file():
                self._in_file(path)
        # This hash is of the real ids and times, so it could confirm a guessed phone number.
        facts.get("corpus", {}).pop("label_hash", None)
        private = {
            "withheld_columns": facts.pop("withheld_columns", []),
            "redacted_parameters": [name for name in shown if shown[name] != self._parameters[name]],
        }
        return _mapped(facts, self._in_prose) | {"parameters": shown, "private": private}

    def _shown(self, name: str, value: Any) -> Any:
        if name in privacy.ID_COLUMNS and value:
            return WITHHELD
        return _mapped(value, lambda text: self._run.without_names(self._in_code(text)))

    def _in_code(self, text: str) -> str:
        """``text`` without absolute paths. That is all that may change in code, which must still run."""
        for path in sorted(self._short_paths, key=len, reverse=True):
            if path in text:
                pattern = rf"(?<![\w.]){re.escape(path)}(?![\w-])"
                text = re.sub(pattern, self._short_paths[path].replace("\\", r"\\"), text)
        return without_paths(text)

    def _in_prose(self, text: str) -> str:
        parts = _EMBEDDED_DATA.split(text)
        parts[::2] = [PHONE_NUMBER.sub(WITHHELD, self._in_code(part)) for part in parts[::2]]
        return "".join(parts)

    def _in_file(self, path: Path) -> None:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [(member, archive.read(member)) for member in archive.infolist()]
            with zipfile.ZipFile(path, "w") as archive:
                for member, content in members:
                    archive.writestr(member, self._in_content(Path("export", member.filename), content))
        elif path.suffix in _TEXT_FILES:
            path.write_bytes(self._in_content(path.relative_to(self._work), path.read_bytes()))

    def _in_content(self, name: Path, content: bytes) -> bytes:
        # An export's package is a copy of the code that was tested, and holds nothing of this run.
        if name.suffix not in _TEXT_FILES or "turnlab_live" in name.parts:
            return content
        text = content.decode(errors="surrogateescape")
        if name.parts[0] == "export" or name.suffix in _CODE_FILES:
            text = self._in_code(text)
        elif name.suffix != ".json":
            text = self._in_prose(text)
        elif (hidden := _mapped(json.loads(text), self._in_prose)) != json.loads(text):
            text = json.dumps(hidden, indent=2) + "\n"
        return text.encode(errors="surrogateescape")

    def _in_notebook(self, executed: Any, shown: dict[str, Any]) -> None:
        injected = {name: shown[name] for name in executed.metadata.papermill.get("parameters", {})}
        executed.metadata.papermill["parameters"] = injected
        for cell in executed.cells:
            tags = cell.metadata.get("tags", [])
            if "injected-parameters" in tags:
                cell.source = "".join(f"{name} = {value!r}\n" for name, value in injected.items())
            elif "parameters" in tags or cell.cell_type != "code":
                cell.source = self._run.without_names(self._in_code(cell.source))
            else:
                cell.source = self._in_code(cell.source)
            if cell.cell_type == "code":
                # Warnings were printed while the calls were loaded, and can name anything.
                cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
                for output in cell.outputs:
                    self._in_output(output)

    def _in_output(self, output: Any) -> None:
        if "text" in output:
            output["text"] = self._in_prose(output["text"])
        is_code = output.get("metadata", {}).get("turnlab") in ("export", "file")
        for kind, content in output.get("data", {}).items():
            if kind == "image/svg+xml" or not kind.startswith("image/"):
                output["data"][kind] = _mapped(content, self._in_code if is_code else self._in_prose)


def _file_names(folder: Path) -> Iterator[str]:
    """A recording that was left out, or a log without a recording, has no id. Its name is withheld."""
    for path in inputs.files_under(folder):
        relative = path.relative_to(folder)
        if relative.parent.parts:
            yield relative.as_posix()
        names = [*relative.parent.parts, *_forms(path)]
        yield from (name for name in names if not (name.isalpha() and name.islower()))


def _forms(path: Path) -> list[str]:
    return [] if path.stem.lower() in _COMMON_STEMS else [path.name, path.stem, path.name.partition(".")[0]]


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    """A value such as JSON holds, with ``change`` applied to its text, and without phone numbers."""
    if isinstance(value, Mapping):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    if isinstance(value, int) and PHONE_NUMBER.fullmatch(str(value)):
        return WITHHELD
    return change(value) if isinstance(value, str) else value


def without_paths(text: str) -> str:
    """``text`` with every absolute path cut to its last part.

    A URL's path such as /v1/score looks the same, and stays, since it starts in no folder of this machine.
    """

    def last_part(hit: re.Match[str]) -> str:
        return f".../{hit[0].rpartition('/')[2]}" if Path(hit[1][:255]).is_dir() else hit[0]

    text = _WINDOWS_PATH.sub(lambda hit: f".../{PureWindowsPath(hit[0]).name}", text)
    return _POSIX_PATH.sub(last_part, text)
