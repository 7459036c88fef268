"""Who is one caller: the ``group`` of each row of a table. docs/calls.md gives the rule.

Intervals and guarantees treat groups as independent, so where in doubt two ids are taken for one caller.
Where a row names nobody, or the doubt is about the column, the table is marked and nothing is guaranteed.
"""

import itertools
import re

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import callers as findings
from turnlab.core.guarantee import NOT_NAMED, UNCLEAR_CALLER, unclear_callers
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, PHONE, fold, one_spelling, without_zeros
from turnlab.formats.header import plain_name
from turnlab.formats.source import as_text

_PERSON = "(?:speaker|spk|caller|customer|user|patient|participant|person)"
_HOLDER = "(?:client|member|account|subject)"
_ID = "(?:id|uuid|number|no|nr)"
_CONTACT = "(?:phone|telephone|tel|mobile|msisdn|ani|email|from|calling)"
#: Titles without their separators that say who called, the surest kind first.
_TITLES = [
    re.compile(pattern)
    for pattern in (
        f"speaker|{_PERSON}{_ID}",
        f"{_PERSON}(?:name)?|{_HOLDER}(?:{_ID}|name)",
        f"(?:{_PERSON}|{_HOLDER})?{_CONTACT}+{_ID}?",
    )
]
_DIALLING = re.compile("(?:from|src|calling)(?:phone)?(?:number)?")
_DIALLED = re.compile("(?:to|dst|called|diall?ed|destination)(?:phone)?(?:number)?")
#: A column with one of these words in its title describes the agent, the time or the call, and no person.
_OTHER_WORDS = AGENT_NAMES | {
    *("version", "model", "date", "time", "timestamp", "at", "start", "end", "duration", "ms", "rate"),
    *("call", "turn", "pause", "segment", "file", "task", "language", "condition", "codec", "text"),
}
_ID_WORDS = {"id", "uuid", "number", "no", "nr", "name", "ref"}
_MEASURE = re.compile(r"[-+]?\d{1,3}|[-+]?\d+[.,]\d+|\d{1,4}([-/.])\d\d?\1\d{1,4}.*|\d+:\d\d.*")
_FULL_NAME = re.compile(r"[A-Z]\w+,?(?: [A-Z][\w.'-]*)+")
_NOBODY = CALLER_NAMES | AGENT_NAMES | {"yes", "no", "true", "false"}
_SIDE = re.compile(r"(?:spk|speaker|ch|channel)?[_ -]?(?:0?[0-2]|[a-z])")
_ARM = re.compile(
    r"(?:(?:arm|group|variant|cohort)[ _-]?)?"
    r"(?:[a-d0-3]|control|treatment|treated|test|baseline|candidate|experiment(?:al)?|old|new)"
    r"(?:[ _-]?[a-d0-3])?"
)


def with_groups(table: pd.DataFrame, caller_column: str | None = None) -> tuple[pd.DataFrame, list[Finding]]:
    """The table with a ``group`` column in place of those that name the caller, and notes on which they were.

    ``group`` is missing in the rows that name nobody. A ``group`` of the table's own that does not stand
    becomes ``call_group``. Where the caller's column is in doubt, ``UNCLEAR_CALLER`` names the candidates.
    It also marks the rows that name nobody, unless ``caller_column`` is "call_id": nobody called twice.

    >>> calls = pd.DataFrame({"customer_id": ["c7", "C7", "c9"], "group": ["x", "y", "y"]})
    >>> with_groups(calls)[0].to_dict("list")
    {'call_group': ['x', 'y', 'y'], 'group': ['c7', 'c7', 'c9']}
    """
    if "group" in table and table["group"].isna().all():
        table = table.drop(columns="group")
    if caller_column is not None and _bare(caller_column) == "callid":
        nobody = pd.Series(None, index=table.index, dtype=object)
        return _regrouped(table, titled_columns(table), nobody), []
    table, notes = _by_rule(table) if caller_column is None else _by_column(table, caller_column)
    unnamed = table["group"].isna()
    if unnamed.any() and UNCLEAR_CALLER not in table:
        table[UNCLEAR_CALLER] = unnamed.map({True: NOT_NAMED, False: "unknown"})
    return table, notes


