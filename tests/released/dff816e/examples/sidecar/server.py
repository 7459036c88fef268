"""The reference sidecar. It needs only Python 3.8, so copy this file into the model's own environment.

    python sidecar_server.py my_model.py --port 8765

my_model.py defines ``facts`` (a dict), and ``query(request)`` or ``trace(request)``. With ``model``
set to a name such as "maai" they return that model's own outputs. docs/detectors.md has the protocol.
"""

from __future__ import annotations

import argparse
import array
import base64
import contextlib
import hashlib
import json
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PROTOCOL = 1
#: An hour of two channels at 24 kHz.
LARGEST_REQUEST = 1_000_000_000


class BadRequest(ValueError):
    """A request that breaks the protocol. It is answered with status 400."""


def make_server(detector: Mapping[str, Any], host: str = "127.0.0.1", port: int = 0) -> ThreadingHTTPServer:
    """A server for the names that a model's file defines. Call its ``serve_forever``."""
    method = "query" if "query" in detector else "trace"
    if not callable(detector.get(method)) or not isinstance(detector.get("facts"), dict):
        raise ValueError("The model's file must define the dict `facts`, and `query` or `trace`.")
    kind, field = {"query": ("queried", "score"), "trace": ("streaming", "frames")}[method]
    card = {"protocol": PROTOCOL, "kind": kind, "facts": detector["facts"]}
    if isinstance(detector.get("model"), str):
        card["model"] = detector["model"]
    if "__file__" in detector:
        path = Path(detector["__file__"]).resolve()
        card["source"] = hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()
    turn = contextlib.nullcontext() if detector["facts"].get("thread_safe") else threading.Lock()

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        with turn:
            return {field: detector[method](request)}

    return listen(card, {f"/{method}": answer}, host, port)


def served_detector(card: Mapping[str, Any]) -> dict[str, Any]:
    """The name and version that a reply to ``GET /facts`` stands for."""
    facts = card["facts"]
    name = facts.get("name", card.get("model") or "sidecar")
    return card.get("detector") or {"name": name, "version": facts.get("version")}


def listen(
    card: Mapping[str, Any], routes: Mapping[str, Callable[[Any], dict[str, Any]]], host: str, port: int
) -> ThreadingHTTPServer:
    """A server that gives ``card`` for ``GET /facts``, and answers a POST with the function of its path."""
    served = served_detector(card)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        timeout = 60

        def do_GET(self) -> None:
            if self.path == "/facts":
                self.reply(200, {**card, "detector": served})
            else:
                self.reply(404, {"error": "Ask for /facts."})

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > LARGEST_REQUEST:
                return self.reply(413, {"error": f"State a Content-Length of up to {LARGEST_REQUEST:,}."})
            body = self.rfile.read(int(length))
            if self.path not in routes:
                return self.reply(404, {"error": f"Post to {' or '.join(routes)}."})
            try:
                request = _decoded(json.loads(body))
            except (ValueError, KeyError, TypeError) as error:
                return self.reply(400, {"error": f"Not a request of protocol {PROTOCOL}: {error!r}"})
            if request.get("detector") not in (None, served):
                problem = f"This sidecar serves {served}, not {request['detector']!r:.200}."
                return self.reply(409, {"error": problem, "detector": served})
            try:
                return self.reply(200, {**routes[self.path](request), "detector": served})
            except BadRequest as error:
                return self.reply(400, {"error": str(error)})
            except Exception as error:  # A model's failure is reported, and the server lives on.
                traceback.print_exc()
                return self.reply(500, {"error": repr(error)})

        def reply(self, status: int, content: Mapping[str, Any]) -> None:
            body = json.dumps(content, allow_nan=False, default=lambda value: value.tolist()).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if status != 200:
                self.send_header("Connection", "close")
            with contextlib.suppress(ConnectionError):  # The client gave up waiting.
                self.end_headers()
                self.wfile.write(body)

        def log_request(self, *_: Any, **__: Any) -> None:
            """A line for every pause would bury the errors."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # With the usual 5, calls that connect together would wait a second.

    return Server((host, port), Handler)


def _decoded(request: dict[str, Any]) -> dict[str, Any]:
    """``caller`` and ``agent`` become arrays of float32, which ``numpy.asarray`` takes as they are."""
    if request["protocol"] != PROTOCOL:
        raise ValueError(f"protocol {request['protocol']!r}")
    for who in ("caller", "agent"):
        request[who] = array.array("f", base64.b64decode(request.get(who, ""), validate=True))
        if sys.byteorder == "big":
            request[who].byteswap()
    return request


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a turn detector to turnlab.")
    parser.add_argument("file", help="a Python file that defines facts, and query or trace")
    parser.add_argument("--host", default="127.0.0.1", help="there is no login: keep it private")
    parser.add_argument("--port", type=int, default=8765, help="0 picks a free one")
    arguments = parser.parse_args()
    sys.path[0] = str(Path(arguments.file).resolve().parent)
    server = make_server(runpy.run_path(arguments.file), arguments.host, arguments.port)
    print(f"Serving at http://{arguments.host}:{server.server_port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt), server:
        server.serve_forever()


if __name__ == "__main__":
    main()
