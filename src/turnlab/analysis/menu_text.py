"""The menu's answer in words: what callers get today, what to change, and what that does for them."""

import dataclasses
import math
from typing import Any

import pandas as pd

from turnlab._base.findings import Finding
from turnlab._base.wording import counted, joined
from turnlab.analysis.today import Today
from turnlab.core.candidates import Callers
from turnlab.core.guarantee import Budget
from turnlab.core.policies import ByState, Curve

GUARANTEED, ESTIMATED, EXTRAPOLATED, TOO_FEW = "guaranteed", "estimated", "extrapolated", "too few calls"
#: A change of more numbers than this is described by the setting that results.
_MOST_CHANGES = 3
#: If preemptive generation hides this many seconds of a longer wait, the answer says so.
_HIDDEN_WAIT = 0.1
_ASK_FOR_TODAY = (
    "Your agent's current setting is not known, so no gain over it is claimed. Give it as today "
    "(such as 0.8, for a timeout of 0.8 s), or give the agent's logs."
)


def budget_of(row: pd.Series) -> Budget:
    """The budget that a row's menu was made for."""
    return Budget(row["budget_metric"], row["budget"], row["confidence"])


def is_barge_in(table: pd.DataFrame | pd.Series) -> bool:
    """Whether a menu, or one of its rows, is about when the agent stops talking."""
    return "stop_time_mean" in table


def of_today(table: pd.DataFrame, today: Today | None) -> list[Finding]:
    """Today's findings, less those about a detector that no row of ``table`` runs."""
    used = {None, *table["detector"]}
    return (
        [each for each in today.findings if each.level == "blocker" or each.values.get("detector") in used]
        if today
        else []
    )


def today_in_words(table: pd.DataFrame, today: Today | None) -> str:
    """What callers get today."""
    if "today" not in table.index:
        if today is None or today.reply.measured is None or is_barge_in(table):
            return _ASK_FOR_TODAY
        return (
            f"In these recordings, callers wait {today.reply.measured:.1f} s on average for a reply "
            f"({today.reply.replies:,} replies). {_ASK_FOR_TODAY}"
        )
    row = table.loc["today"]
    return _effect("With this setting" if row["fixed"] else "Today", row)


def advice(table: pd.DataFrame, today: Today | None) -> str:
    """What to change, and why."""
    row = table[table["chosen"]].iloc[0]
    if today is not None and today.blockers:
        return "No setting is recommended, because these measurements cannot be trusted."
    if row["fixed"]:
        return f"The setting measured: {row['setting']}."
    if row.name == "today":
        why = "No small step does better"
        if row["budget_given"]:
            keeps = "is" if row["keeps_budget"] else "is not"
            why = (
                f"It {keeps} expected to keep your budget of {budget_of(row)}, and no other does much better"
            )
        elif table.loc["balanced", "policy"] != row["policy"]:
            why = "No small step saves enough to be worth the change"
        return f"Keep today's setting: {row['setting']}. {why}."
    if "today" not in table.index:
        return f'The best setting for these calls is "{row.name}": {row["setting"]}. {_claim(table, row)}'
    return f'Recommended ("{row.name}"): {change(table.loc["today"], row)}. {_claim(table, row)}'


def change(today: pd.Series, row: pd.Series) -> str:
    """The step from today's row to another: the numbers that change, or else the new setting in words."""
    if not (row["same_configuration"] or is_barge_in(row)) or isinstance(row["policy"], ByState | Curve):
        return row["setting"]
    old, new = (_options(each["policy"]) for each in (today, row))
    changed = [name for name in new if new[name] != old[name]]
    if not 0 < len(changed) <= _MOST_CHANGES or not all(
        isinstance(new[name], int | float) for name in changed
    ):
        return row["setting"]
    spelt = getattr(row["policy"], "name_in_runtime", str)
    steps = [f"{spelt(name)} from {old[name]:.4g} to {new[name]:.4g}{_unit(name)}" for name in changed]
    numbers = joined(steps)
    return (
        f"change {numbers}"
        if row["detector"] == "silence" or is_barge_in(row)
        else f"keep your turn model, and change {numbers}"
    )


def _unit(option: str) -> str:
    return " s" if option.endswith(("delay", "timeout", "duration", "_secs", "_seconds")) else ""


def _options(policy: Any) -> dict[str, Any]:
    options = {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}
    if options.keys() == {"threshold", "delay", "timeout"} and options["threshold"] is None:
        return {"the timeout": options["timeout"]}
    return options


def claim(table: pd.DataFrame, option: str) -> str:
    """What one row does for callers, beside what today's setting does."""
    row = table.loc[option]
    if row["evidence"] == TOO_FEW:
        return f"These are too few calls to tell how it does for other callers. {_seen(row)}"
    return f"{_claim(table, row)} This was measured on {counted(row['calls'], 'call')}."


def _claim(table: pd.DataFrame, row: pd.Series) -> str:
    if "today" not in table.index or table.loc["today", "policy"] == row["policy"]:
        said = _effect("With it", row)
    elif is_barge_in(row):
        said = _barge_in_change(table.loc["today"], row)
    else:
        said = _change_for_callers(table.loc["today"], row)
    if row["evidence"] == GUARANTEED:
        said += f" With {100 * row['confidence']:g}% confidence, it gives new callers {budget_of(row)}."
    elif row["budget_given"]:
        keeps = "is" if row["keeps_budget"] else "is not"
        said += f" It {keeps} expected to keep your budget of {budget_of(row)}."
    return said


