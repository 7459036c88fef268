"""A detector behind HTTP, in an environment of its own. docs/detectors.md gives the protocol."""

import base64
import contextlib
import functools
import os
import threading
import time
from concurrent.futures import Future
from typing import Any

import httpx
import numpy as np
import pandas as pd
import tenacity

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.detectors.models import native
from turnlab.detectors.plugins import changed
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, Heard
from turnlab.detectors.sidecar.sidecar_server import PROTOCOL, served_detector

MOST_RETRIES = 10
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)


def connect(
    url: str, *, timeout: float = 30.0, retries: int = 2, token_variable: str | None = None
) -> Detector:
    """The detector served at ``url``. ``token_variable`` names the variable that holds a bearer token.

    A request whose whole reply takes over ``timeout`` seconds, that cannot connect or that meets a busy
    server is tried ``retries`` more times. Then it is an error, and never a score.
    """
    if not checks.is_number(timeout) or timeout <= 0:
        raise TurnlabError(f"timeout must be seconds above 0, not {timeout!r}.")
    if retries not in range(MOST_RETRIES + 1):
        raise TurnlabError(f"retries must be a whole number from 0 to {MOST_RETRIES}, not {retries!r}.")
    connection = _Connection(url, timeout, int(retries), token_variable)
    card = connection.request("facts")
    if card.get("protocol") != PROTOCOL:
        raise TurnlabError(
            f"{connection.url} speaks protocol {card.get('protocol')!r}, and turnlab {PROTOCOL}."
        )
    checks.require_choice(
        card.get("kind"), f"kind of detector at {connection.url}:", ("queried", "streaming")
    )
    if not isinstance(card.get("facts"), dict):
        raise TurnlabError(f"{connection.url}/facts has no 'facts' object.")
    rule = native.rule_of(card["model"]) if card.get("model") else None
    facts = changed(rule.facts if rule else Facts(name="sidecar"), card["facts"])
    if card["kind"] == "queried":
        return _Queried(connection, facts, rule, card)
    return _Streaming(connection, facts, rule, card)


@functools.cache
def _client() -> httpx.Client:
    return httpx.Client()


