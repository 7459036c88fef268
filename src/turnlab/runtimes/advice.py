"""A setting to use, with its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import Setting


@dataclass(frozen=True, kw_only=True, eq=False)
class Advice:
    """A recommended setting with the evidence for it. ``export`` turns it into a file for your runtime.

    Attributes:
        setting: The setting to use. If ``by_value`` has settings too, this one is for every other case.
        sentence: What the setting does for callers, and the evidence for that, in words.
        bound: The upper confidence bound on its error rate, or None if it has no statistical guarantee.
        summary: Its metrics, measured on all of the calls that it was chosen on.
        basis: Sentences that say what it was measured on, what the replay assumed, and any caveats.
        column: The column, such as the kind of prompt, for whose values separate settings were chosen. It is
            None if there is only one setting.
        by_value: The setting for each value of ``column``.
        option: The name of this recommendation's row in the menu, such as "budget".
        model: The turn detector that the replay used, if any.
        prompt_rules: The text patterns by which a live agent can tell which kind of prompt it has just
            spoken, or None if it cannot tell.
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
        """Whether its error rate stays within the budget on new callers, at the stated confidence level."""
        return self.bound is not None

    def __str__(self) -> str:
        return self.sentence
