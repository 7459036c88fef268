"""The menu in words: what to do, what changes for callers, and what the reader must know beside it."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from turnlab._base.errors import NotEnoughData
from turnlab._base.findings import at_level
from turnlab._base.wording import counted, listed
from turnlab.analysis.candidates import PauseCandidates
from turnlab.analysis.rows import Row, Selector
from turnlab.analysis.today import Today
from turnlab.core.guarantee import Budget

GUARANTEED, ESTIMATED, EXTRAPOLATED, TOO_FEW = "guaranteed", "estimated", "extrapolated", "too few calls"
#: A longer step is worth a mention if it saves this many more seconds a turn.
_WORTH_A_STEP = 0.05
#: A runtime's wait may pass its setting's longest by this many seconds and still be called that.
_LEEWAY = 0.25
_FIRST_ROW = {"today": "today's setting", "default": "the assumed setting"}


def budget_of(table: pd.DataFrame) -> Budget:
    """The budget that a menu was made for."""
    return Budget(table.attrs["metric"], table.attrs["budget"], table.attrs["confidence"])


def is_barge_in(table: pd.DataFrame) -> bool:
    return table.attrs["metric"] == "false_interruption_rate"


def answer(table: pd.DataFrame, selector: Selector, today: Today | None) -> str:
    """What to do, what then changes for callers, and how the figures compare with the agent's logs."""
    checks = [str(each) for each in today.findings if each.code == "replay_checked"] if today else []
    return " ".join([_advice(table, selector, today), *checks])


def cautions(table: pd.DataFrame, today: Today | None) -> tuple[str, ...]:
    """What to know before shipping a row. A detector's caveat is left out if no row runs it."""
    if today is None:
        return ()
    used = {None, *table["detector"]}
    return tuple(
        str(each) for each in at_level(today.findings, "caution") if each.values.get("detector") in used
    )


def _advice(table: pd.DataFrame, selector: Selector, today: Today | None) -> str:
    option, first = table.attrs["option"], table.iloc[0]
    doubt = " ".join(map(str, today.blockers)) if today else ""
    if first["evidence"] == TOO_FEW:
        return f"{_too_few(table, selector)} {_seen(table, option)} {doubt}".rstrip()
    if doubt:
        return f"No setting is recommended. {doubt}"
    setting = table.loc[option, "setting"]
    if table.attrs["fixed"]:
        action = f"The setting measured: {setting}."
    elif option in _FIRST_ROW:
        action = f"Keep {_FIRST_ROW[option]}, as {_why_it_stays(selector)}: {setting}."
    else:
        action = f'Use the "{option}" setting: {setting}.'
    return f"{action} {claim(table, option)}"


def _why_it_stays(selector: Selector) -> str:
    assert selector.today is not None
    if selector.goal.budget_given:
        if selector.keeps_budget(selector.today):
            return "these calls show nothing better within your budget"
        return "nothing tried comes nearer to your budget"
    if longer := _longer_step(selector, selector.today):
        return f"these calls show a gain only from a long step, to a mean of {longer.wait:.1f} s"
    return "these calls show nothing better"


def claim(table: pd.DataFrame, option: str) -> str:
    """What one row does for callers, beside what today's setting does."""
    row, first, budget = table.loc[option], table.iloc[0], budget_of(table)
    if row["evidence"] == TOO_FEW:
        return f"These are too few calls to tell how it does for other callers. {_seen(table, option)}"
    rows = [row]
    if table.attrs["today"] is not None and row["policy"] != first["policy"]:
        rows = [first, row]
    subject = "Today your agent"
    if table.attrs["fixed"] or table.attrs["today"] is None:
        subject = "With it your agent"
    elif table.attrs["today"] == "default":
        subject = "With the assumed setting, your agent"
    said = _barge_in_effect(subject, rows) if is_barge_in(table) else _effect(subject, rows)
    if row["evidence"] == GUARANTEED:
        said += f" With {100 * budget.confidence:g}% confidence, it gives new callers {budget}."
    return said


