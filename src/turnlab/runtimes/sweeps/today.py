"""The setting that a sweep starts from, out of a notebook's parameters."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.analysis.today import baseline, given
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.identity import identity
from turnlab.endpointing.policy import Policy
from turnlab.runtimes.export.reading import Exported, read_export
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.registry import says_how_turns_end, setting_of

_POLICY = ("threshold", "delay", "timeout")
#: The detectors that an exported file can name with no more ado. Any other may be code, and is never loaded.
_BUILT_IN = ("smart-turn", "phrase", "text")


@dataclass(frozen=True, eq=False)
class Today:
    """A setting to compare with, which is today's unless ``origin`` is "default".

    ``origin`` is "given", "recorded" or "default". ``detector`` is the turn model to replay it with.
    A ``fixed`` setting is measured alone. ``file`` is the export that it was read from.
    ``previous`` is the setting to roll back to, if the user has said what they run.
    """

    setting: Setting
    origin: str = "given"
    detector: Any = "auto"
    fixed: bool = False
    file: Exported | None = None
    notes: tuple[str, ...] = ()
    previous: Setting | None = None

    def caveats(self, model: TurnModel | None) -> list[str]:
        """Its notes, and where a replay with ``model`` is not what this setting really runs.

        Raises:
            TurnlabError: A fixed setting's file runs another detector.
        """
        found = list(self.notes)
        if model is None or not self.setting.has_model:
            return found
        runs = self.file.detector if self.file else {}
        if runs and model.detector is not None:
            replayed = identity(model.source, model.detector)
            if any(replayed[key] != runs.get(key) for key in ("name", "version")):
                other = f"another version of {model.name}" if replayed["name"] == runs["name"] else model.name
                differs = f"The exported file runs {runs['name']}, and the replay asks {other}."
                if self.fixed:
                    raise TurnlabError(f"{differs} Give the file's own as detector.")
                found.append(f"{differs} So the first row is not what that file does.")
        elif (
            isinstance(self.setting, Pipecat) and not self.setting.runs_policy and model.name != "smart-turn"
        ):
            found.append(
                f"Pipecat's own rule always runs Smart Turn, and is replayed here with {model.name}. "
                "So the first row shows that rule with another model than Pipecat's."
            )
        return found


def today_of(
    runtime: str,
    options: Mapping[str, Any] | Policy | float | str | Path | None,
    corpus: Corpus,
    *,
    detector: Any = "auto",
    fixed: bool = False,
    recorded: bool = True,
) -> Today:
    """Today's setting: the one given, else the recorded bot's, else the runtime's default.

    Args:
        runtime: "livekit", "pipecat", "openai" or "neutral". An exported file knows its own.
        options: What ``setting_of`` takes, seconds of silence, or a row of the ``frontier`` menu as
            ``threshold``, ``delay``, ``timeout`` and optionally ``detector``. Empty if it is not known.
        corpus: The calls, which may show a recorded bot's timeout.
        detector: The turn model. For "auto", the one that the row or the exported file names.
        fixed: Measure exactly this setting, and no other.
        recorded: Whether a recorded bot's timeout may stand in. It says nothing about barge-in.

    Returns:
        What ``Replayer.sweep`` and ``sweep_barge_in`` take in place of a setting.

    Raises:
        TurnlabError: The options are not valid, or the file runs a detector that has to be named.

    >>> import turnlab as tl
    >>> row = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    >>> today_of("livekit", row, tl.load("demo", limit=1)).setting
    LiveKit(turn_detection='audio', min_delay=0.6, max_delay=1.8, threshold=0.79)
    """
    is_auto = isinstance(detector, str) and detector == "auto"
    if isinstance(options, float | int):
        options = given(options).policy
    if not options:
        has_model = corpus.has_audio if is_auto else detector is not None
        found = _not_given(setting_of(runtime), corpus if recorded and not fixed else None, has_model)
        return dataclasses.replace(found, detector=detector, fixed=fixed)
    if isinstance(options, Policy):
        setting = setting_of(runtime, options)
        return Today(setting, detector=detector, fixed=fixed, previous=setting)

    if isinstance(options, Mapping) and "file" not in options:
        rest = dict(options)
        named = rest.pop("detector", "silence")
        if is_auto and named != "silence":
            detector = named
        elif named not in ("silence", detector):
            raise TurnlabError(f"options names the detector {named}, and detector is {detector}. Give one.")
        is_known = says_how_turns_end(runtime, rest)
        setting = _from_mapping(runtime, rest)
        return Today(setting, detector=detector, fixed=fixed, previous=setting if is_known else None)

    setting = setting_of(runtime, options)
    file = read_export(options["file"] if isinstance(options, Mapping) else options)
    if is_auto and setting.has_model and file.detector:
        detector = file.detector["name"]
        if detector not in _BUILT_IN:
            raise TurnlabError(
                f"{file.path} runs the detector {detector}. Give its folder or file as detector."
            )
    notes = []
    if file.by_value:
        notes.append("Of the exported file only SETTING is measured and kept, and not its BY_VALUE.")
    # With other values, the file's evidence is no longer about this setting.
    if setting != setting_of(runtime, file.path):
        file = file._replace(evidence={})
    return Today(setting, detector=detector, fixed=fixed, file=file, notes=tuple(notes))


def _from_mapping(runtime: str, options: dict[str, Any]) -> Setting:
    """The runtime's own names come first. Where they cannot say it, the mapping is a policy."""
    own_names = {field.name for field in dataclasses.fields(setting_of(runtime))}
    if "timeout" in own_names:
        is_policy = "timeout" in options and "threshold" in options and options["threshold"] is None
    else:
        is_policy = "timeout" in options
    if not is_policy:
        return setting_of(runtime, options)
    policy = given({name: options.pop(name) for name in _POLICY if name in options}).policy
    return setting_of(runtime, options).with_policy(policy)


def _not_given(default: Setting, corpus: Corpus | None, has_model: bool) -> Today:
    found = None if corpus is None else baseline(corpus.pauses)
    if found is not None and found.origin == "recorded":
        note = (
            "Today's setting is read from the calls: the recorded bot began to speak after a median of "
            f"{found.policy.timeout:.2f} s. That includes its time to think and start speaking, which the "
            "other rows leave out, so its own timeout is shorter. To be exact, give it as options."
        )
        return Today(default.with_policy(found.policy), "recorded", notes=(note,))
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
    return Today(
        default,
        "default",
        notes=(f"No setting was given, so this starts from {which}. Give yours as options.",),
    )
