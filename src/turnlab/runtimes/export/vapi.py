"""A Vapi setting as an update to the assistant, and back.

Vapi replaces a speaking plan whole, and the assistant may have been edited since the calls were made. So the
commands fetch the assistant, change only the values that turnlab tunes, and send the plans back. Calls that
give their own setting, in an inline assistant or in overrides, get the values to paste and no command.
"""

import copy
import json
import re
from typing import Any

from turnlab.formats import vapi
from turnlab.runtimes.export.detector import CannotExport
from turnlab.runtimes.settings.vapi import Vapi

FILE_NAME = "vapi_assistant_update.json"
#: Format 2 has ``sent_in``, and has no commands if that is set.
FORMAT_VERSION = 2
_START, _RULES = vapi.RULES_PLACE

# The rest are jq programs, whose input is the assistant as it is now.
_DEFINITIONS = (
    f"def places: {json.dumps(list(vapi.PLACES.values()))}; "
    f'def ours: .regex // "" | startswith("{vapi.RULE_MARK}"); '
    f"def rules: .{_START}.{_RULES}; "
    # The plans that $new names, as they are now, but with the tuned values and turnlab's rules of $new.
    "def with_values($new): . as $now | $new | with_entries(.value = ($now[.key] // {})) | "
    "reduce (places[] | select($new[.[0]])) as $place (.; ($new | getpath($place)) as $value | "
    "if $value == null then delpaths([$place]) else setpath($place; $value) end) | "
    f"if $new.{_START} then "
    "rules = [(rules // [])[] | select(ours | not)] + [($new | rules // [])[] | select(ours)] else . end; "
)
#: The same rule as ``vapi.turn_model``.
_HAS_TURN_MODEL = (
    f".{_START}.smartEndpointingPlan.provider or .{_START}.smartEndpointingEnabled or "
    '(.model.model // "" | startswith("gpt-live")) or (.transcriber.model // "" | startswith("flux")) or '
    f"((.transcriber.provider | IN({json.dumps(vapi.TURN_ENDING_TRANSCRIBERS)}[])) "
    'and .transcriber.turnTaking != "manual")'
)
_NEW_PLANS = (
    f"if $file[0].setting.{_START} and ({_HAS_TURN_MODEL}) then "
    'error("A model ends the turns of this assistant, so these timeouts do not apply. Nothing was changed.") '
    "else with_values($file[0].setting) end"
)
#: The values that the update would replace, or null if the assistant has the new ones already.
_REPLACED = (
    ". as $now | ($file[0].setting | with_entries(.value = ($now[.key] // {}))) as $plans | "
    "({} | with_values($plans)) as $old | "
    "if with_values($old) == with_values($file[0].setting) then null else $old end"
)


def document_of(setting: Vapi, previous: Vapi | None, plans: list[str]) -> dict[str, Any]:
    """The file's values. ``plans`` are those that were tuned. Any other that has changed is sent too."""
    whole = _plans_of(setting)
    before = whole if previous is None else _plans_of(previous)
    sent = [plan for plan in vapi.PLANS if plan in plans or whole[plan] != before[plan]]
    if _START in sent and setting.model:
        raise CannotExport(
            f"A model ({setting.model}) ends this assistant's turns, so its timeouts have no effect."
        )
    document: dict[str, Any] = {"runtime": "vapi"}
    if setting.sent_in is None:
        document |= {"apply": _apply(setting), "rollback": _rollback(setting)}
    document["setting"] = {plan: whole[plan] for plan in sent}
    if previous is not None:
        document["previous"] = {plan: before[plan] for plan in sent}
    document["unchanged"] = {plan: whole[plan] for plan in vapi.PLANS if plan not in sent}
    document["assistant"] = {
        "id": setting.assistant_id,
        "model": setting.model,
        "known": setting.plans is not None,
        "sent_in": setting.sent_in,
    }
    return document


