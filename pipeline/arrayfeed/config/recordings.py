"""The `recordings` section."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from arrayfeed.config.base import Name, Section, listed

NO_TIME = "none"
"""The value of `time` that makes a run ignore the files' own time coordinate."""


class Boundaries(Section):
    """Where one recording ends and the next begins, within one array."""

    ends: Name | None = None
    """The path of a vector with the place after each recording, such as `[120, 250, 400]`."""
    by: Annotated[
        tuple[Name, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])
    ] = ()
    """The path of an id for each place, or a list of such paths.

    A new recording begins wherever one changes.
    """
    gap: float | None = Field(None, ge=1, allow_inf_nan=False)
    """The longest step in `time` within a recording, in usual steps. Default: 1.5."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.paths or self.gap):
            raise ValueError("write {ends: PATH}, {by: PATH} or {gap: STEPS}")
        return self

    @property
    def paths(self) -> tuple[str, ...]:
        return (*([self.ends] if self.ends else []), *self.by)
