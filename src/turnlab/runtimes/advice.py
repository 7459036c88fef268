"""A setting to use, with its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import Setting


@dataclass(frozen=True, kw_only=True, eq=False)
class Advice:
    """One row of a sweep's menu, with all that an export needs to know.

    Attributes:
        setting: The setting to use. Beside ``by_value``, it serves any other value.
        sentence: What it does for callers, and on what evidence.
        bound: The upper confidence bound with which it passed its test, or None if it has no guarantee.
        summary: Its metrics on all of the calls that it was chosen on.
        basis: What it was measured on, what the replay assumed, and what qualifies the sentence.
        column: The column for whose values settings were chosen, if any.
        by_value: Those settings.
        option: The menu's name for the row, such as "budget".
        model: The turn model that the replay asked.
        prompt_rules: The patterns with which a live agent finds the prompts, or None if it cannot find them.
    """

    setting: Setting
    sentence: str
    bound: float | None
    summary: pd.DataFrame = field(repr=False)
    basis: tuple[str, ...] = field(repr=False)
    column: str | None = None
    by_value: Mapping[str, Setting] = field(default_factory=dict)
    option: str | None = None
    model: TurnModel | None = field(default=None, repr=False)
    prompt_rules: Mapping[str, list[str]] | None = field(default_factory=lambda: PROMPT_RULES, repr=False)

    @property
    def guaranteed(self) -> bool:
        """Whether it keeps its budget on new callers with the stated confidence."""
        return self.bound is not None

    def __str__(self) -> str:
        return self.sentence
