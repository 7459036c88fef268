"""What ``runtime``, ``today`` and ``detectors`` mean, in every notebook that takes them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.today import LOGGED_MODEL, Today, baseline
from turnlab.core.policies import policies_in, reads_scores
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.named_scores import score_all
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.tuned.model import TunedModel
from turnlab.production import Logs, logs_beside, read_logs
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.runtimes.sweeps.replayer import Replayer
from turnlab.runtimes.sweeps.today import Spelling, export_in, replayed_with, today_of
from turnlab.tuning.ideal import IdealSweep
from turnlab.tuning.lineup import BUILT_IN, Lineup, with_notes
from turnlab.tuning.logged import Agent, checked

RUNTIMES = ("livekit", "pipecat", "openai", "vapi", "neutral")
_POLICY_PARTS = {"threshold", "delay", "timeout", "curve", "detector"}
_IDEAL = (
    "No runtime was given, so these figures assume an ideal voice detector, and nothing is exported. "
    "A real one often cuts off more."
)


def logs_of(logs: Any, calls: str | Path) -> Logs | None:
    """A notebook's ``logs``: those at a path, none, or for "auto" any that lie among the ``calls``."""
    if logs == "auto":
        return logs_beside(calls)
    return read_logs(logs) if logs else None


def sweep(
    corpus: Corpus,
    runtime: str | None = "auto",
    today: Spelling = None,
    detectors: Any = "auto",
    *,
    logs: Logs | None = None,
    fixed: bool = False,
    vary: Mapping[str, Any] | None = None,
    charge_compute: bool = False,
    **signals: Any,
) -> EndpointSweep | IdealSweep:
    """Measure today's setting and its alternatives: replayed under a runtime, or else in closed form.

    Args:
        corpus: The calls.
        runtime: "livekit", "pipecat", "openai", "vapi" or "neutral". "auto" is that of an exported
            ``today``, or else of the ``logs``. With None the sweep assumes an ideal voice detector.
        today: Seconds of silence, a policy, the runtime's own options, or an export or its run.
        detectors: The turn models to try, as in ``score_all``. Today's own is tried too.
        logs: The agent's own, of these calls. They give today's setting if it is not given, the voice
            detector and the transcripts' lag, and the replay is checked against them.
        fixed: Measure exactly ``today``, and nothing else.
        vary: Values to try for the runtime's options, in place of the usual ones.
        charge_compute: Without a runtime, count the detector's compute time as latency.
        **signals: With one, the ``vad``, ``stt`` and ``model_lag`` of ``Replayer``.

    Returns:
        A sweep with ``menu()``, ``outcomes(row)``, ``frontiers()`` and ``scores``.

    Raises:
        TurnlabError: If ``today`` is not valid, needs a runtime, or names a detector that is not there.

    >>> import turnlab as tl
    >>> sweep(tl.load("demo"), today=0.8, detectors="phrase").menu().index[0]
    'today'
    """
    if fixed and today in (None, "", {}):
        raise TurnlabError("fixed measures the setting in today, and none was given.")
    agent = Agent.of(logs, corpus)
    runtime = _runtime_of(runtime, today, agent)
    if runtime is None:
        lineup = Lineup(corpus, detectors, train=not fixed)
        return _ideal_sweep(corpus, today, lineup, fixed, vary, charge_compute)
    tries_models = not fixed and bool(vary or setting_of(runtime).policy_shapes)
    lineup = Lineup(corpus, detectors, train=tries_models)
    current, (first, *others) = _prepared(runtime, today, lineup, agent, signals, fixed, tries_models)
    found = first.sweep(current, others, **vary or {})
    models = {calls.model.name: unwrapped(calls.model.detector) for calls in (first, *others) if calls.model}
    caveats = [(name, model.caveat) for name, model in models.items() if isinstance(model, TunedModel)]
    found.today = found.today.with_findings(*_cautions(caveats))
    return found


