"""The log that ``turnlab run production`` reads. turnlab's docs/export.md gives its format."""

import json
import logging
from pathlib import Path
from typing import Any
from urllib.parse import quote

logger = logging.getLogger("turnlab.export")


class DecisionLog:
    """One call's decisions as JSON lines. It holds times and scores, and neither audio nor words."""

    def __init__(self, folder: str | Path, call: str) -> None:
        self._call, self._path = call, Path(folder) / f"{quote(call, safe=' ')}.decisions.jsonl"

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, "call": self._call, **fields}, allow_nan=False)
        try:
            # A call's name is often the caller's number, so a new folder is for this user alone.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
        except OSError as error:  # A full disk must not end the call.
            logger.warning("A decision could not be logged: %s", error)
