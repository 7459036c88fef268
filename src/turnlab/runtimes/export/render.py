"""A setting as its runtime takes it, with the evidence for it and the setting to go back to."""

import dataclasses
import importlib.metadata
import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import export as findings
from turnlab._base.findings.core import hidden_in_words
from turnlab._base.wording import amount, counted
from turnlab.core.states import PROMPT
from turnlab.detectors.protocol import Detector
from turnlab.detectors.registry import resolve
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.formats.vapi import PLANS
from turnlab.live.checks import LONGEST_WAIT
from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.export import instructions, python_file, vapi, versions
from turnlab.runtimes.export.detector import STOCK_SHA256, CannotExport, describe, files_of
from turnlab.runtimes.export.folder import Export
from turnlab.runtimes.export.reading import FILE_NAMES, JSON_FORMAT_VERSION, read_export
from turnlab.runtimes.export.values import Scope, asks_detector, longest_wait, states_end_of_turn, to_values
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.settings.vapi import Vapi

_STATUS = {True: "EVIDENCE states its guarantee.", False: "NO GUARANTEE: see EVIDENCE."}


@dataclass(frozen=True, kw_only=True)
class _Choice:
    """An advice, a bare setting or an exported file, in one form."""

    setting: Setting
    evidence: dict[str, Any]
    by_value: Mapping[str, Setting] = field(default_factory=dict)
    #: The replay's turn model, or what an exported file says of its own, and that file's folder.
    model: Any = None
    described: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    previous: Setting | None = None
    #: The patterns with which a live agent finds the prompts, if it can.
    prompt_rules: Mapping[str, list[str]] | None = None
    fallback_wait: float | None = None

    @property
    def scope(self) -> Scope:
        is_barge_in = "false_interruption_rate" in self.evidence.get("measured", {})
        return Scope(
            end_of_turn=not is_barge_in or states_end_of_turn(self.setting),
            barge_in=is_barge_in or "barge_in" in self.evidence,
        )


def export(
    chosen: Advice | Setting | str | Path,
    *,
    previous: Setting | None = None,
    detector: Any = None,
    barge_in: Advice | Setting | str | Path | None = None,
    fallback_wait: float | None = None,
) -> Export:
    """Write a recommendation, or a bare setting, for LiveKit, Pipecat, OpenAI or Vapi.

    Args:
        chosen: An advice, a setting, or the path of an earlier export.
        previous: The setting that the user runs now, to roll back to. An earlier export knows its own.
            Without one, a rollback leaves the agent's own options as they are.
        detector: The turn model, in any form that ``turnlab.score`` takes. An advice knows its own, unless
            it was measured on a table of scores. For a bare setting the default is Smart Turn.
        barge_in: A second choice in any form of ``chosen``, from which the barge-in options are taken.
        fallback_wait: The seconds that a turn waits when the export's policy cannot run. The default is the
            longest wait of ``previous``, or without that, of the policy itself.

    Returns:
        The file's ``name`` and ``text``, and ``save`` to write it with the files that it needs.

    Raises:
        CannotExport: The file would not do what was measured.
        TurnlabError: The settings are of no runtime, or of different ones.

    >>> from turnlab.runtimes import OpenAI
    >>> json.loads(export(OpenAI(type="semantic_vad")).text)["setting"]["session"]["audio"]["input"]
    {'turn_detection': {'type': 'semantic_vad', 'eagerness': 'auto'}}
    """
    choice = _choice_of(chosen)
    if not choice.setting.exportable:
        raise TurnlabError(
            f"{choice.setting!r} belongs to no runtime. Only LiveKit, Pipecat, OpenAI and Vapi are exported."
        )
    if barge_in is not None:
        choice = _combined(choice, _choice_of(barge_in))
    setting = choice.setting
    previous = previous or choice.previous
    if previous is not None and previous.runtime != setting.runtime:
        raise TurnlabError(f"previous must be a {type(setting).__name__} setting too, not {previous!r}.")
    if fallback_wait is not None and not (
        checks.is_number(fallback_wait) and 0 < fallback_wait <= LONGEST_WAIT
    ):
        raise TurnlabError(f"fallback_wait must be seconds up to {LONGEST_WAIT:g}, not {fallback_wait!r}.")
    choice = dataclasses.replace(
        choice, previous=previous, fallback_wait=fallback_wait or choice.fallback_wait
    )
    if setting.runtime == "vapi":
        return _for_vapi(choice)
    if setting.runtime == "openai":
        return _for_openai(choice)
    return _for_python(choice, detector)


