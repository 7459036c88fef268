"""Variables that a parameters cell sets and no cell reads, so that setting them changes nothing."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from turnlab._base.value_checks import did_you_mean


def assigned(source: str) -> list[str]:
    """The names that a cell assigns at its top level. A cell that is not plain Python has none."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return []
    targets: list[ast.expr] = []
    for statement in statements:
        if isinstance(statement, ast.Assign):
            targets += statement.targets
        elif isinstance(statement, ast.AnnAssign):
            targets.append(statement.target)
    return [target.id for target in targets if isinstance(target, ast.Name)]


def warnings(cells: Sequence[Mapping[str, Any]], executed: Sequence[str] = ()) -> list[str]:
    """A sentence for each such variable.

    Args:
        cells: The notebook's cells, as its file holds them.
        executed: The sources that the kernel has run, in order. The latest one that looks like the
            parameters cell is used in its place, since an edit may not have been saved yet.

    >>> cells = [{"cell_type": "code", "metadata": {"tags": ["parameters"]}, "source": "seed = 0; sead = 1"},
    ...          {"cell_type": "code", "metadata": {}, "source": "print(seed)"}]
    >>> warnings(cells)
    ["sead is set at the top, but no cell reads it, so it changes nothing. Did you mean 'seed'?"]
    """
    declaration, rest = "", ""
    for cell in cells:
        if "parameters" in cell["metadata"].get("tags", []):
            declaration += "".join(cell["source"]) + "\n"
        elif cell["cell_type"] == "code":
            rest += "".join(cell["source"]) + "\n"
    saved = set(assigned(declaration))
    for source in executed:
        if len(saved & set(assigned(source))) > len(saved) / 2:
            declaration = source
    names = dict.fromkeys(assigned(declaration))
    read = [name for name in names if re.search(rf"(?<![\w.\"']){name}\b(?![=\"'])", rest)]
    return [
        f"{name} is set at the top, but no cell reads it, so it changes nothing. {did_you_mean(name, read)}"
        for name in names
        if name not in read and len(re.findall(rf"\b{name}\b", re.sub("#.*", "", declaration))) == 1
    ]
