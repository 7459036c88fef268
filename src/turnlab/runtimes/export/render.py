"""A setting as its runtime takes it, with the evidence for it and the setting to go back to."""

import functools
import importlib.metadata
import json
import pprint
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import amount, counted
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat

FORMAT_VERSION = 1
_STATUS = {True: "EVIDENCE states its guarantee.", False: "NO GUARANTEE: see EVIDENCE."}


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """``text`` is a Python module, or for OpenAI a JSON document. ``name`` is a file name for it."""

    name: str
    text: str
    evidence: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.text

    def save(self, path: str | Path) -> Path:
        """Write it to a new file, or under its ``name`` into a folder."""
        path = Path(path).expanduser()
        path = path / self.name if path.is_dir() else path
        if path.exists() and path.read_bytes() != self.text.encode():
            raise TurnlabError(f"{path} exists, and may be the setting in use. Name a new file.")
        with files.atomic(path) as scratch:
            scratch.write_bytes(self.text.encode())
        return path


def export(chosen: Advice | Setting, *, previous: Setting | None = None) -> Export:
    """Write a recommendation, or a bare setting, for LiveKit, Pipecat or OpenAI.

    Options that the runtime would ignore are left out.

    >>> json.loads(export(OpenAI(type="semantic_vad")).text)["setting"]["session"]["audio"]["input"]
    {'turn_detection': {'type': 'semantic_vad', 'eagerness': 'auto', 'interrupt_response': True}}
    """
    setting = chosen.setting if isinstance(chosen, Advice) else require_setting(chosen)
    if not can_export(setting):
        raise TurnlabError(
            f"{setting!r} belongs to no runtime. Only LiveKit, Pipecat and OpenAI are exported."
        )
    if previous is not None and type(previous) is not type(setting):
        raise TurnlabError(f"previous must be a {type(setting).__name__} setting too, not {previous!r}.")
    write = _WRITERS[type(setting)]
    by_value = chosen.by_value if isinstance(chosen, Advice) else {}
    values: dict[str, Any] = {
        "setting": write(setting),
        "by_value": {value: write(own) for value, own in by_value.items()},
        "previous": previous and write(previous),
        "evidence": _evidence(chosen, setting),
    }
    if isinstance(setting, OpenAI):
        document = {"format": "turnlab export", "format_version": FORMAT_VERSION}
        document |= {key: value for key, value in values.items() if value}
        return Export("openai_turn_detection.json", json.dumps(document, indent=2) + "\n", values["evidence"])

    runtime, both = type(setting).__name__.lower(), [setting, previous or setting]
    text = (
        _templates()
        .get_template(f"{runtime}.py.jinja")
        .render(
            **values,
            version=setting.version,
            status=_STATUS[values["evidence"]["guaranteed"]],
            needs_detector=any(each.has_model for each in both),
            vads=sorted({getattr(each, "vad", "") for each in both}),
            stt_latency=getattr(setting, "ttfs_p99_latency", None),
        )
    )
    return Export(f"{runtime}_turn_handling.py", text, values["evidence"])


def can_export(setting: Setting) -> bool:
    return type(setting) in _WRITERS


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("turnlab.runtimes.export")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["literal"] = _literal
    return templates


def _literal(value: object, indent: str = "") -> str:
    """Python source for a value, an entry to a line. All text goes through ``repr``."""
    inner = indent + "    "
    if isinstance(value, dict):
        return (
            "{\n" + "".join(f"{inner}{k!r}: {_literal(v, inner)},\n" for k, v in value.items()) + indent + "}"
        )
    if isinstance(value, list) and value:
        return "[\n" + "".join(f"{inner}{_literal(item, inner)},\n" for item in value) + indent + "]"
    return pprint.pformat(value, width=80).replace("\n", f"\n{indent}")


def _evidence(chosen: Advice | Setting, setting: Setting) -> dict[str, Any]:
    evidence: dict[str, Any] = {
        "runtime": setting.version,
        "turnlab": importlib.metadata.version("turnlab"),
        "guaranteed": isinstance(chosen, Advice) and chosen.guaranteed,
    }
    if not isinstance(chosen, Advice):
        return evidence | {"claim": "No guarantee: this setting was exported without a measurement."}
    rows = chosen.summary[chosen.summary["n"] > 0].to_dict("records")
    evidence |= {"claim": chosen.sentence, "measured": {row["metric"]: _measured(row) for row in rows}}
    evidence |= {"upper_bound": round(chosen.bound, 6)} if chosen.bound is not None else {}
    evidence |= {"by": chosen.column} if chosen.column else {}
    return evidence | {"basis": list(chosen.basis)}


def _measured(row: dict[Any, Any]) -> str:
    count = "" if pd.isna(row["count"]) else f"{row['count']:,} of "
    return f"{amount(row['metric'], row['estimate'])} ({count}{counted(row['n'], row['per'])})"


def _options(setting: Setting, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(setting, name)) is not None}


def _livekit(s: LiveKit) -> dict[str, Any]:
    endpointing = ["mode", "min_delay"]
    if s.uses_max_delay:
        endpointing.append("max_delay")
    if s.mode == "dynamic":
        endpointing.append("alpha")
    # Left to itself, LiveKit may pick its hosted adaptive mode, which was not replayed.
    interruption: dict[str, Any] = {"enabled": s.allow_interruptions, "mode": "vad"}
    if s.allow_interruptions:
        interruption |= _options(s, "min_duration", "min_words") | {"resume_false_interruption": s.can_pause}
        interruption |= _options(s, "false_interruption_timeout") if s.can_pause else {}
    handling = {"endpointing": _options(s, *endpointing), "interruption": interruption}
    vad = ("activation_threshold", "deactivation_threshold", "min_speech_duration", "min_silence_duration")
    return {
        "vad_kind": s.vad,
        "vad": _options(s, *vad, "prefix_padding_duration"),
        **({"detector": _options(s, "unlikely_threshold")} if s.has_model else {}),
        "turn_handling": handling if s.has_model else {"turn_detection": s.turn_detection, **handling},
        "aec_warmup_duration": s.aec_warmup_duration,
    }


def _pipecat(s: Pipecat) -> dict[str, Any]:
    start = _options(s, "use_interim", "enable_interruptions")
    if s.min_words:
        start = {"min_words": s.min_words, **start}
    values = {"vad": _options(s, "confidence", "start_secs", "stop_secs", "min_volume"), "start": start}
    if s.has_model:
        values["smart_turn"] = {"stop_secs": s.smart_turn_stop_secs}
        values["stop"] = _options(s, "wait_for_transcript")
    else:
        values["stop"] = _options(s, "user_speech_timeout", "wait_for_transcript")
    return {**values, "user_turn_stop_timeout": s.user_turn_stop_timeout}


def _openai(s: OpenAI) -> dict[str, Any]:
    audio = {"input": {"turn_detection": _options(s, *s.option_names)}}
    return {"type": "session.update", "session": {"type": "realtime", "audio": audio}}


_WRITERS: dict[type, Any] = {LiveKit: _livekit, Pipecat: _pipecat, OpenAI: _openai}
