"""Findings about exports, and about the prompts that an export can go by."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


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
