import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import nbformat

import turnlab
from tests.support.paths import ROOT

SOURCE = Path(turnlab.__file__).parent
DOCS = ROOT / "docs"
STUDIES = {"conversation", "fitting", "benchmarks"}


def table_rows(page, heading):
    section = (DOCS / page).read_text(encoding="utf-8").split(heading)[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("turnlab."))


def test_imports_point_the_way_that_the_docs_say():
    rows = table_rows("developing.md", "## The main job") + table_rows("developing.md", "## The studies")
    layer = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row[0])}
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        if own in layer:
            assert not [part for part in imported_parts(path) if layer[part] > layer[own]], path
        else:
            assert own in ("__init__", "__main__")


def test_the_core_never_imports_a_study():
    for path in SOURCE.rglob("*.py"):
        if path.relative_to(SOURCE).parts[0] not in STUDIES:
            assert not STUDIES & set(imported_parts(path)), path


def turnlab_names(notebook):
    """The dotted name of everything that a notebook takes from a module of turnlab."""
    cells = [cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    nodes = list(ast.walk(ast.parse("\n".join(cells))))
    bound = {"tl": "turnlab"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("turnlab"):
            bound |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    modules = {local for local, name in bound.items() if inspect.ismodule(imported(name))}
    yield from (name for local, name in bound.items() if local not in modules)
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            yield f"{bound[node.value.id]}.{node.attr}"


def imported(name):
    parent, _, last = name.rpartition(".")
    if parent and hasattr(importlib.import_module(parent), last):
        return getattr(importlib.import_module(parent), last)
    return importlib.import_module(name)


def test_the_notebooks_use_only_documented_names():
    documented = set()
    benchmarks = [
        f"turnlab.benchmarks.{name}" for name in ("eot_bench", "turnbench", "sid_bench", "fastturn", "suite")
    ]
    for module in documented_modules() + benchmarks:
        documented |= {f"{module}.{name}" for name in importlib.import_module(module).__all__}
    assert all(imported(name) is not None for name in documented)
    for notebook in [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("notebooks/[!.]*/*.ipynb")]:
        assert not set(turnlab_names(notebook)) - documented, notebook.name


def documented_modules():
    return re.findall(r"^## `([\w.]+)`", (DOCS / "api.md").read_text(encoding="utf-8"), re.MULTILINE)


def test_a_sweep_loads_no_model_library():
    code = (
        "import sys, turnlab as tl; tl.sweep(tl.load('demo').pauses).choose().summary();"
        "print({'torch', 'onnxruntime', 'matplotlib', 'numba'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_reference_lists_exactly_the_public_names():
    sections = documented_modules()
    assert "turnlab" in sections
    for module in sections:
        listed = {
            name for row in table_rows("api.md", f"## `{module}`") for name in re.findall(r"`(\w+)", row[0])
        }
        assert listed == set(importlib.import_module(module).__all__), module