def _for_python(choice: _Choice, named_detector: Any) -> Export:
    setting, previous, runtime = choice.setting, choice.previous, choice.setting.runtime
    settings = [setting, *choice.by_value.values()]
    _require_switchable(choice)
    described, model = _detector_for(choice, named_detector, settings if choice.scope.end_of_turn else [])
    # Today's own setting leaves the agent's VAD alone, as a rollback does.
    scope = choice.scope._replace(detector=bool(described), vad=setting != previous or choice.scope.barge_in)
    exported = to_values(setting, scope, choice.by_value)
    values: dict[str, Any] = {"SETTING": exported, "EVIDENCE": choice.evidence, "DETECTOR": described}

    added: dict[str, Any] = {}
    notes = []
    if choice.by_value:
        added["by"] = choice.evidence["by"]
        if added["by"] != PROMPT or not choice.prompt_rules:
            added["needs_switch"] = True
        elif choice.prompt_rules != PROMPT_RULES:
            values["PROMPTS"] = dict(choice.prompt_rules)
    if "policy" in exported:
        todays = choice.fallback_wait or (previous and longest_wait(previous))
        added["fallback_wait"] = todays or max(map(longest_wait, settings))
        if not todays:
            notes.append(findings.fallback_is_not_todays(added["fallback_wait"]))
    policies = {name: exported.pop(name) for name in ("policy_by_state", "policy") if name in exported}
    values["SETTING"] = policies | added | exported
    if previous is not None:
        values["PREVIOUS"] = to_values(previous, scope._replace(barge_in=False, vad=False))
        if "policy" in values["PREVIOUS"]:
            values["PREVIOUS"]["fallback_wait"] = longest_wait(previous)
        settings.append(previous)
    values["RUNTIME"] = versions.requirements(settings)

    usage, cautions = instructions.usage(runtime, values), instructions.cautions(runtime, values)
    said = [*instructions.instructions(runtime, values), *map(str, notes)]
    title = f"Turn handling for {setting.version}. {_STATUS[bool(choice.evidence['guaranteed'])]}"
    paragraphs = [
        title,
        instructions.placing(values),
        textwrap.indent(usage, "    "),
        " ".join(map(str, cautions)),
        *said,
    ]
    pasted = instructions.own_options(setting, values)
    return Export(
        name=FILE_NAMES[runtime],
        text=python_file.text_of(runtime, paragraphs, values),
        evidence=choice.evidence,
        usage=usage,
        set_up=instructions.set_up(values),
        cautions=tuple(cautions),
        instructions=tuple(said),
        own_options=pasted,
        own_options_cautions=tuple(instructions.cautions(runtime, values, pasted=True)) if pasted else (),
        needs_package=python_file.needs_package(values),
        weights=files_of(described, model, choice.folder),
    )


def _require_switchable(choice: _Choice) -> None:
    """Refuse settings by state whose differences the export could not apply during a call."""
    for own in choice.by_value.values():
        is_stock_pipecat = own.runtime == "pipecat" and not own.runs_policy
        has_other_threshold = not asks_detector(own) and (
            getattr(own, "unlikely_threshold", None) != getattr(choice.setting, "unlikely_threshold", None)
        )
        if is_stock_pipecat or has_other_threshold:
            raise CannotExport(
                f"The agent cannot change to {own!r} during a call, so it cannot follow "
                f"{choice.evidence['by']}. Leave out vary, or set by to null."
            )