def _by_rule(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    table = _with_far_end(table)
    ids = {column: _ids(table[column]) for column in _naming_columns(table)}
    person, used = _person(ids, table.index)
    notes = [findings.callers_told_apart(used)] if used else []

    if "group" in table:
        given = _ids(table["group"])
        if not used or _are_sides(person, given):
            return table.assign(group=given), [findings.callers_told_apart(repr("group"))]
        splits = (given.groupby(person).nunique() > 1).any()
        if not splits and not _are_arms(given):
            group = given.fillna(person.map(given.groupby(person).first())).fillna(person)
            return table.assign(group=group), [findings.group_keeps_callers_together(used)]
        notes = [findings.group_is_a_slice(used, bool(splits))]

    unclear = _disagreeing(ids) if used else _repeated_ids(table)
    table = _regrouped(table, list(ids), person)
    if unclear:
        table[UNCLEAR_CALLER] = " or ".join(map(repr, unclear))
        notes += filter(None, [unclear_callers(table)])
    return table, notes


def titled_columns(table: pd.DataFrame) -> list[str]:
    """The columns whose title says that they name the caller, the surest first."""
    found = dict.fromkeys(column for title in _TITLES for column in table if title.fullmatch(_bare(column)))
    # Alone, "from" may as well be a time or a place.
    return [
        column for column in found if column != "from" or any(map(PHONE.fullmatch, _texts(table[column])))
    ]


def bearing_on_callers(table: pd.DataFrame, caller_column: str | None) -> list[str]:
    """The columns that ``with_groups`` would use or name, in a table with a row for each call."""
    if caller_column is not None:
        return [column for column in table if _bare(column) == _bare(caller_column)]
    wanted = {"group", *_naming_columns(table), *_repeated_ids(table)}
    if all(ends := _ends(table)):
        wanted |= {"direction", *ends}
    return [column for column in table if column in wanted]


def are_contacts(cells: pd.Series) -> bool:
    """Whether at least half of the values are email addresses, or phone numbers and not mere digits.

    >>> are_contacts(pd.Series(["+1 555 010 0001", "anonymous"])), are_contacts(pd.Series(["2026-03-01"]))
    (True, False)
    """
    texts = _texts(cells)
    return bool(texts) and 2 * sum(map(_is_contact, texts)) >= len(texts)


def _is_contact(text: str) -> bool:
    is_phone = PHONE.fullmatch(text) and not text.isdigit() and not _MEASURE.fullmatch(text)
    return bool(is_phone or re.fullmatch(r"[^@\s]+@[^@\s]+", text))


def _by_column(table: pd.DataFrame, caller_column: str) -> tuple[pd.DataFrame, list[Finding]]:
    columns = {_bare(column): column for column in table}
    if _bare(caller_column) not in columns:
        known = checks.did_you_mean(plain_name(caller_column), table.columns) if columns else ""
        raise TurnlabError(f"caller_column is {caller_column!r}, and no table of these calls has it. {known}")
    column = columns[_bare(caller_column)]
    table = _regrouped(table, [column, *titled_columns(table)], _ids(table[column]))
    return table, [findings.callers_told_apart(repr(column))]


def _regrouped(table: pd.DataFrame, naming: list[str], group: pd.Series) -> pd.DataFrame:
    return table.drop(columns=naming).rename(columns={"group": "call_group"}).assign(group=group)


def _naming_columns(table: pd.DataFrame) -> list[str]:
    """The columns that name the caller by their title, and then those that do by their cells."""
    titled = [c for c in titled_columns(table) if not set(map(fold, _texts(table[c]))) <= _NOBODY]
    if "group" in table and not _are_arms(table["group"]):
        return titled
    # One number in every row is most often the agent's own line, and so is a dialled one beside another.
    contacts = [c for c in _candidates(table) if c not in titled and are_contacts(table[c])]
    contacts = [column for column in contacts if table[column].nunique() > 1]
    found = titled + [column for column in contacts if not _DIALLED.fullmatch(_bare(column))]
    return found if any(table[column].nunique() > 1 for column in found) else titled + contacts


def _person(ids: dict[str, pd.Series], index: pd.Index) -> tuple[pd.Series, str]:
    """Each row's caller by the first column that has one, and the columns that it took, in words."""
    person, used = pd.Series(None, index=index, dtype=object), []
    for column, cells in ids.items():
        if (person.isna() & cells.notna()).any():
            used.append(repr(column))
            # A row with no customer id belongs to the customer who has its phone number in another row.
            person = person.fillna(cells.map(person.groupby(cells).first())).fillna(cells)
    return person, " or else ".join(used)


def _disagreeing(ids: dict[str, pd.Series]) -> list[str]:
    """Two columns of which one shows over twice as many callers as the other, in the rows that both fill."""
    for first, second in itertools.combinations(ids, 2):
        counts = pd.DataFrame({first: ids[first], second: ids[second]}).dropna().nunique()
        if counts.max() > 2 * counts.min():
            return [first, second]
    return []


def _repeated_ids(table: pd.DataFrame) -> list[str]:
    """The columns that have one value for each call, and the same id in several calls."""
    found = []
    for column in _candidates(table):
        cells = table[column].dropna()
        if "call_id" in table:
            pairs = table[["call_id", column]].dropna().drop_duplicates()
            if not pairs["call_id"].is_unique:
                continue
            cells = pairs[column]
        if _ids(cells).dropna().duplicated().any() and _are_ids(column, _texts(cells)):
            found.append(column)
    return found


def _are_ids(title: str, texts: list[str]) -> bool:
    if len(texts) == 1:  # It is one person's number, or else it says nothing about anybody.
        return _is_contact(texts[0]) or (texts[0].isdigit() and bool(PHONE.fullmatch(texts[0])))
    if plain_name(title).split("_")[-1] in _ID_WORDS:
        return True
    codes = [text for text in texts if re.search(r"\d", text) and not _MEASURE.fullmatch(text)]
    return 2 * (len(codes) + sum(bool(_FULL_NAME.fullmatch(text)) for text in texts)) >= len(texts)


def _candidates(table: pd.DataFrame) -> list[str]:
    """The columns of single values whose title does not rule out that they name a person."""
    return [
        column
        for column in table
        if column != "group"
        and _OTHER_WORDS.isdisjoint(plain_name(column).split("_"))
        and table[column].dtype.kind not in "bM"
        and table[column].map(pd.api.types.is_scalar).all()
    ]


def _are_arms(groups: pd.Series) -> bool:
    return all(_ARM.fullmatch(fold(text)) for text in _texts(groups))


def _are_sides(person: pd.Series, groups: pd.Series) -> bool:
    """Whether the only people are two such as A and B, who are then the sides of each conversation."""
    names = set(map(fold, person.dropna()))
    if len(names) > 2 or groups.nunique() <= 2 or _are_arms(groups):
        return False
    return all(map(_SIDE.fullmatch, names))


def _ids(cells: pd.Series) -> pd.Series:
    """A column's values as text, in one spelling for each person."""
    texts = {value: as_text(value) or None for value in cells.dropna().unique()}
    title = _bare(str(cells.name))
    may_be_phones = title == "callerid" or not title.endswith(("id", "group"))
    ids = one_spelling(cells.map(texts).astype(object), phones=may_be_phones).astype(object)
    return ids.groupby(ids.map(without_zeros, na_action="ignore")).transform("first").astype(object)


def _ends(table: pd.DataFrame) -> list[str]:
    """The columns of the number that dialled and of the one that was dialled. A missing one is ""."""
    return [next((c for c in table if end.fullmatch(_bare(c))), "") for end in (_DIALLING, _DIALLED)]


def _with_far_end(table: pd.DataFrame) -> pd.DataFrame:
    """In a call that the agent placed, the person is the one who was dialled."""
    dialling, dialled = _ends(table)
    if not (dialling and dialled and "direction" in table):
        return table
    outbound = table["direction"].map(fold).str.startswith("out")
    phone = table[dialling].where(~outbound, table[dialled])
    return table.drop(columns=[dialling, dialled]).assign(customer_phone=phone)


def _texts(cells: pd.Series) -> list[str]:
    return [text for value in cells.dropna().unique() if (text := as_text(value))]


def _bare(title: str) -> str:
    return plain_name(title).replace("_", "")
