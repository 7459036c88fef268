"""What a reader must know of how their files were read and labelled."""

from collections.abc import Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


@finding("note")
def english_rules_not_applied(calls: int, languages: Sequence[str]) -> str:
    return (
        f"The labelling rules for English words were not applied to {counted(calls, 'call')} in another "
        f"language ({listed(languages)}). There, a backchannel is recognised by its length alone, and a "
        "caller who gets no answer and asks whether anyone is there seems to have paused within a turn."
    )
