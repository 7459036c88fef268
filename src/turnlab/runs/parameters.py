"""Finding a notebook, and checking parameters against the ones it declares."""

import ast
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nbformat
import yaml

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError

#: Of parameter, batch and rules files. It is in a comment, so that papermill reads them unchanged.
FORMAT_VERSION = 1
_VERSION_COMMENT = re.compile(rb"^#\s*turnlab \w+, format (\d+)", re.MULTILINE)
_LARGEST_FILE = 1_000_000


def find_notebook(name: str | Path) -> Path:
    """A path to a notebook, or the name of one that ships with turnlab."""
    if (path := Path(name).expanduser()).suffix == ".ipynb":
        if not path.is_file():
            raise TurnlabError(f"There is no notebook at {path}.")
        return path.resolve()
    folder = files.lab_folder() / "notebooks"
    shipped = {
        found.relative_to(folder).with_suffix("").as_posix(): found
        for found in sorted(folder.rglob("*.ipynb"))
        if ".ipynb_checkpoints" not in found.parts
    }
    if short := [found for found in shipped.values() if found.stem == str(name)]:
        return short[0]
    checks.require_choice(str(name), "notebook", shipped)
    return shipped[str(name)]


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise TurnlabError(f"{path} cannot be read as a notebook: {error}") from error


def defaults(notebook: Path) -> dict[str, Any]:
    """The assignments in the cell tagged "parameters". One that is not a literal has no known default."""
    return {name: default for name, (default, _) in _declarations(notebook).items()}


def _declarations(notebook: Path) -> dict[str, tuple[Any, bool]]:
    """Each parameter's default, and whether it is annotated with a union, as in ``dict | str``."""
    found = {}
    for cell in read_notebook(notebook).cells:
        if "parameters" not in cell.metadata.get("tags", []):
            continue
        try:
            statements = ast.parse(cell.source).body
        except SyntaxError as error:
            raise TurnlabError(f"{notebook}: its parameters cell is not plain Python: {error}.") from error
        for line in statements:
            if isinstance(line, ast.Assign):
                found[ast.unparse(line.targets[0])] = _literal(line.value), False
            elif isinstance(line, ast.AnnAssign) and line.value is not None:
                found[ast.unparse(line.target)] = _literal(line.value), isinstance(line.annotation, ast.BinOp)
    return found


def _literal(value: ast.expr) -> Any:
    try:
        return ast.literal_eval(value)
    except ValueError:
        return None


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where YAML would let the last one win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# A folder named 2026-03-01 is a name, not a date.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A parameter, batch or rules file."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise TurnlabError(f"{path} is past the limit of {_LARGEST_FILE:,} bytes for a settings file.")
        raw = path.read_bytes()
        content = yaml.load(raw, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise TurnlabError(f"{path} cannot be read as YAML: {error}") from error
    if version := _VERSION_COMMENT.search(raw):
        files.require_version(int(version[1]), FORMAT_VERSION, path)
    if not isinstance(content, dict | None):
        raise TurnlabError(f"{path} must hold lines of 'name: value'.")
    return content or {}


def require_keys(given: object, known: Iterable[str], where: str) -> None:
    if not isinstance(given, Mapping):
        raise TurnlabError(f"{where} must hold lines of 'name: value', not {given!r:.80}.")
    names = list(known)
    for key in given:
        if key not in names:
            raise TurnlabError(f"{where}: unknown name {key!r}. {checks.did_you_mean(key, names)}")


def from_text(text: str, default: Any) -> Any:
    """A value typed on the command line. Where the notebook expects text, 007 and "no" stay text."""
    try:
        value = yaml.load(text, _Loader)
    except yaml.YAMLError:
        return text
    if isinstance(value, list | dict):
        return value if text[0] in "[{" and not Path(text[:255]).exists() else text
    if isinstance(default, str | dict) or isinstance(value, str):
        return None if text == "None" else text
    return value


def check(notebook: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """``given``, if the notebook declares every name and each value is of the default's kind."""
    declared = _declarations(notebook)
    require_keys(given, declared, f"The parameters of {notebook.stem}")
    checked = dict(given)
    for name, value in given.items():
        default, several_kinds = declared[name]
        if several_kinds:
            continue
        if isinstance(default, list) and not isinstance(value, list | None):
            checked[name] = [part.strip() for part in value.split(",")] if isinstance(value, str) else [value]
        elif isinstance(default, bool) and not isinstance(value, bool):
            raise TurnlabError(f"Parameter {name} must be true or false, not {value!r}.")
        elif checks.is_number(default) and not (checks.is_number(value) or value is None):
            raise TurnlabError(f"Parameter {name} must be a number such as {default}, not {value!r}.")
        elif isinstance(default, dict) and not isinstance(value, dict):
            raise TurnlabError(f"Parameter {name} must be a mapping such as {{name: value}}, not {value!r}.")
    return checked
