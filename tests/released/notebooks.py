"""A release's notebooks: their parameters, the helpers that they call, and running their frozen copies."""

import ast
import contextlib
import functools
import inspect
import os
import shutil
from unittest import mock

import yaml

from .releases import RELEASES, read_json

#: Laid over the parameters of the release's snapshots. Only errors count here, so few calls are enough.
SMALLER = {
    "barge_in": {"limit": 32, "vary": {"min_duration": [0.5, 2.0], "min_words": [0, 4]}},
    "cancellation": {"limit": 6, "schedules": 50},
    "compare": {"limit": 24},
    "errors": {"limit": 32, "slice_by": ["task"]},
    "fit": {"folds": 2},
    "frontier": {"limit": 64, "max_cutoff": 0.2},
    "production": {"limit": 6},
    "start": {"limit": 24},
    "corpus": {"vad": "rms", "limit": 4},
    "benchmarks/turnbench": {"limit": 4},
    "benchmarks/sid_bench": {"limit": 4},
}


def names_in(folder):
    paths = (path for path in folder.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
    return sorted(path.relative_to(folder).with_suffix("").as_posix() for path in paths)


def frozen():
    """The release and name of every frozen notebook."""
    return [(release, name) for release in RELEASES for name in names_in(release / "notebooks")]


def freeze(tree, target):
    """Copy a release's notebooks, with the small parameters and the input files of their snapshots."""
    shutil.copytree(tree / "tests" / "notebooks", target, ignore=shutil.ignore_patterns("*.ipynb"))
    shutil.copytree(tree / "notebooks", target, dirs_exist_ok=True)
    for name in names_in(target):
        path = target / f"{name}.yaml"
        given = (yaml.safe_load(path.read_bytes()) or {}) | SMALLER.get(name, {})
        path.write_text(yaml.safe_dump(given, sort_keys=False), encoding="utf-8")


def _cells(path):
    """Each code cell's source, and whether it holds the parameters."""
    for cell in read_json(path)["cells"]:
        if cell["cell_type"] == "code":
            yield "".join(cell["source"]), "parameters" in cell["metadata"].get("tags", [])


def run(folder, name, out):
    """Run a notebook's cells in this process, with the parameters beside it. Its tables go to ``out``."""
    from matplotlib import pyplot

    path, namespace = folder / f"{name}.ipynb", {"__name__": "__main__"}
    out.mkdir(parents=True)
    with contextlib.chdir(path.parent), mock.patch.dict(os.environ, {"TURNLAB_RUN_FOLDER": str(out)}):
        for number, (source, has_parameters) in enumerate(_cells(path), 1):
            exec(compile(source, f"<{name}, code cell {number}>", "exec"), namespace)
            if has_parameters:
                namespace |= yaml.safe_load(path.with_suffix(".yaml").read_bytes())
    pyplot.close("all")


def parameters(folder):
    """The parameter names of each notebook in a folder."""
    found = {}
    for name in names_in(folder):
        cells = [source for source, has_parameters in _cells(folder / f"{name}.ipynb") if has_parameters]
        nodes = ast.walk(ast.parse("\n".join(cells)))
        found[name] = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return found


def parameter_breaks(recorded, folder):
    today = parameters(folder)
    for name, own in recorded.items():
        if name not in today:
            yield f"the notebook {name} is gone"
        else:
            yield from (f"{name}: the parameter {one} is gone" for one in own if one not in today[name])


def helpers(folder, listed):
    """What the notebooks take from turnlab beyond the ``listed`` names, with the shape of each call.

    A key such as "turnlab.report:runtimes.advice" stands for ``from turnlab.report import runtimes`` and then
    ``runtimes.advice``. A shape such as "_ _ seed" is two positional arguments and one keyword.
    """
    found = {}
    for name in names_in(folder):
        tree = ast.parse("\n".join(source for source, _ in _cells(folder / f"{name}.ipynb")))
        imported = {
            alias.asname or alias.name: f"{node.module}:{alias.name}"
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "turnlab"
            for alias in node.names
        }
        for node in ast.walk(tree):
            used = node.func if isinstance(node, ast.Call) else node
            if not isinstance(used, ast.Name | ast.Attribute):
                continue
            first, *rest = ast.unparse(used).split(".")
            if first not in imported or not all(map(str.isidentifier, rest)):
                continue
            key = ".".join([imported[first], *rest])
            if inspect.ismodule(_resolve(key)) or _is_listed(key, listed):
                continue
            shapes = found.setdefault(key, set())
            if isinstance(node, ast.Call):
                by_position = ["_" for argument in node.args if not isinstance(argument, ast.Starred)]
                shapes.add(" ".join(by_position + [word.arg for word in node.keywords if word.arg]))
    return {key: sorted(shapes) for key, shapes in sorted(found.items())}


def _is_listed(key, listed):
    module, _, name = key.replace(":", ".").rpartition(".")
    package, _, benchmark = module.rpartition(".")
    return name in listed.get(module, {}) or name in listed.get(package, {}).get(benchmark, {}).get(
        "names", {}
    )


def _resolve(key):
    module, path = key.split(":")
    parts = path.split(".")
    return functools.reduce(getattr, parts, __import__(module, fromlist=parts[:1]))


def helper_breaks(recorded):
    for key, shapes in recorded.items():
        try:
            helper = _resolve(key)
        except (ImportError, AttributeError):
            yield f"{key} is gone"
            continue
        for shape in map(str.split, shapes):
            keywords = dict.fromkeys(word for word in shape if word != "_")
            try:
                inspect.signature(helper).bind_partial(*[None] * shape.count("_"), **keywords)
            except TypeError as error:
                yield f"{key}({', '.join(shape)}): {error}"
