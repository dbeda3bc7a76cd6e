"""One outline for many things that should be alike: elements, numbered groups, or files."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from arrayfeed.sources.base import Entry

MAX_ENTRIES = 500
"""Lines of one file's tree."""
FEW, SOME, MANY = 4, 8, 32
"""Elements that are compared: at first, once their sizes differ, and once more than that does."""

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)"
_SIZE = re.compile(rf"(?<![A-Za-z\d_.{{])({_NUMBER}(?:\.\.{_NUMBER})?)")


def without_sizes(summary: str) -> str:
    return _SIZE.sub("#", summary)


def sizes_in(summary: str) -> list[int]:
    """An array's lengths, or the greatest where they differ."""
    sizes = _SIZE.findall(summary.partition(" or ")[0])
    return [int(size.split("..")[-1].replace(",", "")) for size in sizes]


def size_in(summary: str) -> int:
    """About how many values an array has."""
    return math.prod(sizes_in(summary))


def with_ranges(summaries: Sequence[str]) -> str:
    """Summaries that differ only in their sizes, as one: `float64 (4..9, 3)`."""
    pieces = []
    for number, alike in enumerate(zip(*map(_SIZE.split, set(summaries)), strict=True)):
        if number % 2 and len(set(alike)) > 1:
            sizes = [int(end.replace(",", "")) for size in alike for end in size.split("..")]
            pieces.append(f"{min(sizes)}..{max(sizes)}")
        else:
            pieces.append(alike[0])
    return "".join(pieces)


def limited(entries: Iterator[Entry], level: int) -> list[Entry]:
    """Of one branch, so that a long history of settings cannot crowd out the data after it."""
    most = MAX_ENTRIES >> min(level, 2)
    found = list(itertools.islice(entries, most + 1))
    if found[most:]:
        found[most] = Entry.unread(
            "...", f"more of {found[0].name}, which is not shown", found[0].depth + 1
        )
    return found


def spread(count: int, most: int) -> list[int]:
    """Up to `most` numbers below `count`. Half are the first ones, which often take turns."""
    if count <= most:
        return list(range(count))
    first, rest = most // 2, most - most // 2
    return [*range(first), *(first - 1 + (n + 1) * (count - first) // rest for n in range(rest))]


def compare(count: int, outline: Callable[[int], list[Entry]], *, nested: bool) -> list[Entry]:
    """The outline of `count` elements, from a few. Those that are `nested` in others get fewer."""
    if count == 1:
        return outline(0)
    found = {n: outline(n) for n in spread(count, FEW if nested or count > SOME else SOME)}
    if not nested and len(distinct := set(map(tuple, found.values()))) > 1:
        layouts = {tuple((e.name, without_sizes(e.summary)) for e in shape) for shape in distinct}
        more = spread(count, MANY if len(layouts) > 1 else SOME)
        found |= {n: outline(n) for n in more if n not in found}
    return list(_merge([entries for _, entries in sorted(found.items()) if entries]))


def _merge(outlines: Sequence[Sequence[Entry]]) -> Iterator[Entry]:
    branches: dict[str, list[list[Entry]]] = {}
    for outline in outlines:
        for entry in outline:
            if entry.depth == outline[0].depth:
                branches.setdefault(entry.name, []).append(branch := [])
            branch.append(entry)
    for alike in branches.values():
        kinds: dict[str, list[str]] = {}
        for first, *_ in alike:
            kinds.setdefault(without_sizes(first.summary), []).append(first.summary)
        typical = next((entry[0] for entry in alike if entry[0].path is not None), alike[0][0])
        partial = len(alike) < len(outlines) or any(entry[0].partial for entry in alike)
        yield replace(
            typical, summary=" or ".join(map(with_ranges, kinds.values())), partial=partial
        )
        yield from _merge([entry[1:] for entry in alike if entry[1:]])
