"""The state of a private run: the aliases that stand for its ids, and the names that it withholds.

Ids are replaced once, when a table enters the run: a corpus in ``load``, and any other table through
``aliased``. The analysis and the report see only aliases, so no result has to be rewritten afterwards.

An alias is the id's rank, as in caller-007. Unlike a hash, a rank cannot be matched against a list of phone
numbers, and it needs no secret key, so two private runs on the same calls agree on any machine. Aliases sort
as their ids do, which keeps every fold and every seeded resample as it is in an ordinary run.

Outside a private run, the functions here return what they are given.
"""

import bisect
import dataclasses
import functools
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnlab._base.findings import Finding
from turnlab._base.run_files import PRIVATE_VARIABLE

if TYPE_CHECKING:
    import pandas as pd

#: Each id column, and what its aliases are called.
ID_COLUMNS = {
    "overlap_id": "overlap",
    "turn_id": "turn",
    "pause_id": "pause",
    "group": "caller",
    "call_id": "call",
}
WITHHELD = "[withheld]"
#: Columns that describe a recording or a pause and not the caller. A private run may store them.
_SHAREABLE_COLUMNS = {
    *ID_COLUMNS,
    *("language", "condition", "label_source", "annotation_version", "codec", "long_wait", "transcribed_by"),
    *("speaker", "label", "cause", "verdict", "unclear_caller", "prompt", "prompt_source"),
}
#: These may be stored if they hold numbers. A user's text column called "start" or "score" may hold anything.
_SHAREABLE_NUMBERS = {
    *("start", "end", "duration", "earliest", "latest", "bot_start", "certainty", "sample_rate", "min_hold"),
    *("score", "fire", "latency"),
}

_WORD = re.compile(r"[^\W_]+")
#: A name stands alone if it is no part of a longer word or of a decimal number.
_ALONE = r"(?<![^\W_])(?<!\d\.)(?:{})(?![^\W_])(?!\.\d)"
PHONE_NUMBER = re.compile(_ALONE.format(r"\+\d(?:[ -]?\(?\d\)?){7,14}|\d{9,15}|\(?\d{3}\)?[ -]\d{3}-\d{4}"))


class Aliases:
    """Numbered names that sort as the ids that they stand for.

    Ids that come later, such as those of a second corpus, are numbered in between the earlier ones.

    >>> callers = Aliases("caller")
    >>> callers.of(["+15550109", "+15550101"])
    ['caller-002', 'caller-001']
    >>> callers.of(["+15550101", "+15550105"])
    ['caller-001', 'caller-001-001']
    """

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._rounds = 0
        self.by_id: dict[str, str] = {}
        self.ids: dict[str, str] = {}

    def of(self, ids: Iterable[object]) -> list[str]:
        """The alias of each of ``ids``."""
        names = [str(each) for each in ids]
        if new := sorted(set(names) - self.by_id.keys()):
            self._number(new)
        return [self.by_id[name] for name in names]

    def _number(self, new: list[str]) -> None:
        known = sorted(self.by_id)
        width = max(len(str(len(new))), 3)
        # Each later round has one more "-000", so it sorts before all that earlier rounds put in this gap.
        padding = "-000" * max(self._rounds - 1, 0)
        first = f"{self._noun}-000" if known else self._noun
        for place, neighbours in itertools.groupby(new, key=lambda name: bisect.bisect(known, name)):
            before = self.by_id[known[place - 1]] if place else first
            for rank, name in enumerate(neighbours, 1):
                alias = f"{before}{padding}-{rank:0{width}}"
                self.by_id[name], self.ids[alias] = alias, name
        self._rounds += 1


