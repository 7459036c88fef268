"""A setting as its runtime takes it, with the evidence for it and the setting to go back to."""

import dataclasses
import importlib.metadata
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import amount, counted
from turnlab.core.states import PROMPT
from turnlab.corpus.prompt_rules import PROMPT_RULES
from turnlab.detectors.protocol import Detector
from turnlab.detectors.registry import resolve
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.formats.vapi import PLANS
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.export import assembly, vapi, versions
from turnlab.runtimes.export.detector import STOCK_SHA256, describe, files_of, scorer_of
from turnlab.runtimes.export.detector import CannotExport as CannotExport
from turnlab.runtimes.export.instructions import instructions, usage
from turnlab.runtimes.export.reading import FILE_NAMES, FORMAT_VERSION, JSON_FORMAT_VERSION, read_export
from turnlab.runtimes.export.values import Scope, states_end_of_turn, to_values
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.settings.vapi import Vapi

_STATUS = {True: "EVIDENCE states its guarantee.", False: "NO GUARANTEE: see EVIDENCE."}


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """``text`` is a Python module, or for OpenAI and Vapi a JSON document. ``name`` is a file name for it.

    ``usage`` is the Python to paste into the agent, or Vapi's command. ``instructions`` say more.
    ``weights`` gives the content of each of the model's files that belong beside it.
    ``log_file`` is the name and text of the file that ``log=`` needs, if this one has no log of its own.
    """

    name: str
    text: str
    evidence: dict[str, Any] = field(default_factory=dict)
    instructions: tuple[str, ...] = ()
    weights: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    usage: str = ""
    log_file: tuple[str, str] | None = None

    def __repr__(self) -> str:
        return self.text

    def save(self, path: str | Path) -> Path:
        """Write it to a new file, or under its ``name`` into a folder. Its other files go beside it.

        Returns:
            The path of the file.

        Raises:
            TurnlabError: A file of that name has other content, or the weights cannot be found.
        """
        path = Path(path).expanduser()
        path = path / self.name if path.is_dir() else path
        contents = {path.with_name(name): read() for name, read in self.weights.items()}
        if self.log_file:
            contents[path.with_name(self.log_file[0])] = self.log_file[1].encode()
        contents[path] = self.text.encode()
        for target, content in contents.items():
            if target.exists() and target.read_bytes() != content:
                place = "file" if target == path else "folder"
                raise TurnlabError(f"{target} exists, and may be the setting in use. Name a new {place}.")
        for target, content in contents.items():
            with files.atomic(target, private=False) as scratch:
                scratch.write_bytes(content)
        return path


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
    #: The rules that gave the prompts, if the settings are by prompt.
    prompt_rules: Mapping[str, list[str]] = field(default_factory=dict)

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
) -> Export:
    """Write a recommendation, or a bare setting, for LiveKit, Pipecat, OpenAI or Vapi.

    Args:
        chosen: An advice, a setting, or the path of an earlier export.
        previous: The setting that the user runs now, to roll back to. An earlier export knows its own.
            Without one, rollback is to remove the file.
        detector: The turn model, in any form that ``turnlab.score`` takes. An advice knows its own, unless
            it was measured on a table of scores. For a bare setting the default is Smart Turn.
        barge_in: A second choice in any form of ``chosen``, from which the barge-in options are taken.

    Returns:
        The file's ``name`` and ``text``, and ``save`` to write it.

    Raises:
        CannotExport: The file would not do what was measured.
        TurnlabError: The settings are of no runtime, or of different ones.

    >>> json.loads(export(OpenAI(type="semantic_vad")).text)["setting"]["session"]["audio"]["input"]
    {'turn_detection': {'type': 'semantic_vad', 'eagerness': 'auto'}}
    """
    choice = _choice_of(chosen)
    if not can_export(choice.setting):
        raise TurnlabError(
            f"{choice.setting!r} belongs to no runtime. Only LiveKit, Pipecat, OpenAI and Vapi are exported."
        )
    if barge_in is not None:
        choice = _combined(choice, _choice_of(barge_in))
    setting, evidence, runtime = choice.setting, choice.evidence, type(choice.setting).__name__.lower()
    previous, scope = previous or choice.previous, choice.scope
    if previous is not None and type(previous) is not type(setting):
        raise TurnlabError(f"previous must be a {type(setting).__name__} setting too, not {previous!r}.")
    if isinstance(setting, Vapi):
        return _for_vapi(choice, previous)
    values: dict[str, Any] = {"SETTING": to_values(setting, scope)}
    values["BY_VALUE"] = {value: to_values(own, scope) for value, own in choice.by_value.items()}
    by = evidence.get("by") if choice.by_value else None
    if by == PROMPT and not all(map(_can_follow_prompts, choice.by_value.values())):
        raise CannotExport(
            f"{setting!r} cannot change its wait during a call, so it cannot follow the agent's questions. "
            "Leave out vary, or set by to null."
        )
    if previous is not None:
        values["PREVIOUS"] = to_values(previous, scope._replace(barge_in=False, vad=False))
    values["EVIDENCE"] = evidence
    if isinstance(setting, OpenAI):
        document = {"format": "turnlab export", "format_version": JSON_FORMAT_VERSION}
        document |= {name.lower(): value for name, value in values.items() if value}
        return Export(FILE_NAMES[runtime], json.dumps(document, indent=2) + "\n", evidence)

    settings = [setting, *choice.by_value.values()]
    described, model = _detector_for(choice, detector, settings if scope.end_of_turn else [], previous)
    if previous is not None:
        settings.append(previous)
    values["PROMPTS"] = dict(choice.prompt_rules or PROMPT_RULES) if by == PROMPT else {}
    values |= {"DETECTOR": described, "RUNTIME": versions.requirements(settings)}
    scorer, log_file = scorer_of(described), None
    if "WITH_CALL" not in assembly.parts_of(values, scorer):
        log_file = f"{assembly.log_module_name(runtime)}.py", assembly.log_module(runtime)
    lines = instructions(
        setting, described, scope, has_previous=previous is not None, by=by, log_file=log_file and log_file[0]
    )
    title = f"Turn handling for {setting.version}. {_STATUS[bool(evidence['guaranteed'])]}"
    text = assembly.assemble(
        format_version=FORMAT_VERSION,
        docstring="\n\n".join([title, *lines]) + "\n",
        values=values,
        runtime=runtime,
        scorer=scorer,
    )
    weights = files_of(described, model, choice.folder)
    if "serve" in described:
        lines.append(f"The sidecar's command: {described['serve']}")
    sentences = tuple(" ".join(line.split()) for line in lines)
    name = FILE_NAMES[runtime]
    return Export(name, text, evidence, sentences, weights, usage(name, lines[0]), log_file)


