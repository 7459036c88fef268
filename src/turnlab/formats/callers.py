"""What people call the two parties, and when two ids are one."""

import re
import unicodedata

import pandas as pd

from turnlab._base import files

#: What people call the two parties. Any other name works when it is given as ``caller``.
CALLER_NAMES = frozenset(["caller", "customer", "user", "client", "patient", "human"])
AGENT_NAMES = frozenset(["agent", "bot", "assistant", "operator", "doctor", "ai", "system"])

#: With and without its country code and its leading zero, a number ends in the same nine digits.
_PHONE_DIGITS = 9
PHONE = re.compile(r"(?:tel:|')?\+?[\d\s().-]{7,}")


def fold(name: object) -> str:
    """A name as it is compared: whatever its letter case, and however its accents are encoded."""
    return unicodedata.normalize("NFC", str(name)).casefold().strip()


def pseudonym(identity: object, account: object = None) -> str | None:
    """A name that one caller has in all their calls, in place of the number or the address in a log.

    It is a hash. Without an ``account`` id, someone who has a list of numbers can tell which one it is.

    >>> pseudonym("+1 (555) 555-0100") == pseudonym("+15555550100"), pseudonym(None)
    (True, None)
    """
    bare = re.sub(r"[\s().+-]", "", str(identity or ""))
    return f"caller-{files.hash_values(account, bare)[:12]}" if bare else None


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
        if phones and PHONE.fullmatch(key):
            key = re.sub(r"\D", "", key)[-_PHONE_DIGITS:]
        spelling[value] = first.setdefault(key, value)
    return cells if len(first) == len(spelling) else cells.map(spelling)


def without_zeros(name: str) -> str:
    """An id of digits as a spreadsheet saves it. Any other stays as it is.

    >>> without_zeros("0412"), without_zeros("000"), without_zeros("04-a")
    ('412', '0', '04-a')
    """
    return (name.lstrip("0") or "0") if name.isdecimal() else name
