"""The reference conversation machine, which does the right thing after a decision, and three faulty ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from turnlab._base import checks
from turnlab.conversation.harness import Audio, Harness, Job, Timer
from turnlab.conversation.latencies import AN_HOUR, require_seconds

#: The last stage that may run before the turn is committed. The recogniser always does.
SPECULATION = ("off", "thinking", "synthesis")
CLARIFICATION = "sorry, could you say that again?"
REMINDER = "are you still there?"


@dataclass(slots=True, eq=False)
class Draft:
    """A reply in the making. Until it is ``committed`` it is speculative: unheard, and without effects."""

    generation: int
    committed: bool = False
    transcript: str | None = None
    text: str | None = None
    audio: Audio | None = None
    job: Job | None = None
    heard: bool = False


class Machine:
    """A reference agent that cancels its replies correctly, written as a state machine.

    ``simulate`` uses it to estimate what callers hear. You can also pass the class to ``explore`` or ``run``,
    which create one instance for each call.

    ``phase`` is the current state: idle, listening, candidate (the caller is silent but may go on),
    transcribing, thinking (until the reply is audible), speaking, clarifying (it has asked the caller to
    repeat) or ended. Only ``_enter`` changes it.

    Args:
        harness: The simulated services and audio player. ``explore``, ``run`` and ``simulate`` supply it.
        speculation: How far the agent may work on a reply before it commits the turn. With "off" it only
            transcribes, with "thinking" it also asks the language model, and with "synthesis" it also
            synthesises the speech.
        idle_after: After this many seconds of silence the agent prompts the caller. None turns that off.
        reminders: How many such prompts it gives before it hangs up.
    """

    def __init__(
        self,
        harness: Harness,
        *,
        speculation: str = "thinking",
        idle_after: float | None = 15.0,
        reminders: int = 2,
    ) -> None:
        checks.require_choice(speculation, "speculation", SPECULATION)
        checks.require_count(reminders, "reminders", least=0)
        if idle_after is not None:
            require_seconds(idle_after, "idle_after", most=AN_HOUR)
        self.harness, self.speculation, self.idle_after, self.reminders = (
            harness,
            speculation,
            idle_after,
            reminders,
        )
        self.generation = 0
        #: Speakers and their words. Of the agent's, only those that were heard.
        self.history: list[tuple[str, str]] = []
        #: Requests, by stage, whose results nobody heard.
        self.discarded: Counter[str] = Counter()
        self.draft: Draft | None = None
        #: The generation in which the unanswered turn began, and whether it was ever committed.
        self._turn: int | None = None
        self._owed = False
        self._reminded = 0
        self._idle: Timer | None = None
        self._enter("idle")

    def follow(self, decisions: Iterable[tuple[float, str]]) -> None:
        """Play a call to its end, from the times and kinds of the decisions about the caller."""
        for time, kind in decisions:
            self.harness.clock.after(time, self.harness.decide, kind, self.tell)
        self.harness.clock.run()

    def tell(self, handler: str) -> None:
        """Call the handler of that name."""
        getattr(self, handler)()

    def on_speech_start(self) -> None:
        """The caller has started to speak. Switch to listening first, and then cancel any reply."""
        if self.phase == "ended":
            return
        self._enter("listening")
        self._invalidate()
        self._reminded = 0
        if self._turn is None:
            self._turn = self.generation

    def on_speech_end(self) -> None:
        """The caller has fallen silent, but may go on. Start work on a reply, and do not play it yet."""
        if self.phase == "listening":
            self._enter("candidate")
            self.draft = Draft(self.generation)
            self._advance(self.draft)

    def on_commit(self) -> None:
        """The turn is over, so its reply may be played."""
        if self.phase in ("listening", "candidate"):
            draft = self.draft = self.draft or Draft(self.generation)
            draft.committed = self._owed = True
            self._enter("transcribing" if draft.transcript is None else "thinking")
            self._advance(draft)

    def on_dropped(self) -> None:
        """The caller's sound turned out not to be a turn. If it interrupted a pending reply, answer now."""
        if self._owed:
            self.on_commit()
        elif self.phase in ("listening", "candidate"):
            self._discard()
            self._close_turn("dropped")
            self._enter("idle")

    def on_hangup(self) -> None:
        """The call is over. All work and audio is cancelled."""
        if self.phase != "ended":
            self._enter("ended")
            self._invalidate()
            self._close_turn("abandoned")

    def _enter(self, phase: str) -> None:
        self.phase = phase
        self.harness.note("phase", None, phase)
        if self._idle is not None:
            self.harness.clock.cancel(self._idle)
        self._idle = None
        if phase in ("idle", "clarifying") and self.idle_after:
            self._idle = self.harness.clock.after(self.idle_after, self._on_idle)

    def _invalidate(self) -> None:
        self.generation += 1
        self._discard()
        self.harness.player.stop(self.generation)

    def _discard(self) -> None:
        draft, self.draft = self.draft, None
        if draft is None or draft.heard:
            return
        if draft.job is not None:
            self._cancel(draft.job)
            self.discarded[draft.job.stage] += 1
        if draft.transcript is not None and draft.text != REMINDER:
            self.discarded["transcription"] += 1
        if draft.transcript and draft.text is not None:
            self.discarded["thinking"] += 1
        if draft.audio is not None:
            self.discarded["synthesis"] += 1

    def _cancel(self, job: Job) -> None:
        self.harness.cancel(job)

    def _close_turn(self, result: str) -> None:
        if self._turn is not None:
            self.harness.note("result", self._turn, result)
        self._turn, self._owed = None, False

    def _advance(self, draft: Draft) -> None:
        """Start the next stage, unless one is running or the next must wait for the commit."""
        if draft.job is not None:
            return
        if draft.transcript is None:
            first = self._turn or draft.generation
            draft.job = self.harness.transcribe(first, partial(self._on_transcript, draft))
        elif draft.text is None:
            if draft.committed or self.speculation != "off":
                draft.job = self.harness.think(draft.transcript, partial(self._on_text, draft))
        elif draft.audio is None:
            if draft.committed or self.speculation == "synthesis":
                draft.job = self.harness.synthesize(draft.text, partial(self._on_audio, draft))
        elif draft.committed:
            self._play(draft, draft.audio, draft.generation)

    def _on_transcript(self, draft: Draft, transcript: str) -> None:
        if draft is self.draft:
            draft.job, draft.transcript = None, transcript
            draft.text = None if transcript else CLARIFICATION
            if draft.committed:
                self._enter("thinking")
            self._advance(draft)

    def _on_text(self, draft: Draft, text: str) -> None:
        if draft is self.draft:
            draft.job, draft.text = None, text
            self._advance(draft)

    def _on_audio(self, draft: Draft, audio: Audio) -> None:
        # No check here: the player has the last word on audio that comes too late.
        draft.job, draft.audio = None, audio
        self._advance(draft)

    def _play(self, draft: Draft, audio: Audio, generation: int) -> None:
        started, done = partial(self._on_first_frame, draft), partial(self._on_played, draft)
        self.harness.player.play(audio, started, done, generation)

    def _on_first_frame(self, draft: Draft) -> None:
        """Only now is the turn over for good, so only now does it leave a trace."""
        draft.heard = True
        self._enter("speaking")
        if draft.transcript:
            self.history.append(("caller", draft.transcript))
            self.harness.write(draft.transcript)
        self._close_turn("answered" if draft.transcript else "clarification")

    def _on_played(self, draft: Draft, heard: str) -> None:
        if heard:
            self.history.append(("agent", heard))
        if draft is self.draft:
            self.draft = None
            self._enter("clarifying" if draft.text == CLARIFICATION else "idle")

    def _on_idle(self) -> None:
        if self._reminded == self.reminders:
            self.harness.hang_up("idle")
            self.on_hangup()
            return
        self._reminded += 1
        self._enter("thinking")
        self.draft = Draft(self.generation, committed=True, transcript="", text=REMINDER)
        self._advance(self.draft)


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


#: Three variants of ``Machine``, each with a deliberate race condition, to show what ``explore`` finds.
FAULTS = {
    "late synthesis": LateSynthesis,
    "overwritten phase": OverwrittenPhase,
    "previous answer": PreviousAnswer,
}
