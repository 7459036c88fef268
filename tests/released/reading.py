"""Open each stored example, as a user would, and give back what was in it.

The release runs these readers to make its record, and the tests run them again on today's library. Each works
in a copy of the examples, and leaves out sentences that turnlab words anew whenever it opens a file.
"""

import asyncio
import contextlib
import dataclasses
import json
import math
import runpy
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import turnlab as tl
from turnlab import conversation, detectors, fitting, production, runtimes
from turnlab.benchmarks import sid_bench, suite
from turnlab.corpus import review
from turnlab.runs import open_run

from . import sidecars
from .commands import succeed, turnlab
from .releases import read_json

_TABLES = ("calls", "segments", "words", "turns", "pauses", "overlaps")
_FACTS = ("name", "annotation_version", "min_hold", "synthetic", "partial")


def corpus():
    found = tl.load("corpus")
    content = {name: getattr(found, name) for name in (*_TABLES, *_FACTS)}
    for name in ("notes", "excluded"):
        content[name] = dict.fromkeys(getattr(found, name), True)
    return content


def _run(folder):
    found = open_run(folder)
    return {"manifest": found.manifest, "tables": {name: found.table(name) for name in found.tables}}


def run():
    succeed("validate", "run")
    succeed("inspect", "run")
    succeed("report", "run", "--out", "again.html")
    page = Path("again.html").read_text(encoding="utf-8")
    return _run("run") | {"report": {"figures": page.count("data:image/png"), "tables": page.count("<table")}}


def batch():
    """Resuming keeps the finished runs as they are, and lists them again."""
    Path("batch/summary.parquet").unlink()
    succeed("batch", "batch.yaml", "--out", "batch", "--jobs", 1)
    summary = pd.read_parquet("batch/summary.parquet")
    return {"summary": summary, "runs": {name: open_run(f"batch/{name}").manifest for name in summary["run"]}}


def batch_file():
    succeed("batch", "two-stages.yaml", "--out", "out", "--jobs", 1)
    names = pd.read_csv("out/summary.csv")["run"]
    return {name: open_run(f"out/{name}").manifest["parameters"] for name in names}


def parameter_file():
    succeed("run", "parameters.ipynb", "-f", "parameters.yaml", "-p", "limit", 7, "--out", "out")
    return open_run("out").manifest["parameters"]


def rules_files():
    """The gate's exit status: 0 if it passes, 1 if it fails, and 2 if it cannot read the rules."""
    return {path.stem: turnlab("gate", "run", "--rules", path)[0] for path in sorted(Path("rules").iterdir())}


def review_files():
    content = {}
    for folder in sorted(Path("reviews").iterdir()):
        corrected = review.read_corrections(tl.load("corpus"), folder)
        names = ("annotation_version", "turns", "pauses", "overlaps")
        content[folder.name] = {name: getattr(corrected, name) for name in names}
    return content


def reviewer_answers():
    corrected = review.read_corrections(tl.load("corpus"), "answers.json")
    return {name: getattr(corrected, name) for name in ("annotation_version", "turns", "pauses")}


def decision_logs():
    logs = production.read_logs("decisions")
    settings = {
        call: {"policy": vars(found.policy), "detector": found.detector, "version": found.detector_version}
        for call, found in logs.settings.items()
    }
    tables = {name: getattr(logs, name) for name in ("commits", "predictions", "decisions")}
    return tables | {"calls": logs.calls[["call_id", "sdk_version", "long_wait"]], "settings": settings}


def fitted_models():
    shutil.unpack_archive("recurrent-model.zip")
    calls, content = tl.load("corpus"), {}
    for folder in sorted(Path("models").iterdir()):
        facts = (detectors.resolve if folder.name == "tuned" else fitting.load)(folder).facts
        content[folder.name] = {
            "facts": {name: getattr(facts, name) for name in ("name", "channels", "signals", "languages")},
            "scores": (detectors.trace if folder.name == "barge-in" else tl.score)(calls, str(folder)),
        }
    return content


def benchmark_results():
    found = suite.collect("benchmarks")
    scored = found.cells[found.cells["status"] == "scored"].drop(columns=["text", "reason"])
    keys = ["benchmark", "subset", "model", "figure", "measured"]
    cells = {" / ".join(row[key] for key in keys): row for row in scored.to_dict("records")}
    return {"cells": cells, "inputs": found.inputs, "left out": len(found.ineligible)}


