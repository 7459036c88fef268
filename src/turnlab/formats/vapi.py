"""Vapi's JSON: a call object or an end-of-call report, and an assistant's turn-taking options.

These files also hold keys, phone numbers and the addresses of recordings. So every value is picked by name.
"""

import copy
import json
import math
import re
from typing import Any

from turnlab.formats.callers import fold, pseudonym
from turnlab.formats.source import as_text

#: The roles that speak, and the party that each is.
SPEAKERS = {"user": "caller", "bot": "agent", "assistant": "agent"}
UNSPOKEN = ("system", "tool", "tool_calls", "tool_call_result")
PLANS = ("startSpeakingPlan", "stopSpeakingPlan")
#: Each option that turnlab replays, and where an assistant has it.
PLACES = {
    "on_punctuation_seconds": ("startSpeakingPlan", "transcriptionEndpointingPlan", "onPunctuationSeconds"),
    "on_no_punctuation_seconds": (
        "startSpeakingPlan",
        "transcriptionEndpointingPlan",
        "onNoPunctuationSeconds",
    ),
    "on_number_seconds": ("startSpeakingPlan", "transcriptionEndpointingPlan", "onNumberSeconds"),
    "num_words": ("stopSpeakingPlan", "numWords"),
    "voice_seconds": ("stopSpeakingPlan", "voiceSeconds"),
}
RULES_PLACE = ("startSpeakingPlan", "customEndpointingRules")
#: The transcribers that end turns themselves, so that the transcription timeouts have no effect. Vapi's own
#: does not if its ``turnTaking`` is "manual". Deepgram's does with a Flux model.
TURN_ENDING_TRANSCRIBERS = ("assembly-ai", "soniox", "speechmatics", "vapi")
#: A rule whose pattern begins so is turnlab's, for the kind of prompt that follows.
RULE_MARK = "(?:turnlab "
_OWN_RULE = re.compile(re.escape(RULE_MARK) + r"(dictation|open|yes_no)\)")
_REPORT = "end-of-call-report"
#: A word's time beyond this is Unix time in milliseconds, as some transcribers give it.
_UNIX_MS = 1e11


def call_in(data: Any) -> dict[str, Any] | None:
    """The call in a call object or in a report, which a webhook wraps in ``message``. None for other JSON."""
    if isinstance(data, list) and len(data) == 1:
        data = data[0]
    data = part(data, "message") or data
    if not isinstance(data, dict):
        return None
    call = part(data, "call") | {key: value for key, value in data.items() if value}
    messages = part(call, "artifact").get("messages") or call.get("messages")
    is_timed = isinstance(messages, list) and any(
        isinstance(message, dict) and "secondsFromStart" in message for message in messages
    )
    has_ended = data.get("type") == _REPORT or ("orgId" in data and "endedReason" in data)
    if not (is_timed or has_ended):
        return None
    return call | {"messages": messages or []}


def part(value: Any, *keys: str) -> dict[str, Any]:
    """The object below these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def role_of(message: dict[str, Any]) -> str:
    return fold(message.get("role"))


def span_of(message: dict[str, Any]) -> tuple[float, float]:
    """A message's start and end in seconds of the call, or NaN. Its ``duration`` leaves out its pauses."""
    start, length = (
        _number(message, "secondsFromStart"),
        _number(message, "endTime") - _number(message, "time"),
    )
    if math.isnan(length):
        length = _number(message, "duration")
    return start, round(start + length / 1000, 6)


def words_of(message: dict[str, Any]) -> list[tuple[float, float, Any]]:
    """The start, the end and the punctuated text of each word of a message that times any of its words.

    Vapi joins a caller's consecutive transcripts into one message, and keeps the word times of the first
    transcript only. The words after those have NaN for both times.

    >>> timed = [{"punctuated_word": "Yes.", "start": 1.0, "end": 1.3}]
    >>> words_of({"message": "Yes. On Monday.", "metadata": {"wordLevelConfidence": timed}})
    [(1.0, 1.3, 'Yes.'), (nan, nan, 'On'), (nan, nan, 'Monday.')]
    """

    def seconds(word: dict[str, Any], edge: str) -> float:
        time = _number(word, edge)
        if time > _UNIX_MS:
            return round(span_of(message)[0] + (time - _number(message, "time")) / 1000, 6)
        return time

    timed = [
        (seconds(word, "start"), seconds(word, "end"), word.get("punctuated_word") or word.get("word"))
        for word in part(message, "metadata").get("wordLevelConfidence") or []
    ]
    if not timed:
        return []
    rest = _text_after(as_text(message.get("message")), [as_text(text) for _, _, text in timed])
    return timed + [(math.nan, math.nan, word) for word in rest.split()]


def _text_after(text: str, words: list[str]) -> str:
    """What follows the first ``words`` of a text. Only letters count, as the punctuation may differ."""
    letters = sum(character.isalnum() for word in words for character in word)
    positions = [at for at, character in enumerate(text) if character.isalnum()]
    return text[positions[letters] :] if letters < len(positions) else ""


