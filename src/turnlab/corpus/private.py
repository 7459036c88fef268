"""The corpus of a private run: aliases for its ids, and none of the user's own columns."""

import dataclasses
from typing import Any

import pandas as pd

from turnlab._base import privacy
from turnlab.core.outcomes import TEXT_COLUMNS
from turnlab.corpus import storage, tables
from turnlab.corpus.corpus import Corpus

#: The analysis reads these, so the corpus keeps them. A private run never stores them.
_READ_ONLY_COLUMNS = {
    *tables.AUDIO_COLUMNS,
    *TEXT_COLUMNS,
    *("audio_file", "caller_file", "agent_file", "transcript_file", "log_file", "recording_start", "reason"),
}


def anonymised(corpus: Corpus) -> Corpus:
    """In a private run, the corpus as the analysis gets it. In any other run, the corpus itself."""
    if (run := privacy.current()) is None:
        return corpus
    # A copy that was dropped is in the health table alone. Its alias is numbered with those of the calls.
    privacy.aliased(pd.concat([corpus.calls[["call_id"]], corpus.health[["call_id"]]]))
    renamed = {name: privacy.aliased(getattr(corpus, name)) for name in ("segments", "words", "turns")}
    for name in ("calls", "pauses", "overlaps"):  # Results are sliced by the columns of these.
        renamed[name] = privacy.anonymised_table(getattr(corpus, name), _READ_ONLY_COLUMNS)

    def unnamed(remark: Any) -> Any:
        # Loading may have quoted any id, so even one that looks like a count or a word is withheld.
        return run.remark(remark, certain=run.names)

    health = privacy.aliased(corpus.health[list(tables.HEALTH_COLUMNS)])
    return dataclasses.replace(
        corpus,
        **renamed,
        health=health.assign(detail=health["detail"].map(unnamed)),
        name=unnamed(corpus.name),
        notes=unnamed(corpus.notes),
        # The reason why a file was refused can quote any of its cells.
        excluded=(privacy.WITHHELD,) * len(corpus.excluded),
    )


def with_real_ids(corpus: Corpus) -> Corpus:
    """The corpus under its real ids, to match it against the user's files. It must not be shown."""
    if privacy.current() is None:
        return corpus
    return dataclasses.replace(
        corpus, **{name: privacy.unaliased(getattr(corpus, name)) for name in storage.TABLES}
    )
