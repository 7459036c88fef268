"""Fitted models in a report: how each was made, what it gains, and where it is kept."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import amount, counted
from turnlab.fitting import Fit
from turnlab.fitting.recipe import BARGE_IN
from turnlab.report import output
from turnlab.stats.paired import CLEAR


def require_kinds(kinds: list[str] | None) -> None:
    """Before any is trained, since that can take minutes."""
    if not kinds or BARGE_IN in kinds:
        raise TurnlabError(
            "kinds lists linear, recurrent or both. For the barge-in model, set barge_in to true."
        )
    for kind in kinds:
        checks.require_choice(kind, "kind of model", ("linear", "recurrent"))


def models(fits: Iterable[Fit], *, private: bool = False) -> None:
    """Describe each, and in a run folder store it as NAME/ and its out-of-fold scores as NAME.parquet.

    A ``private`` run stores no model: its hashes of words can be matched against a list of names or numbers.
    """
    caveats: dict[str, None] = {}
    for fit in fits:
        name = fit.detector.facts.name
        output.say(fit.notes[0])
        caveats |= dict.fromkeys(fit.notes[1:])
        output.table(name, fit.scores, show=False)
        output.table(f"{name}-folds", fit.folds, show=False)
        if not private and (folder := os.environ.get(output.FOLDER_VARIABLE)):
            fit.save(Path(folder, name))
    if caveats:
        output.warn(" ".join(caveats))


def answer(gains: pd.DataFrame, names: Iterable[str], max_cutoff: float) -> None:
    """Open the report with the fastest of ``names`` in ``fitting.gains``' table against silence alone."""
    rows = gains[gains["detector"].isin(list(names))].set_index(["metric", "detector"])
    name = rows.loc["latency_mean", "candidate"].idxmin()
    wait, cut = rows.loc["latency_mean", name], rows.loc["cutoff_rate", name]
    new, old = (amount("latency", wait[side]) for side in ("candidate", "baseline"))
    change = wait["difference"] / wait["baseline"]
    verdict = wait["verdict"]
    if verdict in CLEAR:
        verdict = f"{abs(change):.0%} {'less' if change < 0 else 'more'}"
    output.answer(
        f"On calls it never saw, with a budget of {100 * max_cutoff:g}% cutoffs, {name} waits {new} on "
        f"average where silence alone waits {old}: {verdict} (paired interval {wait['low']:+.2f} to "
        f"{wait['high']:+.2f} s, {counted(wait['n'], 'end')}). It cuts off {cut['candidate_count']:,} of "
        f"{counted(cut['n'], 'hold')}, and silence alone {cut['baseline_count']:,}."
    )
    output.record(
        **{"detector": name, "cutoffs": cut["candidate_count"], "holds": cut["n"]},
        **{"cutoff_rate": cut["candidate"], "ends": wait["n"], "latency_mean": wait["candidate"]},
        latency_of_silence=wait["baseline"],
    )