def _number(item: dict[str, Any], key: str) -> float:
    return math.nan if item.get(key) is None else float(item[key])


def caller_of(call: dict[str, Any]) -> str | None:
    """A pseudonym for the customer. A web call has none."""
    customer = part(call, "customer")
    return pseudonym(customer.get("number") or customer.get("sipUri"), call.get("orgId"))


def assistant_of(call: dict[str, Any]) -> dict[str, Any] | None:
    """The assistant that served a call, with the call's overrides. None if the call gives only its id.

    >>> assistant_of({
    ...     "assistant": {"stopSpeakingPlan": {"numWords": 2, "voiceSeconds": 0.3}},
    ...     "assistantOverrides": {"stopSpeakingPlan": {"numWords": 0}},
    ... })["stopSpeakingPlan"]
    {'numWords': 0, 'voiceSeconds': 0.3}
    """
    if not (assistant := part(call, "assistant")):
        return None
    return _merged({"id": call.get("assistantId")}, _merged(assistant, part(call, "assistantOverrides")))


def _merged(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Objects are merged field by field, at every depth. Any other value replaces the one beneath it."""
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict):
            merged[key] = _merged(part(base, key), value)
        elif value is not None:
            merged[key] = value
    return merged


def sent_in(call: dict[str, Any]) -> str | None:
    """The field in which the request for a call gave its turn-taking. None if a saved assistant did."""
    overrides = part(call, "assistantOverrides")
    places = [*PLACES.values(), RULES_PLACE]
    if any(part(overrides, *path).get(key) is not None for *path, key in places):
        return "assistantOverrides"
    if part(call, "assistant") and not (call.get("assistantId") or part(call, "assistant").get("id")):
        return "assistant"
    return None


def options_of_call(call: dict[str, Any]) -> dict[str, Any] | None:
    """``options_of`` the assistant that served a call. None if the call gives only its id."""
    if (assistant := assistant_of(call)) is None:
        return None
    field = sent_in(call)
    return options_of(assistant) | ({"sent_in": field} if field else {})


def is_assistant(data: Any) -> bool:
    """Whether JSON has a speaking plan, or what an assistant that sets none has."""
    keys = part(data).keys()
    return bool(keys & set(PLANS)) or any("provider" in part(data, key) for key in ("transcriber", "voice"))


def options_of(assistant: dict[str, Any]) -> dict[str, Any]:
    """An assistant's turn-taking, as ``turnlab.runtimes.Vapi`` takes it.

    >>> options_of({"stopSpeakingPlan": {"numWords": 2, "backoffSeconds": 1}, "model": {"apiKey": "secret"}})
    {'num_words': 2, 'plans': '{"stopSpeakingPlan": {"backoffSeconds": 1}}'}
    """
    plans = {name: copy.deepcopy(part(assistant, name)) for name in PLANS}
    options = {name: part(plans, *place[:-1]).pop(place[-1], None) for name, place in PLACES.items()}
    start = plans["startSpeakingPlan"]
    options |= _rule_options(start.pop("customEndpointingRules", None) or [])
    if smart := part(start, "smartEndpointingPlan"):
        # An endpointing server comes with its address and its secret.
        start["smartEndpointingPlan"] = {
            key: smart[key] for key in ("provider", "waitFunction") if key in smart
        }
    if not start.get("transcriptionEndpointingPlan"):
        start.pop("transcriptionEndpointingPlan", None)
    options["plans"] = json.dumps({name: plan for name, plan in plans.items() if plan}, sort_keys=True)
    options |= {"model": turn_model(assistant), "assistant_id": assistant.get("id")}
    # A value of the wrong kind is kept as text, to be refused by its name.
    return {
        name: value if isinstance(value, str | int | float) else json.dumps(value)
        for name, value in options.items()
        if value is not None
    }


def _rule_options(rules: Any) -> dict[str, Any]:
    options, own, patterns = {}, [], {}
    for rule in rules if isinstance(rules, list) else [rules]:
        if marked := _OWN_RULE.match(str(part(rule).get("regex"))):
            options[f"{marked[1]}_seconds"], patterns[marked[1]] = rule.get("timeoutSeconds"), rule["regex"]
        else:
            own.append(rule)
    return options | {"own_rules": own or None, "patterns": patterns or None}


def turn_model(assistant: dict[str, Any]) -> str | None:
    """The model that ends turns in place of the transcription timeouts, if there is one."""
    plan, transcriber = part(assistant, "startSpeakingPlan"), part(assistant, "transcriber")
    if smart := part(plan, "smartEndpointingPlan").get("provider") or plan.get("smartEndpointingEnabled"):
        return "vapi" if smart is True else str(smart)
    if str(part(assistant, "model").get("model")).startswith("gpt-live"):
        return "gpt-live"
    if str(transcriber.get("model")).startswith("flux"):
        return "deepgram-flux"
    if transcriber.get("provider") in TURN_ENDING_TRANSCRIBERS and transcriber.get("turnTaking") != "manual":
        return str(transcriber["provider"])
    return None
