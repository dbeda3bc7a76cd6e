"""What the config's models share."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, StrictStr

from arrayfeed.schema import MAX_NESTING

SPLIT_PLACEHOLDER = "{split}"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True
    )


def listed(value: Any) -> Any:
    """Let one item stand for a list of it."""
    return value if isinstance(value, list | tuple) else [value]


def plain(value: Any, lists: tuple[type, ...] = (list, tuple), depth: int = 0) -> Any:
    """A program may give NumPy's numbers, arrays and types where YAML has plain ones."""
    if depth > MAX_NESTING or not (np := sys.modules.get("numpy")):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item, lists, depth + 1) for key, item in value.items()}
    if isinstance(value, lists) or (isinstance(value, np.ndarray) and value.ndim):
        return [plain(item, lists, depth + 1) for item in cast(Iterable[Any], value)]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    from arrayfeed.config.spelling import as_written

    return as_written(value[()] if isinstance(value, np.ndarray) else value)


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Name = Annotated[
    StrictStr,
    Field(min_length=1),
    BeforeValidator(_number_as_text, json_schema_input_type=str | int),
]
Location = Annotated[Name, BeforeValidator(_path_as_text)]
Locations = Annotated[
    tuple[Location, ...],
    Field(min_length=1),
    BeforeValidator(listed, json_schema_input_type=str | list[str]),
]
Bound = StrictInt | Annotated[float, Field(allow_inf_nan=False)]
Description = Annotated[Name, Field(max_length=100_000)] | None
Decode = StrictBool | Literal["cf"] | None
Value = bool | StrictInt | float | str
"""A label or a group, as a config names it."""