def sweep_barge_in(
    corpus: Corpus,
    runtime: str | None = "auto",
    today: Spelling = None,
    detectors: Any = "auto",
    *,
    logs: Logs | None = None,
    fixed: bool = False,
    vary: Mapping[str, Any] | None = None,
    **signals: Any,
) -> BargeInSweep:
    """As ``sweep``, for when the agent stops talking. It always replays: by default under LiveKit."""
    agent = Agent.of(logs, corpus)
    runtime = _runtime_of(runtime, today, agent) or "livekit"
    lineup = Lineup(corpus, detectors, train=False)
    current, (calls,) = _prepared(runtime, today, lineup, agent, signals, fixed, False, recorded=False)
    # The check against the logs is of when the agent answers, and says nothing of when it stops.
    return calls.sweep_barge_in(
        dataclasses.replace(
            current,
            findings=tuple(
                each for each in current.findings if each.level == "note" and each.code != "replay_checked"
            ),
        ),
        **vary or {},
    )


def _cautions(caveats: list[tuple[str, str]]) -> list[Finding]:
    return [Finding("detector_caveat", "caution", text, {"detector": name}) for name, text in caveats if text]


def _runtime_of(runtime: str | None, today: Spelling, agent: Agent | None) -> str | None:
    name = str(runtime or "none").strip().lower()
    checks.require_choice(name, "runtime", (*RUNTIMES, "auto", "none"))
    if name == "auto" and (file := export_in(today)) is not None:
        return file.runtime
    if name == "auto" and agent is not None:
        name = agent.running.runtime
    return name if name in RUNTIMES else None


def _prepared(
    runtime: str,
    spelling: Spelling,
    lineup: Lineup,
    agent: Agent | None,
    signals: Mapping[str, Any],
    fixed: bool,
    tries_models: bool,
    *,
    recorded: bool = True,
) -> tuple[Today, list[Replayer]]:
    """Today's setting, and the calls with each turn model to try, today's first."""
    corpus, has_model = lineup.corpus, bool(lineup.sources) and "smart-turn" not in lineup.missing
    today = today_of(runtime, spelling, corpus, has_model=has_model, recorded=recorded)
    today = dataclasses.replace(today, fixed=fixed)
    if agent is not None and agent.running.runtime != runtime:
        note = f"The logs are from {agent.running.runtime}, so this replay was not checked against them."
        today, agent = with_notes(today, [note]), None
    if agent is not None:
        signals = agent.with_transcript_lag(signals)
    calls = Replayer(corpus, runtime=today.setting, detector=None, **signals)

    def running(setting: Today) -> Replayer:
        if not setting.setting.has_model:
            return calls
        if agent is not None and setting.detector == LOGGED_MODEL:
            return calls.with_detector(agent.scores(corpus.pauses), LOGGED_MODEL)
        name, source = next(iter(lineup.with_todays(setting).items()))
        return calls.with_detector(source, name)

    if agent is not None:
        today = checked(agent, today, spelling, running)
    today = lineup.told_to(today, has_model=today.setting.has_model)
    first = running(today)
    sources = lineup.sources if today.detector == LOGGED_MODEL else lineup.with_todays(today)
    others = [
        calls.with_detector(source, name)
        for name, source in sources.items()
        if tries_models and name != first.detector
    ]
    return replayed_with(today, first.model), ([first, *others] if first.model or not others else others)


def _ideal_sweep(
    corpus: Corpus,
    today: Any,
    lineup: Lineup,
    fixed: bool,
    vary: Mapping[str, Any] | None,
    charge_compute: bool,
) -> IdealSweep:
    if (
        vary
        or export_in(today)
        or (isinstance(today, Mapping) and "timeout" not in today and today.keys() - _POLICY_PARTS)
    ):
        raise TurnlabError(
            f"{'vary' if vary else 'today'} has a runtime's own options, so it takes a runtime: "
            f"{', '.join(RUNTIMES)}. "
            "Without one, today is seconds of silence, or {threshold: 0.5, delay: 0.3, timeout: 3}."
        )
    current = baseline(corpus.pauses, None if today in ("", {}) else today)
    current = lineup.told_to(current, has_model=any(map(reads_scores, policies_in(current.policy))))
    scores = score_all(corpus, lineup.detectors, charge_compute=charge_compute)
    if current.detector in BUILT_IN and current.detector not in scores:
        scores |= score_all(corpus, [current.detector], charge_compute=charge_compute)
    caveats = [(name, table.attrs.get("caveat", "")) for name, table in scores.items() if table is not None]
    current = dataclasses.replace(with_notes(current, [_IDEAL]), fixed=fixed).with_findings(
        *_cautions(caveats)
    )
    return IdealSweep(corpus, current, scores)