def _effect(when: str, row: pd.Series) -> str:
    if is_barge_in(row):
        return _barge_in_effect(when, row)
    cut, cases, unit = cut_off(row)
    if math.isnan(row["reply_time"]):
        return (
            f"{when}, your agent waits {row['latency_mean']:.1f} s on average before it decides that a "
            "caller has finished. It decides too early, and so cuts the caller off, in "
            f"{cut:,} of {counted(cases, unit)}."
        )
    reply, wait, heard = round(row["reply_mean"], 1), round(row["latency_mean"], 1), int(row["turns_heard"])
    talked_over = f"{heard:,} of {counted(cases, unit)}"
    # The replay gives every reply the same delay, and real delays vary.
    recorded = row.get("turns_heard_recorded", heard)
    if row.name == "today" and not row["fixed"] and recorded != heard:
        talked_over += f" in the replay, and did so in {recorded:,} on the recordings"
    said = (
        f"{when}, callers wait {reply:.1f} s for a reply: {wait:.1f} s while your agent decides that they "
        f"have finished, and {reply - wait:.1f} s more until it speaks. It talks over them in {talked_over}."
    )
    if cut > heard:
        said += f" In {cut - heard:,} more it decides too early, but the caller goes on before it speaks."
    return said


def _change_for_callers(today: pd.Series, row: pd.Series) -> str:
    later = row["reply_mean"] - today["reply_mean"]
    timing = f"{round(abs(later), 2):g} s {'later' if later > 0 else 'sooner'}"
    said = f"Replies then come {'as quickly as today' if abs(later) < 0.005 else timing}"
    if row["preparing"] > 0 and row["latency_mean"] - today["latency_mean"] > later + _HIDDEN_WAIT:
        said += ", since your agent prepares its reply while it waits"
    (cut, _, unit), before = cut_off(row), cut_off(today)[0]
    if math.isnan(row["reply_time"]):
        return f"{said}, and callers are cut off in {_versus(cut, before, unit)}."
    return (
        f"{said}. The agent decides too early in {_versus(cut, before, unit)}, and talks over the caller in "
        f"{_versus(int(row['turns_heard']), int(today['turns_heard']), unit)}."
    )


def _versus(count: int, before: int, unit: str) -> str:
    return (
        f"{counted(count, unit)}, as today"
        if count == before
        else f"{counted(count, unit)} instead of {before:,}"
    )


def cut_off(row: pd.Series) -> tuple[int, int, str]:
    """A row's turns that are cut off, its turns, and that word. Pauses without turns are counted singly."""
    if row["turns"]:
        return row["turns_cut"], row["turns"], "turn"
    return row["holds_cut"], row["holds"], "mid-turn pause"


def _barge_in_effect(when: str, row: pd.Series) -> str:
    said = (
        f"{when}, your agent takes {row['stop_time_mean']:.1f} s on average to stop when a caller interrupts "
        f"it, and it misses {row['missed']:,} of {counted(row['interruptions'], 'interruption')}."
    )
    if not row["interruptions"]:
        said = "No caller interrupts your agent in these calls."
    turns = counted(row["agent_turns"], "turn")
    if not row["false_interruptions"]:
        return f"{said} No sound stops it by mistake in its {turns}."
    return (
        f'{said} An "mm-hm" or a noise stops it by mistake in {row["false_interruptions"]:,} of its {turns}.'
    )


def _barge_in_change(today: pd.Series, row: pd.Series) -> str:
    return (
        f"It then stops after {row['stop_time_mean']:.2f} s instead of {today['stop_time_mean']:.2f} s. It "
        f"stops by mistake in {_versus(row['false_interruptions'], today['false_interruptions'], 'turn')}, "
        f"and misses {_versus(row['missed'], today['missed'], 'interruption')}."
    )


def too_few(table: pd.DataFrame, callers: Callers, needed: int | None) -> str:
    """Why nothing is recommended, and what it would take. ``needed`` is the number of such callers."""
    row = table.iloc[0]
    units = ("agent turn", "real interruption") if is_barge_in(row) else ("mid-turn pause", "finished turn")
    aim = "judge this setting" if row["fixed"] else "recommend a setting"
    said = (
        f"Too few calls to {aim}: {counted(row['calls'], 'call')} from {counted(len(callers), 'caller')}, "
        f"with {counted(callers.cases.sum(), units[0])} and {counted(callers.timed.sum(), units[1])}."
    )
    if needed is None:
        return f"{said} It takes calls that have both."
    said += f" It takes at least {counted(needed - len(callers), 'more caller')} like these."
    if row["calls"] > len(callers) and row["calls"] >= needed:
        said += (
            " If these calls are in fact from different people or test personas, count each as a caller by "
            "setting load_options to {caller_column: call_id}."
        )
    return said


def _seen(row: pd.Series) -> str:
    """A row's counts, with no rate that the calls cannot bear."""
    if is_barge_in(row):
        counts = (
            f"stopped by mistake in {row['false_interruptions']:,} of {counted(row['agent_turns'], 'turn')}"
        )
    else:
        cut, cases, unit = cut_off(row)
        wait = row["latency_mean"]
        counts = f"decided too early in {cut:,} of {counted(cases, unit)}, and waited {wait:.1f} s on average"
    return f"On these calls, it {counts}."
