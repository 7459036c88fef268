"""The menu: the options side by side, with one of them recommended. docs/choosing.md gives the rules."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import SILENCE, PauseCandidates, Pick, Policies
from turnlab.analysis.options import Option, Options
from turnlab.analysis.sweep import Sweep, policies_of
from turnlab.analysis.today import Baseline, given
from turnlab.endpointing.policy import Policy
from turnlab.stats.guarantee import Budget

OPTIONS = ("today", "default", "faster", "safer", "budget", "guaranteed")
#: The guaranteed option is recommended over the budget one if it waits at most this many times as long.
_PRICE_OF_A_GUARANTEE = 1.25
#: An agent over the budget is sent to the safer option if that leaves at most this share of its errors.
_CLEARLY_SAFER = 0.8


def menu(
    results: Mapping[str, Sweep],
    *,
    today: Policy | Baseline | float | None = None,
    max_cutoff: float | None = None,
    max_latency: float | None = None,
    per: str = "hold",
    confidence: float = 0.95,
    option: str = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """The settings worth shipping, each with what to expect of it on new callers.

    Args:
        results: Sweeps of the same pauses, by detector. "silence" names the one without scores.
        today: The setting in use, or what ``baseline`` returns. Without it the rows ``today``,
            ``faster`` and ``safer`` are left out.
        max_cutoff: The budget, as a share of holds or turns. By default 0.05.
        max_latency: A budget on the mean wait in seconds, instead.
        per: "hold" or "turn".
        confidence: Of the guarantee and of the intervals.
        option: The row to recommend. By default the menu decides.
        seed: Of the intervals' resampling. The settings do not depend on it.

    Returns:
        A row for each option. ``cutoffs`` were counted on these calls. ``cutoff_rate`` is the rate to expect
        on new callers, between ``cutoff_low`` and ``cutoff_high``, and ``evidence`` says whether it is
        guaranteed, estimated or extrapolated. ``attrs`` has the ``sentence`` that recommends a row, and
        ``notes``. On calls with a recorded bot, ``change_high`` bounds how many more turns are cut off than
        by that bot, as a share of turns. The row ``guaranteed`` is absent where nothing can be vouched for.

    Raises:
        TurnlabError: If the sweeps are of different pauses, or ``today`` needs scores that are not there.

    >>> import turnlab as tl
    >>> table = menu({"silence": tl.sweep(tl.load("demo").pauses)}, today=0.8)
    >>> list(table.index)
    ['today', 'faster', 'safer', 'budget', 'guaranteed']
    """
    budget = Budget.of(max_cutoff, max_latency, per, confidence)
    policies = policies_of(results, per)
    current = None if today is None else _with_detector(given(today), policies)
    return menu_of(Options(policies, budget), current, option, seed)


def _with_detector(today: Baseline, policies: Policies) -> Baseline:
    """``today`` with the name of the sweep that it is measured on."""
    scored = [name for name, evidence in policies.evidence.items() if evidence.scored]
    name = today.detector
    if today.policy.threshold is None:
        name = SILENCE if SILENCE in policies.evidence else next(iter(policies.evidence))
    elif not scored:
        raise TurnlabError("today has a threshold, so it needs a detector's scores, and none were swept.")
    elif name is None:
        name = scored[0]
    else:
        checks.require_choice(name, "detector of today", scored)
    policies.outcomes(Pick(name, today.policy))  # It refuses a policy that cannot be judged.
    return Baseline(today.policy, name, today.origin, today.note)


def menu_of(options: Options, today: Baseline | None, option: str, seed: int) -> pd.DataFrame:
    """The menu of any candidates. ``today`` must name its detector."""
    checks.require_count(seed, "seed", least=0)
    checks.require_choice(option, "option", ("auto", *OPTIONS))
    rows: dict[str, Option] = {}
    if today is not None:
        current = options.measure(Pick(today.detector or SILENCE, today.policy))
        rows = {today.name: current, "faster": options.faster(current), "safer": options.safer(current)}
    rows["budget"] = options.within_budget()
    refusal = None
    try:
        rows["guaranteed"] = options.guaranteed()
    except NotEnoughData as error:
        refusal = error
    if option == "guaranteed" and refusal is not None:
        raise refusal
    if option != "auto" and option not in rows:
        raise TurnlabError(f"This menu has no option {option!r}. Its options are: {', '.join(rows)}.")
    best = _recommended(rows, options.budget) if option == "auto" else option

    table = pd.DataFrame([_row(options, row, seed) for row in rows.values()], pd.Index(rows, name="option"))
    table["recommended"] = table.index == best
    budget = options.budget
    table.attrs = {
        "metric": budget.metric,
        "budget": budget.limit,
        "confidence": budget.confidence,
        "today": None if today is None else today.origin,
        "callers": len(options.source.cases),
        "callers_needed": None if refusal is None else refusal.needed,
        "observed_until": None if options.bot is None else options.bot.observed_until,
        "sentence": menu_text.recommendation(options, rows, best),
        "notes": menu_text.notes(options, rows, best, today, refusal),
    }
    return table


def _recommended(rows: Mapping[str, Option], budget: Budget) -> str:
    """A promise where it is cheap, a gain at no cost where the budget is far off, and else the budget."""
    within, promised, today = rows["budget"], rows.get("guaranteed"), rows.get("today")
    if budget.on_latency:
        return "guaranteed" if promised else "budget"
    if today is not None:
        if promised and promised.wait <= today.wait:
            return "guaranteed"
        if today.rate <= budget.limit:
            return "budget" if within.wait < today.wait else "today"
        if within.wait > today.wait and rows["safer"].rate <= _CLEARLY_SAFER * today.rate:
            return "safer"
        if within.wait <= today.wait:
            return "budget"
    if promised and promised.wait <= _PRICE_OF_A_GUARANTEE * within.wait:
        return "guaranteed"
    return "budget"


def _row(options: Options, option: Option, seed: int) -> dict[str, object]:
    rate, wait = options.intervals(option, seed)
    row = {
        "detector": option.pick.detector,
        "policy": option.pick.policy,
        "cutoffs": option.count,
        menu_text.cases_column(options.budget): int(options.source.cases.sum()),
        "cutoff_rate": option.rate,
        "cutoff_low": rate.low,
        "cutoff_high": rate.high,
        "ends": int(options.source.timed.sum()),
        "latency_mean": option.wait,
        "latency_low": wait.low,
        "latency_high": wait.high,
        "evidence": option.evidence,
    }
    source = options.source
    if isinstance(source, PauseCandidates) and source.per == "turn":
        holds = np.flatnonzero(source.hold)
        row |= {"holds_cut": int(source.cut([option.pick], holds).sum()), "holds": len(holds)}
    if options.bot is not None:
        row["change_high"] = options.change_bound(option)
    return row