def _for_openai(choice: _Choice) -> Export:
    if choice.by_value and choice.evidence["by"] == PROMPT:
        raise CannotExport("A message to OpenAI cannot follow the agent's questions. Set by to null.")
    document = {"format": "turnlab export", "format_version": JSON_FORMAT_VERSION}
    document["setting"] = to_values(choice.setting, choice.scope)
    said = ['Send it as a session.update event. In the file, it is "setting".']
    if choice.by_value:
        document["by_value"] = {value: to_values(own, choice.scope) for value, own in choice.by_value.items()}
        said.append('Whenever the state changes, send that entry of the file\'s "by_value".')
    if choice.previous is not None:
        document["previous"] = to_values(choice.previous, choice.scope)
        said.append('To roll back, send the file\'s "previous".')
    text = json.dumps(document | {"evidence": choice.evidence}, indent=2) + "\n"
    return Export(
        name=FILE_NAMES["openai"],
        text=text,
        evidence=choice.evidence,
        instructions=tuple(said),
        own_options=json.dumps(document["setting"]),
    )


def _for_vapi(choice: _Choice) -> Export:
    setting, previous, evidence = choice.setting, choice.previous, choice.evidence
    assert isinstance(setting, Vapi) and isinstance(previous, Vapi | None)
    if choice.by_value:
        raise CannotExport("An assistant has one plan, whose rules go by the agent's words. Set by to null.")
    start, stop = PLANS
    plans = [stop] if "false_interruption_rate" in evidence.get("measured", {}) else [start]
    if choice.scope.barge_in or (
        "measured" not in evidence and setting.changed().keys() & setting.barge_in_options
    ):
        plans.append(stop)
    document = {"format": "turnlab export", "format_version": vapi.FORMAT_VERSION}
    document |= vapi.document_of(setting, previous, plans) | {"evidence": evidence}
    first, *said = vapi.instructions(setting, document)
    return Export(
        name=vapi.FILE_NAME,
        text=json.dumps(document, indent=2) + "\n",
        evidence=evidence,
        usage="" if setting.sent_in else first,
        own_options=first if setting.sent_in else "",
        instructions=tuple(said),
    )


def _choice_of(chosen: Advice | Setting | str | Path) -> _Choice:
    if isinstance(chosen, Advice):
        evidence = _evidence(chosen.setting, chosen)
        return _Choice(
            setting=chosen.setting,
            evidence=evidence,
            by_value=chosen.by_value,
            model=chosen.model,
            prompt_rules=chosen.prompt_rules,
        )
    if not isinstance(chosen, str | Path):
        return _Choice(setting=require_setting(chosen), evidence=_evidence(chosen, None))
    found = read_export(chosen)
    setting = setting_of(found.runtime, found.path)
    return _Choice(
        setting=setting,
        evidence=_evidence(setting, None) | found.evidence,
        by_value={value: setting_of(found.runtime, options) for value, options in found.by_value.items()},
        described=found.detector,
        prompt_rules=found.prompt_rules,
        fallback_wait=found.fallback_wait,
        folder=found.path.parent,
        previous=None if found.previous is None else setting_of(found.runtime, found.previous),
    )


def _combined(turns: _Choice, barge_in: _Choice) -> _Choice:
    """The first choice with the barge-in options of the second. Both rest on one VAD."""
    own, other = turns.setting, barge_in.setting
    if type(own) is not type(other):
        raise TurnlabError(f"barge_in must be a {type(own).__name__} setting too, not {other!r}.")
    differing = [name for name in own.vad_options if getattr(own, name) != getattr(other, name)]
    if differing:
        both = ", ".join(f"{name} {getattr(own, name)} against {getattr(other, name)}" for name in differing)
        raise CannotExport(
            f"An agent has one VAD, and these two choices were measured with different ones: {both}. "
            "Choose the barge-in again, with the endpointing's exported file as its options."
        )
    options = {name: getattr(other, name) for name in own.barge_in_options}
    evidence = {**turns.evidence, "barge_in": barge_in.evidence.get("barge_in", barge_in.evidence)}
    if changed := [name for name, value in options.items() if getattr(own, name) != value]:
        evidence["combined"] = (
            f"The end of turn was measured before barge-in changed {', '.join(changed)}. That can matter "
            "where the caller speaks over the agent. To measure both, run this file as a fixed setting."
        )
    return dataclasses.replace(
        turns,
        setting=dataclasses.replace(own, **options),
        by_value={value: dataclasses.replace(each, **options) for value, each in turns.by_value.items()},
        evidence=evidence,
        previous=turns.previous or barge_in.previous,
    )


