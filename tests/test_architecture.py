import ast
import functools
import graphlib
import importlib
import importlib.util
import inspect
import re
import subprocess
import sys
from pathlib import Path

import nbformat

import turnlab
import turnlab.core
from tests.support.paths import ROOT

SOURCE = Path(turnlab.__file__).parent
DOCS = ROOT / "docs"
LAYERS = ["Base", "Core", "Loaders", "Detectors", "Choosing", "Deploying", "Lab", "Studies"]
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def table_rows(page, heading):
    section = (DOCS / page).read_text(encoding="utf-8").split(heading)[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]


@functools.cache
def imports_of(module):
    """Every module that it imports, also inside a function or only for type checkers."""
    path, found = MODULES[module], set()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{source}.{alias.name}" for alias in node.names]
            found |= {name if name in MODULES else source for name in names}
    return found - {module}


def package_imports():
    """For each package of turnlab, the others that it imports."""
    graph = {}
    for module in MODULES.keys() - {"turnlab", "turnlab.__main__"}:
        own = module.split(".")[1]
        others = {name.split(".")[1] for name in imports_of(module) if name.startswith("turnlab.")}
        graph.setdefault(own, set()).update(others - {own})
    return graph


def test_a_package_imports_only_its_layer_and_those_above_and_never_a_study():
    rows = table_rows("developing.md", "## The layers")
    layer = {row[0].strip(" `"): LAYERS.index(row[1].strip()) for row in rows}
    assert layer.keys() == package_imports().keys()
    for package, others in package_imports().items():
        last_allowed = min(layer[package], LAYERS.index("Lab"))
        assert not [other for other in others if layer[other] > last_allowed], package


def test_no_imports_go_in_a_circle():
    for graph in (package_imports(), {module: imports_of(module) for module in MODULES}):
        graphlib.TopologicalSorter(graph).prepare()


def test_the_core_is_flat_and_imports_only_numeric_libraries():
    core = [module for module in MODULES if module.startswith("turnlab.core.")]
    libraries = {name.split(".")[0] for module in core for name in imports_of(module)}
    assert libraries - sys.stdlib_module_names <= {"turnlab", "numpy", "pandas", "scipy", "sklearn"}
    assert package_imports()["core"] == {"_base"}
    assert {module.split(".", 2)[2] for module in core} == set(re.findall(r"``(\w+)``", turnlab.core.__doc__))


def test_a_sweep_and_its_summary_load_nothing_but_the_core():
    code = """
import sys, pandas as pd, turnlab as tl
pauses = pd.DataFrame({"pause_id": range(400), "duration": 0.5, "label": ["hold", "end"] * 200})
pauses["group"] = pauses.pause_id // 2
tl.summarize(tl.evaluate(pauses, None, tl.sweep(pauses).choose().policy))
print(*sorted({name.split(".")[1] for name in sys.modules if name.startswith("turnlab.")}))
tl.sweep(tl.load("demo").pauses)
print(*{"torch", "onnxruntime", "matplotlib", "numba", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["_base", "core"]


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


def test_the_reference_lists_exactly_the_public_names():
    sections = documented_modules()
    assert "turnlab" in sections
    for module in sections:
        listed = {
            name for row in table_rows("api.md", f"## `{module}`") for name in re.findall(r"`(\w+)", row[0])
        }
        assert listed == set(importlib.import_module(module).__all__), module
