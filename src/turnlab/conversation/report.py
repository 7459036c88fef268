"""The cancellation notebook's results in words, cases and timelines."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.wording import counted
from turnlab.conversation import plots
from turnlab.conversation.invariants import INVARIANTS, Checked, check
from turnlab.conversation.log import read_log
from turnlab.conversation.production_logs import import_log
from turnlab.conversation.races import Exploration
from turnlab.conversation.speculation import Study
from turnlab.report import output
from turnlab.report.sentences import if_enough_data

#: Seconds of audible delay within which two settings count as equally quick.
UNNOTICED = 0.03
_VIOLATIONS = {"invariant": str, "call_id": str, "time": float, "detail": str, "source": str, "timeline": str}


def conclusion(study: Study, violations: pd.DataFrame) -> None:
    """Give the report's answer, and record the headline values in the manifest.

    Args:
        study: The result of ``speculation.study``.
        violations: The table that ``violations`` returned.
    """
    rows = study.summary.set_index("metric")
    decided, audible, cut, heard = (
        rows.loc[name]
        for name in ("endpointing_delay_mean", "audible_delay_mean", "cutoff_rate", "heard_cutoff_rate")
    )
    parts = ["There is no end of turn to time."]
    if audible["n"]:
        parts = [
            f"In simulation the caller waits {audible['estimate']:.2f} s for the first sound, of which "
            f"{decided['estimate']:.2f} s is endpointing (means of {counted(int(audible['n']), 'end')})."
        ]
    if cut["n"]:
        parts.append(f"The setting cuts off {cut['count']:,} of {counted(int(cut['n']), 'hold')}.")
        if cut["count"]:
            absorbed = cut["count"] - heard["count"]
            parts.append(
                f"The caller hears {heard['count']:,} of those, and cancellation absorbs {absorbed:,}."
            )
        output.record(cutoffs=cut["count"], heard_cutoffs=heard["count"], holds=cut["n"])
    sources = violations["source"].value_counts()
    found = "; ".join(f"{counted(int(count), 'violation')} in {source}" for source, count in sources.items())
    parts.append(f"Invariants: {found}." if found else "No invariant that could be checked was broken.")
    output.answer(" ".join(parts))
    output.record(
        endpointing_delay_mean=decided["estimate"],
        audible_delay_mean=audible["estimate"],
        violations=len(violations),
    )


def free_wait(study: Study) -> None:
    """Say how long the decision can wait before the caller notices."""
    level = study.curves.loc[study.curves["chosen"], "speculation"].iloc[0]
    rows = study.curves[study.curves["speculation"] == level]
    means = rows.pivot(index="setting", columns="metric", values="estimate").sort_values(
        "endpointing_delay_mean"
    )
    free = means[means["audible_delay_mean"] <= means["audible_delay_mean"].min() + UNNOTICED]
    if len(free) > 1 and (gained := np.ptp(free["endpointing_delay_mean"].to_numpy())) > UNNOTICED:
        cuts = rows[rows["metric"] == "cutoff_rate"].set_index("setting").loc[free.index[[0, -1]]]
        output.say(
            f"Here {free.index[-1]} decides {gained:.2f} s later than {free.index[0]}, and is heard within "
            f"{UNNOTICED:g} s of it. It cuts off {cuts['count'].iloc[1]:,} of {cuts['n'].iloc[1]:,} holds "
            f"instead of {cuts['count'].iloc[0]:,}."
        )


def cutoff_cases(study: Study) -> None:
    """Draw the absorbed and the heard cutoff of median length."""
    outcomes, log = study.outcomes, study.log
    for reply in ("absorbed", "heard"):
        cases = outcomes[(outcomes["reply"] == reply) & (outcomes["fire"] >= 0)].sort_values(
            "duration", kind="stable"
        )
        if len(cases):
            case = cases.iloc[len(cases) // 2]
            start, title = case["replay_start"], f"{reply.capitalize()}: a hold of {case['duration']:.2f} s"
            events = log[log["call_id"] == case["call_id"]]
            output.figure(
                reply, plots.lanes(events, start, case["duration"], title=f"{title} in {case['call_id']}")
            )


def speculation(study: Study) -> None:
    """Store what each level gains and wastes, and show it with counts."""
    output.table("speculation", study.speculation, show=False)
    rows = [
        {
            "speculation": row["speculation"],
            "audible delay": f"{row['audible_delay']:.2f} s",
            "sooner by": "–"
            if row["speculation"] == "off"
            else f"{row['gain']:.2f} s ({row['gain_low']:.2f} to {row['gain_high']:.2f})",
            "cutoffs heard": f"{row['heard_cutoffs']:,} of {counted(row['holds'], 'hold')}",
            **{
                f"{name} wasted": f"{row[f'{stage}_discarded']:,} of {row[f'{stage}_requests']:,}"
                for stage, name in (("thinking", "model requests"), ("synthesis", "syntheses"))
            },
        }
        for row in study.speculation.to_dict("records")
    ]
    output.show_table(pd.DataFrame(rows))


def check_logs(simulated: pd.DataFrame, logs: Any, table: Any, **bounds: float) -> dict[str, Checked]:
    """Check every log at hand against the invariants, and say what was left out.

    Args:
        simulated: The simulation's log.
        logs: A runtime's logs as ``import_log`` takes them, or None.
        table: The path of a conversation log, or None.
        **bounds: ``stop_within`` and ``reply_within``, as for ``check``.

    Returns:
        The result of ``check`` for each source, by its name in the report.
    """
    found = {"the simulation": simulated}
    if logs:
        with if_enough_data():
            imported = import_log(logs)
            found["the synthetic logs" if logs == "demo" else "your logs"] = imported
            if imported.attrs["notes"]:
                output.warn(" ".join(imported.attrs["notes"]))
    if table:
        found["your conversation log"] = read_log(table)
    return {source: check(log, **bounds) for source, log in found.items()}


def violations(
    checked: Mapping[str, Checked], explored: Exploration | None = None, *, private: bool = False
) -> pd.DataFrame:
    """Show what was checked in each source and what broke, and store the run's ``violations`` table.

    Args:
        checked: The result of ``check_logs``.
        explored: The result of ``explore`` on the user's controller, if there is one.
        private: Whether to leave out the timelines, which quote a log's own text.

    Returns:
        The stored table: a row for each violation, with its source and its timeline.
    """
    coverage = {
        f"violations in {source}": [_found(*row) for _, *row in result.coverage.to_numpy()]
        for source, result in checked.items()
    }
    output.show_table(pd.DataFrame({"invariant": list(INVARIANTS), **coverage}))
    rows = [
        row | {"source": source}
        for source, result in checked.items()
        for row in result.violations.to_dict("records")
    ]
    if explored:
        broke = counted(len(explored.races), "invariant")
        output.say(f"Your controller broke {broke} in {counted(explored.schedules, 'schedule')}.")
        rows += [
            vars(race) | {"call_id": repr(race.schedule), "source": "your controller"}
            for race in explored.races
        ]
    table = pd.DataFrame(rows, columns=list(_VIOLATIONS)).astype(_VIOLATIONS)
    output.table("violations", table, show=False)
    shown = table.groupby(["source", "invariant"]).head(1)
    for row in shown.to_dict("records"):
        output.warn(f"{row['invariant']} in {row['source']}, {row['call_id']}: {row['detail']}")
        if not private:
            output.show(f"<pre>{html.escape(row['timeline'])}</pre>", row["timeline"])
    if len(table) > len(shown):
        output.say(f"Those are the first of each kind. All {len(table):,} are in the violations table.")
    return table


def _found(count: int, cases: int, per: str) -> str:
    return "nothing to check" if pd.isna(count) else f"{count:,} in {counted(cases, per)}"


def faults(explored: Mapping[str, Exploration]) -> None:
    """Store and show a row for each invariant that each machine broke.

    Args:
        explored: For each machine's name, the result of ``explore``.
    """
    rows: list[tuple[str, str, str, str | None]] = []
    for name, found in explored.items():
        for race in found.races:
            rows.append(
                (name, race.invariant, f"{race.failures:,} of {found.schedules:,}", repr(race.schedule))
            )
        if not found.races:
            rows.append((name, "none", f"0 of {found.schedules:,}", None))
    output.table("races", pd.DataFrame(rows, columns=["machine", "broke", "schedules", "shrunk to"]))
