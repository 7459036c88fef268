"""What a reader must know of how their files were read and labelled."""

from collections.abc import Mapping, Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed

_MOST_REASONS = 6


@finding("note")
def english_rules_not_applied(calls: int, languages: Sequence[str]) -> str:
    return (
        f"The labelling rules for English words were not applied to {counted(calls, 'call')} in another "
        f"language ({listed(languages)}). There, a backchannel is recognised by its length alone, and a "
        "caller who gets no answer and asks whether anyone is there seems to have paused within a turn."
    )


def how_to_list_files(source: str = "FOLDER") -> str:
    """The way out for every file that the rules could not place."""
    return (
        f"To see what became of each file, and to correct it, run `turnlab inspect {source} --table "
        "calls.csv` and edit that table."
    )


@finding("note")
def spare_files(files: Sequence[str]) -> str:
    return f"Set aside as spare, because their calls are read from other files: {listed(files)}."


@finding("note")
def unused_files(files_by_reason: Mapping[str, Sequence[str]]) -> str:
    sentences = []
    for reason, (first, *others) in list(files_by_reason.items())[:_MOST_REASONS]:
        sentences.append(f"{first} was not used: {reason.rstrip('.')}.")
        if others:
            sentences.append(f"The same goes for {listed(others, most=2)}.")
    if more := sum(map(len, list(files_by_reason.values())[_MOST_REASONS:])):
        sentences.append(f"For other reasons, {counted(more, 'more file')} went unused.")
    return " ".join([*sentences, how_to_list_files()])


@finding("note")
def voicemail_left_out(calls: Sequence[str]) -> str:
    return (
        f"Left out {counted(len(calls), 'call')} that reached voicemail, according to the agent's logs: "
        f"{listed(calls)}."
    )


@finding("note")
def agent_left_early(calls: Sequence[str], pauses: int) -> str:
    return (
        f"In {counted(len(calls), 'call')}, the recording goes on after a transfer or after the agent's log "
        f"ends: {listed(calls)}. What follows is not your agent's doing, so it is in no rate "
        f"({counted(pauses, 'pause')})."
    )
