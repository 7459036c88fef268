"""Import an exported folder for a driver, with its detector scripted or real, and slow by ``model_lag``.

The file runs as a module of a package that stands for its folder, so it imports that folder's own copy of
``turnlab_live``, and never turnlab's.
"""

import asyncio
import dataclasses
import functools
import importlib
import itertools
import sys
import tempfile
import types
from pathlib import Path

from turnlab.runtimes.engine.batch import latest

_numbers = itertools.count()
_scratch = tempfile.TemporaryDirectory(prefix="exports")


def saved(made):
    """The path of an export's file. Exports with the same model share one folder, which is written once."""
    is_tuned = "detector.json" in made.weights
    folder = Path(_scratch.name, f"tuned-{next(_numbers)}" if is_tuned else "-".join(["with", *made.weights]))
    path = folder / f"export_{next(_numbers)}.py"
    if not folder.exists():
        return made.save(path, log=True)
    return dataclasses.replace(made, weights={}, needs_package=False).save(path)


@functools.cache
def _package_for(folder):
    package = types.ModuleType(f"agent_{next(_numbers)}")
    package.__path__ = [str(folder)]
    sys.modules[package.__name__] = package
    return package.__name__


def imported(export):
    """The module of an ``Export``, or of the exported file at a path. Each call imports it afresh."""
    path = export if isinstance(export, Path) else saved(export)
    importlib.invalidate_caches()
    module = types.ModuleType(path.stem)
    module.__file__, module.__package__ = str(path), _package_for(path.parent)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def part(module, name):
    """A module of the ``turnlab_live`` beside an export."""
    return importlib.import_module(f"{module.__package__}.turnlab_live.{name}")


def load(export, signals, *, own_model=False):
    """The export's module, whose detector gives the scores of ``signals`` unless ``own_model``."""
    module = imported(export)

    class Scorer:
        def __init__(self, real):
            self.real = real

        async def score(self, query):
            if self.real:
                score = await asyncio.get_running_loop().outside_time(self.real.score(query))
            else:
                times, values = (signals.scores[column].to_numpy() for column in ("time", "value"))
                score = float(latest(times, values, query["time"]))
            await asyncio.sleep(signals.model_lag)
            return score

        async def aclose(self):
            if self.real:
                await self.real.aclose()

    if hasattr(module, "_export"):
        real = module._export.new_scorer
        module._export.new_scorer = lambda sidecar: Scorer(real(sidecar) if own_model else None)
    return module
