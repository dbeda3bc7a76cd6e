"""The notation of a MATLAB `path`: `X`, `s.a.b`, `c{:}`, `c{2}`, `c{2,3}`, `sa(:).f`."""

import re
from dataclasses import dataclass

from arrayfeed.errors import UsageError
from arrayfeed.limits import MAX_NESTING

_NAME = r"[^\s.{}()/]+"
_INDEX = r"\s*(?::|\d+(?:\s*,\s*\d+)*)\s*"
_STEP = re.compile(rf"\.({_NAME})|\{{({_INDEX})\}}|\(({_INDEX})\)")
_PATH = re.compile(rf"({_NAME})((?:{_STEP.pattern})*)")


@dataclass(frozen=True, slots=True)
class Field:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True, slots=True)
class Index:
    """Into a cell, with braces, or into a struct array."""

    braces: bool
    subscripts: tuple[int, ...]
    """1-based, as written; none for `:`."""

    def __str__(self) -> str:
        inside = ",".join(map(str, self.subscripts)) or ":"
        return f"{{{inside}}}" if self.braces else f"({inside})"


PathStep = Field | Index


def is_colon(step: PathStep) -> bool:
    return isinstance(step, Index) and not step.subscripts


def parse(path: str, file: str) -> tuple[str, tuple[PathStep, ...]]:
    """A variable's name, and the steps into it."""
    match = _PATH.fullmatch(path.strip())
    if match is None:
        raise UsageError(
            f"{file} is a MATLAB file, and {path!r} is not a MATLAB path. Write it like X, s.a.b, "
            "c{:}, c{2}, c{:}.f or sa(:).f; `arrayfeed inspect` shows the path of each variable."
        )
    steps = tuple(
        Field(name)
        if name
        else Index(bool(cell), tuple(map(int, re.findall(r"\d+", cell + array))))
        for name, cell, array in _STEP.findall(match[2])
    )
    if len(steps) > 2 * MAX_NESTING:  # A level of struct arrays takes two steps.
        raise UsageError(f"The path {path!r} goes more than {MAX_NESTING} levels deep.")
    return match[1], steps
