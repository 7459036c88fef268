"""What LiveKit's Node SDK writes, under the names and in the units of its Python SDK.

Node counts moments and options in milliseconds, but a message's ``metrics`` in seconds. Which names are in
camelCase, and whether a message's ``created_at`` is in seconds, depends on the release.
"""

import re
from typing import Any

from turnlab._base import checks
from turnlab.formats.logs.records import LATEST_SECOND, items, mapping, unquoted

#: Added to a report that was converted.
MARK = "written_by_node"
_MOMENTS = ("created_at", "audio_recording_started_at", "timestamp", "speech_timestamp")
_OPTIONS_IN_MILLISECONDS = ("min_endpointing_delay", "max_endpointing_delay", "min_interruption_duration")
_METRICS = ("eou_metrics", "llm_metrics", "tts_metrics")


def as_python(data: dict[str, Any]) -> dict[str, Any]:
    """A report, metrics event or debug line of the Node SDK, converted. Anything else stays as it is."""
    if _is_node_report(data):
        report = _converted(data) | {MARK: True}
        options = mapping(report.get("options"))
        for name in _OPTIONS_IN_MILLISECONDS:
            if checks.is_number(milliseconds := unquoted(options.get(name))):
                options[name] = milliseconds / 1000
        return report
    metrics = mapping(data.get("metrics", data))
    if metrics.get("type") in _METRICS and any(name.endswith("Ms") for name in metrics):
        return _converted(data)
    if data.get("msg") == "eot prediction":
        renamed = {"message": data["msg"], "timestamp": data.get("time")}
        return _converted(data | renamed | {"probability": data.get("endOfTurnProbability")})
    return data


def _is_node_report(data: dict[str, Any]) -> bool:
    if "jobId" in data and "chatHistory" in data:
        return True
    if "job_id" not in data or not ("chat_history" in data or "events" in data):
        return False
    parts = [data, *items(data.get("events"))[:1], *items(mapping(data.get("chat_history")).get("items"))[:1]]
    return any(
        _in_milliseconds(mapping(part).get(name)) for part in parts for name in (*_MOMENTS, "createdAt")
    )


def _in_milliseconds(moment: Any) -> bool:
    return checks.is_number(unquoted(moment)) and unquoted(moment) > LATEST_SECOND


def _converted(value: Any) -> Any:
    if isinstance(value, list):
        return [_converted(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = {}
    for key, item in value.items():
        name = re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", key).lower()
        if name in _MOMENTS and _in_milliseconds(item):
            converted[name] = unquoted(item) / 1000
        elif name.endswith("_ms") and checks.is_number(unquoted(item)):
            converted[name.removesuffix("_ms")] = unquoted(item) / 1000
        else:
            converted[name] = _converted(item)
    return converted
