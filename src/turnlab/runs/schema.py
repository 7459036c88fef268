"""What the models of batch and rules files share: their types of value, and errors in turnlab's words."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BeforeValidator, Field

from turnlab._base.errors import TurnlabError
from turnlab._base.value_checks import did_you_mean
from turnlab.parameters import values

_as_number = BeforeValidator(lambda value: values.as_kind(value, [float]))
Number = Annotated[float, Field(ge=0, strict=True), _as_number]
Count = Annotated[int, Field(ge=0, strict=True), _as_number]

_EXPECTED = {
    "float_type": "must be a number such as 0.05",
    "int_type": "must be a whole number",
    "greater_than_equal": "must be 0 or more",
    "less_than_equal": "must be a share such as 0.98",
    "string_type": "must be a name",
    "dict_type": "must hold lines of 'name: value'",
    "model_type": "must hold lines of 'name: value'",
    "list_type": "must be a list such as [a, b]",
    "too_short": "must be a list such as [a, b]",
}


class Section(pydantic.BaseModel, frozen=True):
    """A mapping in a settings file. A name that it does not know is refused with the nearest known one."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown name {key!r}. {did_you_mean(key, cls.model_fields)}")
        return given


Model = TypeVar("Model", bound=Section)


def validated(model: type[Model], content: object, path: Path) -> Model:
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
        expected = _EXPECTED.get(error["type"], error["msg"].replace("Input should", "must"))
        problem = f"{place.pop()} {expected}, not {error['input']!r:.80}.{values.number_hint(error['input'])}"
    raise TurnlabError(f"{', '.join([str(path), *place])}: {problem}")
