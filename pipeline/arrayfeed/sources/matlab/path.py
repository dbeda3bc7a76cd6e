"""A MATLAB `path`, such as `s.a.b`, `c{2,3}`, `c{4:end}` or `sa(:).f`, as a list of steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.errors import UsageError
from arrayfeed.schema import MAX_NESTING

_NAME = r"[^\s.{}()/]+"
_NUMBER = r"(?:\d+|end(?:-\d+)?)"
_RANGE = rf"{_NUMBER}(?:(?::-?[1-9]\d*)?:{_NUMBER})?"
_SUBSCRIPT = rf":|{_RANGE}|\[{_RANGE}(?:[ ,]{_RANGE})*\]"
_INDEX = re.compile(rf"(?:{_SUBSCRIPT})(?:,(?:{_SUBSCRIPT}))*")
_QUOTED = r"""(?:"(?:[^"]|"")*"|'(?:[^']|'')*')"""
_STEP = re.compile(rf"\.\(({_QUOTED})\)|\.({_NAME})|\{{([^{{}}()]+)\}}|\(([^{{}}()]+)\)")
_PATH = re.compile(rf"({_NAME})((?:{_STEP.pattern})*)")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    is_literal: bool = False
    """A `*` in it is no wildcard."""

    @property
    def is_pattern(self) -> bool:
        return "*" in self.name and not self.is_literal

    def __str__(self) -> str:
        if self.name.isidentifier() or (self.is_pattern and re.fullmatch(_NAME, self.name)):
            return f".{self.name}"
        return '.("' + self.name.replace('"', '""') + '")'


@dataclass(frozen=True, slots=True)
class Index:
    """Into a cell, with braces, or into a struct array."""

    braces: bool
    subscripts: tuple[str, ...]
    """As written, and so 1-based."""

    @classmethod
    def of_element(cls, braces: bool, index: int) -> "Index":
        return cls(braces, (str(index + 1),))

    def __str__(self) -> str:
        inside = ",".join(self.subscripts)
        return f"{{{inside}}}" if self.braces else f"({inside})"


PathStep = Field | Index


def picks_many(step: PathStep) -> bool:
    return isinstance(step, Index) and any(":" in one or "[" in one for one in step.subscripts)


def places_of(subscript: str, length: int) -> Sequence[int] | None:
    """The 0-based places that a subscript picks on an axis, or None if one is outside it."""
    if subscript.isdecimal():  # Every cell of a file comes this way.
        return (int(subscript) - 1,) if 0 < int(subscript) <= length else None
    runs = [_run(text, length) for text in re.split("[ ,]", subscript.strip("[]"))]
    if not all(0 <= end < length for run in runs if run for end in (run[0], run[-1])):
        return None
    return runs[0] if len(runs) == 1 else [place for run in runs for place in run]


def _run(text: str, length: int) -> range:
    if text == ":":
        return range(length)
    numbers = [length + int(n[3:] or 0) if n[0] == "e" else int(n) for n in text.split(":")]
    step = numbers[1] if len(numbers) == 3 else 1
    return range(numbers[0] - 1, numbers[-1] - 2 * (step < 0), step)


def parse(path: str, file: str) -> tuple[str, tuple[PathStep, ...]]:
    """A variable's name, and the steps into it."""
    refusal = UsageError(
        f"{file} is a MATLAB file, and {path!r} is not a MATLAB path. Write it like X, s.a.b, "
        'c{:}, c{2}, c{4:end}, c{:}.f, sa(:).f or t.("a name"); `arrayfeed inspect` shows the '
        "path of each variable."
    )
    match = _PATH.fullmatch(path.strip())
    if match is None:
        raise refusal
    steps: list[PathStep] = []
    for quoted, name, cell, array in _STEP.findall(match[2]):
        if quoted:
            steps.append(Field(quoted[1:-1].replace(2 * quoted[0], quoted[0]), is_literal=True))
            continue
        index = re.sub(r" ?([:,\[\]]) ?", r"\1", " ".join((cell + array).split()))
        index = index.replace("end - ", "end-")
        if not (name or _INDEX.fullmatch(index)):
            raise refusal
        subscripts = tuple(re.findall(r"\[.*?\]|[^,]+", index))
        steps.append(Field(name) if name else Index(bool(cell), subscripts))
    if len(steps) > 2 * MAX_NESTING:  # A level of struct arrays takes two steps.
        raise UsageError(f"The path {path!r} goes more than {MAX_NESTING} levels deep.")
    return match[1], tuple(steps)
