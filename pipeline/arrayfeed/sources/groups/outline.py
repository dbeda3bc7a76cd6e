"""A tree of groups as `inspect` shows it."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.schema import MAX_NESTING, TEXT
from arrayfeed.sources import packing
from arrayfeed.sources.base import Entry
from arrayfeed.sources.groups.conventions import axes_of
from arrayfeed.sources.groups.layouts import PANDAS, layout_of, parts_of, whole_array
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.names import pattern
from arrayfeed.sources.outlines import compare, limited

LEAST_ALIKE = 3
"""Members whose names differ only in a number are outlined as one `*` from this many on."""
_SHOWN = ("units", "unit", "calendar", "conversion", *packing.ATTRIBUTES)


def outline(top: Member) -> Iterator[Entry]:
    """The top has a line of its own only if it is more than a plain group."""
    entries = _outline(top, "array", "", ())
    if (first := next(entries)).summary != "group":
        yield first
        yield from entries
    else:
        yield from (replace(entry, depth=entry.depth - 1) for entry in entries)


def _outline(member: Member, name: str, path: str, above: tuple[Hashable, ...]) -> Iterator[Entry]:
    depth = len(above)
    with member.origin:
        if not member.is_group:
            details = _axis_names(member), _shown_attributes(member)
            for field, summary in member.summaries():
                field_path = None if field is None else "/".join((path, *field))
                yield Entry(
                    ".".join(field or ()) or name,
                    summary,
                    depth + bool(field),
                    field_path,
                    *details,
                )
        elif member.address() in above or depth > MAX_NESTING:
            yield Entry(name, "group that holds itself or nests too deeply", depth)
        else:
            yield from _group(member, name, path, above)


def _group(group: Member, name: str, path: str, above: tuple[Hashable, ...]) -> Iterator[Entry]:
    names, depth = group.names(), len(above)
    layout = layout_of(group, names)
    if layout == "pandas":
        yield Entry.unread(name, f"cannot be read: it is {PANDAS}", depth)
        return
    if layout:
        array = whole_array(group)
        kind = "text" if array.dtype == TEXT else array.dtype
        yield Entry(name, f"{layout} {kind} {array.shape}", depth, path, _axis_names(group))
    else:
        yield Entry(name, "group", depth)
    above = (*above, group.address())
    for shown, members in _families([member for member in names if member not in parts_of(layout)]):
        describe = partial(_one_of, group, members, shown, path, above)
        yield from compare(len(members), describe, nested="*" in path)


def _one_of(
    group: Member, names: list[str], shown: str, path: str, above: tuple[Hashable, ...], number: int
) -> list[Entry]:
    title = f"{shown} ({len(names):,} like {names[0]})" if names[1:] else shown
    try:
        entries = _outline(group.child(names[number]), title, f"{path}/{shown}", above)
        return limited(entries, len(above) - 1)
    except InputError as error:
        return [Entry.unread(title, f"cannot be read: {error}", len(above))]


def _families(names: list[str]) -> Iterator[tuple[str, list[str]]]:
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(re.sub(r"\d+", "*", name), []).append(name)
    for family, members in families.items():
        # The pattern must not match the members of another family as well.
        others = (other[0] for other in families.values() if other is not members)
        if len(members) >= LEAST_ALIKE and not any(map(pattern(family).fullmatch, others)):
            yield family, members
        else:
            yield from ((name, [name]) for name in members)


def _axis_names(member: Member) -> tuple[str, ...]:
    return tuple(axis.name for axis in axes_of(member))


def _shown_attributes(member: Member) -> tuple[tuple[str, str], ...]:
    attributes = member.attributes
    return tuple(
        (name, member.text(name) or " ".join(map(str, np.ravel(attributes[name])[:4])))
        for name in (_SHOWN if attributes else ())
        if name in attributes
    )
