"""Finding a notebook, and checking parameters against the ones it declares."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnlab._base import files, value_checks
from turnlab._base.errors import TurnlabError
from turnlab.parameters import values

_KINDS = {"bool": bool, "int": float, "float": float, "str": str, "list": list, "dict": dict}
#: Parameter and batch files of earlier releases have the names on the left.
_RENAMED = {"options": "today", "detector": "detectors", "policy_by": "by"}
_ALSO_LOAD_OPTIONS = ("caller", "agent", "condition", "limit")


@dataclass(frozen=True)
class Parameter:
    """One assignment in the cell tagged "parameters", with the kinds of value that it takes."""

    default: Any
    #: The kinds of the value, or of its items if it is a list. With none, any kind is taken.
    kinds: Collection[type]
    is_list: bool = False

    def read(self, name: str, value: object) -> Any:
        """``value`` as one of the kinds, or a ``TurnlabError`` that says what the parameter takes."""
        from turnlab.parameters import schema  # pydantic is slow to import, and a mistyped name needs none.

        if self.is_list:
            annotation = schema.list_of(self.kinds)
        else:
            annotation = schema.one_of(self.kinds, optional=self.default is None or float in self.kinds)
        return schema.validated_parameter(name, annotation, value)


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
        parameters = dict(_declared(declarations, path))
        return cls(path, text, files.hash_values(sources), parameters)

    @property
    def name(self) -> str:
        return self.path.stem

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """``given``, with each value read by its parameter's kind.

        Raises:
            TurnlabError: For a name that the notebook does not declare, or a value of another kind.
        """
        given = self.renamed(given)
        require_keys(given, self.parameters, f"The parameters of {self.name}")
        return {str(name): self.parameters[name].read(name, value) for name, value in given.items()}

    def renamed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """``given``, which may be from a file of an earlier release, under this notebook's names."""
        declared = self.parameters
        names = {old: new for old, new in _RENAMED.items() if old not in declared and new in declared}
        found = {names.get(name, name): value for name, value in given.items()}
        if isinstance(options := found.get("load_options"), Mapping):
            # A load option that is also a parameter can be passed to ``load`` only once.
            own = {name: options[name] for name in _ALSO_LOAD_OPTIONS if name in options and name in declared}
            found |= own | {"load_options": {name: options[name] for name in options if name not in own}}
        return found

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


def _declared(source: str, path: Path) -> Iterator[tuple[str, Parameter]]:
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise TurnlabError(f"{path}: its parameters cell is not plain Python: {error}.") from error
    for line in statements:
        if isinstance(line, ast.Assign):
            name = ast.unparse(line.targets[0])
            yield name, _parameter(name, line.value, "")
        elif isinstance(line, ast.AnnAssign) and line.value is not None:
            name = ast.unparse(line.target)
            yield name, _parameter(name, line.value, ast.unparse(line.annotation))


def _parameter(name: str, value: ast.expr, annotation: str) -> Parameter:
    """Its kinds come from its annotation, or else from its default, or else from its name."""
    try:
        default = ast.literal_eval(value)
    except ValueError:
        default = None
    kinds, own = values.USUAL_KINDS.get(name, ()), _kind_of(default)
    if "|" in annotation or (annotation and default is None):
        members = [member for member in re.sub(r"\[[^]]*]+", "", annotation).split(" | ") if member != "None"]
        understood = all(member in _KINDS for member in members)
        kinds = tuple(dict.fromkeys(_KINDS[member] for member in members)) if understood else ()
    elif own is not None and own not in kinds:
        kinds = (own,)
    if kinds != (list,):
        return Parameter(default, kinds)
    of_items = {kind for item in default or [] if (kind := _kind_of(item))}
    return Parameter(default, of_items or values.USUAL_KINDS.get(name, ()), is_list=True)


def _kind_of(value: object) -> type | None:
    if value_checks.is_number(value):
        return float
    return next((kind for kind in (bool, str, list, dict) if isinstance(value, kind)), None)
