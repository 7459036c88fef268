"""What a menu predicted for a setting, beside what the setting then did."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import lab_paths, run_files
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings.comparing import prediction_missed
from turnlab._base.wording import amount, title_of
from turnlab.analysis.contrast import Contrast
from turnlab.core import unpaired
from turnlab.formats.run_folder import open_run
from turnlab.runtimes.export.reading import read_export

#: How far a sound prediction may be off, on top of two standard errors of the observation: for a wait in
#: seconds, and for a rate the larger of some points and a share of the prediction.
_SECONDS_OFF = 0.25
_POINTS_OFF, _SHARE_OFF = 0.05, 0.5
_METRICS = ("cutoff_turn_rate", "heard_turn_rate", "latency_mean", "reply_mean")
#: An export states each figure in words, which begin as "10.2%" or "0.80 s".
_STATED = re.compile(r"([\d.]+)(%| s)")


class PredictionCheck(NamedTuple):
    """A prediction beside the observation.

    Attributes:
        table: A row for each ``metric`` that has both: the ``predicted`` and the ``observed`` value, the
            ``count`` and ``n`` behind the observed one, and whether the two are ``far_apart``.
        summary: The same in a sentence or two. It is empty if there is no prediction.
        findings: A caution, if a deployed bot is far from the prediction.
    """

    table: pd.DataFrame
    summary: str = ""
    findings: tuple[Finding, ...] = ()


def predicted(source: str | Path) -> pd.Series:
    """Look up what turnlab predicted for a setting when it recommended or exported it.

    Args:
        source: The path of an exported file, or the folder of a ``frontier`` run, which stands for its
            recommended setting. If the file is still in its run folder, the figures of the setting that you
            ran at the time are given too.

    Returns:
        A Series of text by metric, such as "24.0% → 14.1%" for the old setting and the new one. The name of
        the Series says which setting or file it describes.

    Raises:
        TurnlabError: If ``source`` is neither of these, or the file was exported without measured figures.
    """
    name, figures = _figures(source)
    texts = {
        metric: " → ".join(amount(str(metric), value) for value in figures[metric]) for metric in figures
    }
    return pd.Series(texts, name=name, dtype=object)


def check_prediction(sides: Contrast, export: str | Path | None = None, *, seed: int = 0) -> PredictionCheck:
    """Compare what turnlab predicted for a new setting with what the calls under that setting show.

    A rate is flagged only if it is far above its prediction. The prediction includes an estimate of the
    pauses that the old agent hid by answering in them, and the observed rate does not, so a lower rate is
    expected.

    Args:
        sides: The old calls (the baseline) and the new ones (the candidate), as ``turnlab.analysis.contrast``
            returns them.
        export: The exported file or the ``frontier`` run that you shipped. If the baseline is a ``frontier``
            run on other calls, the default is its recommended setting. Otherwise there is no default, and
            nothing is checked.
        seed: The random seed of the bootstrap.

    Returns:
        A ``table`` of the predicted and the observed value of each metric, a ``summary`` in words, and
        ``findings``, which has a caution if a deployed agent is far from the prediction.
    """
    if not export and not sides.paired and (sides.folders[0] / "menu.parquet").is_file():
        export = sides.folders[0]
    if not export:
        return PredictionCheck(pd.DataFrame())
    name, figures = _figures(export)
    # On the same calls the candidate is a replay, and the recorded bot is another setting's.
    calls = sides.candidate.drop(columns="bot_start", errors="ignore") if sides.paired else sides.candidate
    table = unpaired.measure(calls, seed=seed).rename(columns={"estimate": "observed"})
    table.insert(1, "predicted", table["metric"].map(figures.iloc[-1]))
    table = table[table["metric"].isin(_METRICS)].dropna(subset=["predicted", "observed"], ignore_index=True)
    if table.empty:
        return PredictionCheck(table, f"The prediction of {name} cannot be checked without the bot's logs.")

    gap, chance = table["observed"] - table["predicted"], 2 * table.pop("error")
    table["far_apart"] = np.where(
        table["metric"].str.endswith("_rate"),
        gap > chance + np.maximum(_POINTS_OFF, _SHARE_OFF * table["predicted"]),
        gap.abs() > chance + _SECONDS_OFF,
    )
    missed = table["metric"][table["far_apart"]].tolist()
    shown = table[table["metric"].isin([*Contrast.main_metrics(table), *missed])].to_dict("records")
    expected = [f"{title_of(row['metric'])} {amount(row['metric'], row['predicted'])}" for row in shown]
    summary = (
        f"Predicted by {name}: {', '.join(expected)}. Observed: {', '.join(map(_observed, shown))}. "
        f"That is {'far' if missed else 'not clearly different'} from the prediction."
    )
    return PredictionCheck(
        table, summary, (prediction_missed(missed),) if missed and not sides.paired else ()
    )


def _observed(row: Mapping[Any, Any]) -> str:
    counts = "" if pd.isna(row["count"]) else f" ({row['count']:,} of {row['n']:,})"
    return amount(row["metric"], row["observed"]) + counts


def _figures(source: str | Path) -> tuple[str, pd.DataFrame]:
    """What to call the prediction, and a column for each metric. Today's row, if known, is above its own."""
    path = lab_paths.find(source).resolve()
    for folder in (path, *path.parents[:3]):
        inside = path.relative_to(folder).parts
        is_run = (folder / "menu.parquet").is_file() and run_files.is_complete(folder)
        if is_run and inside[:1] in ((), ("export",)):
            run = open_run(folder)
            menu = run.table("menu").set_index("option")
            option = Path(inside[1]).stem if len(inside) > 1 else run.manifest["results"]["option"]
            if option in menu.index and "turn_rate" in menu:
                return f'the menu\'s row "{option}"', _of_menu(menu, option)
    measured = read_export(path).evidence.get("measured", {})
    stated = {metric: found for metric, text in measured.items() if (found := _STATED.match(str(text)))}
    if not stated:
        raise TurnlabError(f"{source} was exported without a measurement, so it predicts nothing.")
    values = {metric: float(found[1]) / (100 if found[2] == "%" else 1) for metric, found in stated.items()}
    return path.name, pd.DataFrame([values])


def _of_menu(menu: pd.DataFrame, option: str) -> pd.DataFrame:
    options = list(dict.fromkeys(name for name in ("today", option) if name in menu.index))
    columns = ["turn_rate", "turns", "turns_heard", "latency_mean", "reply_mean", "reply_time"]
    rows = menu.loc[options].reindex(columns=columns).astype(float)
    # Without a reply_time, a menu's reply_mean is only the wait. Earlier releases stored no reply_mean.
    reply = rows["reply_mean"].fillna(rows["latency_mean"] + rows["reply_time"])
    figures = {
        "cutoff_turn_rate": rows["turn_rate"],
        "heard_turn_rate": rows["turns_heard"] / rows["turns"],
        "latency_mean": rows["latency_mean"],
        "reply_mean": reply.where(rows["reply_time"].notna()),
    }
    return pd.DataFrame(figures).dropna(axis="columns")
