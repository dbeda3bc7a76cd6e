"""What a run tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Progress:
    """A phase has begun, advanced or ended. With a `total` of 0, there is nothing to count."""

    title: str
    done: int = 0
    total: int = 0
    unit: str = "samples"
    ended: bool = False


@dataclass(frozen=True, slots=True)
class Note:
    text: str


Event: TypeAlias = Progress | Note
Emit: TypeAlias = Callable[[Event], None]
