"""Finding a notebook, and checking parameters against the ones it declares."""

import ast
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnlab._base import files, value_checks
from turnlab._base.errors import TurnlabError
from turnlab.parameters import migration, values

_KINDS = {"bool": bool, "int": float, "float": float, "str": str, "list": list, "dict": dict}


@dataclass(frozen=True)
class Parameter:
    """One assignment in the cell tagged "parameters". With no ``kinds``, any value is taken."""

    name: str
    default: Any
    kinds: tuple[type, ...]

    def read(self, value: Any) -> Any:
        """``value`` as this parameter's kind, or ``TurnlabError`` if it is of another."""
        if self.kinds == (list,):
            return self._read_list(value)
        meant = values.as_kind(value, self.kinds)
        # Where text is expected, a list or a mapping often is too: detectors = "auto".
        if not self.kinds or str in self.kinds or _kind_of(meant) in self.kinds:
            return meant
        if meant is None and (float in self.kinds or self.default is None):
            return None
        wording = {
            bool: "true or false",
            float: f"a number such as {self.default}" if value_checks.is_number(self.default) else "a number",
            list: "a list such as [a, b]",
            dict: "a mapping such as {name: value}",
        }
        expected = " or ".join(wording[kind] for kind in self.kinds)
        hint = values.number_hint(meant) if float in self.kinds else ""
        raise TurnlabError(f"Parameter {self.name} must be {expected}, not {meant!r}.{hint}")

    def _read_list(self, value: Any) -> list[Any] | None:
        kinds = {kind for item in self.default or [] if (kind := _kind_of(item))}
        item_kinds = kinds or values.USUAL_KINDS.get(self.name, ())
        if values.as_kind(value, [str]) is None:
            return None
        if isinstance(value, str):
            if not item_kinds or float in item_kinds:
                values.require_clear_commas(value)
            value = [type(value)(part.strip()) for part in value.split(",") if part.strip()]
        return list(values.as_kind(value if isinstance(value, list) else [value], item_kinds))


@dataclass(frozen=True)
class Notebook:
    """A notebook as it was when it was read: what is checked, hashed and run is the same text."""

    path: Path
    text: str
    code_hash: str
    parameters: dict[str, Parameter]

    @classmethod
    def read(cls, path: Path) -> "Notebook":
        """Read it as plain JSON, since nbformat takes most of a second to import."""
        try:
            text = path.read_text(encoding="utf-8")
            cells = json.loads(text)["cells"]
            sources = ["".join(cell["source"]) for cell in cells]
            tagged = ["parameters" in cell.get("metadata", {}).get("tags", []) for cell in cells]
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise TurnlabError(f"{path} cannot be read as a notebook: {cause}") from error
        declarations = "\n".join(
            source for source, is_tagged in zip(sources, tagged, strict=True) if is_tagged
        )
        parameters = {parameter.name: parameter for parameter in _declared(declarations, path)}
        return cls(path, text, files.hash_values(sources), parameters)

    @property
    def name(self) -> str:
        return self.path.stem

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """``given``, with each value read by its parameter's kind.

        Raises:
            TurnlabError: For a name that the notebook does not declare, or a value of another kind.
        """
        given = migration.renamed(given, self.parameters)
        require_keys(given, self.parameters, f"The parameters of {self.name}")
        return {str(name): self.parameters[name].read(value) for name, value in given.items()}

    def with_defaults(self, checked: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter's value, as JSON would give it back. A default that is no literal is None."""
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        return dict(json.loads(json.dumps({**defaults, **checked}, default=str)))


def find_notebook(name: str | Path) -> Path:
    """The path of a notebook, from that path or from the name of one that ships with turnlab."""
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
    if str(name) == "runtime":
        raise TurnlabError("runtime is a parameter of frontier: turnlab run frontier -p runtime livekit")
    value_checks.require_choice(str(name), "notebook", shipped)
    return shipped[str(name)]


def require_keys(given: Iterable[object], known: Iterable[str], where: str) -> None:
    names = list(known)
    for key in given:
        if key not in names:
            raise TurnlabError(f"{where}: unknown name {key!r}. {value_checks.did_you_mean(key, names)}")


def _declared(source: str, path: Path) -> Iterator[Parameter]:
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise TurnlabError(f"{path}: its parameters cell is not plain Python: {error}.") from error
    for line in statements:
        if isinstance(line, ast.Assign):
            yield _parameter(ast.unparse(line.targets[0]), line.value, None)
        elif isinstance(line, ast.AnnAssign) and line.value is not None:
            yield _parameter(ast.unparse(line.target), line.value, line.annotation)


def _parameter(name: str, value: ast.expr, annotation: ast.expr | None) -> Parameter:
    try:
        default = ast.literal_eval(value)
    except ValueError:
        default = None
    if isinstance(annotation, ast.BinOp) or (annotation is not None and default is None):
        members = [member for member in _members(annotation) if member != "None"]
        understood = all(member in _KINDS for member in members)
        kinds = tuple(dict.fromkeys(_KINDS[member] for member in members)) if understood else ()
        return Parameter(name, default, kinds)
    usual, own = values.USUAL_KINDS.get(name, ()), _kind_of(default)
    if own is None or own in usual:
        return Parameter(name, default, usual)
    return Parameter(name, default, (own,))


def _members(annotation: ast.expr) -> list[str]:
    """The types in an annotation such as ``list[str] | None``, without their arguments."""
    if isinstance(annotation, ast.BinOp):
        return _members(annotation.left) + _members(annotation.right)
    return [ast.unparse(annotation).partition("[")[0]]


def _kind_of(value: object) -> type | None:
    if value_checks.is_number(value):
        return float
    return next((kind for kind in (bool, str, list, dict) if isinstance(value, kind)), None)
