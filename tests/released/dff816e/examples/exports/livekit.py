# turnlab export, format 3
"""Turn handling for livekit-agents 1.8.10. EVIDENCE states its guarantee.

    session = AgentSession(**session_options(stt=..., llm=..., tts=...))

Pass all your keywords for AgentSession to session_options, turn_handling too. They stay as they are, but
for the VAD and the end of a turn, which SETTING has. Options that are set on an Agent come before the
session's.

You can edit the numbers in SETTING. Another kind of setting needs its own export.

To roll back, pass PREVIOUS to session_options.

To log each decision for turnlab, pass log="FOLDER" and call="NAME OF THE RECORDING" to session_options.
With long_wait_share=0.05 too, one call in twenty waits 5 s after every turn, and is marked. Only the log
needs livekit_decision_log.py beside this file.
"""

# The runtime is imported only after its version has been checked.
# ruff: noqa: E402

import importlib
import importlib.metadata
import re
import warnings
from typing import Any

SETTING = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_detection': 'vad',
    'turn_handling': {
        'endpointing': {'mode': 'fixed', 'min_delay': 2.0},
        'interruption': {'min_duration': 0.6, 'min_words': 2},
    },
}

PREVIOUS = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_detection': 'vad',
    'turn_handling': {
        'endpointing': {'mode': 'fixed', 'min_delay': 0.5},
        'interruption': {'min_duration': 0.6, 'min_words': 2},
    },
}

EVIDENCE = {
    'runtime': 'livekit-agents 1.8.10',
    'turnlab': '0.1.0',
    'guaranteed': True,
    'claim': ('The "guaranteed" setting: answer after 2 s of silence. Today your agent decides too '
     'early in about 1 of 3 turns, and waits 0.6 s. With this setting that is 1 of 26, and '
     'it waits 2.0 s on average and never more than 2.1 s. Measured on 128 calls (129 '
     'against 15 of 383 turns). With 95% confidence, it gives new callers cutoffs in at most '
     '10% of holds.'),
    'measured': {
        'cutoff_rate': '3.6% (15 of 415 holds)',
        'cutoff_turn_rate': '3.9% (15 of 383 eligible turns)',
        'miss_rate': '0.0% (0 of 368 completed turns)',
        'premature_rate': '0.0% (0 of 368 ends)',
        'timeout_rate': '0.0% (0 of 368 ends)',
        'ambiguous_rate': '3.9% (32 of 815 pauses)',
        'latency_mean': '2.00 s (368 ends)',
        'latency_p50': '2.00 s (368 ends)',
        'latency_p90': '2.01 s (368 ends)',
        'latency_p95': '2.01 s (368 ends)',
    },
    'upper_bound': 0.05523,
    'basis': [
        'Measured on demo (synthetic): 128 calls.',
        ('These calls are synthetic: text-to-speech voices read scripts, and the scripts made '
         'the labels.'),
        ("Three voices cannot stand for real callers, so choose an agent's settings on "
         'recordings of your own.'),
        ('Recorded callers do not react: they neither stop when cut off nor repeat themselves '
         'when ignored. The recording is held at each end until the setting has decided, for 10 '
         's at most.'),
        'No VAD was run: the labelled sounds stand in for a perfect one.',
        ('Transcript timing is assumed: every word is recognised and arrives 0.2 s after it '
         'ends, labelled echo and background speech included.'),
    ],
}

RUNTIME = {
    'package': 'livekit-agents',
    'replayed': '1.8.10',
    'tested': ['1.6.10', '1.7.1', '1.8.0', '1.8.10', '1.9.0'],
    'known': '',
    'oldest': '1.5.0',
    'because': 'earlier releases have no turn_handling',
}

LOG_MODULE = 'livekit_decision_log'


