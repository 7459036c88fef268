"""Turns, holds, ends and overlaps from two parties' timing. docs/labels.md gives the rule in words."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab.core.pauses import HANDOVER, LONGEST_HOLD
from turnlab.corpus import tables
from turnlab.corpus.utterances import (
    LONGEST_OPENING,
    LONGEST_WORDLESS,
    TIE,
    Party,
    Utterance,
    asks_if_anyone_is_there,
    assign_roles,
    is_english,
    merge,
    only_hums,
    sounds_like_backchannel,
)
from turnlab.live.timing import CUT_OFF

#: Who plays the agent: an equal in a chat, a person serving the caller, or a machine.
AGENTS = ("peer", "human", "bot")
#: Two starts closer than this are simultaneous: neither party was reacting to the other.
SIMULTANEOUS = 0.2
#: A person who stops sooner than this after the caller came in was finishing anyway. A bot can be quicker,
#: so there the caller must go on for this long after it stopped.
REACTION = 0.3
#: A bot's phrases are at most this far apart.
PHRASE_GAP = 1.0
#: A caller who has been silent for this long may be waiting for an answer.
WAITING = 1.0
#: After a bot's last word, a silence this long may be one in which it had hung up, or its reply was lost.
NO_REPLY = 1.5
#: A log dates the moment at which a bot went on with its sentence to within this many seconds.
RESUMPTION_SLACK = 1.0
#: The reason of an end after which the caller asks whether anyone is there.
UNANSWERED = "never answered"

_EXTRA = {
    "segments": ("text", "role"),
    "turns": (),
    "pauses": ("reason", "certainty"),
    "overlaps": ("text",),
}


@dataclass(frozen=True)
class _Verdict:
    label: str
    reason: str
    duration: float
    #: Orders labels for review, from 0 (a guess) to 1. It is not a probability.
    certainty: float = 0.0
    same_turn: bool = False


def label_calls(
    calls: pd.DataFrame,
    speech: pd.DataFrame,
    *,
    agent: str,
    min_hold: float = tables.MIN_HOLD,
    resumptions: Mapping[str, Sequence[float]] | None = None,
) -> dict[str, pd.DataFrame]:
    """The segments, turns, pauses and overlaps of calls whose words or segments are ``speech``.

    ``resumptions`` gives for some calls the times at which the agent went on with a paused sentence.
    """
    checks.require_choice(agent, "agent", AGENTS)
    tables.check_timed(speech, "segments", calls)
    spans: dict[str, list[tuple[str, float, float, str]]] = {call_id: [] for call_id in calls["call_id"]}
    texts = speech["text"].fillna("").tolist() if "text" in speech else [""] * len(speech)
    columns = (speech[column].tolist() for column in ("call_id", "speaker", "start", "end"))
    for call_id, speaker, start, end, text in zip(*columns, texts, strict=True):
        spans[call_id].append((speaker, start, end, text))

    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in _EXTRA}
    facts = calls.reindex(columns=["call_id", "group", "duration", "language"])
    for call_id, group, duration, language in facts.itertuples(index=False):
        utterances, english = merge(spans[call_id], min_hold), is_english(language)
        assign_roles(utterances, agent=agent, english=english)
        call = _Call(call_id, duration, utterances, agent, english)
        for time in (resumptions or {}).get(call_id, []):
            call.resume_sentence(time)
        for name, row in call.rows():
            rows[name].append({"call_id": call_id, "group": group, **row})
    return {
        name: pd.DataFrame(rows[name], columns=[*tables.COLUMNS[name], *extra])
        if rows[name]
        else tables.empty_table(name)
        for name, extra in _EXTRA.items()
    }


def make_id(call_id: str, kind: str, start: float) -> str:
    """An id that depends on nothing but the call and the time, so it survives changes elsewhere."""
    return f"{call_id}/{kind}{round(start * 1000):07d}"


class _Call:
    def __init__(
        self, call_id: str, duration: float, utterances: list[Utterance], agent: str, english: bool
    ) -> None:
        self.call_id, self.duration, self.utterances = call_id, duration, utterances
        self.bot, self.served, self.english = agent == "bot", agent != "peer", english
        #: The starts of the caller's sounds that paused the agent's sentence without taking the turn.
        self.false_interruptions: set[float] = set()
        self.caller = Party(u for u in utterances if u.speaker == "caller")
        self.agent_sounds = Party(u for u in utterances if u.speaker == "agent")
        self.agent_floor = Party(u for u in self.agent_sounds.utterances if u.role == "floor")

    def resume_sentence(self, time: float) -> None:
        """The agent went on with a paused sentence at ``time``, so what paused it was no turn."""
        rest = min(self.agent_sounds.utterances, key=lambda phrase: abs(phrase.start - time), default=None)
        if rest is None or abs(rest.start - time) > RESUMPTION_SLACK:
            return
        earlier = [phrase for phrase in self.agent_sounds.utterances if phrase.start < rest.start]
        for sound in self.caller.utterances:
            if earlier and sound.end > earlier[-1].end - HANDOVER and sound.start < rest.start:
                sound.role = (
                    "backchannel" if sounds_like_backchannel(sound, english=self.english) else "aside"
                )
                self.false_interruptions.add(sound.start)

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        # The first two give the floor to a caller who stopped a bot, or was cut off by it.
        stopped_bot = [sound for sound in self.caller.utterances if self.bot and self._stops_bot(sound)]
        for sound in stopped_bot:
            sound.role = "floor"
        yield from self._caller_turns()
        agent_turns = list(self._agent_turns())
        yield from (("turns", turn) for turn in agent_turns)
        yield from (("overlaps", overlap) for overlap in self._overlaps(agent_turns, stopped_bot))
        yield from (("segments", vars(utterance)) for utterance in self.utterances)

    def _turn(self, speaker: str, start: float, end: float) -> dict[str, Any]:
        turn_id = make_id(self.call_id, f"t{speaker[0]}", start)
        return {"turn_id": turn_id, "speaker": speaker, "start": start, "end": end}

    def _caller_turns(self) -> Iterator[tuple[str, dict[str, Any]]]:
        opened = None
        for utterance in self.caller.utterances:
            if utterance.role != "floor":
                continue
            opened = utterance.start if opened is None else opened
            turn = self._turn("caller", opened, utterance.end)
            verdict = self._judge(utterance)
            pause = {
                "pause_id": make_id(self.call_id, "p", utterance.end),
                "turn_id": turn["turn_id"],
                "start": utterance.end,
                "duration": round(max(verdict.duration, 0.0), 6),
                "label": verdict.label,
                "reason": verdict.reason,
                "certainty": round(min(verdict.certainty, 1.0), 2),
            }
            yield "pauses", pause
            if not verdict.same_turn:
                yield "turns", turn
                opened = None

    def _judge(self, spoken: Utterance) -> _Verdict:
        """What the silence after ``spoken`` was."""
        stop = spoken.end
        sound = resumed = self.caller.after(stop)
        while resumed is not None and resumed.role != "floor":
            resumed = self.caller.after(resumed.end)
        reply = self.agent_floor.after(stop)
        replied = reply.start if reply else math.inf

        if resumed is not None and resumed.start <= replied + CUT_OFF and self._calls_out(stop, resumed):
            if resumed.start <= replied:
                return _Verdict("end", UNANSWERED, resumed.start - stop, 0.5)
            if replied > stop:
                return _Verdict("end", "agent replies", replied - stop, 0.5)
        if resumed is not None and resumed.start <= replied:
            return self._judge_resumption(stop, resumed, replied)
        if reply is None:
            silence = (sound.start if sound else self.duration) - stop
            return _Verdict("ambiguous", "nobody speaks again", silence)

        if replied < stop - HANDOVER or replied <= spoken.start:
            return _Verdict("ambiguous", "talked over", 0.0)
        lead = (sound.start if sound else math.inf) - max(replied, stop)
        if sound is not None and self._meets(reply, sound):
            at_once, contested = lead < SIMULTANEOUS - TIE, lead <= CUT_OFF and sound.role != "backchannel"
            if self.bot and (at_once or contested):
                sound.role = "floor"
                label = "hold" if sound.start - stop <= LONGEST_HOLD + TIE else "ambiguous"
                return _Verdict(label, "cut off by the agent", sound.start - stop, 0.3, same_turn=True)
            if at_once or contested:
                reason = "simultaneous start" if at_once else "both go on"
                return _Verdict("ambiguous", reason, min(replied, sound.start) - stop)
        if replied <= stop:
            return _Verdict("end", "overlapped handover", 0.0, 0.6 - 0.4 * (stop - replied))
        return _Verdict("end", "agent replies", replied - stop, min(reply.duration, lead) / 2)

    def _calls_out(self, stop: float, resumed: Utterance) -> bool:
        if not (self.served and self.english) or resumed.start - stop < WAITING:
            return False
        text, more = resumed.text, self.caller.after(resumed.end)
        if more is not None and more.start - resumed.end <= LONGEST_OPENING:
            text = f"{text} {more.text}".strip()  # "Hello ... are you there?"
        return asks_if_anyone_is_there(text)

    def _meets(self, reply: Utterance, sound: Utterance) -> bool:
        """Whether the caller's ``sound`` began before the agent's ``reply`` was over."""
        return sound.start < (self._last_phrase(reply, sound) if self.bot else reply).end

    def _last_phrase(self, phrase: Utterance, sound: Utterance) -> Utterance:
        """The last that a bot says without a break, from ``phrase`` until the caller's ``sound`` ends."""
        # What it starts just as a long utterance ends is its reply to that.
        until = sound.end - REACTION if sound.duration > LONGEST_WORDLESS else sound.end
        while (following := self.agent_sounds.after(phrase.end)) and following.start < until:
            if following.start - phrase.end > PHRASE_GAP:
                break
            phrase = following
        return phrase

    def _stops_bot(self, sound: Utterance) -> bool:
        """Whether the caller starts under a bot's speech, the bot stops, and the caller goes on."""
        phrase = self.agent_floor.after(sound.start)
        if phrase is None or phrase.start > sound.start:
            return False
        if only_hums(sound) or sound.start in self.false_interruptions:
            return False
        stopped = self._last_phrase(phrase, sound).end
        if stopped > sound.end + REACTION:
            return False
        again = self.agent_sounds.after(stopped)
        last = sound
        while (more := self.caller.after(last.end)) and more.start - last.end <= LONGEST_OPENING:
            if again is not None and again.start < more.start + SIMULTANEOUS:
                break
            last = more
        return last.end - stopped >= REACTION - TIE

    def _judge_resumption(self, stop: float, resumed: Utterance, replied: float) -> _Verdict:
        silence = resumed.start - stop
        if silence > LONGEST_HOLD + TIE:
            return _Verdict("ambiguous", "long silence", silence, same_turn=True)
        if self.bot and replied == math.inf and self.agent_floor.utterances and silence >= NO_REPLY:
            return _Verdict("ambiguous", "the agent never speaks again", silence, same_turn=True)
        heard = self.agent_sounds.after(resumed.start - SIMULTANEOUS)
        clash = heard is not None and heard.role != "backchannel" and heard.start > stop
        if clash and heard is not None and heard.start < resumed.start + SIMULTANEOUS - TIE and not self.bot:
            return _Verdict("ambiguous", "simultaneous start", silence, same_turn=True)
        certainty = min(1 - silence / (LONGEST_HOLD + 1), replied - resumed.start)
        between = self.agent_sounds.after(stop)
        if between is not None and between.start < resumed.start:
            return _Verdict("hold", "resumes after a backchannel", silence, certainty / 2, same_turn=True)
        return _Verdict("hold", "caller resumes", silence, certainty, same_turn=True)

    def _agent_turns(self) -> Iterator[dict[str, Any]]:
        caller_floor = Party(u for u in self.caller.utterances if u.role == "floor")
        opened = None
        for utterance in self.agent_floor.utterances:
            opened = utterance.start if opened is None else opened
            resumed, reply = self.agent_floor.after(utterance.end), caller_floor.after(utterance.end)
            if resumed is None or (reply is not None and reply.start < resumed.start):
                yield self._turn("agent", opened, utterance.end)
                opened = None

    def _overlaps(
        self, agent_turns: list[dict[str, Any]], stopped_bot: list[Utterance]
    ) -> Iterator[dict[str, Any]]:
        turn_starts = [turn["start"] for turn in agent_turns]
        stopping = {sound.start for sound in stopped_bot}
        for sound in self.caller.utterances:
            agent = self.agent_floor.after(sound.start)
            if agent is None or agent.start > sound.start:
                continue
            if self.bot:
                # A bot pauses between its phrases, so it is its turn that must have been under way.
                began = turn_starts[bisect.bisect_right(turn_starts, agent.start) - 1]
                gave_way = sound.start in stopping
            else:
                began = agent.start
                gave_way = sound.role == "floor" and REACTION <= agent.end - sound.start < sound.duration
            if sound.role == "backchannel":
                label = "backchannel"
            elif gave_way and sound.start - began >= SIMULTANEOUS:
                label = "interruption"
            else:
                label = "ambiguous"
            overlap_id = make_id(self.call_id, "o", sound.start)
            yield {"overlap_id": overlap_id, "label": label, **vars(sound)}
