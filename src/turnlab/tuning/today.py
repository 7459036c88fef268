"""``read_today``: every spelling of the agent that the user runs, as one record."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import checks, lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import today as findings
from turnlab.analysis.today import LOGGED_MODEL, Today, baseline, seconds_in
from turnlab.core.policies import ByState, Curve, Policy, default_of
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.prompts import own_patterns
from turnlab.production import Running
from turnlab.runtimes.export.reading import Exported, read_export
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.registry import options_in, setting_of

RUNTIMES = ("livekit", "pipecat", "openai", "vapi", "neutral")
_POLICY_PARTS = ("threshold", "delay", "timeout")
#: The options by which a user says which rule ends a turn. Without one, the logged rule stays.
_RULE_OPTIONS = {
    "livekit": {"turn_detection", "threshold", "curve"},
    "pipecat": {"strategy", "threshold", "curve"},
    "openai": {"type"},
}
_DELAYS = ("min_delay", "max_delay")

Spelling = Mapping[str, Any] | Policy | Curve | ByState | Setting | float | str | Path | None


def read_today(today: Spelling, corpus: Corpus, runtime: str | None, logged: Today | None = None) -> Today:
    """Today's agent: the one given, else the one in the logs, else an unknown one. It is never guessed.

    Seconds, a policy and options replace only what they name, and the rest comes from ``logged``.

    Args:
        today: Seconds of silence, a policy, the runtime's own options or setting, or the path of an export
            or its run. A mapping with a ``timeout`` or a ``curve`` is a policy in every runtime, and may
            name its ``detector``. None if it is not given.
        corpus: The calls.
        runtime: "livekit", "pipecat", "openai", "vapi" or "neutral". With None, only a policy can be given.
        logged: The agent that the logs state, from ``today_in_logs``.

    Raises:
        TurnlabError: If ``today`` is not valid, or is a setting for another runtime.

    >>> import turnlab as tl
    >>> policy = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    >>> read_today(policy, tl.load("demo", limit=1), "livekit").setting
    LiveKit(turn_detection='audio', min_delay=0.6, max_delay=1.8, threshold=0.79)
    """
    unknown = baseline(corpus.pauses)
    if not is_given(today):
        if logged is not None:
            return dataclasses.replace(logged, reply=unknown.reply)
        if runtime is None:
            return unknown
        # Every setting that is tried starts from the runtime's defaults around a plain timeout.
        return dataclasses.replace(unknown, policy=setting_of(runtime).with_policy(unknown.policy))
    own_runtime = runtime_in(today)
    if own_runtime is not None and runtime not in (None, own_runtime):
        raise TurnlabError(
            f"today is a setting for {own_runtime}, and runtime is {runtime}. Give one of them."
        )
    if runtime is None:
        if own_runtime is not None or _has_runtime_options(today):
            raise TurnlabError(
                f"today has a runtime's own options, so it takes a runtime: {', '.join(RUNTIMES)}. "
                "Without one, today is seconds of silence, or {threshold: 0.5, delay: 0.3, timeout: 3}."
            )
        return baseline(corpus.pauses, today)

    if (file := _export_in(today)) is not None:
        given = _from_file(file, today if isinstance(today, Mapping) else {}, corpus)
    elif own_runtime is not None:
        previous = today if isinstance(today, Setting) else None
        given = Today(today, previous=previous, sources=_all_given(default_of(today)))
    elif isinstance(today, Mapping):
        given = _from_options(dict(today), corpus, runtime, logged)
    else:
        given = _from_policy(baseline(corpus.pauses, today).policy, {}, runtime, logged)
    return dataclasses.replace(_with_own_model(given, logged), reply=unknown.reply)


def is_given(today: Spelling) -> bool:
    """False for the ways in which a parameter is left empty."""
    return today is not None and today not in ("", {})


def runtime_of(runtime: str | None, today: Spelling, agent: Running | None) -> str | None:
    """A notebook's ``runtime``. "auto" is that of ``today``, or else that of the logs. "none" gives None."""
    name = str(runtime or "none").strip().lower()
    checks.require_choice(name, "runtime", (*RUNTIMES, "auto", "none"))
    if name == "auto":
        name = runtime_in(today) or (agent.runtime if agent else "none")
    return name if name in RUNTIMES else None


def runtime_in(today: Spelling) -> str | None:
    """The runtime that an export or a setting is for. Seconds, policies and options name none."""
    if (file := _export_in(today)) is not None:
        return file.runtime
    setting = default_of(today)
    return setting.runtime if isinstance(setting, Setting) else None


def today_in_logs(agent: Running, *, has_scores: bool) -> Today | None:
    """The setting that some logs state, or None if they state none.

    The options that they leave out have the runtime's defaults, and are not among the ``sources``.
    ``has_scores`` says whether the turn model's logged scores could be placed on the recordings.
    """
    if agent.policy is None and not agent.options:
        return None
    detector = None if agent.detector in ("", "silence") else agent.detector
    if not agent.options:  # An export's decision log states a policy, and not the VAD around it.
        given = _from_policy(agent.policy, {}, agent.runtime, None)
        return Today(given.policy, detector, origin="logs")

    sources = dict.fromkeys(agent.options, "logs")
    if agent.runtime != "livekit" or agent.turn_model is False:
        setting = setting_of(agent.runtime, agent.options)
        return Today(setting, origin="logs", previous=setting, sources=sources)

    is_logged = detector == LOGGED_MODEL and has_scores
    setting = setting_of("livekit", agent.options | {"turn_detection": "logged" if is_logged else "unlogged"})
    previous = setting if all(name in sources for name in _DELAYS) else None
    if is_logged:
        return Today(setting, LOGGED_MODEL, origin="logs", previous=previous, sources=sources)
    unmeasured = findings.model_not_logged(seen_in_logs=bool(agent.turn_model))
    return Today(setting, origin="logs", findings=(unmeasured,), previous=previous, sources=sources)


