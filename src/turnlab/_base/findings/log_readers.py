"""What reading an agent's log files skipped, or had to assume."""

from collections.abc import Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


@finding("note")
def synthetic_logs() -> str:
    return (
        "These logs are synthetic: no agent ran. They describe one that waits for 0.5 s of silence and a "
        "transcript, and three impossible values are planted in them."
    )


@finding("note")
def unreadable_log(file: str, error: str) -> str:
    """``error`` names the file."""
    return f"{error.rstrip('.')}."


@finding("note")
def lines_without_json(file: str, lines: int) -> str:
    return f"{file}: skipped {counted(lines, 'line')} with no JSON object."


@finding("note")
def files_without_turns(files: Sequence[str]) -> str:
    return (
        f"Not used as logs, as nothing in them times a turn: {counted(len(files), 'file')} "
        f"({listed(files, most=3)})."
    )


@finding("note")
def setting_changes_in_calls(calls: Sequence[str], first_setting: str) -> str:
    return f"The setting changes during {counted(len(calls), 'call')}. In {calls[0]}: {first_setting}."


@finding("note")
def call_begins_again(call: str, times: int) -> str:
    return f"{call} begins {times} times. If those were different calls, give each a name of its own."


@finding("note")
def livekit_stamps_late(sdk: str) -> str:
    return (
        f"Reports of {sdk} stamp speech events when the VAD notices them, which is late. The times of speech "
        "were taken from the messages instead."
    )


@finding("note")
def probabilities_rescaled(thresholds: Sequence[float], usual: float) -> str:
    return (
        f"The turn model's probabilities come with {len(thresholds)} thresholds "
        f"({listed(f'{value:g}' for value in thresholds)}), as LiveKit has one for each model and language. "
        f"They were rescaled to the threshold {usual:g}, which changes none of the model's decisions."
    )


@finding("caution")
def only_latency_breakdowns() -> str:
    return (
        "Latency breakdowns exist only for turns that were answered aloud, so cutoffs are undercounted. "
        "Log the SpeakingObserver's events too."
    )


@finding("note")
def openai_default_assumed(option: str, milliseconds: int) -> str:
    return f"No session event gives {option}, so OpenAI's {milliseconds} ms was assumed."


@finding("note")
def openai_times_count_audio() -> str:
    return "OpenAI's times count audio, so they leave out the network and the server's delay."


@finding("note")
def semantic_vad_commit_assumed() -> str:
    return "Under semantic_vad, audio_end_ms is taken as the commit. That is unconfirmed."


@finding("note")
def flux_times_count_audio() -> str:
    return (
        "Flux's times count the audio that was sent, so they leave out the network and the server's delay. "
        "Unless clock or the times of its words say otherwise, that audio is taken to begin with the "
        "recording."
    )


@finding("note")
def several_flux_connections(call: str) -> str:
    return (
        f"{call} holds several Flux connections, each with a clock of its own. Give each connection a "
        "call_id and a recording."
    )


@finding("note")
def vapi_latencies_matched_in_order() -> str:
    return (
        "Vapi lists the latencies of its replies without their times, so they were matched with the replies "
        "in order, and any left over were not used. It does not log a reply that was cancelled because the "
        "caller went on, so its logs show only the cutoffs that callers heard."
    )


@finding("note")
def vapi_setting_in_overrides() -> str:
    return (
        "These calls set their turn-taking in assistantOverrides. Put a new setting there, because an "
        "update of the saved assistant would be overridden."
    )
