"""A Vapi setting as the body of an update to the assistant, and back.

An update replaces a plan whole. So a body has all of the plan that it changes, as the assistant had it.
Where that is not known, the command lays the body over the assistant's present plan before it sends it.
"""

import json
import re
from typing import Any

from turnlab.formats import vapi
from turnlab.runtimes.export.detector import CannotExport
from turnlab.runtimes.settings.vapi import Vapi

FILE_NAME = "vapi_assistant_update.json"
_START, _STOP = vapi.PLANS
_KEY = '-H "Authorization: Bearer ${VAPI_API_KEY:?}"'
#: Keeps the other values of each plan, and the rules that are not turnlab's.
_MERGE = (
    ". as $now | $file[0].PART | with_entries(($now[.key] // {}) as $old | .value |= $old * . + "
    "if .customEndpointingRules then {customEndpointingRules: ([$old.customEndpointingRules[]? | "
    f'select(.regex // "" | startswith("{vapi.RULE_MARK}") | not)] '
    "+ .customEndpointingRules)} else {} end)"
)


def document_of(setting: Vapi, previous: Vapi | None, plans: list[str]) -> dict[str, Any]:
    """The file's values. ``plans`` are those that were tuned. Any other that has changed is sent too."""
    whole = _plans_of(setting)
    before = whole if previous is None else _plans_of(previous)
    sent = [plan for plan in vapi.PLANS if plan in plans or whole[plan] != before[plan]]
    if _START in sent and setting.model:
        raise CannotExport(f"This assistant's turns are ended by {setting.model}, so its timeouts stay.")
    document: dict[str, Any] = {"runtime": "vapi", "apply": _command(setting, "setting")}
    if previous is not None:
        document["rollback"] = _command(setting, "previous")
    document["setting"] = {plan: whole[plan] for plan in sent}
    if previous is not None:
        document["previous"] = {plan: before[plan] for plan in sent}
    return document | {
        "unchanged": {plan: whole[plan] for plan in vapi.PLANS if plan not in sent},
        "assistant": {"id": setting.assistant_id, "model": setting.model, "known": setting.plans is not None},
    }


def instructions(setting: Vapi, document: dict[str, Any]) -> list[str]:
    """The command that applies the file, and then sentences."""
    needs = "your private key in VAPI_API_KEY"
    if not _id_of(setting):
        needs += " and the assistant's id in VAPI_ASSISTANT_ID"
    said = [
        document["apply"],
        f'"setting" is the body of the update. The command takes curl and jq, with {needs}.',
    ]
    if setting.plans is None:
        said.append(
            "Your assistant's other settings were not known, so the command fetches and keeps them. Rules of "
            "your own stay first, and were not measured: to include them, give its JSON as today."
        )
    else:
        said.append("It keeps the plan's other values and your own rules, as they were in today's setting.")
    if "rollback" in document:
        said.append(f"To roll back, run: {document['rollback']}")
    else:
        said.append("Today's values are not known, so save your assistant's JSON first, to roll back to.")
    return [*said, "A call that sets the plan in assistantOverrides needs the same body there."]


def options_in(document: Any) -> tuple[dict[str, Any], dict[str, Any] | None] | None:
    """The options of an export, an assistant or a call, and any previous ones. None for other JSON."""
    if vapi.part(document).get("runtime") == "vapi":
        found = {part: _exported(document, part) for part in ("setting", "previous") if part in document}
        return found["setting"], found.get("previous")
    if (call := vapi.call_in(document)) is not None:
        if (assistant := vapi.assistant_of(call)) is None:
            raise ValueError("this call gives only its assistant's id")
        return vapi.options_of(assistant), None
    return (vapi.options_of(document), None) if vapi.is_assistant(document) else None


def _exported(document: dict[str, Any], part: str) -> dict[str, Any]:
    assistant = document["assistant"]
    options = vapi.options_of({"id": assistant["id"], **document["unchanged"], **document[part]})
    return options | {"model": assistant["model"], "plans": options["plans"] if assistant["known"] else None}


def _plans_of(setting: Vapi) -> dict[str, Any]:
    plans = json.loads(setting.plans or "{}")
    for name, (*path, key) in vapi.PLACES.items():
        inner = plans
        for step in path:
            inner = inner.setdefault(step, {})
        inner[key] = getattr(setting, name)
    plans[_START]["customEndpointingRules"] = setting.rules()
    return plans


def _id_of(setting: Vapi) -> str | None:
    """Only an id that a shell takes as it is goes into a command."""
    return setting.assistant_id if re.fullmatch(r"[A-Za-z0-9-]+", setting.assistant_id or "") else None


def _command(setting: Vapi, part: str) -> str:
    address = f'"https://api.vapi.ai/assistant/{_id_of(setting) or "${VAPI_ASSISTANT_ID:?}"}"'
    body = f"jq .{part} {FILE_NAME}"
    if setting.plans is None:
        merge = _MERGE.replace("PART", part)
        body = f"curl -fsS {address} {_KEY} | jq --slurpfile file {FILE_NAME} '{merge}'"
    return (
        f'{body} | curl --fail-with-body -X PATCH {address} {_KEY} -H "Content-Type: application/json" -d @-'
    )