def _for_vapi(choice: _Choice, previous: Any) -> Export:
    setting, evidence = choice.setting, choice.evidence
    assert isinstance(setting, Vapi)
    if choice.by_value:
        raise CannotExport("An assistant has one plan, whose rules go by the agent's words. Set by to null.")
    start, stop = PLANS
    plans = [stop] if "false_interruption_rate" in evidence.get("measured", {}) else [start]
    if choice.scope.barge_in or (
        "measured" not in evidence and setting.changed().keys() & setting.barge_in_options
    ):
        plans.append(stop)
    document = {"format": "turnlab export", "format_version": JSON_FORMAT_VERSION}
    document |= vapi.document_of(setting, previous, plans) | {"evidence": evidence}
    said = tuple(vapi.instructions(setting, document))
    return Export(vapi.FILE_NAME, json.dumps(document, indent=2) + "\n", evidence, said, usage=said[0])


def can_export(setting: Setting) -> bool:
    """Whether the setting belongs to a runtime."""
    return isinstance(setting, LiveKit | Pipecat | OpenAI | Vapi)


def _can_follow_prompts(setting: Setting) -> bool:
    return setting.follows_prompts and (setting.runs_policy or not isinstance(setting, Pipecat))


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
    choice: _Choice, named: Any, settings: list[Setting], previous: Setting | None
) -> tuple[dict[str, Any], Detector | None]:
    """The file's ``DETECTOR``, which is empty if no setting asks one through the file's own code."""
    stock = [each for each in settings if isinstance(each, Pipecat) and each.has_model and not each.adapter]
    adapted = [each for each in [*settings, previous] if getattr(each, "adapter", None)]
    if not stock and not adapted:
        return {}, None
    try:
        described, model = _measured_detector(choice, named)
    except CannotExport:
        if stock or any(each and each.runs_policy for each in adapted):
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
    return f"{amount(row['metric'], row['estimate'])} ({count}{counted(row['n'], row['per'])})"
