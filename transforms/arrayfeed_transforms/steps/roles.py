"""What the steps have made of each axis of a sample."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True, slots=True)
class Role:
    kind: Literal["frames", "frequencies"] | None = None
    transformed: int | None = None
    """For one-sided frequencies, the length that was transformed. Theirs does not tell it."""
    is_window: bool = False
    """It runs along the window that the sample was cut with."""


Roles: TypeAlias = tuple[Role, ...]
