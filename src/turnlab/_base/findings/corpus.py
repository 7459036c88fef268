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
        f"ends: {listed(calls)}. What follows is not your agent's doing, so it is not counted "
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


@finding("note")
def about_files(files: Sequence[str], remark: str) -> str:
    """``remark`` is what the reader of the first file's format assumed or skipped."""
    likewise = f" Likewise in {listed(files[1:], most=3)}." if files[1:] else ""
    return f"{files[0]}: {remark}{likewise}"


@finding("note")
def more_about_files(remarks: int) -> str:
    return f"The label files have {remarks} more notes; turnlab inspect FILE shows them."


# A saved corpus has only the sentences of its notes, and a review finds this one by its sentence.
@finding("note")
def labels_favour_silero() -> str:
    return (
        "Speech was found by Silero VAD and loudness, so the labels favour that VAD over others. "
        "Look them over with the corpus notebook."
    )


@finding("note")
def times_favour_silero() -> str:
    """What is still true of ``labels_favour_silero`` after a review."""
    return "Speech was found by Silero VAD and loudness, so the pauses' times favour that VAD over others."


@finding("note")
def agent_is_a_bot() -> str:
    return (
        "The recorded agent is taken to be a bot: a caller who went on just after it started was cut off, "
        'and that pause is a hold. If it was a person, set agent to "human".'
    )


@finding("note")
def brief_holes(calls: Sequence[str]) -> str:
    return f"Brief holes in the sound are ambiguous, and not holds, in {listed(calls)}."


@finding("note")
def rows_without_call(table: str, call_ids: Sequence[str]) -> str:
    return f"{table} names calls that were not found: {listed(call_ids)}."


@finding("note")
def calls_without_row(tables: Sequence[str], calls: Sequence[str]) -> str:
    subject = f"{tables[0]} has" if len(tables) == 1 else "The calls tables have"
    return f"{subject} no row for {listed(calls)}."


@finding("note")
def offsets_unused(table: str, columns: Sequence[str]) -> str:
    return f"{table}: {listed(columns)} moved no track. That takes caller_offset or agent_offset."


@finding("note")
def column_renamed(column: str) -> str:
    return f"Your column {column} is now own_{column}, as that name is for the agent's question."


@finding("note")
def segment_columns_sliced(columns: Sequence[str]) -> str:
    return f"These columns of the segments are slices of the pauses: {listed(columns)}."


@finding("note")
def segment_columns_unused(columns: Sequence[str]) -> str:
    return f"These columns of the segments hold ids or measurements, and are no slices: {listed(columns)}."


@finding("note")
def only_pauses() -> str:
    return "This is a table of pauses, with no audio or words."


@finding("note")
def short_holds_ambiguous(short: int, holds: int, min_hold: float) -> str:
    return (
        f"Shorter than min_hold ({min_hold:g} s): {short:,} of {counted(holds, 'hold')}. They are marked "
        "ambiguous, and are in no cutoff rate."
    )


@finding("note")
def short_holds_dropped(short: int, holds: int, min_hold: float) -> str:
    return f"Dropped as shorter than min_hold ({min_hold:g} s): {short:,} of {counted(holds, 'hold')}."


@finding("note")
def only_clips(table: str) -> str:
    return (
        f"These are clips of the caller alone, with labels imported as given from {table}. No agent is in "
        "them, and the caller is taken to speak wherever no pause is listed."
    )


@finding("note")
def one_channel_of_clips(channel: int) -> str:
    return f"Of the clips in stereo, only channel {channel} was read; caller sets it."


@finding("note")
def silence_after_clips(clips: int) -> str:
    return f"Silence is taken to follow where the audio stops with the turn, in {counted(clips, 'clip')}."


@finding("note")
def two_people() -> str:
    return "These are two people talking as equals, not calls to an agent."


@finding("note")
def both_parties_as_callers() -> str:
    return "Each conversation counts as two calls of one group: either party plays the caller."


@finding("note")
def simulated_line(line: str, seed: int) -> str:
    return f"The caller's audio is under a simulated line ({line}, seed {seed}); the labels are unchanged."


@finding("note")
def overlap_labels_added(sounds: int, source: str, more_to_say: float) -> str:
    return (
        f"For barge-in, {counted(sounds, 'sound')} over the agent took their labels from {source}, and any "
        f"others count as ambiguous. The agent is taken to have had {more_to_say:g} s more to say at each."
    )


@finding("note")
def random_sample(seed: int, callers: int, of_callers: int, calls: int, of_calls: int) -> str:
    return (
        f"A random sample (seed {seed}): {callers:,} of {counted(of_callers, 'caller')}, with all their "
        f"calls ({calls:,} of {of_calls:,})."
    )


@finding("note")
def sample_takes_everybody(callers: int, wanted: int) -> str:
    return f"All {counted(callers, 'caller')} were loaded, as the sample would take {wanted:,}."


@finding("note")
def sample_sized(aim: str, confidence: float, holds_per_caller: float, pilot: int, correlation: float) -> str:
    return (
        f"That size was fixed in advance to measure {aim} ({100 * confidence:g}% confidence). It assumes "
        f"{holds_per_caller:.1f} holds a caller, as in a pilot of {counted(pilot, 'caller')}, and a "
        f"correlation of {correlation:g} within a caller."
    )


@finding("note")
def shards_joined(shards: int, recurring: int) -> str:
    if recurring:
        callers = f"Callers with one id count as one, and {recurring:,} of them are in several shards."
    else:
        callers = "No caller's id is in two shards; if callers recur, name them alike in the calls tables."
    return f"Joined from {counted(shards, 'shard')}. {callers}"


@finding("note")
def ids_begin_with_shard() -> str:
    return "Some ids are in several shards, so every id now begins with the name of its shard."


@finding("note")
def only_some_shards(trait: str, some: Sequence[str], shards: int) -> str:
    return f"Only {len(some):,} of the {shards:,} shards {trait}: {listed(some)}."


@finding("note")
def prompt_rules_differ(used: str) -> str:
    return f"The shards differ in their prompt_rules. Those of {used} are used for all."


@finding("note")
def shard_named_twice() -> str:
    return "A shard that was named twice is read once."


@finding("note")
def files_are_no_shards(files: Sequence[str]) -> str:
    return f"The shards are the folders that match, and not these files: {listed(files)}."


@finding("note")
def saved_corpora_not_joined(corpora: int) -> str:
    return (
        f"The folder holds {corpora:,} saved corpora beside other files, and those files were read. To join "
        "the saved corpora, add /*/corpus.json to its path."
    )


@finding("note")
def calls_table_not_read(file: str) -> str:
    return f"{file}, beside the shards, was not read. To use it, give it as calls_table."
