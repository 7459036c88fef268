"""The kinds of option that a setting can have, as pydantic types whose errors name the option."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic.dataclasses import dataclass

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.policies import Curve

LONGEST_WAIT = 60.0
#: Text is never taken for a number, nor a number for a switch.
_STRICT = ConfigDict(strict=True, allow_inf_nan=False, extra="forbid", defer_build=True)
Options = TypeVar("Options")


@dataclass_transform(kw_only_default=True, frozen_default=True)
def validated(cls: type[Options]) -> type[Options]:
    """Make a frozen dataclass that pydantic checks. Its help lists the options without their validators."""
    inherits_repr = cls.__repr__ is not object.__repr__
    made: Any = dataclass(cls, frozen=True, kw_only=True, repr=not inherits_repr, config=_STRICT)
    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [inspect.Parameter(field.name, keyword, default=field.default) for field in fields(made)]
    made.__signature__ = inspect.Signature(options)
    return made


def expecting(expected: str, *, milliseconds_above: float = np.inf) -> WrapValidator:
    """Turn pydantic's refusal of a value into "<option> must be <expected>, not <value>"."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        try:
            return handler(value)
        except ValidationError:
            message = f"{info.field_name} must be {expected}, not {value!r:.80}."
            if checks.is_number(value) and value > milliseconds_above:
                message += " Is it in milliseconds?"
            raise TurnlabError(message) from None

    return WrapValidator(validate)


def one_of(*names: str) -> WrapValidator:
    """Accept only these names, and suggest the nearest for any other."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        checks.require_choice(value, str(info.field_name), names)
        return handler(str(value))

    return WrapValidator(validate)


def release_among(*releases: str) -> WrapValidator:
    """Accept one of these releases. YAML reads 1.19 as a number, and people give the last digit too."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        release = ".".join(str(value).split(".")[:2])
        checks.require_choice(release, "release", releases)
        return handler(release)

    return WrapValidator(validate)


def as_curve(given: Any) -> Curve | None:
    """A curve from itself, from its points, or from its fields as a run's manifest has them."""
    if given is None or isinstance(given, Curve):
        return given
    return Curve(given.get("points", given) if isinstance(given, Mapping) else given)


OptionalCurve = Annotated[Curve | None, PlainValidator(as_curve)]
#: Rounded, so that 0.1 + 0.2 and 0.3 make the same setting.
_Number = Annotated[float, AfterValidator(lambda value: round(value, 9))]

Seconds = Annotated[
    _Number,
    Field(ge=0, le=LONGEST_WAIT),
    expecting(f"seconds from 0 to {LONGEST_WAIT:g}", milliseconds_above=LONGEST_WAIT),
]
Probability = Annotated[_Number, Field(ge=0, le=1), expecting("a number from 0 to 1")]
#: A detector's score, which can be on any scale. It is not rounded, since scores may equal it.
Score = Annotated[float, expecting("a score, as a finite number")]
Count = Annotated[int, Field(ge=0), expecting("a whole number of 0 or more")]
Switch = Annotated[bool, expecting("True or False")]
