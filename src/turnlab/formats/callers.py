"""Who is one caller: the ``group`` of each row of a table, from whichever columns name a person.

Intervals and guarantees treat groups as independent, so where in doubt two ids are taken for one caller.
"""

import re
import unicodedata

import pandas as pd

from turnlab.formats.source import as_text

#: What people call the two parties. Any other name works when it is given as ``caller``.
CALLER_NAMES = frozenset(["caller", "customer", "user", "client", "patient", "human"])
AGENT_NAMES = frozenset(["agent", "bot", "assistant", "operator", "doctor", "ai", "system"])

_PEOPLE = ("speaker", "caller", "customer", "user", "client", "patient", "participant", "person", "member")
_ID_TITLES = (
    "speaker",
    *(f"{who}_{what}" for what in ("id", "uuid") for who in _PEOPLE),
    *("customer", "user", "patient", "account_id", "subject_id", "spk_id", "spk"),
)
_PHONE_TITLES = (
    *(f"{who}_{what}" for who in _PEOPLE for what in ("phone", "phone_number", "number")),
    *("phone", "phone_number", "phone_no", "telephone", "tel", "mobile", "msisdn", "ani"),
    *("from_number", "from_phone", "calling_number"),
)
#: The columns that may name the caller, in order of preference.
PERSON_TITLES = (*_ID_TITLES, *_PHONE_TITLES, "email", "customer_email", "user_email")
#: With and without its country code and its leading zero, a number ends in the same nine digits.
_PHONE_DIGITS = 9
_PHONE = re.compile(r"(?:tel:|')?\+?[\d\s().-]{7,}")
_SIDE = re.compile(r"(?:spk|speaker|ch|channel)?[_ -]?(?:0?[0-2]|[a-z])")
_NOBODY = CALLER_NAMES | AGENT_NAMES | {"yes", "no", "true", "false"}
_ARM = re.compile(
    r"(?:(?:arm|group|variant|cohort)[ _-]?)?"
    r"(?:[a-d0-3]|control|treatment|treated|test|baseline|candidate|experiment(?:al)?|old|new)"
    r"(?:[ _-]?[a-d0-3])?"
)


def fold(name: object) -> str:
    """A name as it is compared: whatever its letter case, and however its accents are encoded."""
    return unicodedata.normalize("NFC", str(name)).casefold().strip()


def one_spelling(cells: pd.Series, *, phones: bool = False) -> pd.Series:
    """Values that differ only in letter case are one value, spelt as it first was.

    >>> one_spelling(pd.Series(["c7", "C7", "c9"])).tolist()
    ['c7', 'c7', 'c9']
    >>> one_spelling(pd.Series(["+44 7700 900123", "07700900123"]), phones=True).nunique()
    1
    """
    first: dict[str, str] = {}
    spelling = {}
    for value in cells.dropna().unique():
        key = fold(value)
        if phones and _PHONE.fullmatch(key):
            key = re.sub(r"\D", "", key)[-_PHONE_DIGITS:]
        spelling[value] = first.setdefault(key, value)
    return cells if len(first) == len(spelling) else cells.map(spelling)


def person_columns(table: pd.DataFrame) -> list[str]:
    """The columns with a title that may name the caller, best first. UserID is ``user_id``."""
    columns = {column.replace("_", ""): column for column in table}
    titles = (title.replace("_", "") for title in PERSON_TITLES)
    return [columns[title] for title in titles if title in columns]


def with_groups(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table with a ``group`` column in place of its id columns, and notes that say which were used.

    A ``group`` column of the table's own stands if it keeps each person together, as a household does. If it
    splits one, or its values are an experiment's arms, it becomes ``call_group``. ``group`` is missing in
    the rows that name nobody.

    >>> calls = pd.DataFrame({"customer_id": ["c7", "C7", "c9"], "group": ["x", "y", "y"]})
    >>> with_groups(calls)[0].to_dict("list")
    {'call_group': ['x', 'y', 'y'], 'group': ['c7', 'c7', 'c9']}
    """
    table = _with_far_end(table)
    ids = {column: _ids(table[column], column) for column in person_columns(table)}
    ids = {column: cells for column, cells in ids.items() if not set(map(fold, cells.dropna())) <= _NOBODY}
    person = pd.Series(None, index=table.index, dtype=object)
    used = []
    for column, cells in ids.items():
        if (person.isna() & cells.notna()).any():
            used.append(repr(column))
            # A row with no customer id belongs to the customer who has its phone number in another row.
            person = person.fillna(cells.map(person.groupby(cells).first())).fillna(cells)
    named = " or else ".join(used)

    if "group" not in table or table["group"].isna().all():
        notes = [f"Callers are told apart by the column {named}."] if used else []
        return table.drop(columns=list(ids)).assign(group=person), notes
    given = _ids(table["group"], "group")
    sides = set(map(fold, person.dropna()))
    are_arms = all(_ARM.fullmatch(fold(value)) for value in given.dropna().unique())
    if not are_arms and len(sides) <= 2 < given.nunique() and all(map(_SIDE.fullmatch, sides)):
        used = []  # A and B are the sides of each conversation, and not two people.
    if not used:
        return table.assign(group=given), ["Callers are told apart by the column 'group'."]
    if (given.groupby(person).nunique() > 1).any():
        reason = "would split one caller"
    elif are_arms:
        reason = "looks like an experiment's arms"
    else:
        group = given.fillna(person.map(given.groupby(person).first())).fillna(person)
        note = (
            f"Callers are told apart by the column 'group', which keeps each {named} together. "
            "If it is something else, such as an experiment's arm, rename it."
        )
        return table.assign(group=group), [note]
    note = f"Callers are told apart by the column {named}. 'group' {reason}, so it is the slice call_group."
    return table.drop(columns=[*ids, "group"]).assign(call_group=given, group=person), [note]


def _ids(cells: pd.Series, title: str) -> pd.Series:
    texts = {value: as_text(value) or None for value in cells.dropna().unique()}
    phones = title.replace("_", "") in [name.replace("_", "") for name in (*_PHONE_TITLES, "caller_id")]
    return one_spelling(cells.map(texts).astype(object), phones=phones).astype(object)


def _with_far_end(table: pd.DataFrame) -> pd.DataFrame:
    """In a call that the agent placed, the person is the one who was dialled."""
    if {"from", "to"} <= set(table) and all(
        _PHONE.fullmatch(as_text(cell)) for cell in table["from"].dropna()
    ):
        table = table.rename(columns={"from": "from_number", "to": "to_number"})
    if not {"from_number", "to_number", "direction"} <= set(table):
        return table
    outbound = table["direction"].map(fold).str.startswith("out")
    phone = table["from_number"].where(~outbound, table["to_number"])
    return table.drop(columns=["from_number", "to_number"]).assign(customer_phone=phone)
