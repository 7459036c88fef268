"""Any detector behind the sidecar protocol. It hears a request as ``turnlab.score`` would have fed it."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Mapping
from http.server import ThreadingHTTPServer
from typing import Any

import numpy as np
import pandas as pd
import soxr

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.detectors import inference
from turnlab.detectors.identity import identity
from turnlab.detectors.inputs import WORD_COLUMNS, spoken_words, window_start
from turnlab.detectors.origin import origin
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, Heard, QueriedDetector
from turnlab.detectors.registry import Source, resolve
from turnlab.detectors.scoring import score_points
from turnlab.detectors.sidecar.sidecar_server import PROTOCOL, BadRequest, listen

_CLOCK = ("start", "time", "turn_start", "pause_start")
#: Times are rounded to samples at both ends of the audio.
_SPARE_SAMPLES = 2
_LOWEST_RATE, _HIGHEST_RATE = 1000, 384_000
_TIE = 1e-6


def card(source: Source, detector: Detector | None = None) -> dict[str, Any]:
    """What ``GET /facts`` answers. ``detector`` is ``resolve(source)``, if that is already at hand."""
    detector = detector or resolve(source)
    return {
        "protocol": PROTOCOL,
        "kind": "queried" if isinstance(detector, QueriedDetector) else "streaming",
        "facts": dataclasses.asdict(detector.facts),
        "detector": identity(source, detector),
        "source": files.hash_values(origin(detector)),
        "score_point": score_points(detector),
        "needs_words": bool(getattr(detector, "needs_words", False)),
    }


def make_server(
    source: Source, host: str = "127.0.0.1", port: int = 0, *, detector: Detector | None = None
) -> ThreadingHTTPServer:
    """A server for a detector, with its model loaded. Call its ``serve_forever``.

    Args:
        source: Any form that ``resolve`` takes.
        host: The address to listen on. There is no login.
        port: With 0 a free one is picked, which is then the server's ``server_port``.
        detector: What ``resolve(source)`` gave, if it is already at hand.

    Raises:
        TurnlabError: If the detector cannot be opened, or the address is not free.
    """
    detector = detector or resolve(source)
    inference.load(detector)
    service = _Service(detector)
    routes = {"/query": service.query}
    if not isinstance(detector, QueriedDetector):
        routes["/trace"] = service.trace
    stated = card(source, detector)
    try:
        return listen(stated, routes, host, port)
    except (OSError, OverflowError) as error:
        raise TurnlabError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from error


def warm_up(detector: Detector) -> None:
    """Ask once about a made-up second, because a model's first answer can take many times as long."""
    rate = detector.facts.sample_rate or 16_000
    noise = np.random.default_rng(0).normal(0, 0.01, rate).astype(np.float32)
    clock = {"start": 0.0, "time": 1.0, "turn_start": 0.0, "pause_start": 0.8}
    words = [{"speaker": "caller", "start": 0.0, "end": 0.8, "text": "hello"}]
    _Service(detector).query({"sample_rate": rate, "caller": noise, "agent": noise, "words": words, **clock})


