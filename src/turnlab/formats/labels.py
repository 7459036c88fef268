"""What the reader of each label format hands over."""

import math
from dataclasses import dataclass, field
from typing import Any

from turnlab.formats.source import as_text

Entry = dict[str, Any]


@dataclass
class Labels:
    """Entries with ``speaker``, ``start``, ``end`` and ``text``, their times as the file has them.

    An entry's ``row`` is its line in the file, where the format has lines. ``unit`` is None for
    the formats that people also write by script, in whatever unit they have.
    """

    segments: list[Entry]
    words: list[Entry] = field(default_factory=list)
    unit: str | None = "s"


def entry(speaker: Any, start: Any, end: Any, text: Any, **more: Any) -> Entry:
    """An entry, without those of ``more`` that the file does not give."""
    given = {key: value for key, value in more.items() if value is not None}
    start, end = (None if isinstance(time, float) and math.isnan(time) else time for time in (start, end))
    return {"speaker": as_text(speaker), "start": start, "end": end, "text": as_text(text), **given}
