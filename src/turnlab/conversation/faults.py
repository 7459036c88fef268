"""The reference machine with one classic fault each, for the race explorer to find."""

from turnlab.conversation.harness import Audio, Job
from turnlab.conversation.machine import Draft, Machine


class LateSynthesis(Machine):
    """Trusts that a cancelled synthesis never returns, and so takes any audio for the current reply."""

    def _play(self, draft: Draft, audio: Audio, generation: int) -> None:
        super()._play(draft, audio, self.generation)


class OverwrittenPhase(Machine):
    """Goes idle when the player falls silent, although a barge-in has claimed the floor since."""

    def _on_played(self, draft: Draft, heard: str) -> None:
        super()._on_played(draft, heard)
        if draft.heard and self.phase == "listening":
            self._enter("idle")


class PreviousAnswer(Machine):
    """Lets the model run on, and takes the first text that comes for the answer to the latest turn."""

    def _cancel(self, job: Job) -> None:
        if job.stage != "thinking":
            super()._cancel(job)

    def _on_text(self, draft: Draft, text: str) -> None:
        if self.draft is not None and self.draft.transcript and self.draft.text is None:
            super()._on_text(self.draft, text)


FAULTS = {
    "late synthesis": LateSynthesis,
    "overwritten phase": OverwrittenPhase,
    "previous answer": PreviousAnswer,
}
