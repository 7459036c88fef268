"""What an official scorer lets pass and turnlab refuses, unless it is allowed by name."""

from collections.abc import Collection

from turnlab._base import checks

#: Names of leniencies, one name, or "official" for all that the official scorer has.
Allow = str | Collection[str]


def allowed(allow: Allow, known: Collection[str]) -> set[str]:
    names = [allow] if isinstance(allow, str) else list(allow)
    for name in names:
        checks.require_choice(name, "leniency", [*known, "official"])
    return set(known if "official" in names else names)


def offer(name: str) -> str:
    return f"To let it pass as the official scorer does, give allow={name!r}."