def instructions(setting: Vapi, document: dict[str, Any]) -> list[str]:
    """The command that applies the file, or the lines to paste, and then sentences that explain them."""
    if setting.sent_in is not None:
        lines = copy.deepcopy(document["setting"])
        if not any(vapi.part(document, part, _START).get(_RULES) for part in ("setting", "previous")):
            vapi.part(lines, _START).pop(_RULES, None)  # Pasted, an empty list would erase any newer rules.
        said = [
            json.dumps(lines, indent=2),
            f'Your calls give their turn-taking in "{setting.sent_in}", so updating a saved assistant would '
            f'not change them. Put these lines in "{setting.sent_in}", where your code creates a call.',
        ]
        if "previous" in document:
            said.append(f'To roll back, put in the lines under "previous" in {FILE_NAME}.')
        return said

    needs = "your private key in VAPI_API_KEY"
    if not _id_of(setting):
        needs += " and the assistant's id in VAPI_ASSISTANT_ID"
    said = [
        _running("apply"),
        f"This needs curl and jq, with {needs}. It fetches your assistant and changes only the tuned values. "
        "Your own rules and all other values stay. It stops if a model ends the assistant's turns.",
        f"It saves the values that it replaces in this folder. To restore them, run: {_running('rollback')}",
    ]
    if setting.plans is None:
        said.append(
            "Any rules of your own were not known, so they were not measured. To include them, give your "
            "assistant's JSON as today."
        )
    return said


def options_in(document: Any) -> tuple[dict[str, Any], dict[str, Any] | None] | None:
    """The options of an export, an assistant or a call, and any previous ones. None for other JSON."""
    if vapi.part(document).get("runtime") == "vapi":
        found = {part: _exported(document, part) for part in ("setting", "previous") if part in document}
        return found["setting"], found.get("previous")
    if (call := vapi.call_in(document)) is not None:
        if (options := vapi.options_of_call(call)) is None:
            raise ValueError("this call gives only its assistant's id")
        return options, None
    return (vapi.options_of(document), None) if vapi.is_assistant(document) else None


def _exported(document: dict[str, Any], part: str) -> dict[str, Any]:
    assistant = document["assistant"]
    options = vapi.options_of({"id": assistant["id"], **document["unchanged"], **document[part]})
    return options | {
        "model": assistant["model"],
        "plans": options["plans"] if assistant["known"] else None,
        "sent_in": assistant.get("sent_in"),
    }


def _plans_of(setting: Vapi) -> dict[str, Any]:
    plans = json.loads(setting.plans or "{}")
    for name, (*path, key) in vapi.PLACES.items():
        inner = plans
        for step in path:
            inner = inner.setdefault(step, {})
        inner[key] = getattr(setting, name)
    plans[_START][_RULES] = setting.rules()
    return plans


def _id_of(setting: Vapi) -> str | None:
    """Only an id that a shell takes as it is goes into a command."""
    return setting.assistant_id if re.fullmatch(r"[A-Za-z0-9-]+", setting.assistant_id or "") else None


def _running(command: str) -> str:
    return f'sh -c "$(jq -r .{command} {FILE_NAME})"'


def _apply(setting: Vapi) -> str:
    return _script(
        setting,
        f"plans=$({_jq(_NEW_PLANS)})",
        f"replaced=$({_jq(_REPLACED)})",
        """if [ "$replaced" != null ]; then printf '%s\\n' "$replaced" > "$saved"; fi""",
    )


def _rollback(setting: Vapi) -> str:
    """Without the values that ``apply`` saved, as on another machine, today's values in the file serve."""
    previous = "jq '.previous // error(\"The values from before the update are not in this folder.\")'"
    return _script(
        setting,
        f'old=$(if [ -e "$saved" ]; then cat "$saved"; else {previous} {FILE_NAME}; fi)',
        f"""plans=$({_jq("with_values($old)", '--argjson old "$old"')})""",
    )


def _jq(program: str, arguments: str = f"--slurpfile file {FILE_NAME}") -> str:
    return f"""printf %s "$assistant" | jq {arguments} "$definitions"'{program}'"""


def _script(setting: Vapi, *steps: str) -> str:
    """A shell script that fetches the assistant, sets ``plans`` in its ``steps``, and sends them.

    A step that fails ends the script, so nothing is sent after an error.
    """
    lines = [
        f"id={_id_of(setting) or '${VAPI_ASSISTANT_ID:?}'}",
        'url="${VAPI_BASE_URL:-https://api.vapi.ai}/assistant/$id"',
        'key="Authorization: Bearer ${VAPI_API_KEY:?}"',
        'saved="vapi_before_update_$id.json"',
        f"definitions='{_DEFINITIONS}'",
        'assistant=$(curl -fsS "$url" -H "$key")',
        '[ -n "$assistant" ]',
        *steps,
        # The answer holds the whole assistant, with its secrets, so it is shown only if it is an error.
        """{ answer=$(printf %s "$plans" | curl -sS --fail-with-body -X PATCH "$url" -H "$key" """
        """-H "Content-Type: application/json" -d @-) || { printf '%s\\n' "$answer" >&2; exit 1; }; }""",
        'echo "Updated assistant $id."',
    ]
    return f"({' && '.join(lines)})"
