"""Load an export for a driver, with its detector scripted or real, and slow by the signals' ``model_lag``."""

import asyncio
import functools
import types
from pathlib import Path

from turnlab.runtimes.engine.batch import latest
from turnlab.runtimes.export import assembly


@functools.cache
def log_module(runtime):
    module = types.ModuleType(assembly.log_module_name(runtime))
    exec(assembly.log_module(runtime), vars(module))
    return module


def load(code, signals, *, own_model=False):
    """``code`` is the export's text or its path. Returns its names."""
    module = {}
    if isinstance(code, Path):
        module["__file__"], code = str(code), code.read_text(encoding="utf-8")
    exec(code, module)
    module["log_module"] = lambda: log_module("livekit" if "session_options" in module else "pipecat")
    real = module.get("Scorer", object)

    class Scripted:
        async def score(self, query):
            await asyncio.sleep(signals.model_lag)
            times, values = (signals.scores[column].to_numpy() for column in ("time", "value"))
            return float(latest(times, values, query["time"]))

        async def aclose(self):
            pass

    class Charged(real):
        async def score(self, query):
            score = await asyncio.get_running_loop().outside_time(super().score(query))
            await asyncio.sleep(signals.model_lag)
            return score

    module["Scorer"] = Charged if own_model else Scripted
    return module