@dataclass
class PrivateRun:
    """The runner gives the kernel the first two fields, and the kernel fills in the others."""

    #: The columns that the run was asked to slice by. They are kept.
    slices: list[str] = field(default_factory=list)
    #: The names of input files and logs, and the real ids. No remark may quote one.
    names: set[str] = field(default_factory=set)
    #: By id column.
    aliases: dict[str, Aliases] = field(
        default_factory=lambda: {column: Aliases(noun) for column, noun in ID_COLUMNS.items()}
    )
    #: For the values of a slice that are themselves names or phone numbers.
    value_aliases: Aliases = field(default_factory=lambda: Aliases("value"))
    #: The columns that came with the user's calls, and any others that were left out of a table.
    withheld_columns: set[str] = field(default_factory=set)

    def without_names(self, text: str, *, certain: Collection[str] = ()) -> str:
        """``text`` without ``names`` and phone numbers.

        A name such as "12" or "cutoff" may as well be a count or a word, so it is withheld only if it is
        among ``certain``.
        """
        words = set(_WORD.findall(text))
        found = [
            name
            for word in words
            for name in self._names_by_word().get(word, ())
            if name in text and (name in certain or is_distinctive(name))
        ]
        if found:
            longest_first = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
            text = re.sub(_ALONE.format(longest_first), WITHHELD, text)
        return PHONE_NUMBER.sub(WITHHELD, text)

    def _names_by_word(self) -> dict[str, list[str]]:
        """Each name under its longest word, so that a text is not searched for a million names."""
        if self._indexed != len(self.names):
            self._index, self._indexed = {}, len(self.names)
            for name in self.names:
                self._index.setdefault(max(_WORD.findall(name), key=len, default=""), []).append(name)
        return self._index

    _index: dict[str, list[str]] = field(default_factory=dict, init=False)
    _indexed: int = field(default=0, init=False)

    def remark(self, remark: Any, *, certain: Collection[str] = ()) -> Any:
        """A sentence, a ``Finding`` or a collection of values, with ``without_names`` applied to its text."""
        if isinstance(remark, Finding):
            quoted = certain or set(texts_in(remark.values))
            text, values = (self.remark(part, certain=quoted) for part in (remark.text, remark.values))
            return dataclasses.replace(remark, text=text, values=values)
        if isinstance(remark, Mapping):
            return {self.remark(key): self.remark(item, certain=certain) for key, item in remark.items()}
        if isinstance(remark, list | tuple | set | frozenset):
            return [self.remark(item, certain=certain) for item in remark]
        if isinstance(remark, str | Path):
            return self.without_names(str(remark), certain=certain)
        return WITHHELD if isinstance(remark, int) and PHONE_NUMBER.fullmatch(str(remark)) else remark


def is_distinctive(name: str) -> bool:
    """Whether ``name`` cannot be an everyday word or a figure.

    >>> [is_distinctive(name) for name in ("12.wav", "Zimmerman", "5550199", "cutoff", "12", "0.5", "A")]
    [True, True, True, False, False, False, False]
    """
    return len(name) >= 3 and not re.fullmatch(r"[a-z]+|\d{1,4}(\.\d+)?", name)


def texts_in(value: object) -> Iterable[str]:
    """Every piece of text in a value, or in its lists and mappings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from texts_in(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from texts_in(item)


def current() -> PrivateRun | None:
    """The private run that this process is the kernel of, if any."""
    path = os.environ.get(PRIVATE_VARIABLE)
    return _read_once(path) if path else None


@functools.cache
def _read_once(path: str) -> PrivateRun:
    given = json.loads(Path(path).read_bytes())
    return PrivateRun(given["slices"], set(given["names"]))


def aliased(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table from outside the run, such as a file of scores, with aliases in its id columns."""
    if (run := current()) is None:
        return table
    renamed = {}
    for column in filter(table.__contains__, ID_COLUMNS):
        ids = table[column].dropna().unique()
        run.names.update(map(str, ids))
        renamed[column] = table[column].map(dict(zip(ids, run.aliases[column].of(ids), strict=True)))
    return table.assign(**renamed)


def unaliased(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table with its real ids again, to match it against the user's files. It must not be shown."""
    if (run := current()) is None:
        return table
    real = {column: table[column].map(run.aliases[column].ids) for column in ID_COLUMNS if column in table}
    return table.assign(**{column: ids.fillna(table[column]) for column, ids in real.items()})


def is_shareable(column: "pd.Series") -> bool:
    """Whether a private run may store this column of a corpus."""
    is_number = column.dtype.kind in "biuf"
    return column.name in _SHAREABLE_COLUMNS or (column.name in _SHAREABLE_NUMBERS and is_number)


def anonymised_table(table: "pd.DataFrame", needed: Collection[str] = ()) -> "pd.DataFrame":
    """A table of a corpus, or the outcomes of an earlier run, as a private run's analysis gets it.

    Ids become aliases. The user's own columns are dropped, but for those that are ``needed`` or that the run
    slices by. A column of measurements or flags stays for the analysis, and is left out of stored tables.
    """
    if (run := current()) is None or not table.columns.isin(ID_COLUMNS).any():
        return table
    table = aliased(table)
    for name in table.columns.difference(list(ID_COLUMNS)):
        column = table[name]
        if name in run.slices:
            values = column.dropna().unique().tolist()
            if run.remark(values) != values:  # One is an id or a phone number, so all are numbered.
                table[name] = column.map(dict(zip(values, run.value_aliases.of(values), strict=True)))
        elif not is_shareable(column) and name not in needed:
            run.withheld_columns.add(name)
            if column.dtype.kind not in "fb":
                del table[name]
    return table


def call_alias(call_id: str) -> str:
    """What the run calls the call whose real id is ``call_id``."""
    run = current()
    return run.aliases["call_id"].of([call_id])[0] if run else call_id


def real_call_id(alias: str) -> str:
    """The real id of a call, to find a file by. It must not be shown."""
    run = current()
    return run.aliases["call_id"].ids.get(alias, alias) if run else alias


def withhold(names: Iterable[str]) -> None:
    """Keep ``names``, such as the session ids in logs, out of the run's findings and warnings."""
    if run := current():
        run.names.update(map(str, names))
