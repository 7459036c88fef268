"""A corpus: calls, what was said in them, and their labels."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, files, privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted, listed
from turnlab.audio.reader import MUTED, track_of
from turnlab.core.guarantee import NOT_NAMED, UNCLEAR_CALLER
from turnlab.corpus import prompts, storage, tables
from turnlab.corpus.recorded_bot import BOT_START, with_bot_starts

#: How two notes begin in corpora of earlier formats, which have no column for what they say.
_TAKEN_FOR_A_BOT = "The recorded agent is taken to be a bot"
_CALLERS_NOT_NAMED = "Each call counts as a new caller"
#: Columns of ``calls`` that describe the recording and make no sense as a slice of its pauses.
_NOT_SLICES = {
    "call_id",
    "group",
    "duration",
    "annotation_version",
    tables.TRANSCRIBER,
    tables.LOG_FILE,
    *tables.AUDIO_COLUMNS,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Corpus:
    """Calls, what was said in them and their labels, as tables on the calls' clocks. See docs/labels.md.

    ``turnlab.load`` makes one. Columns of ``calls`` such as ``language`` are copied to ``pauses`` and
    ``overlaps``, so that results can be sliced on them.

    Args:
        calls: A row for each call, with its group, its length and where its audio is.
        segments: Stretches of one party's speech.
        words: Timed words.
        turns: Stretches in which one party holds the floor.
        pauses: The caller's silences, each labelled hold, end or ambiguous, and each with its ``prompt``.
        overlaps: The caller's sounds under the agent's speech, labelled.
        health: A row for each problem of a recording: ``call_id``, ``problem``, and a ``detail`` that
            ends with the fix. Empty when all is well. A copy has a row here and none in ``calls``.
        health_checked: Whether the recordings were checked at all. If not, an empty ``health`` says nothing.
        name: What reports and figures call the corpus.
        annotation_version: Names this state of the labels.
        min_hold: The shortest silence, in seconds, that counts as a pause.
        synthetic: Whether the calls were generated. Reports mark them.
        partial: Whether only some of the source's calls were loaded.
        sample: If those are a random sample of callers: its ``seed``, its ``callers`` and ``calls``, those of
            the source (``of_callers``, ``of_calls``), and what it was sized for. Otherwise None.
        notes: The caveats that every report on the corpus prints.
        excluded: The reason for each recording that could not be read.
        earlier_labels: For each review, the labels that it replaced, so that it can be continued.
        prompt_rules: The patterns by which the agent's words gave each pause its ``prompt``.

    Raises:
        TurnlabError: If a table lacks a column, or a row is impossible. The message names the row.
    """

    calls: pd.DataFrame
    segments: pd.DataFrame = field(default_factory=lambda: tables.empty_table("segments"))
    words: pd.DataFrame = field(default_factory=lambda: tables.empty_table("words"))
    turns: pd.DataFrame = field(default_factory=lambda: tables.empty_table("turns"))
    pauses: pd.DataFrame = field(default_factory=lambda: tables.empty_table("pauses"))
    overlaps: pd.DataFrame = field(default_factory=lambda: tables.empty_table("overlaps"))
    health: pd.DataFrame = field(default_factory=tables.empty_health)
    health_checked: bool = False
    name: str = "corpus"
    annotation_version: str = "1"
    min_hold: float = tables.MIN_HOLD
    synthetic: bool = False
    partial: bool = False
    sample: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    earlier_labels: list[dict[str, list[Any]]] = field(default_factory=list)
    prompt_rules: dict[str, list[str]] = field(default_factory=lambda: prompts.rules_from({}))

    def __post_init__(self) -> None:
        tables.check_calls(self.calls)
        calls = self.calls.reset_index(drop=True).assign(annotation_version=self.annotation_version)
        for column, default in {"language": "unknown", "condition": "as recorded"}.items():
            calls[column] = calls[column].fillna(default) if column in calls else default
        object.__setattr__(self, "calls", calls)
        for name in ("notes", "excluded"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name in list(tables.COLUMNS)[1:]:
            table = getattr(self, name)
            tables.check_timed(table, name, calls)
            if name in ("pauses", "overlaps"):
                inherited = [c for c in calls if c not in _NOT_SLICES and c not in table]
                table = table.join(calls.set_index("call_id")[inherited], on="call_id")
            object.__setattr__(self, name, table.reset_index(drop=True))
        checks.require_columns(self.health, "health", tables.HEALTH_COLUMNS)
        object.__setattr__(self, "health", self.health.reset_index(drop=True))
        object.__setattr__(self, "pauses", self.pauses.assign(min_hold=self.min_hold))
        if len(self.turns) and "turn_id" in self.pauses:
            lost = ~self.pauses["turn_id"].isin(self.turns["turn_id"])
            problem = "turn_id is not in the turns table"
            checks.refuse_rows(self.pauses, lost, "pauses", problem, ["pause_id", "turn_id"])
        self._add_prompts()

    def _add_prompts(self) -> None:
        for column in prompts.own_columns(self.pauses):
            for name in ("calls", "pauses", "overlaps"):
                object.__setattr__(self, name, getattr(self, name).rename(columns={column: f"own_{column}"}))
            object.__setattr__(self, "notes", (*self.notes, str(findings.column_renamed(column))))
        if self.pauses.reindex(columns=["prompt", prompts.SOURCE]).isna().any(axis=None) or self.pauses.empty:
            found = prompts.with_prompts(
                self.pauses, self.turns, self.segments, self.words, self.prompt_rules
            )
            object.__setattr__(self, "pauses", found)

    def __repr__(self) -> str:
        counts = self.pauses["label"].value_counts()
        labels = ", ".join(f"{counts.get(label, 0):,} {label}" for label in tables.PAUSE_LABELS)
        summary = f"{self.title}: {len(self.calls):,} calls; pauses: {labels}"
        if len(self.health):
            summary += f"; {counted(len(self.health), 'problem')} in .health"
        return f"<Corpus {summary}>"

    @property
    def title(self) -> str:
        """The name with its marks, for figures."""
        marks = ["synthetic"] if self.synthetic else []
        if self.sample is not None:
            marks.append("sample")
        elif self.partial:
            marks.append("partial")
        return f"{self.name} ({', '.join(marks)})" if marks else self.name

    @property
    def has_audio(self) -> bool:
        """Whether every call has the caller's audio."""
        return "caller_audio" in self.calls and bool(self.calls["caller_audio"].notna().all())

    @property
    def mixes(self) -> list[str]:
        """The calls whose recording is a mono mix of both parties."""
        return self.calls["call_id"][self.calls.reindex(columns=[MUTED])[MUTED].notna()].tolist()

    def select(self, call_ids: Iterable[str]) -> "Corpus":
        """The same corpus with only some of its calls.

        Args:
            call_ids: The calls to keep. They stay in the corpus's order.

        Returns:
            A new corpus, whose every table holds the rows of those calls.

        Raises:
            TurnlabError: If an id is not a call of this corpus, or none is given.

        >>> import turnlab as tl
        >>> tl.load("demo").select(["demo-002"]).calls["call_id"].tolist()
        ['demo-002']
        """
        wanted = pd.DataFrame({"call_id": list(call_ids)})
        unknown = ~wanted["call_id"].isin(self.calls["call_id"])
        checks.refuse_rows(wanted, unknown, "call_ids", f"not a call of {self.name}", ["call_id"])
        kept = {
            name: table[table["call_id"].isin(wanted["call_id"])] for name, table in _tables(self).items()
        }
        # A chosen part of a random sample is no longer random.
        sample = self.sample if len(kept["calls"]) == len(self.calls) else None
        return dataclasses.replace(self, **kept, sample=sample)

    def save(self, folder: str | Path) -> None:
        """Write the corpus to a folder that ``turnlab.load`` reads.

        The audio and the logs stay where they are, under relative paths, so move them together. If audio is
        replaced or edited later, the saved corpus is refused.

        Args:
            folder: Where to write. It is made if need be.

        Raises:
            TurnlabError: If the folder holds a corpus already.
        """
        facts = {name: getattr(self, name) for name in storage.FACTS}
        storage.write(Path(folder), _tables(self), facts)