def _effect(subject: str, rows: list[pd.Series]) -> str:
    row = rows[-1]
    rate, count, cases, unit = ("turn_rate", "turns_cut", "turns", "turns")
    if not row["turns"]:
        rate, count, cases, unit = ("cutoff_rate", "holds_cut", "holds", "mid-turn pauses")
    shares, waits = _shares([each[rate] for each in rows]), _seconds([each["latency_mean"] for each in rows])
    wait = f"{waits[-1]} on average and {_longest_in_words(row)}"
    if len(rows) == 1:
        said = f"{subject} decides too early in {shares[0]} {unit}, and waits {wait}."
    else:
        said = (
            f"{subject} decides too early in {shares[0]} {unit}, and waits {waits[0]}. With this setting "
            f"that is {_bare(shares[1])}, and it waits {wait}."
        )
    counts = " against ".join(f"{each[count]:,}" for each in rows) + f" of {row[cases]:,} {unit}"
    if any(each.get("hidden_count", 0) > 0 for each in rows):
        counts += ", plus an estimate for the pauses that the recorded agent cut short"
    return f"{said} Measured on {counted(row['calls'], 'call')} ({counts})."


def longest(row: pd.Series) -> float:
    """The longest wait that a row is set to or took, rounded up to a tenth of a second."""
    return math.ceil(round(10 * max(row["longest_wait"], row["latency_max"]), 3)) / 10


def _longest_in_words(row: pd.Series) -> str:
    """A runtime counts from when its voice detector hears silence, and noise can put that off."""
    if row["latency_max"] > row["longest_wait"] + _LEEWAY:
        return f"at most {row['longest_wait']:.1f} s once it hears silence"
    return f"never more than {longest(row)} s"


def _barge_in_effect(subject: str, rows: list[pd.Series]) -> str:
    row = rows[-1]
    shares = _shares([each["false_interruption_rate"] for each in rows])
    times = _seconds([each["stop_time_mean"] for each in rows])
    said = (
        f"{subject} stops for nothing in {shares[0]} turns, "
        f"and takes {times[0]} to stop for a real interruption."
    )
    if len(rows) > 1:
        said += f" With this setting that is {_bare(shares[1])}, and it takes {times[1]}."
    said += f" It misses {row['missed']:,} of {counted(row['interruptions'], 'interruption')}"
    if row["backchannels"]:
        said += f', and talks on through {row["backchannels_ignored"]:,} of {row["backchannels"]:,} "mm-hm"s'
    counts = " against ".join(f"{each['false_interruptions']:,}" for each in rows)
    return f"{said}. Measured on {counted(row['calls'], 'call')} ({counts} of {row['agent_turns']:,} turns)."


def _shares(rates: list[float]) -> list[str]:
    """Rates as people say them, and more exactly where that would hide a difference.

    >>> _shares([0.26, 0.14]), _shares([0.26, 0.24])
    (['about 1 of 4', 'about 1 of 7'], ['about 26 of 100', 'about 24 of 100'])
    >>> _shares([0.61, 0.0])
    ['about 6 of 10', 'none of the']
    """

    def rough(rate: float) -> str:
        if rate == 0:
            return "none of the"
        return (
            f"about 1 of {round(1 / rate):,}"
            if rate < 0.36 or round(10 * rate) == 5
            else f"about {round(10 * rate)} of 10"
        )

    said = [rough(rate) for rate in rates]
    return said if len(set(said)) == len(set(rates)) else [f"about {100 * rate:.0f} of 100" for rate in rates]


def _bare(share: str) -> str:
    """One of ``_shares``, as it is said the second time."""
    return share.removesuffix(" of the").removeprefix("about ")


def _seconds(waits: list[float]) -> list[str]:
    """To a tenth of a second, unless that would distort a small difference."""
    digits = 2 if 0 < max(waits) - min(waits) < 0.15 else 1
    return [f"{wait:.{digits}f} s" for wait in waits]


