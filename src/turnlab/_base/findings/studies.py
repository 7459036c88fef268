"""Findings of the studies: what was assumed or left out when an agent's logs were checked for races."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted


@finding("note")
def barge_in_time_assumed(calls: int) -> str:
    return (
        "LiveKit's logs do not say when the agent accepted that the caller was speaking. In "
        f"{counted(calls, 'call')} this is assumed to happen once the speech has lasted min_duration."
    )


@finding("caution")
def calls_without_agent_audio(calls: int) -> str:
    return (
        f"The check of the invariants leaves out {counted(calls, 'call')} whose logs do not say when the "
        "agent was audible."
    )
