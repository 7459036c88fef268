"""The menu as a report shows it: what callers get today, what to change, and the other rows."""

import html
from typing import Any

import pandas as pd

from turnlab.analysis import menu_text
from turnlab.analysis.menu_table import chosen, findings_of
from turnlab.corpus.corpus import Corpus
from turnlab.report import listening, output

_PURPOSES = {
    "today": "what you run now",
    "simplest": "the best that needs only new numbers",
    "balanced": "the best overall",
    "faster": "the quickest with no more turns cut off",
    "safer": "the fewest turns cut off with no longer a wait",
}
_BARGE_IN_PURPOSES = {
    "simplest": "the best that changes one option",
    "faster": "the quickest with no more mistaken stops",
    "safer": "the fewest mistaken stops with no slower a stop",
}


def menu(
    table: pd.DataFrame,
    *,
    name: str = "menu",
    calls: Corpus | None = None,
    outcomes: pd.DataFrame | None = None,
    private: bool = False,
) -> None:
    """Show a menu's answer, its chosen row beside today's, its other rows and its findings, and store it.

    Args:
        table: What ``turnlab.analysis.menu`` or a sweep's ``menu`` returns.
        name: The stored file is ``name``.parquet.
        calls: The calls that it was made from. With ``outcomes``, a wait and a cutoff can be played.
        outcomes: Those of the menu's first row. They are played only if that is today's.
        private: Whether to leave the audio out.
    """
    row, (situation, advice) = chosen(table), table.attrs["paragraphs"]
    output.answer(situation)
    if calls is not None and outcomes is not None and "today" in table.index and not private:
        _show_clips(calls, outcomes)
    output.answer(advice, continued=True)
    output.show_table(_side_by_side(table), kind="comparison")
    if len(table) > 1:
        shown = _all_rows(table)
        starred = [position for position, option in enumerate(shown["Option"]) if "★" in option]
        output.show_table(shown, kind="menu", chosen=starred[0] if starred else None)
    output.findings(findings_of(table))
    output.table(name, storable(table.reset_index()), show=False)

    is_todays = row["fixed"] or (row.name == "today" and not row["recommended"])
    facts = {"setting": str(row["policy"]), "origin": "given" if is_todays else "recommended"}
    if "today" in table.index:
        facts["given_setting"] = str(table.loc["today", "policy"])
    output.record(**facts, **row[["detector", "evidence", "expected_rate"]], option=row.name)


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Candidates or a menu with each policy as text and, if it has no states, its threshold and waits."""
    policies = [getattr(policy, "nominal_policy", policy) for policy in table["policy"]]
    numbers = {
        name: pd.Series([getattr(policy, name, None) for policy in policies], table.index, float)
        for name in ("threshold", "delay", "timeout")
    }
    stored = table.assign(policy=table["policy"].map(str), **numbers)
    stored.attrs = {}
    return stored


def _show_clips(calls: Corpus, outcomes: pd.DataFrame) -> None:
    """A typical wait and the clearest cutoff. The beep is where today's setting decides to answer."""
    answered = outcomes[outcomes["verdict"] == "answered"]
    typical = answered.iloc[(answered["latency"] - answered["latency"].mean()).abs().argsort()[:1]]
    cutoffs = outcomes.query("label == 'hold' and verdict == 'cutoff' and fire >= 0")
    if (
        "bot_start" in cutoffs and cutoffs["bot_start"].notna().any()
    ):  # The recorded agent can be heard in these.
        cutoffs = cutoffs[cutoffs["bot_start"].notna()]
    clearest = cutoffs.iloc[(cutoffs["fire"] - cutoffs["duration"]).argsort()[:1]]
    players = {
        title: listening.player(calls, case)
        for title, cases in {"A typical wait": typical, "A caller who is cut off": clearest}.items()
        for case in cases.to_dict("records")
    }
    clips = "".join(
        f"<div><span>{html.escape(title)} (the beep is the decision)</span>{player}</div>"
        for title, player in players.items()
        if player
    )
    if clips:
        output.show(f'<div class="turnlab-players">{clips}</div>', "<Two clips>", "clips")


def _side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    row, columns = chosen(table), {}
    if "today" in table.index:
        columns["This setting" if row["fixed"] else "Today"] = _figures(table.loc["today"])
    if row.name != "today":
        columns["Recommended" if row["recommended"] else str(row.name)] = _figures(row)
    return pd.DataFrame(columns).reset_index(names=" ")


def _all_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Each setting once, under all of its names."""
    alike: dict[Any, list[str]] = {}
    for option, row in table.iterrows():
        alike.setdefault((row["detector"], row["policy"]), []).append(str(option))
    shown = []
    for options in alike.values():
        row = table.loc[options[0]]
        shown.append(
            {
                "Option": ", ".join(
                    f"{each} ★" if table.loc[each, "recommended"] else each for each in options
                ),
                "What it is for": _purpose(options[0], row),
                "Setting": row["setting"],
                **_figures(row, brief=True),
            }
        )
    return pd.DataFrame(shown)


def _purpose(option: str, row: pd.Series) -> str:
    budget = menu_text.budget_of(row)
    if option == "budget":
        return f"aims at {budget}"
    if option == "guaranteed":
        return f"keeps {budget} with {100 * budget.confidence:g}% confidence"
    return (_PURPOSES | _BARGE_IN_PURPOSES if menu_text.is_barge_in(row) else _PURPOSES)[option]


def _figures(row: pd.Series, *, brief: bool = False) -> dict[str, str]:
    """A row's figures by their titles. Errors are counted in turns, as in the answer and the figure."""
    if menu_text.is_barge_in(row):
        return {
            "Mean time to stop": f"{row['stop_time_mean']:.2f} s" if row["interruptions"] else "–",
            "Turns stopped by mistake": _share(row, row["false_interruptions"], row["agent_turns"]),
            '"Mm-hm"s ignored': f"{row['backchannels_ignored']:,} of {row['backchannels']:,}",
            "Interruptions missed": f"{row['missed']:,} of {row['interruptions']:,}",
        }
    (cut, cases, unit), figures = menu_text.cut_off(row), {}
    units, knows_reply = f"{unit.capitalize()}s", pd.notna(row["reply_time"])
    if knows_reply:
        figures["Mean time to the reply"] = f"{row['reply_mean']:.2f} s"
    if not (knows_reply and brief):
        figures["Mean wait to decide"] = f"{row['latency_mean']:.2f} s"
    figures["Wait to decide, 90th percentile"] = f"{row['latency_p90']:.2f} s"
    figures[f"{units} cut off (decided too early)"] = _share(row, cut, cases)
    if knows_reply:
        figures[f"{units} talked over (estimated)"] = _share(row, int(row["turns_heard"]), cases)
    if row["budget_given"] and row["budget_metric"] == "cutoff_rate" and unit == "turn":
        figures["Mid-turn pauses cut off (your budget)"] = _share(row, row["holds_cut"], row["holds"])
    return figures


def _share(row: pd.Series, count: int, cases: int) -> str:
    """Too few calls get their counts, and no rate."""
    counts = f"{count:,} of {cases:,}"
    return counts if row["evidence"] == menu_text.TOO_FEW else f"{count / cases:.0%} ({counts})"