def _detector_for(
    choice: _Choice, named: Any, settings: list[Setting]
) -> tuple[dict[str, Any], Detector | None]:
    """The file's ``DETECTOR``, which is empty if no setting asks one through the export's own code."""
    stock = [each for each in settings if each.runs_smart_turn]
    adapted = [each for each in [*settings, choice.previous] if each is not None and asks_detector(each)]
    if not stock and not adapted:
        return {}, None
    try:
        described, model = _measured_detector(choice, named)
    except CannotExport:
        if stock or any(each.runs_policy for each in adapted):
            raise
        return {}, None  # LiveKit's own rule also takes a detector that the user builds.
    if stock and described.get("sha256") != STOCK_SHA256:
        raise CannotExport(
            f"{stock[0]!r} was measured with {described['name']}, but Pipecat's own strategy always runs "
            "Smart Turn v3.2. Give the setting a threshold, as in {threshold: 0.5}, and the export runs "
            "the measured detector."
        )
    for each in settings:
        threshold = getattr(each, "threshold", None)
        if "weights" in described and threshold is not None and threshold > 1:
            raise CannotExport(
                f"{described['name']}'s scores are from 0 to 1, so none is above {threshold:g}."
            )
    return described if adapted else {}, model


def _measured_detector(choice: _Choice, named: Any) -> tuple[dict[str, Any], Detector | None]:
    model = choice.model
    lag = TRANSCRIPT_LAG if model is None else model.transcript_lag
    measured, detector = choice.described, None
    if model is not None and model.detector is not None:
        measured, detector = describe(model.source, model.detector, lag), model.detector
    if named is None and measured:
        return measured, detector
    if named is None and model is not None:
        raise CannotExport(
            f"This setting was measured with {model.name}, which are stored scores. A live agent needs the "
            "detector that gave them: measure with that, or name it with export(..., detector=...)."
        )
    if named is None and choice.folder is not None:
        _require_stock(choice)
    source = "smart-turn" if named is None else named
    detector = resolve(source)
    described = describe(source, detector, lag)
    if measured and any(described[key] != measured[key] for key in ("name", "version")):
        raise CannotExport(
            f"This setting was measured with {measured['name']}, not with this {described['name']}. "
            "A threshold does not carry over to another model."
        )
    return described, detector


def _require_stock(choice: _Choice) -> None:
    """A file with no detector of its own may have been measured with any, which only its evidence names."""
    for sentence in choice.evidence.get("basis", []):
        if sentence.startswith("The turn model is ") and not sentence.startswith(
            "The turn model is smart-turn,"
        ):
            raise CannotExport(f"The exported file says: {sentence} Name it with export(..., detector=...).")


def _evidence(setting: Setting, advice: Advice | None) -> dict[str, Any]:
    evidence: dict[str, Any] = {
        "runtime": setting.version,
        "turnlab": importlib.metadata.version("turnlab"),
        "guaranteed": advice is not None and advice.guaranteed,
    }
    if advice is None:
        return evidence | {"claim": "No guarantee: this setting was exported without a measurement."}
    rows = advice.summary[advice.summary["n"] > 0].to_dict("records")
    evidence |= {"claim": advice.sentence, "measured": {row["metric"]: _measured(row) for row in rows}}
    if advice.bound is not None:
        evidence["upper_bound"] = round(float(advice.bound), 6)
    if advice.column:
        evidence["by"] = advice.column
    return evidence | {"basis": list(advice.basis)}


def _measured(row: dict[Any, Any]) -> str:
    count = "" if pd.isna(row["count"]) else f"{row['count']:,} of "
    basis = f"{count}{counted(row['n'], row['per'])}"
    if hidden := hidden_in_words(row):
        basis += f", plus about {hidden} that the recorded agent hid by speaking"
    return f"{amount(row['metric'], row['estimate'])} ({basis})"
