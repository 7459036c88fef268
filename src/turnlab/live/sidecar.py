"""A detector behind ``turnlab serve``. turnlab's docs/detectors.md gives the protocol."""

import asyncio
import base64
import json
import math
from typing import Any

import aiohttp

from .call import NoScore

SIDECAR_URL = "http://127.0.0.1:8765"
#: Seconds after which a request is given up.
SIDECAR_PATIENCE = 1.0


class SidecarScorer:
    """Asks the sidecar at ``url``. A score counts only if it says that the measured detector gave it."""

    def __init__(self, detector: dict[str, Any], url: str | None = None) -> None:
        self._url = f"{(url or SIDECAR_URL).rstrip('/')}/query"
        self._reads_words = detector["reads_words"]
        self._identity = {"name": detector["name"], "version": detector["version"]}
        self._session: aiohttp.ClientSession | None = None

    async def score(self, query: dict[str, Any]) -> float | None:
        if self._reads_words and not any(word["speaker"] == "caller" for word in query["words"]):
            raise NoScore("no_words", "it reads words, and none of the caller's has arrived in this call")
        body = await asyncio.get_running_loop().run_in_executor(None, self._encode, query)
        try:
            status, content = await asyncio.wait_for(self._post(body), SIDECAR_PATIENCE)
        except asyncio.TimeoutError:  # noqa: UP041 (before Python 3.11 it is a class of its own)
            raise NoScore("sidecar_slow", f"{self._url} took over {SIDECAR_PATIENCE:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise NoScore("sidecar_down", f"{self._url} cannot be reached ({error})") from None
        if status not in (200, 409):
            raise NoScore("error", f"{self._url} answered with status {status}: {content[:200]!r}")
        reply = json.loads(content)
        if status == 409 or reply.get("detector") != self._identity:
            served = reply.get("error") or reply.get("detector") or "it does not say which it serves"
            raise NoScore("sidecar_mismatch", f"{self._url} does not serve {self._identity}: {served}")
        score = reply["score"]
        if score is not None and (type(score) not in (int, float) or not math.isfinite(score)):
            raise NoScore("error", f"{self._url} answered with the score {score!r:.80}")
        return score

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
        self._session = None

    def _encode(self, query: dict[str, Any]) -> bytes:
        audio = base64.b64encode((query["caller"].astype("<f4") / 32768).tobytes())
        request = {"caller": "", "agent": "", "protocol": 1, "detector": self._identity, "messages": []}
        request |= {name: value for name, value in query.items() if name != "caller"}
        # The audio is spliced in, since json would take milliseconds to look through it.
        return json.dumps(request).encode().replace(b'""', b'"' + audio + b'"', 1)

    async def _post(self, body: bytes) -> tuple[int, bytes]:
        if self._session is None:
            self._session = aiohttp.ClientSession(headers={"Content-Type": "application/json"})
        async with self._session.post(self._url, data=body, allow_redirects=False) as response:
            return response.status, await response.read()
