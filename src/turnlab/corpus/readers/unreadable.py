"""What becomes of recordings that cannot be read."""

from pathlib import Path

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted

ON_ERROR = ("stop", "exclude")


class Unreadable:
    """Collects the reasons. They are left out, unless they are most of the source or ``on_error`` says."""

    def __init__(self, source: Path, on_error: str | None) -> None:
        self.source, self.on_error = source, on_error
        self.reasons: list[str] = []

    def add(self, error: TurnlabError) -> None:
        """Leave one recording out."""
        if self.on_error == "stop":
            raise error
        root = self.source if self.source.is_dir() else self.source.parent
        reason = str(error).replace(f"{root.resolve()}/", "")
        self.reasons.append(reason if root == Path() else reason.replace(f"{root}/", ""))

    def add_shared(self, error: TurnlabError) -> None:
        """A file about many calls. Without it they would all be read wrongly, so it stops the loading."""
        if self.on_error != "exclude":
            raise error
        self.add(error)

    def check(self, usable: int) -> None:
        """Stop if there is nothing to go on with, or if most of the recordings cannot be read."""
        first = " ".join(self.reasons[:1])
        if len(self.reasons) > 1:
            first += f" turnlab inspect gives the reason for the {len(self.reasons) - 1:,} more."
        if self.reasons and not usable:
            raise TurnlabError(f"{self.source} has no usable call. {first}")
        if self.on_error is None and len(self.reasons) > usable:
            found = counted(len(self.reasons) + usable, "call")
            raise TurnlabError(
                f"{self.source}: {len(self.reasons):,} of {found} cannot be read. {first} "
                'To go on with the rest, set on_error to "exclude" (a notebook\'s load_options).'
            )