def _tables(corpus: Corpus) -> dict[str, pd.DataFrame]:
    return {name: getattr(corpus, name) for name in storage.TABLES}


def with_new_prompts(corpus: Corpus, rules: dict[str, list[str]] | None = None) -> Corpus:
    """The corpus with its prompts found again, after its turns or words changed, or by other ``rules``."""
    rules = corpus.prompt_rules if rules is None else rules
    pauses = corpus.pauses
    if len(corpus.segments):
        pauses = prompts.with_prompts(pauses, corpus.turns, corpus.segments, corpus.words, rules)
    return dataclasses.replace(corpus, pauses=pauses, prompt_rules=rules)


def open_corpus(folder: Path, only: Collection[str] | None = None) -> Corpus:
    """Read a folder that ``Corpus.save`` wrote: all its calls, or ``only`` some."""
    stored = storage.read(folder, only)
    pauses, segments = stored["pauses"], stored["segments"]
    notes = stored.get("notes", [])
    # The first format knew of a recorded bot only by its note.
    had_bot = any(note.startswith(_TAKEN_FOR_A_BOT) for note in notes)
    if had_bot and BOT_START not in pauses and "reason" in pauses and "role" in segments:
        stored["pauses"] = with_bot_starts(pauses, segments)
    # Before version 3, calls whose callers were not named had only a note, and could earn a guarantee.
    if any(note.startswith(_CALLERS_NOT_NAMED) for note in notes) and UNCLEAR_CALLER not in stored["calls"]:
        stored["calls"][UNCLEAR_CALLER] = NOT_NAMED
    return Corpus(**stored)


def refuse_mixes(corpus: Corpus) -> None:
    """Barge-in turns on the caller's sound under the agent's, which a mix does not keep apart."""
    if mixes := corpus.mixes:
        raise TurnlabError(
            f"Barge-in cannot be measured on a mono mix, where the caller cannot be heard apart from the "
            f"agent. That is {len(mixes):,} of {counted(len(corpus.calls), 'call')}: {listed(mixes)}. "
            "Use recordings with a party on each channel."
        )


def label_hash(corpus: Corpus) -> str:
    """Identifies the pauses and their labels, whatever the audio sounds like."""
    columns = ["pause_id", "group", "start", "duration", "label"]
    return files.hash_table(privacy.unaliased(corpus.pauses).reindex(columns=columns).sort_values("pause_id"))


def audio_hash(corpus: Corpus) -> str:
    """Identifies the recordings, wherever they are. Those that are gone count as absent."""
    tracks = [track_of(call, who) for call in corpus.calls.to_dict("records") for who in tables.SPEAKERS]
    return files.hash_values(
        [track.identity() if track and track.path.exists() else None for track in tracks]
    )
