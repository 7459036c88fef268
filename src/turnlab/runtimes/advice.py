"""A setting to use, with its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from turnlab.runtimes.settings.base import Setting


@dataclass(frozen=True, kw_only=True, eq=False)
class Advice:
    """If ``bound`` is None nothing could be vouched for, and ``setting`` is merely the best on these calls.

    ``summary`` is measured on the test groups, or without a guarantee on all. Where the settings were
    chosen for each value of ``column``, they are in ``by_value``, ``setting`` serves any other value,
    and ``gain`` compares them with a single setting.
    """

    setting: Setting
    sentence: str
    bound: float | None
    summary: pd.DataFrame = field(repr=False)
    #: What it was measured on, and what the replay assumed.
    basis: tuple[str, ...] = field(repr=False)
    column: str | None = None
    by_value: Mapping[str, Setting] = field(default_factory=dict)
    gain: pd.DataFrame | None = field(default=None, repr=False)

    @property
    def guaranteed(self) -> bool:
        return self.bound is not None

    def __str__(self) -> str:
        return self.sentence