def _too_few(table: pd.DataFrame, selector: Selector) -> str:
    callers, needed = table.attrs["callers"], table.attrs["callers_needed"]
    source, unit = selector.source, selector.goal.per
    timed = "real interruption" if is_barge_in(table) else "finished turn"
    have = f"{counted(int(source.cases.sum()), unit)} and {counted(int(source.timed.sum()), timed)}"
    aim = "judge this setting" if table.attrs["fixed"] else "recommend a setting"
    said = f"Too few calls to {aim}: {counted(callers, 'caller')}, with {have}."
    if needed is None:
        return f"{said} It takes calls that have both."
    return f"{said} It takes at least {counted(needed - callers, 'more caller')} like these."


def _seen(table: pd.DataFrame, option: str) -> str:
    """A row's counts, with no rate that the calls cannot bear."""
    row = table.loc[option]
    which = _FIRST_ROW.get(option, f'"{option}"')
    if is_barge_in(table):
        counts = (
            f"stopped for nothing in {row['false_interruptions']:,} of {counted(row['agent_turns'], 'turn')}"
        )
    else:
        counts = (
            f"decided too early in {row['holds_cut']:,} of {counted(row['holds'], 'mid-turn pause')}, "
            f"and waited {row['latency_mean']:.1f} s on average"
        )
    return f"On these calls, {'it' if table.attrs['fixed'] else which} {counts}. It is: {row['setting']}."


def notes(
    table: pd.DataFrame,
    selector: Selector,
    rows: Mapping[str, Row],
    today: Today | None,
    refusal: NotEnoughData | None,
    seed: int,
) -> tuple[str, ...]:
    """Why, and what qualifies the answer, the most important first."""
    found = (
        [str(each) for each in at_level(today.findings, "note") if each.code != "replay_checked"]
        if today
        else []
    )
    if table.attrs["fixed"]:
        found.append(
            "No other setting was tried. If this one was chosen on these calls, new ones may do worse."
        )
    if "budget" in rows:
        if table["recommended"].any():
            found += _on_the_step(table, selector, rows, seed)
        found += _on_the_limits(table, selector, rows)
    if table["evidence"].iloc[0] != TOO_FEW:
        found += _on_the_recordings(table, selector)
        if "budget" in rows:
            found += _on_the_budget(table, selector, rows, refusal)
    return tuple(found)


def why(selector: Selector) -> str:
    """The assumption behind ``balanced``."""
    cost = selector.goal.cutoff_cost
    error, name = "cutoff", "cutoff_cost"
    if selector.goal.budget.metric == "false_interruption_rate":
        error, name = "needless stop", "false_cost"
    if isinstance(cost, Mapping):
        seconds = " and ".join(f"{value:g} s for {state}" for state, value in cost.items())
    else:
        seconds = f"{cost:g} s"
    return (
        f'"balanced" loses callers the least time, if each {error} costs them {seconds} to repair. That is '
        f"an assumption: to change it, set {name}."
    )


def _on_the_step(
    table: pd.DataFrame, selector: Selector, rows: Mapping[str, Row], seed: int
) -> Iterator[str]:
    option, today, unit = table.attrs["option"], selector.today, selector.goal.per
    row = rows[option]
    if today is None or row.candidate != today.candidate:
        if today is not None and row.expected_cost < today.cost and selector.gain_interval(row, seed)[0] <= 0:
            yield "The gain is likely, but this many calls cannot rule out chance. Check it once it is live."
        if row.expected_rate - row.rate >= 0.005:
            yield (
                f"This setting was chosen on these calls, which flatters it. On new callers, expect "
                f"{selector.goal.budget.errors} in about {row.expected_rate:.1%} of {unit}s, "
                f"and not {row.rate:.1%}."
            )
    if option == "balanced" and (longer := _longer_step(selector, row)):
        yield (
            f"A longer step, to a mean of {longer.wait:.1f} s, looks better still. A step is kept to "
            f"{selector.goal.longest_step:g} s because callers adapt to the agent: take this one, and "
            "measure again."
        )


