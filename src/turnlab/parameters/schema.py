"""The pydantic types that read parameters, batches and rules, and their errors in plain words."""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BeforeValidator, Field, PlainValidator
from pydantic_core import PydanticCustomError

from turnlab._base import value_checks
from turnlab._base.errors import TurnlabError
from turnlab.parameters import values

_EXPECTED = {
    "float_type": "a number",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "greater_than_equal": "0 or more",
    "less_than_equal": "a share such as 0.98",
    "string_type": "a name",
    "dict_type": "a mapping such as {name: value}",
    "model_type": "lines of 'name: value'",
    "list_type": "a list such as [a, b]",
    "too_short": "a list such as [a, b]",
}


def _number(value: Any) -> Any:
    """A whole number stays one, which pydantic's ``float`` would not allow."""
    if not value_checks.is_number(value):
        raise PydanticCustomError("float_type", "not a number")
    return value


def _read_as(kinds: Collection[type]) -> BeforeValidator:
    return BeforeValidator(lambda value: values.as_kind(value, kinds))


Number = Annotated[float, Field(ge=0, strict=True), _read_as([float])]
Count = Annotated[int, Field(ge=0, strict=True), _read_as([float])]
_TYPES: dict[type, Any] = {float: Annotated[float, PlainValidator(_number)], bool: pydantic.StrictBool}


def one_of(kinds: Collection[type], *, optional: bool = True) -> Any:
    """The type of a value of any of ``kinds``. With no kinds, or with text among them, any value is taken.

    That is because where text is expected, a list or a mapping often is too, as in ``detectors = "auto"``.
    """
    if not kinds or str in kinds:
        return Annotated[Any, _read_as(kinds)]
    first, *others = (_TYPES.get(kind, kind) for kind in kinds)
    for other in [*others, None] if optional else others:
        first = first | other
    return Annotated[first, _read_as(kinds)]


def list_of(kinds: Collection[type]) -> Any:
    """The type of a list, which may also be typed as one item, or as items between commas."""

    def items(value: Any) -> Any:
        if isinstance(value, list):
            return value
        if values.as_kind(value, [str]) is None:
            return None
        if not isinstance(value, str):
            return [value]
        if not kinds or float in kinds:
            values.require_clear_commas(value)
        return [type(value)(part.strip()) for part in value.split(",") if part.strip()]

    item = one_of(kinds)
    return Annotated[list[item] | None, BeforeValidator(items)]  # type: ignore[valid-type]


class Section(pydantic.BaseModel, frozen=True):
    """A mapping in a settings file. A name that it does not know is refused with the nearest known one."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(
                        f"unknown name {key!r}. {value_checks.did_you_mean(key, cls.model_fields)}"
                    )
        return given


Model = TypeVar("Model", bound=Section)


def validated(model: type[Model], content: object, path: object) -> Model:
    """``content`` as a ``model``, or a ``TurnlabError`` that names the file, the place and the value."""
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as invalid:
        error = invalid.errors()[0]
    place = [f"entry {part + 1}" if isinstance(part, int) else part for part in error["loc"]]
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        problem = f"it needs a {place.pop()!r}."
    else:
        problem = _must_be(place.pop(), [error])
    raise TurnlabError(f"{', '.join([str(path), *place])}: {problem}")


def validated_parameter(name: str, annotation: Any, value: object) -> Any:
    """``value`` as the type ``annotation``, or a ``TurnlabError`` that says what the parameter takes."""
    try:
        return pydantic.TypeAdapter(annotation).validate_python(value)
    except pydantic.ValidationError as invalid:
        raise TurnlabError(_must_be(f"Parameter {name}", invalid.errors())) from None


def _must_be(name: str, errors: list[Any]) -> str:
    """A union of types gives an error for each of them."""
    given = errors[0]["input"]
    expected = (
        _EXPECTED.get(error["type"], error["msg"].removeprefix("Input should be ")) for error in errors
    )
    problem = f"{name} must be {' or '.join(dict.fromkeys(expected))}, not {given!r:.80}."
    return problem + values.number_hint(given)