class _Connection:
    def __init__(self, url: str, timeout: float, retries: int, token_variable: str | None) -> None:
        try:
            parts = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise TurnlabError(f"A sidecar's URL cannot be read: {error}") from error
        if parts.userinfo or parts.query or not parts.host:
            raise TurnlabError(
                "A sidecar's URL is a host and a path, with no password and no query, because runs record "
                "it. Put a token in an environment variable, and name that in token_variable."
            )
        self.url, self.timeout, self.retries = url.rstrip("/"), timeout, retries
        self.token_variable = token_variable

    def request(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object that answers a GET of ``path``, or a POST if there is a ``body``."""
        url, method = f"{self.url}/{path}", "GET" if body is None else "POST"
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.RequestError) | tenacity.retry_if_result(_is_busy),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=_wait,
            retry_error_callback=_last_outcome,
        )
        try:
            request = _client().build_request(
                method, url, json=body, headers=self._headers(), timeout=self.timeout
            )
            response = retrying(_send_within, request, self.timeout)
        except httpx.RequestError as error:
            problem = f"{type(error).__name__} ({error})"
        else:
            if response.status_code == httpx.codes.OK:
                return _json_object(response, url)
            problem = f"status {response.status_code} ({response.text:.300})"
        tries = retrying.statistics["attempt_number"]
        raise TurnlabError(f"{url} failed on try {tries} with {problem}. Is the sidecar running and well?")

    def _headers(self) -> dict[str, str]:
        if self.token_variable is None:
            return {}
        token = os.environ.get(self.token_variable, "").strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise TurnlabError("The environment variable that token_variable names holds no usable token.")
        return {"Authorization": f"Bearer {token}"}


def _send_within(request: httpx.Request, seconds: float) -> httpx.Response:
    """httpx limits the wait for each piece of a reply, so a server that drips it would never time out."""
    deadline, outcome = time.monotonic() + seconds, Future[httpx.Response]()

    def receive() -> None:
        try:
            with contextlib.closing(_client().send(request, stream=True)) as response:
                pieces = []
                for piece in response.iter_raw():
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    pieces.append(piece)
            content = b"".join(pieces)
            outcome.set_result(
                httpx.Response(response.status_code, headers=response.headers, content=content)
            )
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=receive, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise httpx.ReadTimeout(f"no whole reply within {seconds:g} s") from None


def _is_busy(response: httpx.Response) -> bool:
    return response.status_code in _WORTH_RETRYING


def _last_outcome(state: tenacity.RetryCallState) -> Any:
    """When the tries are spent: the last response, or the last error raised again."""
    return None if state.outcome is None else state.outcome.result()


def _wait(state: tenacity.RetryCallState) -> float:
    """Twice the wait before, or longer if the server's Retry-After asks for that."""
    wait = tenacity.wait_exponential(_FIRST_WAIT)(state)
    if state.outcome is not None and not state.outcome.failed:
        asked = state.outcome.result().headers.get("retry-after", "")
        if asked.isdecimal():
            wait = max(wait, int(asked))
    return min(wait, _LONGEST_WAIT)


def _json_object(response: httpx.Response, url: str) -> dict[str, Any]:
    try:
        content = response.json()
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise TurnlabError(f"{url} did not answer with a JSON object: {response.text!r:.120}")
    return content


class _Sidecar:
    def __init__(
        self, connection: _Connection, facts: Facts, rule: native.Rule | None, card: dict[str, Any]
    ) -> None:
        self.connection, self.facts, self.rule = connection, facts, rule
        #: Every request names it, so that a sidecar that was replaced in mid-run refuses to answer.
        self.served = served_detector(card)
        #: Its answers are cached under this too. Another model may be served at the same address later.
        self.served_from = [connection.url, self.served, card.get("model"), card.get("source")]
        self.needs_words = bool(card.get("needs_words"))
        if card.get("score_point") is not None:
            self.score_point = card["score_point"]

    def _post(self, path: str, heard: Heard, **more: Any) -> dict[str, Any]:
        clock = {name: float(getattr(heard, name)) for name in ("start", "time", "turn_start", "pause_start")}
        audio = {
            who: base64.b64encode(getattr(heard, who).astype("<f4").tobytes()).decode()
            for who in ("caller", "agent")
        }
        text = {
            "language": heard.language,
            "words": heard.words.to_dict("records"),
            "messages": heard.messages(),
        }
        head = {"protocol": PROTOCOL, "detector": self.served, "sample_rate": heard.sample_rate}
        return self.connection.request(path, {**head, **clock, **audio, **text, **more})

    def _field(self, reply: dict[str, Any], field: str) -> Any:
        if field not in reply:
            raise TurnlabError(f"{self.connection.url} answered without {field!r}: {reply!r:.120}")
        return reply[field]

    def _table(self, frames: Any) -> pd.DataFrame:
        try:
            return pd.DataFrame(frames)
        except (ValueError, TypeError) as error:
            raise TurnlabError(
                f"the frames from {self.connection.url} must be lists of one length, by name: {error}"
            ) from error

    def _trace(self, frames: Any, heard: Heard) -> pd.DataFrame:
        table, where = self._table(frames), f"the frames from {self.connection.url}"
        if self.rule:
            return native.derive(self.rule, table, where, 0, lambda: (heard.caller, heard.agent))
        checks.require_columns(table, where, ["time", *self.facts.signals])
        return native.long_form(table["time"], {name: table[name].to_numpy() for name in self.facts.signals})


class _Queried(_Sidecar):
    def query(self, heard: Heard) -> float | None:
        score = self._field(self._post("query", heard), "score")
        if self.rule is None or score is None:
            return score
        if not isinstance(score, dict):
            raise TurnlabError(f"the score of this model is an object of {', '.join(self.rule.columns)}.")
        trace = self._trace([{**score, "time": heard.time - heard.start}], heard)
        (value,) = trace.loc[trace["signal"] == END_OF_TURN, "value"]
        return None if value == -np.inf else float(value)


class _Streaming(_Sidecar):
    def trace(self, heard: Heard) -> pd.DataFrame:
        reply = self._post("trace", heard, rows=True)
        if "rows" in reply:
            return self._table(reply["rows"])
        return self._trace(self._field(reply, "frames"), heard)
