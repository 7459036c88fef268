"""Joins the modules of ``live`` and a setting's values into one Python file."""

import ast
import importlib.resources
import pprint
import sys
from collections.abc import Collection, Mapping
from typing import Any

from turnlab.corpus import prompt_rules
from turnlab.detectors.models import log_mel
from turnlab.detectors.tuned import hearing

HEADER = "# turnlab export, format"
_LIVE = f"{__package__}.live"
_SHARED = ("errors", "timing", "decision_log", "transcript", "states", "call")
_OF_RUNTIME = {
    "livekit": ("livekit_detector", "livekit_adapter"),
    "pipecat": ("pipecat_strategies", "pipecat_adapter"),
}
_OF_SCORER = {
    "smart_turn": [f"{_LIVE}.onnx_model", log_mel.__name__],
    "tuned": [f"{_LIVE}.onnx_model", log_mel.__name__, hearing.__name__],
}


def assemble(
    *, format_version: int, docstring: str, values: Mapping[str, Any], runtime: str, scorer: str
) -> str:
    """The file's text. ``docstring`` must be turnlab's own words; users' text belongs in ``values``."""
    imports: set[str] = set()
    check = _body(f"{_LIVE}.version_check", imports)
    modules = [f"{_LIVE}.{name}" for name in (*_SHARED, scorer, *_OF_RUNTIME[runtime])]
    modules += _OF_SCORER.get(scorer, [])
    bodies = [_prompt_classifier(imports), *(_body(module, imports) for module in modules)]
    standard = {line for line in imports if line.split()[1].split(".")[0] in sys.stdlib_module_names}
    head = [
        f'{HEADER} {format_version}\n"""{docstring}"""',
        "# The runtime is imported only after its version has been checked.\n# ruff: noqa: E402",
        _import_block(standard),
        *(f"{name} = {literal(value)}" for name, value in values.items()),
    ]
    checked = f"INSTALLED = check_runtime(RUNTIME)\n\n{_import_block(imports - standard)}"
    return "\n\n\n".join(["\n\n".join(head), check, checked, *bodies]) + "\n"


def literal(value: object, indent: str = "") -> str:
    """Python source for a value, an entry to a line. All text goes through ``repr``."""
    inner = indent + "    "
    if isinstance(value, dict) and value:
        entries = "".join(f"{inner}{key!r}: {literal(item, inner)},\n" for key, item in value.items())
        return f"{{\n{entries}{indent}}}"
    if isinstance(value, list) and len(repr(value)) > 80 and isinstance(value[0], str):
        return "[\n" + "".join(f"{inner}{literal(item, inner)},\n" for item in value) + indent + "]"
    return pprint.pformat(value, width=80, compact=True).replace("\n", f"\n{indent}")


def _body(module: str, imports: set[str]) -> str:
    """A module's code after its imports. Those of other packages are added to ``imports``."""
    package, _, name = module.rpartition(".")
    source = importlib.resources.files(package).joinpath(f"{name}.py").read_text("utf-8")
    docstring, *statements = ast.parse(source).body
    last = docstring
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            last = statement
            if not ast.unparse(statement).startswith("from turnlab."):
                imports.update(_one_name_each(statement))
    return "\n".join(source.splitlines()[last.end_lineno :]).strip()


def _prompt_classifier(imports: set[str]) -> str:
    """The code that applies rules, without the built-in ones. The file has those in force as PROMPTS."""
    body = _body(prompt_rules.__name__, imports)
    return body[body.index("#: The full stop") :].replace(" = PROMPT_RULES", "")


def _one_name_each(statement: ast.Import | ast.ImportFrom) -> list[str]:
    """Two modules may take overlapping names from one package."""
    start = f"from {statement.module} import" if isinstance(statement, ast.ImportFrom) else "import"
    return [f"{start} {ast.unparse(name)}" for name in statement.names]


def _import_block(lines: Collection[str]) -> str:
    ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
    return "\n".join(ordered)
