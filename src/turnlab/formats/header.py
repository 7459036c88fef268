"""Finding a table's header and giving its columns their names."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from turnlab.formats.times import UNITS

#: A header is looked for among this many rows at the top of a table.
SEARCHED_ROWS = 100

Row = tuple[int, list[str]]


@functools.lru_cache(maxsize=4096)
def plain_name(title: str) -> str:
    """A column's title in lower case, with underscores between its words.

    >>> plain_name(" Pause ID"), plain_name("startTime (ms)")
    ('pause_id', 'start_time_ms')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()
    return re.sub(r"[\s!-/:-@\[-`{-~\ufeff\u200b]+", "_", spaced).strip("_")


@dataclass(frozen=True)
class Columns:
    """The columns a reader wants. A header must hold every column of one of the ``layouts``."""

    layouts: Sequence[Sequence[str]]
    numeric: Sequence[str]
    aliases: Mapping[str, Sequence[str]]
    #: Columns of a layout that may have empty cells.
    blank_allowed: Sequence[str] = ()
    #: An alias that starts with one of these wins over the column's own name: pause_start over start.
    preferred_prefixes: tuple[str, ...] = ()

    @functools.cached_property
    def _titles(self) -> dict[str, list[str]]:
        """Each known column's titles without their separators, best first."""
        required = [column for layout in self.layouts for column in layout]
        titles = {}
        for column in [*required, *self.numeric, *self.aliases]:
            names = [plain_name(name) for name in (column, *self.aliases.get(column, ()))]
            names.sort(key=lambda name: not name.startswith(self.preferred_prefixes))
            titles[column] = [name.replace("_", "") for name in names]
        return titles

    def locate(self, titles: Sequence[str]) -> dict[int, tuple[str, str | None]]:
        """The position of each known column, with its name and the unit that its title states."""
        bare: dict[str, tuple[int, str | None]] = {}
        with_unit: dict[str, tuple[int, str | None]] = {}
        for position, title in enumerate(titles):
            words = plain_name(title).split("_")
            bare.setdefault("".join(words), (position, None))
            if words[-1] in UNITS:
                stem = "".join(word for word in words[:-1] if word != "in")
                with_unit.setdefault(stem, (position, UNITS[words[-1]]))
        found: dict[int, tuple[str, str | None]] = {}
        for column, names in self._titles.items():
            offered = with_unit | bare if column in self.numeric else bare
            for name in names:
                match = offered.get(name)
                if match and match[0] not in found:
                    found[match[0]] = (column, match[1])
                    break
        return found

    def missing(self, titles: Sequence[str]) -> list[str]:
        found = {column for column, _ in self.locate(titles).values()}
        return min(([column for column in layout if column not in found] for layout in self.layouts), key=len)

    def fit(self, titles: Sequence[str]) -> tuple[int, int]:
        """Larger for a row that is more like the header."""
        return -len(self.missing(titles)), sum(map(bool, titles))

    def best(self, rows: Iterable[Row]) -> Row:
        return max(rows, key=lambda row: self.fit(row[1]), default=(0, []))
