"""The gate's rules file. docs/runs.md gives the format."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from turnlab.parameters import schema, values
from turnlab.parameters.schema import Count, Number, Section

_Columns = Annotated[list[str], BeforeValidator(lambda by: [by] if isinstance(by, str) else by or [])]


class _Rule(Section, frozen=True):
    metric: str
    by: _Columns = Field(default_factory=list)

    def _require_share(self, name: str, value: float | None) -> None:
        if self.metric.endswith("_rate") and value is not None and value > 1:
            raise ValueError(f"{name} {value:g} is not a share. For {value:g}%, write {value / 100:g}.")


class Limit(_Rule, frozen=True):
    """The metric, or the upper end of its interval, is at most ``max``."""

    max: Number
    use: Literal["high", "estimate"] = "high"

    @model_validator(mode="after")
    def _share(self) -> Self:
        self._require_share("max", self.max)
        return self


class NoRegression(_Rule, frozen=True):
    """The metric is not clearly worse than the baseline's, or surely no more than ``margin`` worse."""

    margin: Number | None = None

    @model_validator(mode="after")
    def _share(self) -> Self:
        self._require_share("margin", self.margin)
        return self


class Rules(Section, frozen=True):
    limits: list[Limit] = Field(default_factory=list)
    baseline: str | None = None
    no_regression: list[NoRegression] = Field(default_factory=list)
    confidence: Number = 0.95
    max_violations: Count | None = None
    max_unhealthy: Count | None = None
    min_coverage: Annotated[Number, Field(le=1)] | None = None

    @field_validator("confidence")
    @classmethod
    def _share(cls, confidence: float) -> float:
        if not 0 < confidence < 1:
            raise ValueError(f"it must be a share between 0 and 1 (0.95 means 95%), not {confidence:g}.")
        return confidence

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.no_regression) != bool(self.baseline):
            raise ValueError("no_regression and baseline (a run folder) go together.")
        counts = (self.max_violations, self.max_unhealthy)
        if not self.limits and not self.no_regression and counts == (None, None):
            raise ValueError("it has no rules, so it would pass anything. Add limits or no_regression.")
        return self


def read_rules(path: Path) -> Rules:
    """The rules in a file, or a ``TurnlabError`` that names its first mistake."""
    return schema.validated(Rules, values.read_yaml(path), path)
