"""ElevenLabs' conversations and Retell's calls. Neither logs when it ended a turn."""

from typing import Any

from turnlab._base import checks
from turnlab.formats.callers import pseudonym
from turnlab.formats.logs.records import TRANSFERRED, Record, Session, items, mapping, unquoted
from turnlab.formats.transcripts import TRANSFER_TARGET, retell_utterances

_ELEVENLABS_ROLES = {"user": "caller", "agent": "agent"}
#: Retell's ``disconnection_reason`` where a machine took the call: voicemail, or a phone menu.
_RETELL_MACHINES = ("voicemail_reached", "ivr_reached")
#: And where the caller went on with somebody else. In a take-over, that is a person who was listening in.
_RETELL_TRANSFERS = ("call_transfer", "transfer_bridged", "call_take_over")


def conversation_in(record: Record) -> dict[str, Any]:
    """ElevenLabs' conversation, which a webhook wraps in ``data``. It is empty for any other record."""
    conversation = mapping(record.data.get("data")) or record.data
    return conversation if _timed_turns(conversation) else {}


def _timed_turns(conversation: dict[str, Any]) -> list[dict[str, Any]]:
    turns = map(mapping, items(conversation.get("transcript")))
    return [turn for turn in turns if "time_in_call_secs" in turn]


def read_elevenlabs(session: Session) -> None:
    """Each turn has its text and the whole second in which it began."""
    for record in session.records:
        conversation = conversation_in(record)
        if not (turns := _timed_turns(conversation)):
            continue
        session.recording_start = 0.0
        session.aliases += filter(None, [str(conversation.get("conversation_id") or "")])
        phone_call = mapping(mapping(conversation.get("metadata")).get("phone_call"))
        session.caller_id = pseudonym(phone_call.get("external_number"))
        # After a transfer that failed, the agent goes on. The result can be in a later turn than the request.
        results = [mapping(result) for turn in turns for result in items(turn.get("tool_results"))]
        failed = [result.get("request_id") for result in results if _has_failed(result)]
        for number, turn in enumerate(turns, 1):
            second = session.number(record.inner(f"turn {number}", turn), "time_in_call_secs")
            if party := _ELEVENLABS_ROLES.get(str(turn.get("role"))):
                session.say(record, party, second + 0.5, turn.get("message"))
            requests = map(mapping, items(turn.get("tool_calls")))
            tools = {str(each.get("tool_name")) for each in requests if each.get("request_id") not in failed}
            session.voicemail |= "voicemail_detection" in tools
            if "transfer_to_number" in tools:
                session.end(second + 1, TRANSFERRED)


def _has_failed(result: dict) -> bool:
    return result.get("is_error") is True or mapping(result.get("result")).get("status") == "error"


def read_retell(session: Session) -> None:
    """How the call went. Its timed words are read as a transcript, by ``formats.transcripts``."""
    for record in session.records:
        if (utterances := retell_utterances(record.data)) is not None:
            _retell_call(session, record, list(map(mapping, utterances)))


def _retell_call(session: Session, record: Record, utterances: list[dict]) -> None:
    call = mapping(record.data.get("call")) or record.data
    session.recording_start = 0.0
    session.files.add(record.file)
    in_voicemail = mapping(call.get("call_analysis")).get("in_voicemail") is True
    session.voicemail = in_voicemail or call.get("disconnection_reason") in _RETELL_MACHINES
    ends = []
    for utterance in utterances:
        for word in map(mapping, items(utterance.get("words"))):
            start, end = unquoted(word.get("start")), unquoted(word.get("end"))
            if utterance.get("role") == TRANSFER_TARGET and checks.is_number(start):
                session.end(start, TRANSFERRED)
            ends += [end] if checks.is_number(end) else []
    if ends and call.get("disconnection_reason") in _RETELL_TRANSFERS:
        session.end(max(ends), TRANSFERRED)
