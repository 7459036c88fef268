"""Findings about exports, and about the prompts that an export can go by."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted, joined, listed


@finding("note")
def prompts_unknown(unknown: int, pauses: int) -> str:
    return (
        f"What the agent asked is unknown for {unknown:,} of the {counted(pauses, 'pause')} that follow its "
        "speech, so their prompt is none. Put transcripts or the agent's logs beside the recordings, or "
        "install turnlab's whisper extra and give the load option {transcribe: openai/whisper-base}."
    )


@finding("note")
def prompts_not_english(languages: list[str]) -> str:
    return (
        "The built-in patterns that tell what kind of question the agent asked are for English only, so they "
        f"were not applied to calls in: {listed(languages)}. The load option prompt_rules adds your own."
    )


@finding("note")
def prompts_not_found_live() -> str:
    return (
        "One policy was tuned for all questions. A live agent tells the kind of question from its own words, "
        "and for these calls those words are missing, or there are no patterns for their language. If your "
        "agent knows its own state, name that column, as in by: task, and call the export's switch function."
    )


@finding("caution")
def export_replaces(parts: list[str]) -> str:
    return f"It replaces your own {joined(parts)}."


@finding("caution")
def export_keeps_turn_model() -> str:
    return "Your turn model and your voice activity detector stay as they are."


@finding("caution")
def service_finds_turns(runtime: str, pasted: bool) -> str:
    service = "a realtime model" if runtime == "livekit" else "a service such as Deepgram Flux"
    if pasted:
        return f"If {service} finds your agent's turns, these lines turn that off."
    return f"If {service} finds your turns, it keeps doing so unless you pass replace_service_turns=True."


@finding("caution")
def agent_options_come_first(options: list[str]) -> str:
    return (
        f"Options on an Agent override the session's, so remove these from your agents: {', '.join(options)}."
    )


@finding("caution")
def export_needs_switch() -> str:
    return (
        "The waits depend on a state that only your agent knows, so it must call switch. Until it does, each "
        "turn gets the fallback wait."
    )


@finding("caution")
def export_refused(option: str, reason: str) -> str:
    return f'The row "{option}" has no export. {reason}'


@finding("caution")
def barge_in_left_out() -> str:
    return (
        "Today's barge-in options were measured with another voice activity detector, so this export leaves "
        "them out. Run barge_in again with this export as today."
    )


@finding("note")
def fallback_is_not_todays(seconds: float) -> str:
    return (
        f"Today's setting is not known. If the policy cannot run, each turn waits {seconds:g} s, which is "
        "its longest wait."
    )
