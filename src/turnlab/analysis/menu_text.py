"""The menu in words: the sentence that recommends a row, and what the reader must know beside it."""

import math
from collections.abc import Mapping

from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import counted
from turnlab.analysis.candidates import SILENCE, Pick
from turnlab.analysis.options import EXTRAPOLATED, GUARANTEED, Option, Options
from turnlab.analysis.today import Baseline
from turnlab.stats.guarantee import Budget

#: With fewer callers than this, even the intervals are rough.
_FEW_CALLERS = 10


def unit(budget: Budget) -> str:
    """What errors are counted among."""
    return "hold" if budget.on_latency else budget.per


def setting(pick: Pick) -> str:
    """A policy in words, with the detector if it asks one."""
    return str(pick.policy) if pick.detector == SILENCE else f"with {pick.detector}, {pick.policy}"


def cases_column(budget: Budget) -> str:
    """The menu's column that counts them."""
    return f"{unit(budget)}s".replace(" ", "_")


def wait_name(budget: Budget) -> str:
    """What the other axis is called."""
    return "mean time to stop" if budget.metric == "false_interruption_rate" else "mean wait"


def recommendation(options: Options, rows: Mapping[str, Option], best: str) -> str:
    """One sentence: the row to use, what to expect of it, and where today's setting stands."""
    budget, row, cases = options.budget, rows[best], int(options.source.cases.sum())
    here = f"{row.count:,} of {cases:,} on these calls"
    expected = f"{budget.errors} in about {row.rate:.1%} of {unit(budget)}s"
    confidence = f"with {100 * budget.confidence:g}% confidence it gives new callers {budget}"
    if row.evidence == GUARANTEED and budget.on_latency:
        basis = "" if options.bot is None else "extrapolated; "
        claim = f"{confidence} ({row.wait:.2f} s here), with {expected} ({basis}{here})"
    elif row.evidence == GUARANTEED:
        claim = f"{confidence} ({here}), at a {wait_name(budget)} of {row.wait:.2f} s"
    else:
        basis = f"{row.evidence}, not guaranteed; {here}"
        claim = f"expect {expected} ({basis}) at a {wait_name(budget)} of {row.wait:.2f} s"
    if best == "today":
        return f"Keep today's setting ({setting(row.pick)}): {claim}."
    for name, when in {"today": "today", "default": "for the default"}.items():
        if name in rows and name != best:
            now = rows[name]
            seen = f"{now.count:,} of {cases:,}"
            if now.evidence == EXTRAPOLATED:
                seen = f"extrapolated from {seen}"
            claim += f", against {now.rate:.1%} ({seen}) at {now.wait:.2f} s {when}"
    return f'Use the "{best}" option ({setting(row.pick)}): {claim}.'


def notes(
    options: Options,
    rows: Mapping[str, Option],
    best: str,
    today: Baseline | None,
    refusal: NotEnoughData | None,
) -> tuple[str, ...]:
    """What qualifies the recommendation, the most important first."""
    budget, within, found = options.budget, rows["budget"], []
    if options.bot is not None:
        found += _recorded_bot(options, rows[best])
    elif within.evidence == EXTRAPOLATED:
        found.append(
            f"{counted(int(options.source.cases.sum()), unit(budget))} cannot show a rate as low as the "
            'budget, so the "budget" option is extrapolated from a smooth curve.'
        )
    if not budget.on_latency and within.rate > budget.limit:
        found.append('No setting tried is expected to keep the budget, so the "budget" option is the safest.')
    elif budget.on_latency and within.wait > budget.limit + 1e-9:
        found.append('No setting tried is as quick as the budget, so the "budget" option is the quickest.')
    elif not budget.on_latency and rows[best].rate > budget.limit:
        found.append(
            f"That is still over the budget of {budget}. Keeping it takes a {wait_name(budget)} of "
            f'{within.wait:.2f} s: the "budget" option.'
        )
    if refusal is not None:
        found.append(f"{refusal} {_possible(options)}".rstrip())
    elif best != "guaranteed":
        found.append(
            f"A promise of {budget}, with {100 * budget.confidence:g}% confidence, takes a "
            f'{wait_name(budget)} of {rows["guaranteed"].wait:.2f} s: the "guaranteed" option.'
        )
    if len(options.source.cases) < _FEW_CALLERS:
        found.append(
            f"These figures come from {counted(len(options.source.cases), 'caller')}. Other callers may "
            "differ by more than the intervals show, so take them as a starting point."
        )
    if today is not None and today.note:
        found.append(today.note)
    return tuple(found)


def _possible(options: Options) -> str:
    if options.bot is not None or options.budget.on_latency:
        return ""
    if (promise := options.widest_promise()) is None:
        return "They are too few to guarantee any budget."
    budget, option = promise
    return f"They could guarantee {budget}, at a {wait_name(budget)} of {option.wait:.2f} s."


def _recorded_bot(options: Options, row: Option) -> list[str]:
    assert options.bot is not None
    hidden = float(options.bot.unseen.weight @ options.bot.unseen.longer[:, 0])
    found = []
    if not math.isnan(bound := options.change_bound(row)):
        if bound < -0.0005:
            change = f"at least {-100 * bound:.1f} fewer"
        else:
            change = f"at most {max(100 * bound, 0.1):.1f} more"
        found.append(
            f"Guaranteed against the recorded bot: with {100 * options.budget.confidence:g}% confidence, "
            f"this setting cuts off {change} of every 100 turns, whatever the recordings hide."
        )
    found.append(
        f"The rates are extrapolated. The recorded bot heard few pauses out beyond about "
        f"{options.bot.observed_until:.1f} s. A log-normal curve through the shorter ones puts the holds "
        f"that it hid at about {hidden:,.0f}, and the rates include those."
    )
    return found
