"""What a menu said that its setting would do, to put beside what it did."""

from pathlib import Path

import pandas as pd

from turnlab._base import lab_paths, run_files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import amount
from turnlab.formats.run_folder import open_run
from turnlab.runtimes.export.reading import read_export


def predicted(source: str | Path) -> pd.Series:
    """The figures that a setting was chosen on, in words, by metric.

    Args:
        source: An exported file, or a ``frontier`` run for the row that it went on with. A file that still
            lies in its run also gives the figures of the setting before it.

    Returns:
        Text such as "24.0% → 14.1%". The name of the series says which row or file it is of.

    Raises:
        TurnlabError: If it is neither, or the file was exported without a measurement.
    """
    path = lab_paths.find(source).resolve()
    for folder in (path, *path.parents[:3]):
        inside = path.relative_to(folder).parts
        if (
            (folder / "menu.parquet").is_file()
            and run_files.is_complete(folder)
            and inside[:1] in ((), ("export",))
        ):
            run = open_run(folder)
            menu = run.table("menu").set_index("option")
            option = inside[1] if len(inside) > 1 else run.manifest["results"]["option"]
            if option in menu.index and "turn_rate" in menu:
                return _of_menu(menu, option)
    measured = read_export(path).evidence.get("measured")
    if not measured:
        raise TurnlabError(f"{source} was exported without a measurement, so it predicts nothing.")
    return pd.Series(measured, name=path.name, dtype=object)


def _of_menu(menu: pd.DataFrame, option: str) -> pd.Series:
    rows = menu.loc[list(dict.fromkeys(name for name in ("today", option) if name in menu.index))]
    rows = rows.reindex(columns=["turn_rate", "turns", "cutoffs_heard", "latency_mean", "reply_time"]).astype(
        float
    )
    figures = {
        "cutoff_turn_rate": rows["turn_rate"],
        "heard_turn_rate": rows["cutoffs_heard"] / rows["turns"],
        "latency_mean": rows["latency_mean"],
        "reply_mean": rows["latency_mean"] + rows["reply_time"],
    }
    known = {metric: values for metric, values in figures.items() if values.notna().all()}
    texts = {
        metric: " → ".join(amount(metric, value) for value in values) for metric, values in known.items()
    }
    return pd.Series(texts, name=f'the menu\'s row "{option}"', dtype=object)