def check_runtime(runtime: dict[str, Any]) -> str:
    """Return the installed release. Warn if it is untested, and raise ImportError if it cannot work."""
    package, tested = runtime["package"], runtime["tested"]
    fix = f"pip install {package}=={runtime['replayed']}"
    installed = importlib.metadata.version(package)
    if release_numbers(installed) < release_numbers(runtime["oldest"]):
        raise ImportError(
            f"This export cannot work on {package} {installed}. It needs {runtime['oldest']} or later, "
            f"because {runtime['because']}. Run: {fix}"
        )
    if installed not in tested:
        message = (
            f"This setting was measured under the rules of {package} {runtime['replayed']}, and is tested on "
            f"{', '.join(tested)}. On {installed}, which is installed, turns may end at other times."
        )
        warnings.warn(f"{message} {runtime['known']}".strip() + f" Run: {fix}", RuntimeWarning, stacklevel=2)
    return installed


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


INSTALLED = check_runtime(RUNTIME)

from livekit.agents import inference


KEYWORDS = ("log", "call", "long_wait_share", "long_wait", "language", "weights", "sidecar")


def log_module() -> Any:
    try:
        return importlib.import_module(f"{__package__}.{LOG_MODULE}" if __package__ else LOG_MODULE)
    except ModuleNotFoundError as error:
        raise ImportError(f"log= needs {LOG_MODULE}.py from the run's folder beside this file.") from error


try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

#: The keywords that ``AgentSession`` ignores beside a ``turn_handling``, each with its place in that.
OLDER_KEYWORDS = {
    "min_endpointing_delay": ("endpointing", "min_delay"),
    "max_endpointing_delay": ("endpointing", "max_delay"),
    "allow_interruptions": ("interruption", "enabled"),
    "discard_audio_if_uninterruptible": ("interruption", "discard_audio_if_uninterruptible"),
    "min_interruption_duration": ("interruption", "min_duration"),
    "min_interruption_words": ("interruption", "min_words"),
    "resume_false_interruption": ("interruption", "resume_false_interruption"),
    "false_interruption_timeout": ("interruption", "false_interruption_timeout"),
    "agent_false_interruption_timeout": ("interruption", "false_interruption_timeout"),
    "preemptive_generation": ("preemptive_generation", "enabled"),
}


def session_options(setting: dict[str, Any] = SETTING, **own: Any) -> dict[str, Any]:
    """The keywords of ``AgentSession`` for one call: your ``own``, with the setting laid over them."""
    ours = {name: own.pop(name) for name in (*KEYWORDS, "detector") if name in own}
    handling = take_turn_handling(own)
    if "turn_detection" in setting:
        handling["turn_detection"] = setting["turn_detection"]
    for part, options in setting["turn_handling"].items():
        handling[part] = {**handling.get(part, {}), **options}
    if ours.get("log") is not None or ours.get("long_wait_share"):
        log_module().follow_call(handling, setting, **ours)
    if "aec_warmup_duration" in setting:
        own["aec_warmup_duration"] = setting["aec_warmup_duration"]
    if not ("vad" in own and setting.get("keep_own_vad")):
        own["vad"] = make_vad(setting["vad_kind"], setting["vad"])
    return {**own, "turn_handling": handling}


def take_turn_handling(own: dict[str, Any]) -> dict[str, Any]:
    """Take all that is about turns out of the agent's keywords, as one new ``turn_handling``."""
    handling: dict[str, Any] = {}
    if "turn_detection" in own:
        handling["turn_detection"] = own.pop("turn_detection")
    if isinstance(own.get("preemptive_generation"), dict):
        handling["preemptive_generation"] = dict(own.pop("preemptive_generation"))
    for keyword, (part, name) in OLDER_KEYWORDS.items():
        if keyword in own:
            handling.setdefault(part, {})[name] = own.pop(keyword)
    for part, options in (own.pop("turn_handling", None) or {}).items():
        handling[part] = {**handling.get(part, {}), **options} if isinstance(options, dict) else options
    return handling


def watch(session: Any, setting: dict[str, Any] = SETTING) -> None:
    """Follow what is said, if the ``setting`` goes by that. Call it before the session starts."""


def make_vad(kind: str, options: dict[str, Any]) -> Any:
    if kind == "builtin":
        return inference.VAD(**options)
    if silero is None:
        raise ImportError("This setting has the plugin's VAD. Run: pip install livekit-plugins-silero")
    return silero.VAD.load(**options)
