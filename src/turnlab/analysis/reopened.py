"""A finished run, opened again together with its calls."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab.core.policies import Policy
from turnlab.corpus.corpus import Corpus, label_hash
from turnlab.corpus.loading import load
from turnlab.formats.run_folder import Run, open_run

_LOADING = ("caller", "agent", "condition", "limit")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reopened:
    """What ``reopen`` returns."""

    run: Run
    corpus: Corpus
    #: The parameters that named and loaded the calls.
    calls: dict[str, Any]
    #: As the run stored them, so every count is the run's own.
    outcomes: pd.DataFrame
    #: The setting behind the outcomes, in words.
    setting: str
    #: None where the setting is a runtime's or a deployed agent's, and so more than three numbers.
    policy: Policy | None
    detector: str | None
    #: None for silence alone, and where the run did not store them.
    scores: pd.DataFrame | None

    @property
    def blockers(self) -> list[Finding]:
        """The reasons why the run's result cannot be trusted, which hold for any closer look at it too."""
        return at_level(self.run.findings, "blocker")

    @property
    def parameters(self) -> dict[str, Any]:
        """The run's parameters, with its calls where they are now."""
        return {**self.run.manifest["parameters"], **self.calls}


def reopen(folder: str | Path, *, corpus: str | Path | None = None) -> Reopened:
    """Open a finished run, and load the calls that it measured.

    Args:
        folder: The folder of a run that stored outcomes, such as one of ``frontier``.
        corpus: Where its calls are now, if they have moved.

    Returns:
        The run's calls, the setting that it recommended or was given, and that setting's outcomes.

    Raises:
        TurnlabError: If the run is unfinished, altered or private, has no outcomes, or its calls are gone
            or have other labels now.
    """
    run = open_run(lab_paths.find(folder))
    manifest = run.manifest
    if "private" in manifest:
        raise TurnlabError(
            f"{folder} is a private run, which does not say which calls it measured. Give corpus, detector, "
            "threshold, delay and timeout instead, or a run that is not private."
        )
    if "outcomes" not in run.tables or "corpus" not in manifest["parameters"]:
        raise TurnlabError(
            f"{folder} is a run of {manifest['notebook']}, which has no outcomes of one setting. Give a run "
            "of frontier, sweep or production."
        )
    given = manifest["parameters"]
    source = str(corpus or _nearby(given["corpus"], run.folder))
    loading = {name: given[name] for name in _LOADING if given.get(name) is not None}
    options = given.get("load_options") or {}
    try:
        data = load(source, **loading | options)
    except TurnlabError as error:
        raise TurnlabError(
            f"The calls of {folder} cannot be loaded. If they have moved, set corpus to where they are. "
            f"{error}"
        ) from error
    if manifest.get("corpus", {}).get("label_hash") not in (None, label_hash(data)):
        raise TurnlabError(
            f"The pauses or labels of {source} are no longer those that {folder} measured. "
            f"Run {manifest['notebook']} again, and give the new run."
        )

    stored, results = manifest.get("setting") or {}, manifest.get("results", {})
    policy = None
    if {"threshold", "delay", "timeout"} <= stored.keys():
        policy = Policy(stored["threshold"], stored["delay"], stored["timeout"])
    setting = results.get("setting") or stored.get("text") or "which it did not record"
    menu = run.table("menu") if "menu" in run.tables else pd.DataFrame()
    if {"option", "setting"} <= set(menu):  # The menu has the plainest words for it.
        setting = menu.set_index("option")["setting"].get(results.get("option"), setting)
    outcomes = run.table("outcomes")
    if results.get("origin") == "deployed" and "long_wait" in outcomes and outcomes["long_wait"].any():
        outcomes = outcomes[~outcomes["long_wait"]]
        setting += ", without the calls served with the long wait"
    return Reopened(
        run=run,
        corpus=data,
        calls={"corpus": source, **loading, "load_options": options},
        outcomes=outcomes,
        setting=setting,
        policy=policy,
        detector=results.get("detector") or stored.get("detector"),
        scores=run.table("scores") if "scores" in run.tables else None,
    )


def _nearby(source: str, folder: Path) -> str | Path:
    """A relative path started from where the run was made, which is most often above its folder."""
    if source == "demo":
        return source
    places = (parent / source for parent in folder.resolve().parents)
    found = next((place for place in places if place.exists()), None)
    if found is None or found.resolve() == Path(source).resolve():
        return source
    return found
