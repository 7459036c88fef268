"""The menu as a report shows it: the answer, the rows side by side, and what qualifies them."""

from typing import Any

import pandas as pd

from turnlab.analysis import menu_text
from turnlab.analysis.menu_table import chosen
from turnlab.report import output
from turnlab.report.formatting import joined

_STEPS = ("faster", "balanced", "safer")


def menu(table: pd.DataFrame, *, name: str = "menu") -> None:
    """Show a menu under the sentence that says what to do, and store it.

    Args:
        table: What ``turnlab.analysis.menu`` or a sweep's ``menu`` returns.
        name: The stored file is ``name``.parquet.
    """
    output.answer(table.attrs["sentence"])
    if cautions := " ".join(table.attrs["cautions"]):
        output.warn(cautions, first=True)
        output.store_facts(cautions=cautions)
    # A setting is shown once, under all of its names.
    alike: dict[Any, list[str]] = {}
    for option, row in table.iterrows():
        alike.setdefault((row["policy"], row["evidence"]), []).append(str(option))
    shown, notes = [], list(table.attrs["notes"])
    for options in alike.values():
        row, unfilled = table.loc[options[0]], [option for option in options if option in _STEPS]
        if options[0] in ("today", "default") and unfilled:
            options = [option for option in options if option not in _STEPS]
            names = joined([f'"{option}"' for option in unfilled])
            notes.insert(0, f'{names} came out the same as "{options[0]}" on these calls.')
        title = ", ".join(f"{each} ★" if table.loc[each, "recommended"] else each for each in options)
        evidence = row["evidence"]
        if evidence == menu_text.GUARANTEED:
            evidence += f": {menu_text.budget_of(table)}"
        cells = _barge_in_cells(row) if menu_text.is_barge_in(table) else _cells(row, table.attrs["metric"])
        shown.append({"option": title, "setting": row["setting"], **cells, "evidence": evidence})
    starred = [position for position, row in enumerate(shown) if "★" in row["option"]]
    output.show_table(pd.DataFrame(shown), kind="menu", chosen=starred[0] if starred else None)
    for note in notes:
        output.show_text(note, "menu-note")
    output.table(name, _stored(table), show=False)

    row, is_given = chosen(table), table.attrs["today"] == "given"
    is_todays = table.attrs["fixed"] or (is_given and row.name == "today" and not row["recommended"])
    facts = {"setting": str(row["policy"]), "origin": "given" if is_todays else "recommended"}
    if is_given:
        facts["given_setting"] = str(table.loc["today", "policy"])
    output.record(**facts, **row[["detector", "evidence", "expected_rate"]], option=row.name)


def _cells(row: pd.Series, metric: str) -> dict[str, str]:
    cells = {"mean wait": f"{row['latency_mean']:.2f} s", "longest": f"{menu_text.longest(row):.1f} s"}
    if row["turns"]:
        cells["turns with a cutoff"] = _share(row, row["turn_rate"], row["turns_cut"], row["turns"])
    if metric == "cutoff_turn_rate":
        cells |= _interval(row, "cutoff")
    cells["calls with a cutoff"] = _share(
        row, row["calls_cut"] / row["calls"], row["calls_cut"], row["calls"]
    )
    if pd.notna(row["cutoffs_heard"]):
        cells["cutoffs heard"] = f"{row['cutoffs_heard']:,} of {row['holds_cut']:,}"
    if metric != "cutoff_turn_rate":
        cells["mid-turn pauses cut off"] = _share(
            row, row["cutoff_rate"], row["cutoffs"], row["holds"], digits=1
        )
        cells |= _interval(row, "cutoff")
    return cells


def _barge_in_cells(row: pd.Series) -> dict[str, str]:
    counts = row["false_interruptions"], row["agent_turns"]
    return {
        "time to stop": f"{row['stop_time_mean']:.2f} s" if row["interruptions"] else "–",
        "turns stopped for nothing": _share(row, row["false_interruption_rate"], *counts, digits=1),
        **_interval(row, "false_interruption"),
        '"mm-hm"s ignored': f"{row['backchannels_ignored']:,} of {row['backchannels']:,}",
        "interruptions missed": f"{row['missed']:,} of {row['interruptions']:,}",
    }


def _share(row: pd.Series, rate: float, count: int, cases: int, digits: int = 0) -> str:
    """Too few calls get their counts, and no rate."""
    counts = f"{count:,} of {cases:,}"
    if row["evidence"] == menu_text.TOO_FEW:
        return counts
    return f"{rate:.{digits}%} ({counts}{' seen' if rate > count / cases + 1e-9 else ''})"


def _interval(row: pd.Series, prefix: str) -> dict[str, str]:
    low, high = row[f"{prefix}_low"], row[f"{prefix}_high"]
    return {} if row["evidence"] == menu_text.TOO_FEW else {"its interval": f"{low:.1%} to {high:.1%}"}


def _stored(table: pd.DataFrame) -> pd.DataFrame:
    """The menu with each policy as text and, where it is one for all states, its threshold and waits."""
    policies = [getattr(policy, "nominal_policy", policy) for policy in table["policy"]]
    numbers = [
        {name: getattr(policy, name, None) for name in ("threshold", "delay", "timeout")}
        for policy in policies
    ]
    knobs = pd.DataFrame(numbers, columns=["threshold", "delay", "timeout"], dtype=float)
    stored = table.assign(policy=table["policy"].map(str)).reset_index().join(knobs)
    stored.attrs = {}
    return stored