def _has_runtime_options(today: Spelling) -> bool:
    if not isinstance(today, Mapping) or "timeout" in today:
        return False
    return bool(today.keys() - {*_POLICY_PARTS, "curve", "detector"})


def _export_in(today: Spelling) -> Exported | None:
    path = today.get("file") if isinstance(today, Mapping) else today
    if not isinstance(path, str | Path) or not path or seconds_in(path) is not None:
        return None
    return read_export(lab_paths.find(path))


def _all_given(setting: Setting) -> dict[str, str]:
    return {field.name: "given" for field in dataclasses.fields(setting)}


def _from_options(options: dict[str, Any], corpus: Corpus, runtime: str, logged: Today | None) -> Today:
    detector = options.pop("detector", None)
    if "curve" in options or "timeout" in options:
        names = ("curve",) if "curve" in options else _POLICY_PARTS
        policy = baseline(
            corpus.pauses, {name: options.pop(name) for name in names if name in options}
        ).policy
        given = _from_policy(policy, options_in(runtime, options), runtime, logged)
        return dataclasses.replace(given, detector=detector)

    options = options_in(runtime, options)
    keeps_rule = not options.keys() & _RULE_OPTIONS.get(runtime, set())
    # An assistant's JSON, which has its plans, is a whole setting.
    kept, sources = _kept(None if "plans" in options else logged, with_rule=keeps_rule)
    if runtime == "livekit" and keeps_rule and logged is None:
        kept["turn_detection"] = "unlogged"  # A session that names no turn detection has LiveKit's model.
    setting = setting_of(runtime, kept | options)
    if keeps_rule and logged is not None:
        detector = detector or logged.detector
    sources |= dict.fromkeys(options, "given")
    # The model's delays are rolled back to only if both are known.
    is_known = not setting.has_own_model or all(name in sources for name in _DELAYS)
    return Today(setting, detector, previous=setting if is_known else None, sources=sources)


def _from_policy(policy: Any, options: dict[str, Any], runtime: str, logged: Today | None) -> Today:
    kept, sources = _kept(logged, with_rule=False)
    base, sources = setting_of(runtime, kept | options), sources | dict.fromkeys(options, "given")
    if isinstance(policy, ByState):
        return Today(base.with_policies(policy), sources=sources)
    setting = base.with_policy(policy)
    return Today(setting, previous=setting, sources=sources)


def _kept(logged: Today | None, *, with_rule: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """The logged options that a given setting starts from, and their sources.

    Without the rule that ends a turn, those are the options of the VAD and of barge-in, and Vapi's assistant.
    """
    if logged is None:
        return {}, {}
    setting, options = logged.setting, logged.setting.changed()
    if not with_rule and setting.runtime != "vapi":
        others = (*setting.vad_options, *setting.barge_in_options)
        options = {name: value for name, value in options.items() if name in others}
        return options, {name: source for name, source in logged.sources.items() if name in others}
    return options, dict(logged.sources)


def _from_file(file: Exported, changes: Mapping[str, Any], corpus: Corpus) -> Today:
    if file.prompt_rules and own_patterns(file.prompt_rules) != own_patterns(corpus.prompt_rules):
        raise TurnlabError(
            f"{file.path} sorts the agent's questions by other patterns than these calls were loaded "
            "with. Give its PROMPTS as the load option prompt_rules, with replace: true."
        )
    changes = {name: value for name, value in changes.items() if name != "file"}
    detector = changes.pop("detector", file.detector.get("name"))
    setting = setting_of(file.runtime, {"file": file.path, **changes})
    policy: Setting | ByState = setting
    if file.by_value:
        if "by" not in file.evidence:
            raise TurnlabError(
                f"{file.path} has a setting for each state, and its EVIDENCE lost their column."
            )
        changed = setting.own_names(changes)
        own = {state: setting_of(file.runtime, options | changed) for state, options in file.by_value.items()}
        policy = ByState(file.evidence["by"], own, setting)
    # With other values, the file's evidence is no longer about this setting.
    file = file._replace(evidence={}) if changes else file
    # An update to Vapi replaces today's values, so there is no older file to go back to.
    previous = setting if file.runtime == "vapi" else None
    return Today(policy, detector, file=file, previous=previous, sources=_all_given(setting))


def _with_own_model(given: Today, logged: Today | None) -> Today:
    """A setting that keeps the agent's own model gets that model, and the VAD around it, from the logs."""
    setting = given.setting
    if setting.runtime != "livekit" or not setting.has_own_model or isinstance(given.policy, ByState):
        return given
    if logged is None or not logged.setting.has_own_model:
        setting = dataclasses.replace(setting, turn_detection="unlogged")
        given = given.with_findings(findings.model_not_logged(seen_in_logs=False))
    else:
        names = ["turn_detection", "unlikely_threshold", *setting.vad_options]
        if given.file is None:
            names = [name for name in names if name not in given.sources or name == "turn_detection"]
        setting = dataclasses.replace(setting, **{name: getattr(logged.setting, name) for name in names})
        given = given.with_findings(*logged.findings)
    detector = LOGGED_MODEL if setting.has_model else None
    return dataclasses.replace(given, policy=setting, detector=detector, previous=given.previous and setting)
