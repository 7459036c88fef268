"""``load``: from a name or a path to a corpus."""

import dataclasses
import functools
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab.audio import conditions
from turnlab.core.guarantee import UNCLEAR_CALLER, unclear_callers
from turnlab.corpus import conditions as lines
from turnlab.corpus import prompts, sampling, shards, sources, storage, tables
from turnlab.corpus.corpus import Corpus, open_corpus, with_new_prompts
from turnlab.corpus.labelling import AGENTS
from turnlab.corpus.private import anonymised
from turnlab.corpus.readers import clips, harper_valley, pause_table, recordings
from turnlab.corpus.readers.conversations import MAPTASK, SWITCHBOARD
from turnlab.corpus.readers.unreadable import ON_ERROR

_READERS: dict[str, Any] = {
    "recordings": recordings,
    "clips": clips,
    "switchboard": SWITCHBOARD,
    "maptask": MAPTASK,
    "harper-valley": harper_valley,
}
FORMATS = ("turnlab", "pauses", *_READERS)
#: The readers that decode audio. They can list their calls first, and then read only some.
_WITH_AUDIO = ("recordings", "clips", "harper-valley")
_OF_TABLES = ("calls_table", "caller_column")
#: The options that each format takes.
_OPTIONS = {
    **dict.fromkeys(_READERS, ("caller", "min_hold")),
    "recordings": ("caller", "min_hold", "agent", "transcribe", "time_unit", "on_error", *_OF_TABLES),
    "clips": ("caller", "min_hold", "time_unit", "on_error", *_OF_TABLES),
    "pauses": ("min_hold", "caller_column"),
    "turnlab": ("caller_column",),
}