class _Service:
    """The answers to decoded requests."""

    def __init__(self, detector: Any) -> None:
        self._detector, self._facts = detector, detector.facts
        self._turn = contextlib.nullcontext() if self._facts.thread_safe else threading.Lock()

    def query(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """A queried detector's score, or a streaming one's latest end-of-turn frame in this pause."""
        clock, queried = _clock(request), isinstance(self._detector, QueriedDetector)
        end = clock["time"] if queried else clock["pause_start"]
        heard = _heard(request, self._facts, window_start(self._facts, end, clock["turn_start"]))
        with self._turn:
            answer = inference.ask(self._detector, heard, "in the request")
        if queried:
            score = answer["value"][0]
        else:
            frames = zip(answer["time"], answer["signal"], answer["value"], strict=True)
            in_pause = {
                time: value
                for time, signal, value in frames
                if signal == END_OF_TURN and heard.pause_start - _TIE <= time <= heard.time + _TIE
            }
            score = in_pause[max(in_pause)] if in_pause else -math.inf
        return {"score": None if score == -math.inf else score}

    def trace(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The trace of all the audio: row by row for a client that asks for that, else a list a signal."""
        heard = _heard(request, self._facts, 0.0)
        with self._turn:
            trace = self._detector.trace(heard)
        checks.require_columns(trace, self._facts.name, ["time", "signal", "value"])
        if request.get("rows"):
            return {"rows": trace[["time", "signal", "value"]].to_dict("list")}
        frames = trace.pivot(index="time", columns="signal", values="value")
        frames = frames.reindex(columns=list(self._facts.signals))
        if frames.isna().to_numpy().any():
            raise BadRequest('The signals of this detector have times of their own. Send "rows": true.')
        return {"frames": frames.reset_index().to_dict("list")}


def _clock(request: Mapping[str, Any]) -> dict[str, float]:
    for name in _CLOCK:
        if not checks.is_number(request.get(name)):
            raise BadRequest(f"{name} must be seconds on the call's clock, not {request.get(name)!r:.40}.")
    if request["start"] > request["time"]:
        raise BadRequest(f"start, {request['start']}, is after time, {request['time']}.")
    return {name: float(request[name]) for name in _CLOCK}


def _heard(request: Mapping[str, Any], facts: Facts, earliest: float) -> Heard:
    """The request from ``earliest`` on, at the detector's rate, with its words in their spoken form."""
    clock = _clock(request)
    if earliest > clock["start"] + _TIE:
        clock["start"] = min(earliest, clock["time"])
    caller = agent = np.zeros(0, dtype=np.float32)
    rate = facts.sample_rate or 0
    if facts.channels != "none":
        sent: Any = request.get("sample_rate")
        if not checks.is_number(sent) or sent != int(sent) or not _LOWEST_RATE <= sent <= _HIGHEST_RATE:
            raise BadRequest(f"sample_rate must be a whole number of samples a second, not {sent!r:.40}.")
        rate = facts.sample_rate or int(sent)
        caller = _audio(request, "caller", clock["start"], rate)
        if facts.channels == "both":
            agent = _audio(request, "agent", clock["start"], rate)
    return Heard(
        caller=caller,
        agent=agent,
        sample_rate=rate,
        words=_words(request.get("words", [])),
        language=str(request.get("language") or "unknown"),
        **clock,
    )


def _audio(request: Mapping[str, Any], who: str, start: float, rate: int) -> np.ndarray:
    samples, sent = np.asarray(request[who], dtype=np.float32), int(request["sample_rate"])
    expected = round((request["time"] - request["start"]) * sent)
    if abs(len(samples) - expected) > _SPARE_SAMPLES:
        raise BadRequest(
            f"{who} has {len(samples):,} samples, and from start to time there are {expected:,}. "
            "Send base64 of little-endian float32."
        )
    if not np.isfinite(samples).all():
        raise BadRequest(f"{who} holds samples that are not finite numbers.")
    samples = samples[round(start * sent) - round(request["start"] * sent) :]
    if sent != rate:
        samples = soxr.resample(samples, sent, rate)
    length = round((request["time"] - start) * rate)
    return np.pad(samples[:length], (0, max(length - len(samples), 0)))


def _words(given: Any) -> pd.DataFrame:
    if not isinstance(given, list):
        raise BadRequest(f"words must be a list, not {given!r:.80}.")
    for word in given:
        whole = isinstance(word, dict) and word.keys() >= set(WORD_COLUMNS)
        if not (whole and word["speaker"] in ("caller", "agent") and isinstance(word["text"], str)):
            raise BadRequest(f"A word has a speaker (caller or agent), start, end and text: {word!r:.120}")
        if not (checks.is_number(word["start"]) and checks.is_number(word["end"])):
            raise BadRequest(f"A word's start and end are seconds on the call's clock: {word!r:.120}")
    return spoken_words(
        (word["speaker"], float(word["start"]), float(word["end"]), word["text"]) for word in given
    )
