"""What ``runtime``, ``today`` and ``detectors`` mean, in every notebook that takes them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import today as findings
from turnlab.analysis.today import Today
from turnlab.core.policies import policies_in, reads_scores
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.named_scores import score_all
from turnlab.production import Logs, logs_beside, read_logs, running
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.runtimes.sweeps.replayer import Replayer
from turnlab.tuning.ideal import IdealSweep
from turnlab.tuning.lineup import BUILT_IN, Lineup
from turnlab.tuning.replays import Replays
from turnlab.tuning.today import RUNTIMES, Spelling, is_given, read_today, runtime_of

_SIGNALS = ("vad", "stt", "model_lag", "interruption")


def logs_of(logs: Any, calls: Corpus | str | Path) -> Logs | None:
    """The agent's logs, from a notebook's ``logs`` parameter.

    Args:
        logs: A path or a list of paths, "none" for no logs, or "auto" for those that came with the calls.
        calls: The corpus, or the path that it is loaded from. A saved corpus remembers its logs.
    """
    if logs == "auto":
        return logs_beside(calls)
    if not logs or str(logs).strip().lower() == "none":
        return None
    return read_logs(logs)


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
        today: Seconds of silence, a policy, the runtime's own options, or an export or its run. If it is
            neither given nor stated in the logs, it is unknown, and nothing is compared with it.
        detectors: The turn models to try, as in ``score_all``. Today's own is tried too.
        logs: The agent's own, of these calls. They give today's setting if it is not given, the voice
            detector and the transcripts' lag, and the replay is checked against them.
        fixed: Measure exactly ``today``, and nothing else.
        vary: Values to try for the runtime's options, in place of the usual ones.
        charge_compute: Without a runtime, count the detector's compute time as latency.
        **signals: With a runtime, the ``vad``, ``stt`` and ``model_lag`` of ``Replayer``.

    Returns:
        A sweep with ``menu()``, ``outcomes(row)``, ``frontiers()`` and ``scores``.

    Raises:
        TurnlabError: If ``today`` is not valid, needs a runtime, or names a detector that is not there.

    >>> import turnlab as tl
    >>> sweep(tl.load("demo"), today=0.8, detectors="phrase").menu().index[0]
    'today'
    """
    _refuse_unknown(signals)
    if fixed and not is_given(today):
        raise TurnlabError("fixed measures the setting in today, and none was given.")
    agent = None if logs is None else running(logs)
    runtime = runtime_of(runtime, today, agent)
    if runtime is None:
        if vary:
            raise TurnlabError(
                f"vary has a runtime's own options, so it takes a runtime: {', '.join(RUNTIMES)}."
            )
        current = dataclasses.replace(read_today(today, corpus, None), fixed=fixed)
        if agent is not None:
            current = current.with_findings(findings.logs_not_replayed(agent.runtime))
        return _ideal_sweep(current, Lineup(corpus, detectors, train=not fixed), charge_compute)

    tries_models = not fixed and bool(vary or setting_of(runtime).policy_shapes)
    lineup = Lineup(corpus, detectors, train=tries_models)
    replays = Replays(lineup, runtime, logs, signals)
    current = replays.resolve_today(today, fixed=fixed)
    first, *others = replays.with_each_model(current) if tries_models else [replays.running(current)]
    found = first.sweep(current, others, **vary or {})
    # Only now are the tuned models trained, and so know their own limits.
    found.today = found.today.with_findings(*lineup.findings(_models_of(first, *others)))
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
    _refuse_unknown(signals)
    runtime = runtime_of(runtime, today, None if logs is None else running(logs)) or "livekit"
    lineup = Lineup(corpus, detectors, train=False)
    replays = Replays(lineup, runtime, logs, signals)
    # The check against the logs and the turn model concern when the agent answers, and not when it stops.
    current = replays.resolve_today(today, fixed=fixed, check=False)
    relevant = tuple(each for each in current.findings if each.code != "model_not_logged")
    current = dataclasses.replace(current, findings=relevant)
    calls = replays.running(current)
    return calls.sweep_barge_in(current.with_findings(*lineup.findings(_models_of(calls))), **vary or {})


def _models_of(*replayers: Replayer) -> list[Any]:
    return [calls.model.detector for calls in replayers if calls.model and calls.model.detector is not None]


def _refuse_unknown(signals: Mapping[str, Any]) -> None:
    if grids := signals.keys() & {"delays", "thresholds", "timeouts"}:
        raise TurnlabError(
            f"tuning.sweep chooses its own settings, so it takes no {' or '.join(sorted(grids))}. "
            "Your own lists go to turnlab.sweep or the sweep notebook, and a runtime's options in vary."
        )
    for name in signals:
        checks.require_choice(name, "keyword", _SIGNALS)


def _ideal_sweep(today: Today, lineup: Lineup, charge_compute: bool) -> IdealSweep:
    corpus = lineup.corpus
    today = lineup.with_default_detector(today, has_model=any(map(reads_scores, policies_in(today.policy))))
    scores = score_all(corpus, lineup.detectors, charge_compute=charge_compute)
    if today.detector in BUILT_IN and today.detector not in scores:
        scores |= score_all(corpus, [today.detector], charge_compute=charge_compute)
    today = today.with_findings(findings.ideal_voice_detector(), *lineup.findings(lineup.detectors))
    return IdealSweep(corpus, today, scores)
