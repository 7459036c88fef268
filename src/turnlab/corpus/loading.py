"""``load``: from a name or a path to a corpus."""

import dataclasses
from pathlib import Path
from typing import Any

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio import conditions
from turnlab.corpus import conditions as lines
from turnlab.corpus import storage, tables
from turnlab.corpus.corpus import Corpus, open_corpus
from turnlab.corpus.labelling import AGENTS
from turnlab.corpus.readers import clips, harper_valley, pause_table, recordings
from turnlab.corpus.readers.conversations import MAPTASK, SWITCHBOARD

_READERS: dict[str, Any] = {
    "recordings": recordings.read,
    "clips": clips.read,
    "switchboard": SWITCHBOARD.read,
    "maptask": MAPTASK.read,
    "harper-valley": harper_valley.read,
}
FORMATS = ("turnlab", "pauses", *_READERS)
#: The options that only some readers take.
_OPTIONS = {
    "recordings": ("agent", "transcribe", "time_unit", "on_error", "calls_table"),
    "clips": ("time_unit", "on_error", "calls_table"),
}


def load(
    source: str | Path,
    *,
    format: str | None = None,
    caller: str | int | None = None,
    agent: str | None = None,
    condition: str | None = None,
    transcribe: str | None = None,
    time_unit: str | None = None,
    on_error: str = "stop",
    limit: int | None = None,
    min_hold: float | None = None,
    seed: int = 0,
    calls_table: str | Path | None = None,
) -> Corpus:
    """Load ``"demo"``, or the calls in a folder or file: recordings, label files or a saved corpus.

    docs/recordings.md says what a folder may hold.

    Args:
        source: "demo", or the path of a folder or file.
        format: One of ``FORMATS``, if the guess is wrong.
        caller: The caller's channel (0 unless told), or their name in file names or labels.
        agent: Who answered: "bot" (the default), "human" or "peer".
        condition: A line to simulate, such as "telephone" or "noise:10".
        transcribe: A Whisper model, for calls that have no words.
        time_unit: "s" or "ms", for label files that do not state their unit.
        on_error: With "exclude", a call that cannot be read is listed in ``Corpus.excluded``.
        limit: Keep only this many calls, and mark the corpus partial.
        min_hold: The shortest silence that is a pause, in seconds; 0.2 unless told.
        seed: Seeds the simulated line.
        calls_table: One more table of calls, anywhere. Its cells win over those of the folder's own.

    Returns:
        The corpus. Its ``notes`` say what was assumed.

    Raises:
        TurnlabError: If an option is not valid or does not apply to the format, or a file cannot be read.

    >>> len(load("demo", limit=3).calls)
    3
    """
    if limit is not None:
        checks.require_count(limit, "limit")
    if min_hold is not None and not (checks.is_number(min_hold) and 0.01 <= min_hold <= 5):
        raise TurnlabError(f"min_hold is seconds, from 0.01 to 5, not {min_hold!r}.")
    if agent is not None:
        checks.require_choice(agent, "agent", AGENTS)
    if not isinstance(transcribe, str | None):
        raise TurnlabError(
            f"transcribe names a Whisper model such as openai/whisper-tiny, not {transcribe!r}."
        )
    checks.require_choice(on_error, "on_error", ("stop", "exclude"))
    checks.require_count(seed, "seed", least=0)
    effects = conditions.parse(condition or "clean")
    path = files.lab_folder() / "data" / "demo" if source == "demo" else Path(str(source)).expanduser()
    if not source or not path.exists():
        raise TurnlabError(
            f"There is no corpus at {str(source)!r}. Give the path of a folder or file, or 'demo'."
        )
    format = format or detect(path)
    checks.require_choice(format, "format", FORMATS)

    hold = min_hold or tables.MIN_HOLD
    given: dict[str, Any] = {
        "agent": agent,
        "transcribe": transcribe,
        "time_unit": time_unit,
        "on_error": on_error,
    }
    given["calls_table"] = calls_table and Path(str(calls_table)).expanduser()
    options = {name: given[name] for name in _OPTIONS.get(format, ()) if given[name] is not None}
    settled = {name: value for name, value in given.items() if name not in (*options, "on_error")}
    if format in ("turnlab", "pauses"):
        settled["caller"] = caller
    if format == "turnlab":
        settled["min_hold"] = min_hold
    for name, value in settled.items():
        if value is not None:
            raise TurnlabError(f"{name} does not apply to {source}, whose format ({format}) settles it.")
    if format in _READERS:
        name_or_channel = None if caller is None else str(caller)
        corpus = _READERS[format](path, caller=name_or_channel, limit=limit, min_hold=hold, **options)
    else:
        corpus = open_corpus(path) if format == "turnlab" else pause_table.read(path, min_hold=hold)
        if limit is not None and limit < len(corpus.calls):
            corpus = dataclasses.replace(corpus.select(corpus.calls["call_id"][:limit]), partial=True)
    return lines.under(corpus, effects, seed) if effects else corpus


def detect(path: Path) -> str:
    """Which of ``FORMATS`` a folder or file is in."""
    if (path / storage.MANIFEST).exists():
        return "turnlab"
    if table := pause_table.find(path):
        return "clips" if clips.has_audio(table) else "pauses"
    if harper_valley.transcripts(path):
        return "harper-valley"
    for name, layout in {"switchboard": SWITCHBOARD, "maptask": MAPTASK}.items():
        if any(path.rglob(layout.pattern)):
            return name
    return "recordings"
