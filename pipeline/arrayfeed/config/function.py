"""A key that holds a function of the user's: `file.py:function`, or the function itself."""

import re
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from arrayfeed_transforms import UserFunction

_LOCATION = r"^.+\.py:\w+$"


def _check_function(value: Any, info: ValidationInfo) -> str | UserFunction | None:
    if callable(value):
        return UserFunction.of(str(info.field_name), value)
    if value is None or (isinstance(value, str) and re.match(_LOCATION, value)):
        return value
    raise ValueError(f"it should be `file.py:function`, or in Python a function; found {value!r}")


def _as_text(value: str | UserFunction | None) -> str | None:
    return f"<function {value.name}>" if isinstance(value, UserFunction) else value


Function = Annotated[
    Any,
    PlainValidator(
        _check_function, json_schema_input_type=Annotated[str, Field(pattern=_LOCATION)] | None
    ),
    PlainSerializer(_as_text),
]
