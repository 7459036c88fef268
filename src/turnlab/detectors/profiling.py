"""What a detector costs in time and memory, measured in a process of its own."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import psutil
from joblib.externals import loky

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inference import ask, compute_seconds, load
from turnlab.detectors.inputs import Listener
from turnlab.detectors.named_scores import runnable
from turnlab.detectors.protocol import Heard, QueriedDetector
from turnlab.detectors.registry import Source, resolve
from turnlab.detectors.scoring import TRANSCRIPT_LAG, questions, sampled_moments

MOST_REQUESTS = 1000
_WARM_UP = 3
_MEGABYTE = 2**20


def profile(
    corpus: Corpus, detectors: Source | Iterable[Source] = "auto", *, requests: int = 100, seed: int = 0
) -> pd.DataFrame:
    """Measure each detector's time and memory, in a fresh process and without the cache.

    Args:
        corpus: The calls whose pauses are sampled.
        detectors: One or several, as in ``score_all``, but no files of scores.
        requests: How many pauses to time, up to 1,000.
        seed: Fixes the sample.

    Returns:
        A row for each detector, with its loading time, the percentiles of its warm answers in
        milliseconds, its real-time factor and its memory.

    Raises:
        TurnlabError: If there is no detector to run, or one cannot be sent to another process.
    """
    checks.require_count(requests, "requests")
    if requests > MOST_REQUESTS:
        raise TurnlabError(f"requests is at most {MOST_REQUESTS:,}, not {requests:,}.")
    sources = runnable(corpus, detectors)
    return pd.DataFrame(
        [{"detector": name, **_row(corpus, sources[name], requests, seed)} for name in sources]
    )


def _row(corpus: Corpus, source: Source, requests: int, seed: int) -> dict[str, Any]:
    model = resolve(source)
    inputs = [
        (Listener(asked.call, asked.words, model.facts, TRANSCRIPT_LAG).hear(moment), asked.call["call_id"])
        for asked, moment in sampled_moments(corpus, model, requests, np.random.default_rng(seed))
    ]
    try:
        payload = cloudpickle.dumps(source)
    except Exception as error:  # Whatever the object's own __reduce__ raises.
        raise TurnlabError(
            f"{model.facts.name} cannot be sent to a fresh process: {error}. Pass its class, or open its "
            "model in load()."
        ) from error
    with loky.ProcessPoolExecutor(1) as fresh:
        measured = fresh.submit(_measure, payload, inputs).result()

    each, whole = np.array(measured.pop("each")), np.array(measured.pop("whole"))
    if queried := isinstance(model, QueriedDetector):
        asked = sum(len(call.moments) for call in questions(corpus, model))
        factor = whole.mean() * asked / corpus.calls["duration"].sum()
    else:
        factor = whole.sum() / sum(heard.time - heard.start for heard, _ in inputs)
    return {
        "per": "request" if queried else "frame",
        "requests": len(each),
        **{f"p{share}_ms": 1000 * np.percentile(each, share) for share in (50, 95, 99)},
        "real_time_factor": factor,
        **measured,
    }


def _measure(payload: bytes, inputs: list[tuple[Heard, str]]) -> dict[str, Any]:
    process = psutil.Process()
    before, began = process.memory_info().rss, time.perf_counter()
    model = resolve(cloudpickle.loads(payload))
    load(model)
    loaded, memory = time.perf_counter() - began, process.memory_info().rss
    each, whole, began, worked = [], [], time.perf_counter(), time.process_time()
    for heard, call_id in [inputs[0]] * _WARM_UP + inputs:
        answer = ask(model, heard, call_id)
        each.append(answer["compute"])
        whole.append(compute_seconds(answer))
        memory = max(memory, process.memory_info().rss)
    return {
        "each": each[_WARM_UP:],
        "whole": whole[_WARM_UP:],
        "load_s": loaded,
        "first_call_ms": 1000 * whole[0],
        "memory_mb": (memory - before) / _MEGABYTE,
        "cpu_share": (time.process_time() - worked) / (time.perf_counter() - began),
        "gpu_memory_mb": _gpu_memory(),
    }


def _gpu_memory() -> float:
    """What the driver books to this process, whichever library took it. NaN without a GPU in use."""
    if not (tool := shutil.which("nvidia-smi")):
        return np.nan
    query = [tool, "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
    used = re.findall(rf"^{os.getpid()}, (\d+)", lines, re.MULTILINE)
    return float(sum(map(int, used))) if used else np.nan
