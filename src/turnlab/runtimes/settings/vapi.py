"""Vapi's speaking plans, as the neutral policy with a wait for each pause."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted, joined
from turnlab.core.policies import Curve, Policy
from turnlab.formats.vapi import PLACES
from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.settings import usual_values as usual
from turnlab.runtimes.settings import vapi_rules
from turnlab.runtimes.settings.base import Grid, Plan, Setting
from turnlab.runtimes.settings.neutral import Neutral
from turnlab.runtimes.settings.options import Seconds, expecting, validated
from turnlab.runtimes.settings.vapi_rules import Texts

TIMEOUTS = ("on_punctuation_seconds", "on_no_punctuation_seconds", "on_number_seconds")
#: The option with the timeout of each kind of prompt's rule.
RULES = {kind: f"{kind}_seconds" for kind in PROMPT_RULES}
LONGEST_TIMEOUT = 3.0
#: These say what else the assistant has. They are JSON, or names.
_KEPT = ("own_rules", "patterns", "plans", "model", "assistant_id", "sent_in")
#: A pause may lack Vapi's transcript, and then counts as one without punctuation. This share of them may.
_MOST_UNTRANSCRIBED = 0.1
#: An end of speech that the VAD finds within this many seconds of a pause's start is that start.
_SAME_EDGE = 0.3
_BUILT_IN_PATTERNS = vapi_rules.patterns_for(PROMPT_RULES)

_Timeout = Annotated[
    Seconds, Field(le=LONGEST_TIMEOUT), expecting("seconds from 0 to 3", milliseconds_above=60)
]
_Rule = Annotated[Seconds, Field(le=15), expecting("seconds from 0 to 15", milliseconds_above=60)]


@validated
class Vapi(Setting):
    """A Vapi assistant's turn-taking setting. A replay of it is an approximation.

    Vapi chooses a wait by how the caller's transcript ends, and counts it from when that transcript arrives.
    Times are in seconds. The fields from ``own_rules`` on are not for you to set: ``setting_of`` reads them
    from an assistant's JSON.

    Attributes:
        on_punctuation_seconds: The wait after a transcript that ends in punctuation.
        on_no_punctuation_seconds: The wait after a transcript that ends without punctuation.
        on_number_seconds: The wait after a transcript that ends in a number.
        dictation_seconds: If it is set, the wait after the agent has asked for a number, a date or the like.
            It adds a custom endpointing rule, as the next two do.
        open_seconds: If it is set, the wait after the agent has asked an open question.
        yes_no_seconds: If it is set, the wait after the agent has asked a yes-or-no question.
        num_words: How many words the caller must say to interrupt the agent.
        voice_seconds: How long the caller must speak to interrupt the agent, if ``num_words`` is 0.
    """

    version: ClassVar[str] = "Vapi as of vapi_server_sdk 3.0.0 (an approximation)"
    approximate: ClassVar[bool] = True
    follows_prompts: ClassVar[bool] = True
    reads_texts: ClassVar[bool] = True
    logs_cutoffs: ClassVar[bool] = False
    knobs: ClassVar[Mapping[str, str]] = {"delay": "the timeouts and rules"}
    switchable: ClassVar[tuple[str, ...]] = ()
    barge_in_options: ClassVar[tuple[str, ...]] = ("num_words", "voice_seconds")
    vad_options: ClassVar[tuple[str, ...]] = ()
    aliases: ClassVar[Mapping[str, str]] = {place[-1]: name for name, place in PLACES.items()}
    _absent: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("waitSeconds", "wait_seconds", "backoffSeconds", "backoff_seconds"),
        "It delays the agent's voice and not the decision, so it is not replayed and stays as it is.",
    )

    on_punctuation_seconds: _Timeout = 0.1
    on_no_punctuation_seconds: _Timeout = 1.5
    on_number_seconds: _Timeout = 0.5
    dictation_seconds: _Rule | None = None
    open_seconds: _Rule | None = None
    yes_no_seconds: _Rule | None = None

    num_words: Annotated[int, Field(ge=0, le=10), expecting("a whole number from 0 to 10")] = 0
    voice_seconds: Annotated[Seconds, Field(le=0.5), expecting("seconds from 0 to 0.5")] = 0.2

    #: The assistant's own customEndpointingRules, which come before those for prompts.
    own_rules: str = "[]"
    #: The patterns for prompts, where they are not the built-in ones.
    patterns: str = "{}"
    #: The rest of the assistant's two plans. None if they are not known.
    plans: str | None = None
    #: The model that ends its turns in place of the timeouts.
    model: str | None = None
    assistant_id: str | None = None
    #: "assistant" or "assistantOverrides", if the request for each call gives the setting in that field.
    sent_in: str | None = None

    def __post_init__(self) -> None:
        for rule in json.loads(self.own_rules):
            vapi_rules.conditions_of(rule)
        own = {k: own for k, own in json.loads(self.patterns).items() if own != _BUILT_IN_PATTERNS.get(k)}
        object.__setattr__(self, "patterns", json.dumps(own, sort_keys=True))

    def __repr__(self) -> str:
        shown = {name: value for name, value in self.changed().items() if name not in _KEPT}
        return f"Vapi({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def name_in_runtime(self, option: str) -> str:
        if option in PLACES:
            return PLACES[option][-1]
        return f"the timeoutSeconds of the rule for {option.removesuffix('_seconds')} prompts"

    def pattern(self, kind: str) -> str:
        return json.loads(self.patterns).get(kind) or _BUILT_IN_PATTERNS[kind]

    def rules(self) -> list[dict[str, Any]]:
        """Its ``customEndpointingRules``."""
        seconds = {kind: getattr(self, name) for kind, name in RULES.items()}
        ours = [vapi_rules.prompt_rule(self.pattern(kind), s) for kind, s in seconds.items() if s is not None]
        return [*json.loads(self.own_rules), *ours]

    def timeouts(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        """The seconds that apply in each pause, and whether a rule gave them."""
        seconds, by_rule = np.zeros(len(texts.endings)), np.zeros(len(texts.endings), dtype=bool)
        for name in TIMEOUTS:
            seconds[texts.endings == name] = getattr(self, name)
        for rule in reversed(self.rules()):
            matches = texts.matching(rule)
            seconds[matches] = rule["timeoutSeconds"]
            by_rule |= matches
        return seconds, by_rule

    @property
    def longest_timeout(self) -> float:
        return max(*(getattr(self, name) for name in TIMEOUTS), *(r["timeoutSeconds"] for r in self.rules()))

    @property
    def reads_endings(self) -> bool:
        return len({getattr(self, name) for name in TIMEOUTS}) > 1

    def end_of_turn_grid(self, thresholds: Sequence[float] = ()) -> Grid:
        return dict.fromkeys(TIMEOUTS, (0.1, 0.5, 1.0, 1.5, 2.0, LONGEST_TIMEOUT))

    def barge_in_grid(self) -> Grid:
        return {"voice_seconds": (0.1, 0.2, 0.3, 0.4, 0.5), "num_words": usual.MIN_WORDS}

    def barge_in_words(self) -> str:
        after = counted(self.num_words, "word") if self.num_words else f"{self.voice_seconds:g} s of sound"
        return f"stop after {after} (an approximation)"

    def in_words(self, policy_in_words: str = "", today: Setting | None = None) -> str:
        """When it answers.

        >>> Vapi(yes_no_seconds=0.2).in_words()[:75]
        'wait 0.1 s after punctuation, 1.5 s without, 0.5 s after a number and 0.2 s'
        """
        punctuation, none, number = (getattr(self, name) for name in TIMEOUTS)
        waits = [
            f"{punctuation:g} s after punctuation",
            f"{none:g} s without",
            f"{number:g} s after a number",
        ]
        if not self.reads_endings:
            waits = [f"{none:g} s after any transcript"]
        asked = {
            "dictation": "when the agent asked for a number, a date or the like",
            "open": "when it asked an open question",
            "yes_no": "when it asked a yes-or-no question",
        }
        waits += [
            f"{s:g} s {asked[k]}" for k, name in RULES.items() if (s := getattr(self, name)) is not None
        ]
        said = f"wait {joined(waits)}"
        if own := json.loads(self.own_rules):
            said += f", with {counted(len(own), 'rule')} of your own"
        return f"{said} (an approximation)"

    def notes(self) -> list[str]:
        return [
            "This is an approximation: Vapi does not publish its voice detector, so Silero stands in. Each "
            "timeout counts from the transcript's arrival. A transcript ends in a number if it ends in a "
            "digit, and in punctuation if it ends a sentence. waitSeconds is not counted."
        ]

    def barge_in_notes(self) -> list[str]:
        return [
            "This is an approximation: Silero stands in for Vapi's voice detector, and the two lists of "
            "phrases are not replayed. They and backoffSeconds stay as they are. A sound that the "
            "transcript lacks has no words, so with numWords it never stops the agent."
        ]

    @property
    def has_model(self) -> bool:
        return False

    @property
    def has_own_model(self) -> bool:
        return self.model is not None

    @property
    def nominal_policy(self) -> None:
        """Even one timeout is no fixed wait, since the transcript comes first."""

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        return dict.fromkeys(TIMEOUTS, timeout) | dict.fromkeys(RULES.values())

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        raise TurnlabError(
            "Vapi takes no detector or threshold of yours. Give seconds, or your assistant's JSON."
        )

    def plan(self, batch: CallBatch) -> Plan:
        self._needs(batch, "transcripts", "its timeouts")
        self._needs(batch, "texts", "its timeouts")
        texts = texts_of(batch)
        if self.reads_endings and not is_transcribed(texts):
            raise TurnlabError(
                "Vapi's wait depends on how its own transcript ends, and that is missing in "
                f"{(~texts.is_transcribed).sum():,} of {counted(len(texts.endings), 'pause')}. Put each "
                "call's JSON from Vapi beside its recording. Or give today as seconds, for all timeouts."
            )
        neutral = Neutral(
            mode="vad",
            min_silence_duration=0.2,
            min_duration=0.0 if self.num_words else self.voice_seconds,
            min_words=self.num_words,
            resume_false_interruption=False,
        )
        return neutral.plan(batch)._replace(padding=None, waits=functools.partial(self._waits, batch))

    def _waits(self, batch: CallBatch, speech_ends: np.ndarray) -> np.ndarray:
        """An end of speech has the nearest pause's texts. The transcript does not wait for the VAD."""
        texts = texts_of(batch)
        times = texts.table["time"].to_numpy()
        if not len(times):
            return np.full(len(speech_ends), batch.transcript_lag + self.on_no_punctuation_seconds)
        nearest = np.searchsorted((times[:-1] + times[1:]) / 2, speech_ends)
        late = speech_ends - times[nearest]
        late[np.abs(late) > _SAME_EDGE] = 0.0
        return batch.transcript_lag + self.timeouts(texts)[0][nearest] - late


@functools.lru_cache(maxsize=2)
def texts_of(batch: CallBatch) -> Texts:
    return Texts(batch.texts())


def is_transcribed(texts: Texts) -> bool:
    """Whether Vapi's own transcripts show how nearly every pause's words end."""
    return (~texts.is_transcribed).sum() <= _MOST_UNTRANSCRIBED * len(texts.endings)
