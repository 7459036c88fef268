"""The menu as a report shows it: the recommendation, the options side by side, and what qualifies them."""

import html
from dataclasses import asdict
from typing import Any

import pandas as pd

from turnlab._base.wording import counted
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import Pick
from turnlab.endpointing.policy import Policy
from turnlab.report import output
from turnlab.stats.guarantee import Budget

_NOTHING_FOUND = {"faster": "quicker one without more {errors}", "safer": "safer one that is as quick"}


def menu(table: pd.DataFrame, *, name: str = "menu") -> None:
    """Show a menu under the sentence that recommends one of its rows, and store it.

    Args:
        table: What ``turnlab.analysis.menu`` returns.
        name: The stored file is ``name``.parquet.
    """
    budget = Budget(table.attrs["metric"], table.attrs["budget"], table.attrs["confidence"])
    output.answer(table.attrs["sentence"])
    rows = pd.DataFrame([_shown(table, str(option), budget) for option in table.index])
    output.show_table(rows, kind="menu", chosen=int(table["recommended"].argmax()))
    for note in table.attrs["notes"]:
        output.show(html.escape(note), note, "menu-note")
    output.table(name, _stored(table), show=False)

    best = table[table["recommended"]].iloc[0]
    facts = {"setting": str(best["policy"]), "detector": best["detector"], "origin": "recommended"}
    if table.attrs["today"] == "given":
        facts["given_setting"] = str(table.loc["today", "policy"])
    output.record(**facts, option=best.name, evidence=best["evidence"], expected_rate=best["cutoff_rate"])


def _shown(table: pd.DataFrame, option: str, budget: Budget) -> dict[str, str]:
    row, unit = table.loc[option], menu_text.unit(budget)
    setting = menu_text.setting(Pick(row["detector"], row["policy"]))
    if option in _NOTHING_FOUND and row["policy"] == table["policy"].iloc[0]:
        nothing = _NOTHING_FOUND[option].format(errors=budget.errors)
        setting = f"as {table.index[0]}: these calls show no {nothing}"
    expected = f"{row['cutoff_rate']:.1%}"
    if pd.notna(row["cutoff_low"]):
        expected += f" ({row['cutoff_low']:.1%} to {row['cutoff_high']:.1%})"
    wait = f"{row['latency_mean']:.2f} s"
    if row["latency_high"] - row["latency_low"] >= 0.005:
        wait += f" ({row['latency_low']:.2f} to {row['latency_high']:.2f})"
    cases = counted(row[menu_text.cases_column(budget)], unit)
    return {
        "option": f"{option} ★" if row["recommended"] else option,
        "setting": setting,
        menu_text.wait_name(budget): wait,
        f"{budget.errors} on these calls": f"{row['cutoffs']:,} of {cases}",
        "expected on new callers": expected,
        "evidence": row["evidence"],
    }


def _stored(table: pd.DataFrame) -> pd.DataFrame:
    """The menu with each policy as text and, where it is a ``Policy``, as its three numbers."""
    numbers: list[dict[str, Any]] = [asdict(p) if isinstance(p, Policy) else {} for p in table["policy"]]
    stored = (
        table.assign(policy=table["policy"].map(str)).reset_index().join(pd.DataFrame(numbers, dtype=float))
    )
    stored.attrs = {}
    return stored
