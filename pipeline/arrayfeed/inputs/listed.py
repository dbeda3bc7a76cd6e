"""Summing up a list of any length, such as an axis's labels, so that two can be compared."""

from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from arrayfeed import seeded
from arrayfeed.dataset.format.meaning import Listed
from arrayfeed.schema import Values
from arrayfeed.sources.base import Array
from arrayfeed.text import counted, some_of

KEPT = 64
_SHOWN, _LONGEST = 4, 80


def values_of(array: Array, most: int | None = None) -> Iterator[Values]:
    """In row order and in parts, so that 1×N and N are alike. `most` limits its longest axis."""
    long = [axis for axis, length in enumerate(array.shape) if length != 1]
    if not long or 0 in array.shape:
        return iter([np.ravel(array.read())])
    length = array.shape[long[0]]
    return map(np.ravel, array.slabs(long[0], 0, min(length, most or length)))


def listed_from(parts: Iterable[Values], period: float | None = None) -> Listed:
    """Numbers that differ by a multiple of `period` count as one, as longitudes do."""
    digest, unordered, first = xxhash.xxh3_64(), 0, list[str]()
    count = rises = falls = 0
    for part in filter(len, parts):
        if part.dtype == object:  # MATLAB pads the rows of a char matrix with spaces.
            part = np.array([text.rstrip() for text in part], object)
            hashes = np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in part], np.uint64)
        else:
            part = _numbers(part)
            rises, falls = (
                rises + (part[1:] > part[:-1]).sum(),
                falls + (part[1:] < part[:-1]).sum(),
            )
            bits = (_numbers(part % period) if period else part).view(np.uint64)
            hashes = seeded.scramble(bits, 0)
        digest.update(hashes.tobytes())
        unordered, count = unordered + int(hashes.sum()), count + len(part)
        first += map(_shown, part[: KEPT - len(first)].tolist())
    return Listed(
        count=count,
        first=tuple(first),
        digest=digest.hexdigest(),
        unordered=f"{unordered % 2**64:016x}",
        direction=1 if rises > 2 * falls else -1 if falls > 2 * rises else 0,
    )


def _numbers(values: Values) -> Values:
    """The same in any type: whole numbers are exact, and the others have float32's precision."""
    wide = np.ascontiguousarray(values, np.complex128 if values.dtype.kind == "c" else np.float64)
    wide = wide.view(np.float64)
    with np.errstate(all="ignore"):
        numbers = np.where(wide == np.rint(wide), wide, wide.astype(np.float32)) + 0.0
    return np.where(numbers == numbers, numbers, np.nan)


def _shown(value: str | float) -> str:
    if isinstance(value, str):
        return repr(value[:_LONGEST])
    return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.7g}"


def in_words(one: Listed, other: Listed) -> tuple[str, str]:
    """Two lists that differ, each from where they first do."""
    pairs = zip(one.first, other.first, strict=False)
    start = next((n for n, (a, b) in enumerate(pairs) if a != b), 0)
    start = start if start >= _SHOWN else 0

    def words(listed: Listed) -> str:
        if listed.count == 1:
            return listed.first[0]
        items = some_of(listed.first[start : start + _SHOWN], _SHOWN)
        before = "..., " if start else ""
        after = ", ..." if listed.count > start + _SHOWN else ""
        total = f" ({counted(listed.count, 'value')})" if listed.count > _SHOWN else ""
        return f"[{before}{items}{after}]{total}"

    return words(one), words(other)
