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


@finding("note")
def caller_side(calls_by_side: Mapping[str, int]) -> str:
    where = listed(f"{side} in {counted(calls, 'call')}" for side, calls in calls_by_side.items())
    return f"The caller is {where}; if that is wrong, set caller."


@finding("note")
def times_from_transcripts() -> str:
    return (
        "Some calls are timed by their transcripts, because no audio could time them. A transcript often "
        "hides a pause or stretches it."
    )


@finding("note")
def mono_mix() -> str:
    return (
        "Some recordings are a mono mix of both parties. Detectors hear such a call with the agent muted "
        "wherever it speaks alone. Two voices at once cannot be told apart, so a mix cannot show barge-in."
    )


@finding("note")
def text_without_word_times() -> str:
    return (
        "Some transcripts do not time each word. Their text was spread over the speech that it covers, so a "
        "word may be on the wrong side of a pause."
    )


@finding("note")
def table_gave_only_text() -> str:
    return (
        "Tables with text were read as transcripts, so the times of speech come from the sound. To use a "
        "table's own times instead, remove its text column."
    )


@finding("note")
def transcribed_by_model(model: str) -> str:
    return f"Words and their times are from {model}, and may be wrong."


@finding("note")
def offsets_applied() -> str:
    return "The tracks were moved by the offsets in the calls table."


@finding("note")
def offsets_of_a_mix() -> str:
    return "The offsets in the calls table were not applied to mono mixes, whose parties share one track."


@finding("note")
def labels_without_recording(calls: Sequence[str]) -> str:
    return f"The labels of these calls were not used, because they have no recording: {listed(calls)}."