def _longer_step(selector: Selector, row: Row) -> Row | None:
    best = selector.cheapest()
    return best if best.expected_cost < row.expected_cost - _WORTH_A_STEP else None


def _on_the_limits(table: pd.DataFrame, selector: Selector, rows: Mapping[str, Row]) -> Iterator[str]:
    if "balanced" in rows:
        yield why(selector)
    today, source = selector.today, selector.source
    yield from source.notes
    if today is not None and today.longest_wait > selector.max_wait:
        said = (
            f"Today's setting can wait {today.longest_wait:g} s, past max_wait, so the others may look worse."
        )
        if missing := [f'"{name}"' for name in ("faster", "safer") if name not in rows]:
            said += f" Within {selector.max_wait:g} s, nothing is {' or '.join(missing)}."
        yield said
    states = source.states if isinstance(source, PauseCandidates) else None
    if states is not None and not states.optional and (thin := states.thin_names()):
        yield (
            f"These values of {states.column} have too few pauses for a setting of their own, and "
            f"take the one that suits all pauses: {listed(thin)}."
        )


def _on_the_recordings(table: pd.DataFrame, selector: Selector) -> Iterator[str]:
    row, bot = table.loc[table.attrs["option"]], selector.source.bot
    if pd.notna(row.get("reply_time")):
        yield (
            f"Of the {counted(row['holds_cut'], 'cutoff')} seen, callers would hear "
            f"{row['cutoffs_heard']:,}. The reply begins about {row['reply_time']:.1f} s after the decision "
            "on these recordings, and can be cancelled if the caller goes on before that."
        )
    if bot is None:
        return
    said = (
        f"The recorded agent spoke after about {bot.observed_until:.1f} s, and a caller who then gave up "
        "left what looks like a finished turn. Each rate adds such hidden holds, extrapolated from the "
        "shorter ones."
    )
    if row.get("hidden_count", 0) > 0:
        unit = selector.goal.per
        cases = f"({row[f'{unit}s']:,} + {row['hidden_n']:,g})" if row["hidden_n"] else f"{row[f'{unit}s']:,}"
        said += (
            f' For "{row.name}", {row["cutoffs"]:,} cutoffs seen and {row["hidden_count"]:,g} hidden, in '
            f"{cases} {unit}s, make {row['cutoff_rate']:.1%}."
        )
    yield said
    if not math.isnan(bound := row["change_high"]) and row.name not in ("today", "default"):
        change = (
            f"at least {-100 * bound:.1f} fewer"
            if bound < -0.0005
            else f"at most {max(100 * bound, 0.1):.1f} more"
        )
        yield (
            f"Guaranteed against the recorded bot: with {100 * table.attrs['confidence']:g}% confidence, "
            f"this setting cuts off {change} of every 100 turns, whatever the recordings hide."
        )


def _on_the_budget(
    table: pd.DataFrame, selector: Selector, rows: Mapping[str, Row], refusal: NotEnoughData | None
) -> Iterator[str]:
    budget, within = selector.goal.budget, rows["budget"]
    wait = "mean time to stop" if is_barge_in(table) else "mean wait"
    whose = "your budget" if selector.goal.budget_given else "a common budget, which you need not keep"
    said = f'"budget" is for {whose}: {budget}.'
    if not selector.keeps_budget(within) and (budget.on_latency or within.rate > budget.limit):
        said += " No setting tried keeps it, so that row is the nearest."
    elif not selector.keeps_budget(within):
        cases = counted(int(selector.source.cases.sum()), selector.goal.per)
        said += f" {cases} cannot show so low a rate, so that row is the nearest."
    yield said
    if refusal is None:
        return
    said = f'There is no "guaranteed" row. {refusal}'
    if selector.source.bot is None and (promise := selector.widest_promise()) is not None:
        said += f" They could guarantee {promise[0]}, at a {wait} of {promise[1].wait:.2f} s."
    yield said