def load(
    source: sources.Source,
    *,
    format: str | None = None,
    caller: str | int | None = None,
    agent: str | None = None,
    condition: str | None = None,
    transcribe: str | None = None,
    time_unit: str | None = None,
    on_error: str | None = None,
    limit: int | None = None,
    min_hold: float | None = None,
    seed: int = 0,
    calls_table: str | Path | None = None,
    caller_column: str | None = None,
    sample: int | Mapping[str, float] | None = None,
    prompt_rules: Mapping[str, Any] | None = None,
) -> Corpus:
    """Load ``"demo"``, or the calls in a folder or file: recordings, label files or a saved corpus.

    docs/calls.md says what a folder may hold, and how samples and shards work.

    Args:
        source: "demo", or the path of a folder, a file, or a calls table that lists files.
            Several are joined into one corpus: give a list, a pattern such as "archive/2026-*", or a
            folder of saved corpora or of sets of clips. The column ``folder`` then says where each call lay.
        format: One of ``FORMATS``, if the guess is wrong.
        caller: The caller's channel (0 unless told), or their name in file names or labels.
        agent: Who answered: "bot" (the default), "human" or "peer".
        condition: A line to simulate, such as "telephone" or "noise:10".
        transcribe: A Whisper model, for each party of a call who has no timed words.
        time_unit: "s" or "ms", for label files that do not state their unit.
        on_error: A call that cannot be read is left out and listed in ``Corpus.excluded``, unless most
            cannot. "stop" stops at the first, and "exclude" goes on however many there are.
        limit: Keep only this many calls, and mark the corpus partial.
        min_hold: The shortest silence that is a pause, in seconds; 0.2 unless told.
        seed: Seeds the simulated line and the sample.
        calls_table: One more table of calls, anywhere. Its cells win over those of the folder's own.
        caller_column: The column that says who called, or "call_id" if every call had another caller.
        sample: Load only a random sample of whole callers: so many, or with ``{"precision": 0.01}`` enough
            to measure the cutoff rate to one point either side. The corpus is marked as a sample.
        prompt_rules: More patterns for the kinds of prompt, such as ``{"dictation": ["licence plate"]}``.
            With ``"replace": True`` among them, the built-in patterns are dropped.

    Returns:
        The corpus. Its ``notes`` say what was assumed.

    Raises:
        TurnlabError: If an option is not valid or does not apply to the format, or a file cannot be read.

    >>> len(load("demo", limit=3).calls)
    3
    >>> load("demo", sample=20).title
    'demo (synthetic, sample)'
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
    if on_error is not None:
        checks.require_choice(on_error, "on_error", ON_ERROR)
    checks.require_count(seed, "seed", least=0)
    effects = conditions.parse(condition or "clean")
    size = None if sample is None else sampling.parse(sample)
    if size is not None and limit is not None:
        raise TurnlabError("limit takes the first calls and sample takes random callers. Give one of them.")
    rules = None if prompt_rules is None else prompts.rules_from(prompt_rules)
    located = sources.locate(source)
    given = {
        "caller": caller,
        "min_hold": min_hold,
        "agent": agent,
        "transcribe": transcribe,
        "time_unit": time_unit,
        "on_error": on_error,
        "calls_table": lab_paths.find(str(calls_table)) if calls_table else None,
        "caller_column": None if caller_column is None else str(caller_column),
    }
    parts = {name: _Shard(path, format or detect(path), given) for name, path in located.paths.items()}
    notes = list(located.notes)
    if not calls_table and (unread := located.calls_table_above()):
        notes.append(findings.calls_table_not_read(unread.name))
    title = located.top.name or "corpus"
    corpus = _first_calls(parts, title, limit) if size is None else _sample(parts, title, size, seed)
    if rules is not None:
        corpus = with_new_prompts(corpus, rules)
    if notes:
        corpus = dataclasses.replace(corpus, notes=(*corpus.notes, *map(str, notes)))
    return anonymised(lines.under(corpus, effects, seed) if effects else corpus)


class _Shard:
    """One folder or file, with the options that its format takes."""

    def __init__(self, path: Path, format: str, given: Mapping[str, Any]) -> None:
        checks.require_choice(format, "format", FORMATS)
        takes = _OPTIONS[format]
        for name, value in given.items():
            if value is not None and name not in (*takes, "on_error"):
                raise TurnlabError(f"{name} does not apply to {path}, whose format ({format}) settles it.")
        if format == "turnlab" and given["caller_column"] not in (None, "call_id"):
            raise TurnlabError(
                f"{path} is a saved corpus, whose callers are settled. caller_column can only be call_id, "
                "which says that nobody called twice."
            )
        self.path, self.format = path, format
        self._options = {name: given[name] for name in takes if given[name] is not None}
        self._options["min_hold"] = given["min_hold"] or tables.MIN_HOLD
        self._options["caller"] = None if given["caller"] is None else str(given["caller"])

    def read(self, limit: int | None) -> Corpus:
        """All the calls, or the first ``limit``."""
        if self.format in _READERS:
            return _READERS[self.format].read(self.path, limit=limit, **self._options)
        if self.format == "turnlab":
            corpus = self._open_saved()
        else:
            corpus = pause_table.read(
                self.path,
                min_hold=self._options["min_hold"],
                caller_column=self._options.get("caller_column"),
            )
        if limit is not None and limit < len(corpus.calls):
            return dataclasses.replace(corpus.select(corpus.calls["call_id"][:limit]), partial=True)
        return corpus

    def callers(self) -> pd.Series:
        """``shards.named_callers``, without decoding the calls."""
        if self.format in _WITH_AUDIO:
            return shards.named_in(_READERS[self.format].list_calls(self.path, **self._options))
        if self.format == "turnlab":
            calls, rows = storage.read_calls(self.path)
            return shards.named_in(calls, only_pauses=not rows.get("segments"))
        return shards.named_callers(self._whole)

    def read_only(self, call_ids: Collection[str]) -> Corpus:
        """Some of the calls. They are marked partial only if the shard itself is."""
        if self.format in _WITH_AUDIO:
            corpus = _READERS[self.format].read(self.path, limit=None, only=call_ids, **self._options)
            return dataclasses.replace(corpus, partial=False)
        if self.format == "turnlab":
            return self._open_saved(call_ids)
        ids = self._whole.calls["call_id"]
        return self._whole.select(ids[ids.astype(str).isin(call_ids)])

    def _open_saved(self, call_ids: Collection[str] | None = None) -> Corpus:
        corpus = open_corpus(self.path, call_ids)
        if "caller_column" not in self._options or not (doubt := unclear_callers(corpus.calls)):
            return corpus
        cleared: dict[str, Any] = {
            name: getattr(corpus, name).drop(columns=UNCLEAR_CALLER, errors="ignore")
            for name in ("calls", "pauses", "overlaps")
        }
        return dataclasses.replace(corpus, **cleared, notes=tuple(n for n in corpus.notes if n != str(doubt)))

    @functools.cached_property
    def _whole(self) -> Corpus:
        return self.read(None)


def _first_calls(parts: Mapping[str, _Shard], title: str, limit: int | None) -> Corpus:
    """All the calls of the shards, or the first ``limit``."""
    if limit is None:
        recorded = [part.path for part in parts.values() if part.format in _WITH_AUDIO]
        if offer := sampling.offer_before_loading(sum(map(sources.audio_files, recorded))):
            print(offer, file=sys.stderr)
    read: dict[str, Corpus] = {}
    for name, part in parts.items():
        left = None if limit is None else limit - sum(len(corpus.calls) for corpus in read.values())
        if left == 0:
            return dataclasses.replace(shards.join(read, title), partial=True)
        read[name] = part.read(left)
    return shards.join(read, title) if len(parts) > 1 else read[name]


def _sample(parts: Mapping[str, _Shard], title: str, size: int | sampling.Precision, seed: int) -> Corpus:
    """A sample of the callers of all the shards, each with their calls from every shard."""
    named = {name: part.callers() for name, part in parts.items()}
    ids = pd.concat(named.values()).index
    callers = shards.callers_across(named, qualify=not ids.is_unique)

    def read(chosen: Collection[str]) -> Corpus:
        wanted = {name: set(own.index[own.isin(chosen)]) for name, own in callers.items()}
        found = {name: parts[name].read_only(call_ids) for name, call_ids in wanted.items() if call_ids}
        return shards.join(found, title) if len(parts) > 1 else next(iter(found.values()))

    return sampling.draw([caller for own in callers.values() for caller in own], read, size, seed)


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
