"""The menu: a few settings side by side, with one of them recommended. docs/choosing.md gives the rules."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import SILENCE, Candidate, MenuCandidates, PauseCandidates, reply_time_of
from turnlab.analysis.menu_text import ESTIMATED, EXTRAPOLATED, GUARANTEED, TOO_FEW
from turnlab.analysis.rows import CUTOFF_COST, Goal, Row, Selector
from turnlab.analysis.today import Today, detector_for, given
from turnlab.core.policies import ByState, Curve, Policy
from turnlab.core.pricing import CURVE, THRESHOLD
from turnlab.core.sweep import Sweep, policies_of

OPTIONS = ("today", "default", "faster", "balanced", "safer", "budget", "guaranteed")
#: With fewer callers, possible errors or waits than these, nothing is recommended.
FEWEST_CALLERS, FEWEST_CASES, FEWEST_WAITS = 10, 20, 10


def menu(
    results: Mapping[str, Sweep],
    *,
    today: Policy | Curve | ByState | Today | float | None = None,
    cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
    max_wait: float | None = None,
    max_cutoff: float | None = None,
    max_latency: float | None = None,
    per: str = "hold",
    by: str | None = "auto",
    shapes: Sequence[str] = (CURVE, THRESHOLD),
    confidence: float = 0.95,
    option: str = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """The settings worth shipping, each with what it does on these calls.

    Args:
        results: Sweeps of the same pauses, by detector. "silence" names the one without scores.
        today: The setting in use, or what ``baseline`` returns. Without it the rows ``today``,
            ``faster`` and ``safer`` are left out.
        cutoff_cost: The seconds of waiting that a cutoff is worth. With ``by`` it may be a mapping from
            that column's values, with "default" for the rest.
        max_wait: The longest that any row may make a caller wait. Without it, ``faster``, ``balanced``
            and ``safer`` keep to 3 s, or to today's longest wait if that is more.
        max_cutoff: A budget, as a share of holds or turns, which the recommended row then keeps. Without
            one, ``budget`` and ``guaranteed`` are for 0.05.
        max_latency: A budget on the mean wait in seconds, instead.
        per: "hold" or "turn".
        by: A column that the agent knows in advance, such as "task". A row then has a policy for each value.
            "auto" is the ``prompt``, where that helps on held-out callers. None is one policy for all.
        shapes: What a policy with a detector may be: a "curve", a "threshold", or whichever does better on
            held-out callers. With neither, only plain timeouts are proposed.
        confidence: Of the guarantee and of the intervals.
        option: The row to recommend. By default the menu decides.
        seed: Of the intervals' resampling. The settings do not depend on it.

    Returns:
        A row for each option, whose ``policy`` is what ``evaluate`` takes. docs/choosing.md explains the
        columns. No row is ``recommended`` where the calls are too few. ``attrs`` has the ``sentence`` that
        says what to do, its ``cautions`` and ``notes``, the ``option`` to go on with (the recommended one,
        else the first), and the ``gains``: a record of what each detector, the curve and the prompt added.

    Raises:
        TurnlabError: If the sweeps are of different pauses, or ``today`` needs scores that are not there.

    >>> import turnlab as tl
    >>> table = menu({"silence": tl.sweep(tl.load("demo").pauses)}, today=0.8)
    >>> list(table.index)
    ['today', 'faster', 'balanced', 'safer', 'budget', 'guaranteed']
    """
    goal = Goal.of(max_cutoff, max_latency, per, confidence, cutoff_cost, max_wait)
    source = policies_of(results, goal.per, by=by, cutoff_cost=goal.cutoff_cost, shapes=shapes)
    if today is None:
        return menu_of(source, goal, None, None, option, seed)
    current = given(today)
    scored = [name for name, result in results.items() if result.scored.has_scores]
    candidate = source.candidate(current.detector or "", current.policy)
    if candidate.detector != SILENCE:
        candidate = Candidate(detector_for(current.detector, scored), current.policy)
    source.outcomes(candidate)  # It refuses a policy that cannot be judged.
    return menu_of(source, goal, current, candidate, option, seed)


def menu_of(
    source: MenuCandidates,
    goal: Goal,
    today: Today | None,
    todays_candidate: Candidate | None,
    option: str,
    seed: int,
) -> pd.DataFrame:
    """The menu of any candidates."""
    checks.require_count(seed, "seed", least=0)
    checks.require_choice(option, "option", ("auto", *OPTIONS))
    selector = Selector(source, goal, todays_candidate)
    rows = (
        {}
        if today is None or selector.today is None
        else {("default" if today.origin == "default" else "today"): selector.today}
    )
    has_choice = source.cases.any() and source.timed.any() and not (today and today.fixed)
    refusal = None
    if has_choice:
        rows |= selector.rows()
        try:
            rows["guaranteed"] = selector.guaranteed()
        except NotEnoughData as error:
            refusal = error
    if option == "guaranteed" and refusal is not None:
        raise refusal
    if option != "auto" and option not in rows:
        raise TurnlabError(f"This menu has no option {option!r}. Its options are: {', '.join(rows)}.")

    needed = callers_needed(source)
    is_enough = needed is not None and needed <= len(source.cases)
    best = None
    if is_enough and not (today and today.blockers):
        best = _recommended(selector, rows) if option == "auto" else option
    table = _table(selector, rows, today, is_enough, seed)
    table["recommended"] = table.index == best
    if is_enough:  # For a recommendation. A guarantee may take more.
        needed = None if refusal is None else refusal.needed
    table.attrs = {
        "option": best or (next(iter(rows)) if option == "auto" else option),
        "metric": goal.budget.metric,
        "budget": goal.budget.limit,
        "budget_given": goal.budget_given,
        "confidence": goal.budget.confidence,
        "today": None if today is None else today.origin,
        "fixed": bool(today and today.fixed),
        "callers": len(source.cases),
        "callers_needed": needed,
        "observed_until": None if source.bot is None else source.bot.observed_until,
        "gains": [gain.record(goal.budget.confidence, seed) for gain in source.gains()] if has_choice else [],
    }
    table.attrs["sentence"] = menu_text.answer(table, selector, today)
    table.attrs["cautions"] = menu_text.cautions(table, today)
    table.attrs["notes"] = menu_text.notes(table, selector, rows, today, refusal, seed)
    return table


def callers_needed(source: MenuCandidates) -> int | None:
    """How many callers like these a recommendation takes. None if they have nothing to measure."""
    callers, cases, waits = len(source.cases), source.cases.sum(), source.timed.sum()
    if not cases or not waits:
        return None
    return max(FEWEST_CALLERS, math.ceil(callers * max(FEWEST_CASES / cases, FEWEST_WAITS / waits) - 1e-9))


def _recommended(selector: Selector, rows: Mapping[str, Row]) -> str:
    first, today = next(iter(rows)), selector.today
    if "budget" not in rows:
        return first
    if selector.goal.budget_given:
        names = [name for name in ("balanced", "faster", "safer", "budget", "guaranteed") if name in rows]
        keeping = [name for name in names if selector.keeps_budget(rows[name])]
        best = min(keeping, key=lambda name: rows[name].cost, default="budget")
    else:
        best = "balanced" if "balanced" in rows else "budget"
    if today is None or today.longest_wait > selector.max_wait:
        return best
    is_allowed = not selector.goal.budget_given or selector.keeps_budget(today)
    is_no_better = is_allowed and rows[best].expected_cost >= today.cost
    return first if is_no_better or rows[best].candidate == today.candidate else best


def _table(
    selector: Selector, rows: Mapping[str, Row], today: Today | None, is_enough: bool, seed: int
) -> pd.DataFrame:
    source, confidence = selector.source, selector.goal.budget.confidence
    reply_time = math.nan
    if today and today.reply.speaking is not None:
        reply_time = today.reply.speaking
    elif isinstance(source, PauseCandidates) and selector.today and today and today.known and not today.fixed:
        reply_time = reply_time_of(source.outcomes(selector.today.candidate))

    measured = {}
    for candidate in dict.fromkeys(row.candidate for row in rows.values()):
        measured[candidate] = source.columns(candidate, source.summary(candidate, confidence, seed))
        if isinstance(source, PauseCandidates):
            heard = math.nan if math.isnan(reply_time) else source.cutoffs_heard(candidate, reply_time)
            measured[candidate] |= {"cutoffs_heard": heard, "reply_time": reply_time}
            if source.bot is not None:
                measured[candidate]["change_high"] = source.change_bound(candidate, confidence)

    if not is_enough:
        evidence = TOO_FEW
    elif source.bot is None:
        evidence = ESTIMATED
    else:
        evidence = EXTRAPOLATED
    records = [
        {
            **measured[row.candidate],
            "cost": row.cost,
            "expected_rate": row.expected_rate,
            "bound": row.bound,
            "evidence": GUARANTEED if name == "guaranteed" else evidence,
        }
        for name, row in rows.items()
    ]
    return pd.DataFrame(records, pd.Index(rows, name="option"))


def chosen(table: pd.DataFrame) -> pd.Series:
    """The row of a menu to go on with: the recommended one, or else the first."""
    return table.loc[table.attrs["option"]]
