"""What ``runtime``, ``today`` and ``detectors`` mean, in every notebook that takes them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.today import Baseline, baseline, detector_for
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.defaults import available
from turnlab.detectors.named_scores import score_all, sources_by_name
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.progress import Progress
from turnlab.detectors.registry import resolve
from turnlab.detectors.tuned.model import TunedModel
from turnlab.endpointing.policy import policies_in, reads_scores
from turnlab.runtimes.export.detector import saved_model
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.runtimes.sweeps.replayer import Replayer
from turnlab.runtimes.sweeps.today import Spelling, Today, export_in, runs_stock_smart_turn, today_of
from turnlab.tuning.ideal import IdealSweep

RUNTIMES = ("livekit", "pipecat", "openai", "neutral")
#: The detectors that today's setting can name with no more ado. Any other may be code, and is never loaded.
_BUILT_IN = ("smart-turn", "tuned", "phrase", "text")
_POLICY_PARTS = {"threshold", "delay", "timeout", "curve", "detector"}
_IDEAL = (
    "No runtime was given, so these figures assume an ideal voice detector, and nothing is exported. "
    "A real one often cuts off more."
)

_Today = TypeVar("_Today", bound=Baseline)


def sweep(
    corpus: Corpus,
    runtime: str | None = "auto",
    today: Spelling = None,
    detectors: Any = "auto",
    *,
    fixed: bool = False,
    vary: Mapping[str, Any] | None = None,
    charge_compute: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    **signals: Any,
) -> EndpointSweep | IdealSweep:
    """Measure today's setting and its alternatives: replayed under a runtime, or else in closed form.

    Args:
        corpus: The calls.
        runtime: "livekit", "pipecat", "openai" or "neutral". "auto" is that of an exported ``today``, if
            it is one. With None the sweep assumes an ideal voice detector.
        today: Seconds of silence, a policy, the runtime's own options, or an export or its run.
        detectors: The turn models to try, as in ``score_all``. Today's own is tried too.
        fixed: Measure exactly ``today``, and nothing else.
        vary: Values to try for the runtime's options, in place of the usual ones.
        charge_compute: Without a runtime, count the detector's compute time as latency.
        on_progress: Without a runtime, as in ``score_all``.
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
    runtime = _runtime_of(runtime, today)
    if runtime is None:
        return _ideal_sweep(corpus, today, detectors, fixed, vary, charge_compute, on_progress)
    detectors, missing = available(corpus, detectors, train=not fixed)
    sources = sources_by_name(corpus, detectors)
    current = today_of(runtime, today, corpus, has_model=bool(sources) and "smart-turn" not in missing)
    current = dataclasses.replace(_without(current, missing, current.setting.has_model), fixed=fixed)
    first, *others = _replayers(corpus, current, sources, signals, only_todays=fixed)
    found = first.sweep(current, others, **vary or {})
    models = [calls.model.detector for calls in (first, *others) if calls.model]
    caveats = [model.caveat for model in map(unwrapped, models) if isinstance(model, TunedModel)]
    found.today = _with_notes(found.today, caveats)
    return found


def sweep_barge_in(
    corpus: Corpus,
    runtime: str | None = "auto",
    today: Spelling = None,
    detectors: Any = "auto",
    *,
    fixed: bool = False,
    vary: Mapping[str, Any] | None = None,
    **signals: Any,
) -> BargeInSweep:
    """As ``sweep``, for when the agent stops talking. It always replays: by default under LiveKit."""
    runtime = _runtime_of(runtime, today) or "livekit"
    detectors, missing = available(corpus, detectors, train=False)
    sources = sources_by_name(corpus, detectors)
    has_model = bool(sources) and "smart-turn" not in missing
    current = today_of(runtime, today, corpus, has_model=has_model, recorded=False)
    current = dataclasses.replace(_without(current, missing, current.setting.has_model), fixed=fixed)
    (calls,) = _replayers(corpus, current, sources, signals, only_todays=True)
    return calls.sweep_barge_in(current, **vary or {})


def _without(today: _Today, missing: Mapping[str, str], has_model: bool) -> _Today:
    """With a note on each default model that is missing. Today's threshold never passes to another model."""
    if has_model and today.detector is None and "smart-turn" in missing:
        today = dataclasses.replace(today, detector="smart-turn")
    return _with_notes(today, missing.values())


def _with_notes(today: _Today, notes: Iterable[str]) -> _Today:
    return dataclasses.replace(today, notes=(*today.notes, *dict.fromkeys(filter(None, notes))))


def _runtime_of(runtime: str | None, today: Spelling) -> str | None:
    name = str(runtime or "none").strip().lower()
    checks.require_choice(name, "runtime", (*RUNTIMES, "auto", "none"))
    if name == "auto" and (file := export_in(today)) is not None:
        return file.runtime
    return name if name in RUNTIMES else None


def _ideal_sweep(
    corpus: Corpus,
    today: Any,
    detectors: Any,
    fixed: bool,
    vary: Mapping[str, Any] | None,
    charge_compute: bool,
    on_progress: Callable[[Progress], object] | None,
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
    detectors, missing = available(corpus, detectors, train=not fixed)
    current = _without(current, missing, any(map(reads_scores, policies_in(current.policy))))
    scores = score_all(corpus, detectors, charge_compute=charge_compute, on_progress=on_progress)
    if current.detector in _BUILT_IN and current.detector not in scores:
        scores |= score_all(corpus, [current.detector], charge_compute=charge_compute)
    current = _with_notes(
        current, [table.attrs.get("caveat", "") for table in scores.values() if table is not None]
    )
    return IdealSweep(
        corpus, dataclasses.replace(current, fixed=fixed, notes=(*current.notes, _IDEAL)), scores
    )


def _replayers(
    corpus: Corpus, today: Today, sources: dict[str, Any], signals: Mapping[str, Any], *, only_todays: bool
) -> list[Replayer]:
    """The calls with each turn model to try, today's first."""
    calls = Replayer(corpus, runtime=today.setting, detector=None, **signals)
    names = [] if only_todays else list(sources)
    if today.setting.has_model:
        named = today.detector
        if named is None and runs_stock_smart_turn(today.setting) and corpus.has_audio:
            named = "smart-turn"
        if named is not None and today.file is not None and "heads" in today.file.detector:
            own = saved_model(today.file.detector, today.file.path.parent)
            if named in sources:  # One that is trained on these calls may do better than the file's.
                sources = sources | {
                    f"{named}-new": {"detector": resolve(sources[named]), "name": f"{named}-new"}
                }
            sources = sources | {named: {"detector": own, "name": named}}
            names = [] if only_todays else list(sources)
        elif named in _BUILT_IN:
            sources = {named: named, **sources}
        elif named is not None and named not in sources:
            raise TurnlabError(f"today runs the detector {named}. Give its folder or file in detectors.")
        names = list(dict.fromkeys([detector_for(named, list(sources)), *names]))
    return [calls.with_detector(sources[name], name) for name in names] or [calls]
