"""Today's setting under a runtime, out of a notebook's ``today``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.today import Today, baseline, given
from turnlab.core.policies import ByState, Curve, Policy
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.tables import TRANSCRIBER
from turnlab.detectors.identity import identity
from turnlab.runtimes.export.reading import Exported, read_export
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.registry import says_how_turns_end, setting_of
from turnlab.runtimes.settings.vapi import Vapi

_POLICY = ("threshold", "delay", "timeout")

Spelling = Mapping[str, Any] | Policy | Curve | ByState | Setting | float | str | Path | None


def replayed_with(today: Today, model: TurnModel | None) -> Today:
    """With a note where a replay with ``model`` is not what this setting really runs.

    Raises:
        TurnlabError: A fixed setting's file runs another detector.
    """
    if model is None or not today.setting.has_model:
        return today
    runs, note = today.file.detector if today.file else {}, None
    if runs and model.detector is not None:
        replayed = identity(model.source, model.detector)
        if any(replayed[key] != runs.get(key) for key in ("name", "version")):
            other = f"another version of {model.name}" if replayed["name"] == runs["name"] else model.name
            differs = f"The exported file runs {runs['name']}, and the replay asks {other}."
            if today.fixed:
                raise TurnlabError(f"{differs} Give the file's own in detectors.")
            note = f"{differs} So the first row is not what that file does."
    elif runs_stock_smart_turn(today.setting) and model.name != "smart-turn":
        note = (
            f"Pipecat's own rule always runs Smart Turn, and is replayed here with {model.name}. "
            "So the first row shows that rule with another model than Pipecat's."
        )
    return today if note is None else today.with_findings(Finding("other_model", "note", note))


def runs_stock_smart_turn(setting: Setting) -> bool:
    return isinstance(setting, Pipecat) and setting.has_model and not setting.runs_policy


def export_in(today: Spelling) -> Exported | None:
    """The export that ``today`` names, if any."""
    path = today.get("file") if isinstance(today, Mapping) else today
    if not isinstance(path, str | Path) or not path:
        return None
    return read_export(lab_paths.find(path))


def today_of(
    runtime: str, today: Spelling, corpus: Corpus, *, has_model: bool = True, recorded: bool = True
) -> Today:
    """Today's setting: the one given, else the recorded bot's, else the runtime's default.

    Args:
        runtime: "livekit", "pipecat", "openai", "vapi" or "neutral".
        today: Seconds of silence, a policy, the runtime's own options, or an export. A mapping with a
            ``timeout`` is a policy in every runtime, and may name its ``detector``. None if it is not known.
        corpus: The calls, which may show a recorded bot's timeout.
        has_model: Whether there is a turn model for the runtime's default to ask.
        recorded: Whether a recorded bot's timeout may stand in. It says nothing about barge-in.

    Raises:
        TurnlabError: The options are not valid, or the file is for another runtime.

    >>> import turnlab as tl
    >>> policy = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    >>> today_of("livekit", policy, tl.load("demo", limit=1)).setting
    LiveKit(turn_detection='audio', min_delay=0.6, max_delay=1.8, threshold=0.79)
    """
    if today is None or today in ("", {}):
        return _not_given(setting_of(runtime), corpus if recorded else None, has_model)
    if isinstance(today, Setting):
        return Today(today, previous=today)
    if (file := export_in(today)) is not None:
        if file.prompt_rules and file.prompt_rules != corpus.prompt_rules:
            raise TurnlabError(
                f"{file.path} sorts the agent's questions by other patterns than these calls were loaded "
                "with. Give its PROMPTS as the load option prompt_rules, with replace: true."
            )
        return _from_file(runtime, file, today if isinstance(today, Mapping) else {})
    if isinstance(today, ByState):
        is_replayable = isinstance(today.default, Setting)
        return Today(today if is_replayable else setting_of(runtime).with_policies(today))
    if not isinstance(today, Mapping):
        setting = setting_of(runtime, given(today).policy)
        return Today(setting, previous=setting)

    options = dict(today)
    detector, is_known = options.pop("detector", None), says_how_turns_end(runtime, options)
    if "curve" in options:
        curve = Curve(options.pop("curve"))
        setting = setting_of(runtime, options).with_policy(curve)
    elif "timeout" in options:
        policy = given({name: options.pop(name) for name in _POLICY if name in options}).policy
        setting = setting_of(runtime, options).with_policy(policy)
    else:
        setting = setting_of(runtime, options)
    return Today(setting, detector, previous=setting if is_known else None)


def _from_file(runtime: str, file: Exported, changes: Mapping[str, Any]) -> Today:
    if file.runtime != runtime:
        raise TurnlabError(
            f"{file.path} is a setting for {file.runtime}, and runtime is {runtime}. Give one."
        )
    changes = {name: value for name, value in changes.items() if name != "file"}
    detector = changes.pop("detector", file.detector.get("name"))
    policy: Any = setting_of(runtime, {"file": file.path, **changes})
    if file.by_value:
        if "by" not in file.evidence:
            raise TurnlabError(
                f"{file.path} has a setting for each state, and its EVIDENCE lost their column."
            )
        changed = policy.own_names(changes)
        own = {state: setting_of(runtime, options | changed) for state, options in file.by_value.items()}
        policy = ByState(file.evidence["by"], own, policy)
    # With other values, the file's evidence is no longer about this setting.
    file = file._replace(evidence={}) if changes else file
    # An update to Vapi replaces today's values, so there is no older file to go back to.
    return Today(policy, detector, file=file, previous=policy if isinstance(policy, Vapi) else None)


def _not_given(default: Setting, corpus: Corpus | None, has_model: bool) -> Today:
    if isinstance(default, Vapi) and corpus is not None and TRANSCRIBER in corpus.calls:
        corpus = None  # Its defaults can be replayed on these calls, and are likelier than one timeout.
    found = None if corpus is None else baseline(corpus.pauses)
    if found is not None and found.origin == "recorded":
        return Today(default.with_policy(found.policy), origin="recorded", findings=found.findings)
    which = f"the default of {default.version}"
    if isinstance(default, LiveKit):
        which = (
            f"a plain timeout of {default.min_delay:g} s. LiveKit's default is its own audio model, with "
            "0.3 s and 2.5 s, which turnlab may not run"
        )
    if isinstance(default, Pipecat) and not has_model:
        default, which = (
            Pipecat(strategy="timeout"),
            f"{which} for a plain timeout, as there is no turn model",
        )
    note = f"No setting was given, so this assumes {which}. Give yours as today."
    return Today(default, origin="default", findings=(Finding("today_assumed", "note", note),))
