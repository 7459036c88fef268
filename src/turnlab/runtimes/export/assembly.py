"""Joins a setting's values, and the code of ``live`` that they need, into one Python file."""

import ast
import functools
import importlib.resources
import pprint
import sys
from collections.abc import Collection, Mapping
from typing import Any

from turnlab.corpus import prompt_rules
from turnlab.detectors.models import log_mel
from turnlab.detectors.tuned import hearing
from turnlab.runtimes.export import pruning

HEADER = "# turnlab export, format"
_LIVE = f"{__package__}.live"
_SHARED = ("errors", "keywords", "timing", "decision_log", "transcript", "states", "call")
_OF_RUNTIME = {
    "livekit": ("livekit_detector", "livekit_call", "livekit_adapter"),
    "pipecat": ("pipecat_strategies", "pipecat_call", "pipecat_adapter"),
}
_OF_SCORER = {
    None: [],
    "sidecar": [f"{_LIVE}.sidecar"],
    "smart_turn": [f"{_LIVE}.smart_turn", f"{_LIVE}.onnx_model", log_mel.__name__],
    "tuned": [f"{_LIVE}.tuned", f"{_LIVE}.onnx_model", log_mel.__name__, hearing.__name__],
}
_PACKAGES = {"livekit": "livekit-agents", "pipecat": "pipecat-ai"}


def assemble(
    *, format_version: int, docstring: str, values: Mapping[str, Any], runtime: str, scorer: str | None
) -> str:
    """The file's text. ``docstring`` must be turnlab's own words; users' text belongs in ``values``."""
    parts = parts_of(values, scorer)
    entries = {"session_options", "user_params", "watch", "load_model"}
    if "WITH_SWITCH" in parts:
        entries.add("switch")
    if "WITH_CALL" not in parts:
        values = {**values, "LOG_MODULE": log_module_name(runtime)}
    check_imports, check = _source(f"{_LIVE}.version_check")
    imports, code = _code(runtime, scorer, parts, frozenset(entries))
    standard, installed = _import_blocks(imports | check_imports)
    head = [
        f'{HEADER} {format_version}\n"""{docstring}"""',
        "# The runtime is imported only after its version has been checked.\n# ruff: noqa: E402",
        standard,
        *(f"{name} = {literal(value)}" for name, value in values.items() if value),
    ]
    checked = f"INSTALLED = check_runtime(RUNTIME)\n\n{installed}"
    return "\n\n\n".join(["\n\n".join(head), check, checked, code]) + "\n"


def parts_of(values: Mapping[str, Any], scorer: str | None) -> frozenset[str]:
    """The names in ``live.parts`` that a file with these values needs."""
    settings = [values["SETTING"], *values["BY_VALUE"].values(), values.get("PREVIOUS", {})]
    rules = [setting.get("detector") or setting.get("policy") or {} for setting in settings]
    follows_call = scorer is not None or any("policy" in setting for setting in settings)
    is_livekit = "turn_handling" in values["SETTING"]
    needs = {
        "WITH_CALL": follows_call,
        "WITH_DETECTOR": scorer is not None,
        "WITH_WORDS": scorer == "sidecar",
        "WITH_CURVE": any("curve" in rule for rule in rules),
        "WITH_STOCK_RULE": any("unlikely_threshold" in rule for rule in rules)
        or any("smart_turn" in setting for setting in settings),
        "WITH_STATES": values["BY_VALUE"],
        "WITH_SWITCH": values["BY_VALUE"] and (is_livekit or follows_call),
        "WITH_PROMPTS": values["PROMPTS"],
    }
    return frozenset(part for part, is_needed in needs.items() if is_needed)


def log_module_name(runtime: str) -> str:
    return f"{runtime}_decision_log"


def log_module(runtime: str) -> str:
    """The text of the file that logs the decisions of any setting that the runtime carries out alone."""
    parts = {"WITH_STATES", "WITH_STOCK_RULE"} if runtime == "pipecat" else {"WITH_STATES"}
    imports, code = _code(runtime, None, frozenset(parts), frozenset({"follow_call"}))
    head = [
        '"""turnlab\'s decision log and long wait. The export beside it imports this only if given log=."""',
        *filter(None, _import_blocks(imports | {"import importlib.metadata"})),
        f"INSTALLED = importlib.metadata.version({_PACKAGES[runtime]!r})",
    ]
    return "\n\n".join([*head, code]) + "\n"


def literal(value: object, indent: str = "") -> str:
    """Python source for a value, an entry to a line. All text goes through ``repr``."""
    inner = indent + "    "
    if isinstance(value, dict) and (not indent or len(repr(value)) > 80):
        entries = "".join(f"{inner}{key!r}: {literal(item, inner)},\n" for key, item in value.items())
        return f"{{\n{entries}{indent}}}"
    if isinstance(value, list) and len(repr(value)) > 80 and isinstance(value[0], str):
        return "[\n" + "".join(f"{inner}{literal(item, inner)},\n" for item in value) + indent + "]"
    return pprint.pformat(value, width=90, compact=True, sort_dicts=False).replace("\n", f"\n{indent}")


@functools.cache
def _code(
    runtime: str, scorer: str | None, parts: frozenset[str], entries: frozenset[str]
) -> tuple[frozenset[str], str]:
    """The imports and the code that these entry points use, given the file's ``parts``."""
    modules = [prompt_rules.__name__, *(f"{_LIVE}.{name}" for name in _SHARED), *_OF_SCORER[scorer]]
    modules += [f"{_LIVE}.{name}" for name in _OF_RUNTIME[runtime]]
    imports, bodies = zip(*map(_source, modules), strict=True)
    # The file has the rules in force as PROMPTS, so it needs none of the built-in ones.
    code = "\n\n\n".join(bodies).replace(" = PROMPT_RULES", "")
    code, used = pruning.without_unused(pruning.with_parts(code, parts), entries)
    needed = {line for lines in imports for line in lines if line.split()[-1].split(".")[0] in used}
    return frozenset(needed), code


@functools.cache
def _source(module: str) -> tuple[frozenset[str], str]:
    """A module's imports of other packages, a name to a line, and its code after them."""
    package, _, name = module.rpartition(".")
    source = importlib.resources.files(package).joinpath(f"{name}.py").read_text("utf-8")
    last, *statements = ast.parse(source).body
    imports: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            last = statement
            start = f"from {statement.module} import" if isinstance(statement, ast.ImportFrom) else "import"
            if not start.startswith("from turnlab."):
                imports.update(f"{start} {ast.unparse(each)}" for each in statement.names)
    return frozenset(imports), "\n".join(source.splitlines()[last.end_lineno :]).strip()


def _import_blocks(lines: Collection[str]) -> tuple[str, str]:
    """The imports of the standard library, and the others."""
    ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in ordered if line.split()[1].split(".")[0] in sys.stdlib_module_names]
    return "\n".join(standard), "\n".join(line for line in ordered if line not in standard)
