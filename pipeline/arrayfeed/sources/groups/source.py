"""Paths into a tree of groups: `/group/name`, `/group/*/x` and `/table/field`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed.schema import MAX_NESTING, Values
from arrayfeed.sources.base import Array, Entry, Selection, SimpleSelection, Source, single
from arrayfeed.sources.faults import NAMES_SHOWN
from arrayfeed.sources.groups import conventions
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.groups.outline import outline
from arrayfeed.sources.names import decode_name, encode_name, pattern
from arrayfeed.sources.objects import LoadedArray, as_values
from arrayfeed.text import printable_name, some_of


@dataclass(frozen=True, slots=True)
class _Matched:
    names: Values
    """The bytes of the names that `*` matched, each followed by a zero."""
    cache_bytes: int


class _Matches(Selection):
    """The arrays that a path with `*` matches, in the natural order of their names."""

    many = True
    memo: _Matched

    def __init__(self, top: Member, parts: list[str], memo: _Matched | None) -> None:
        first = next(at for at, part in enumerate(parts) if "*" in part)
        last = max(at for at, part in enumerate(parts) if "*" in part)
        self._start, self._rest = top.descend(parts[:first]), parts[last + 1 :]
        self._patterns = [pattern(part) for part in parts[first : last + 1]]
        self.memo = memo or self._list(parts[first : last + 1])
        self._start.cache_bytes(least=self.memo.cache_bytes)
        self._ends = np.flatnonzero(self.memo.names == 0)

    def _list(self, parts: list[str]) -> _Matched:
        joined = bytearray()
        for name in self._expand(self._start, parts):
            joined += encode_name(name) + b"\0"
        if not joined and (names := self._start.names()):
            raise self._start.origin.missing("member like", "/".join(parts), names)
        return _Matched(np.frombuffer(joined, np.uint8), self._start.cache_bytes())

    def _expand(self, member: Member, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if "*" not in part:
            names = [part]
        elif member.is_group:
            names = list(filter(pattern(part).fullmatch, member.names()))
        else:
            raise member.origin.error("is a dataset, so `*` has nothing to match. Leave `*` out.")
        for name in names:
            if rest:
                yield from (f"{name}/{below}" for below in self._expand(member.child(name), rest))
            else:
                yield name

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, position: int) -> Array:
        member = self.member(position)
        selection = conventions.select(member)
        if selection.many:
            raise member.origin.error("is variable-length data, which `*` cannot join. Name one.")
        return selection[0]

    def member(self, position: int) -> Member:
        return self._start.descend(self._match(position) + self._rest)

    def identity(self, position: int) -> str:
        names = self._match(position)
        matches = (p.fullmatch(name) for p, name in zip(self._patterns, names, strict=True))
        return "/".join(text for match in matches if match for text in match.groups())

    def _match(self, position: int) -> list[str]:
        start = self._ends[position - 1] + 1 if position else 0
        return decode_name(self.memo.names[start : self._ends[position]].tobytes()).split("/")


def _attribute(member: Member, name: str) -> Array:
    origin = member.origin
    where = origin.at(f"the attribute {name} of {origin.label or '/'}")
    with where:
        if name not in (attributes := member.attributes):
            listing = some_of(list(map(printable_name, attributes)), NAMES_SHOWN)
            raise origin.error(
                f"has no attribute {name!r}. It has: {listing or 'none'}. Name one of these, "
                "or with `of` the group or dataset that has it."
            )
        if (value := attributes[name]) is None:
            raise where.error("has no value. Give it one, or leave the file out of `input`.")
        return LoadedArray(where, as_values(value, where))


class GroupSource(Source):
    top: Member

    def select(self, path: str | None) -> Selection:
        return self.select_again(path, None)

    def select_again(self, path: str | None, memo: Any) -> Selection:
        parts = self._parts(path)
        if any("*" in part for part in parts):
            return _Matches(self.top, parts, memo)
        return conventions.select(self.top.descend(parts))

    def attribute(self, name: str, owner: str) -> Selection:
        parts = self._parts(owner)
        if not any("*" in part for part in parts):
            return single(_attribute(self.top.descend(parts), name))
        matches = _Matches(self.top, parts, None)
        return SimpleSelection(len(matches), lambda n: _attribute(matches.member(n), name), True)

    def outline(self) -> Iterator[Entry]:
        return outline(self.top)

    def _parts(self, path: str | None) -> list[str]:
        parts = [part for part in (path or "").split("/") if part not in ("", ".")]
        if len(parts) > MAX_NESTING:
            raise self.top.origin.error(f"cannot be read more than {MAX_NESTING} levels deep.")
        return parts