def benchmark_thresholds():
    clips = sid_bench.load("demo", limit=2)
    results = sid_bench.run(clips, ["rms"], thresholds="benchmarks/turnbench", resamples=100)
    return results.tables["thresholds"][["model", "threshold"]]


def scenarios():
    # The public way in, python -m tools.demo, would download voices.
    from tools.demo.scripts import read_scenarios

    found = read_scenarios(Path("scenarios"))
    return {"scripts": found.scripts, "slots": found.slots}


def conversation_logs():
    return {path.name: conversation.read_log(path) for path in sorted(Path("logs").iterdir())}


def sidecar():
    return {kind: sidecars.ask(kind) for kind in sidecars.MODELS}


def _export(path, build):
    """An export's values, and what the installed runtime makes of its setting and of the previous one."""
    module = runpy.run_path(path)
    values = {name: module[name] for name in ("SETTING", "PREVIOUS", "EVIDENCE")}
    return values | {"built": [build(module, module[name]) for name in ("SETTING", "PREVIOUS")]}


def livekit_export():
    from livekit.agents import AgentSession

    async def build(module, setting):
        session = AgentSession(**module["session_options"](setting))
        vad, options = dataclasses.asdict(session.vad._opts), session.options
        stated = setting["turn_handling"]
        return {
            "vad": {name: vad[name] for name in setting["vad"]},
            "endpointing": {name: options.endpointing[name] for name in stated["endpointing"]},
            "interruption": {name: options.interruption[name] for name in stated["interruption"]},
            "turn_detection": session.turn_detection,
        }

    return _export("exports/livekit.py", lambda module, setting: asyncio.run(build(module, setting)))


def pipecat_export():
    def build(module, setting):
        params = module["user_params"](setting)
        strategies = [*params.user_turn_strategies.start, *params.user_turn_strategies.stop]
        return {
            "vad": params.vad_analyzer.params.model_dump(),
            "strategies": [type(strategy).__name__ for strategy in strategies],
            "user_turn_stop_timeout": params.user_turn_stop_timeout,
        }

    return _export("exports/pipecat.py", build)


def openai_export():
    from openai.types.realtime import SessionUpdateEvent

    document = read_json(Path("exports/openai.json"))
    events = [SessionUpdateEvent.model_validate(document[name]) for name in ("setting", "previous")]
    return document | {"built": [event.model_dump(exclude_none=True) for event in events]}


def vapi_export():
    setting = runtimes.setting_of("vapi", "exports/vapi.json")
    return read_json(Path("exports/vapi.json")) | {"rules": setting.rules(), "read": repr(setting)}


READERS = {
    reader.__name__: reader
    for reader in (
        *(corpus, run, batch, batch_file, parameter_file, rules_files, review_files, fitted_models),
        *(benchmark_results, benchmark_thresholds, scenarios, conversation_logs, sidecar),
        *(livekit_export, pipecat_export, openai_export, vapi_export, decision_logs, reviewer_answers),
    )
}


def opened(examples, name):
    """What the reader ``name`` finds in a copy of ``examples``, as plain JSON values with relative paths."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(examples, Path(scratch, "examples")).resolve()
        with contextlib.chdir(copy):
            text = json.dumps(READERS[name](), default=_plain)
    return json.loads(text.replace(f"{copy}/", ""))


def _plain(value):
    if isinstance(value, pd.DataFrame):
        return value.astype(object).where(value.notna(), None).to_dict("list")
    return None if value is pd.NA else value.tolist()


def losses(recorded, found, where):
    """Each recorded field or value that did not come back. Further fields are welcome."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                yield from losses(value, found[key], f"{where}.{key}")
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(recorded, list) and isinstance(found, list):
        if len(recorded) != len(found):
            yield f"{where} has {len(found)} entries, and had {len(recorded)}"
        else:
            for number, pair in enumerate(zip(recorded, found, strict=True)):
                yield from losses(*pair, f"{where}[{number}]")
    elif not _same(recorded, found, _SCORE_TOLERANCE if where.startswith(_COMPUTED) else 1e-9):
        yield f"{where} is {found!r:.80}, and was {recorded!r:.80}"


#: These decode audio and compute in float32, which differs a little between processors.
_COMPUTED, _SCORE_TOLERANCE = ("fitted_models", "sidecar"), 1e-4


def _same(recorded, found, tolerance):
    if isinstance(recorded, float) and isinstance(found, int | float):
        both_missing = math.isnan(recorded) and math.isnan(found)
        return both_missing or math.isclose(recorded, found, abs_tol=tolerance)
    return recorded == found
