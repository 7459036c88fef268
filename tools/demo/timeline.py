"""A planned call laid out on its clock: who sounds when, and what each sound and silence means.

Times here are whole milliseconds, so that labels and samples agree exactly.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from tools.demo import scripts, sounds, speech
from tools.demo.plan import VOICES, Plan
from tools.demo.scripts import FINAL_MARKS, INNER_MARKS, Line
from tools.demo.speech import Clip
from turnlab._base.errors import TurnlabError

AGENT_LEVEL = -23.0
AGENT_PACE = 1.0
BACKCHANNEL_PACE = 1.25
LONGEST_AGENT_BACKCHANNEL = 599
#: An agent that starts together with the caller gives way within this time.
FALSE_START = 550
SHORTEST_AGENT_TURN = 1000
ECHO_DELAY = 150
ECHO_LOSS = 20
#: The agent's speech runs at least this long past a sound that is meant to fall under it.
COVER = 300


@dataclass(frozen=True)
class Sound:
    """A clip on one party's channel. Unless ``spoken``, it is not that party's speech."""

    channel: str
    start: int
    clip: Clip
    level: float
    spoken: bool = True

    @property
    def end(self) -> int:
        return self.start + len(self.clip)


@dataclass(frozen=True)
class Turn:
    speaker: str
    start: int
    end: int
    task: str
    interruptible: bool | None = None
    planned_end: int | None = None


@dataclass(frozen=True)
class Pause:
    turn: Turn
    start: int
    duration: int
    label: str
    situation: str


@dataclass
class Timeline:
    plan: Plan
    duration: int = 0
    sounds: list[Sound] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    overlaps: list[tuple[str, Sound]] = field(default_factory=list)


def lay_out(plan: Plan, slots: Mapping[str, Sequence[str]], synthesise: speech.Synthesiser) -> Timeline:
    stage = _Stage(plan, slots, synthesise)
    now = stage.between(300, 600)
    for number, line in enumerate(plan.lines):
        now = stage.agent_turn(number, now) if line.speaker == "agent" else stage.caller_turn(number, now)
    stage.timeline.duration = now
    return stage.timeline


class _Stage:
    """Adds one turn after another to a timeline. Each turn returns the time at which the next starts."""

    def __init__(self, plan: Plan, slots: Mapping[str, Sequence[str]], synthesise: speech.Synthesiser):
        self.plan, self.slots, self.synthesise = plan, slots, synthesise
        self.rng = np.random.default_rng(plan.render_seed)
        self.timeline = Timeline(plan)
        # With echo, every word of the agent is an overlap already, and would fill the caller's holds.
        self.echo = plan.condition == "echo"

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def agent_turn(self, number: int, start: int) -> int:
        line = self.plan.lines[number]
        reply = self.plan.lines[number + 1] if number + 1 < len(self.plan.lines) else None
        whole = speech.trim(speech.speak(self.synthesise, self.plan.agent_voice, line.words, AGENT_PACE))
        clip, next_start = whole, start + len(whole) + self.between(300, 1000)
        if reply and "cut" in line.marks.values():
            onset = int(whole.edges[max(line.marks)])
            # The agent has stopped by the caller's first pause, so that this is a silence of both.
            longest = min(1000, len(self._phrases(reply)[0]) - 100, len(whole) - onset - COVER)
            if longest < 550:
                raise self._refusal(line, "needs more words after <cut>, or before the caller's first pause")
            clip, next_start = whole.until(onset + self.between(550, longest)), start + onset
        if len(clip) < SHORTEST_AGENT_TURN:
            raise self._refusal(line, "lasts under a second, and would pass for a backchannel")
        agent = self._add(Sound("agent", start, clip, AGENT_LEVEL))
        task = reply.task if reply and reply.task else "closing"
        self.timeline.turns.append(
            Turn("agent", start, agent.end, task, line.interruptible, start + len(whole))
        )
        if self.echo:
            self._echo(agent, next_start)
        elif line.marks:
            self._listen(line, agent)
        elif self.plan.condition == "background":
            self._background(agent)
        return next_start

    def caller_turn(self, number: int, start: int) -> int:
        line = self.plan.lines[number]
        first, *later = self._phrases(line)
        said = self._add(Sound("caller", start, first, self.plan.level))
        if start < self.timeline.turns[-1].end:
            self.timeline.overlaps.append(("interruption", said))
        pauses = []
        for (at, mark), phrase in zip(line.marks.items(), later, strict=False):
            stopped, clash = said.end, mark == "clash"
            length = self.between(700, 1200) if clash else round(1000 * self.plan.holds[number, at])
            said = self._add(Sound("caller", stopped + length, phrase, self.plan.level))
            if clash:
                false_start = self._stock("false_start", self.plan.agent_voice, AGENT_PACE)
                false_start = false_start.until(min(len(false_start), len(phrase), FALSE_START))
                self._add(Sound("agent", said.start - self.between(20, 140), false_start, AGENT_LEVEL))
                self.timeline.overlaps.append(("ambiguous", said))
            elif not self.echo:
                self._encourage(stopped, said.start)
            pauses.append((stopped, length, "ambiguous" if clash else "hold", INNER_MARKS[mark]))

        final = line.marks[max(line.marks)] if line.marks else ""
        wait = self.between(1400, 2400) if final == "trail" else self._reply_delay(said)
        plain = "one-word answer" if len(line.words) == 1 else "complete answer"
        label = "ambiguous" if final == "trail" else "end"
        pauses.append((said.end, max(wait, 0), label, FINAL_MARKS.get(final, plain)))
        turn = Turn("caller", start, said.end, str(line.task))
        self.timeline.turns.append(turn)
        self.timeline.pauses += [Pause(turn, *pause) for pause in pauses]
        return said.end + wait

    def _phrases(self, line: Line) -> list[Clip]:
        """The caller's line, spoken whole and then parted at its marks."""
        whole = speech.speak(self.synthesise, self.plan.voice, line.words, self.plan.pace)
        stops = list(line.marks)
        if not FINAL_MARKS.keys() & line.marks.values():
            stops.append(len(line.words))
        phrases = [whole.part(first, stop) for first, stop in pairwise([0, *stops])]
        if "trail" in line.marks.values():
            phrases[-1] = sounds.dying_away(phrases[-1])
        return [speech.trim(phrase) for phrase in phrases]

    def _reply_delay(self, last: Sound) -> int:
        """From the caller's last word to the agent's first. Negative in an overlapped handover."""
        chance = self.rng.random()
        if chance < 0.05 and len(last.clip) > 1200 and not self.echo:
            return -self.between(80, 300)
        return self.between(1500, 2400) if chance > 0.95 else int(self.rng.triangular(500, 700, 1500))

    def _encourage(self, start: int, end: int) -> None:
        """Sometimes the agent says "mm-hm" in a long hold."""
        if end - start < 1000 or self.rng.random() < 0.5:
            return
        clip = self._stock("agent_backchannel", self.plan.agent_voice, BACKCHANNEL_PACE)
        latest = min(600, end - start - len(clip) - 200)
        if len(clip) <= LONGEST_AGENT_BACKCHANNEL and latest >= 300:
            self._add(Sound("agent", start + self.between(300, latest), clip, AGENT_LEVEL - 3))

    def _listen(self, line: Line, agent: Sound) -> None:
        """The caller's backchannels and coughs."""
        for at, mark in line.marks.items():
            if mark == "cut":
                continue
            if mark == "ack":
                clip = self._stock("caller_backchannel", self.plan.voice, self.plan.pace)
                label, level = "backchannel", self.plan.level - self.rng.uniform(0, 5)
            else:
                clip = sounds.cough(self.rng)
                label, level = "noise", self.plan.level + self.rng.uniform(-4, 2)
            start = agent.start + int(agent.clip.edges[at]) + self.between(0, 150)
            if start + len(clip) + COVER > agent.end:
                raise self._refusal(line, f"needs more words after <{mark}>")
            sound = self._add(Sound("caller", start, clip, level, spoken=mark == "ack"))
            self.timeline.overlaps.append((label, sound))

    def _background(self, agent: Sound) -> None:
        """A third voice in the caller's room, if it has time to finish under the agent."""
        voice = next(v for v in VOICES if v not in (self.plan.voice, self.plan.agent_voice))
        clip = sounds.muffled(self._stock("background", voice, 1.1))
        latest = len(agent.clip) - len(clip) - COVER
        if latest >= 400:
            start, level = agent.start + self.between(400, latest), self.plan.level - self.rng.uniform(15, 25)
            sound = self._add(Sound("caller", start, clip, level, spoken=False))
            self.timeline.overlaps.append(("background", sound))

    def _echo(self, agent: Sound, caller_start: int) -> None:
        echo = self._add(
            Sound("caller", agent.start + ECHO_DELAY, agent.clip, agent.level - ECHO_LOSS, False)
        )
        if caller_start < echo.end:  # From here on the overlap is the interruption.
            echo = dataclasses.replace(echo, clip=echo.clip.until(caller_start - echo.start))
        self.timeline.overlaps.append(("echo", echo))

    def _stock(self, slot: str, voice: str, pace: float) -> Clip:
        words = scripts.pick(self.slots[slot], self.rng).split()
        return speech.trim(speech.speak(self.synthesise, voice, words, pace))

    def _add(self, sound: Sound) -> Sound:
        self.timeline.sounds.append(sound)
        return sound

    def _refusal(self, line: Line, problem: str) -> TurnlabError:
        return TurnlabError(f"Script {self.plan.script!r}: {' '.join(line.words)!r} {problem}.")
