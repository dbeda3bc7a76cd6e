"""A group or an array in such a tree, as each format presents it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.names import encode_name


class Member(ABC):
    origin: ArrayOrigin
    """Its label is the member's path."""
    parent: "Member | None"

    @property
    @abstractmethod
    def is_group(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """A group's members, in natural order."""

    @abstractmethod
    def find(self, name: str) -> "Member | None":
        """A group's member, or the field of an array's records."""

    @property
    @abstractmethod
    def attributes(self) -> Mapping[str, Any]:
        """Each is a text, a number, or an array or list of those; None if it has no value."""

    @abstractmethod
    def stored(self) -> Selection:
        """An array's values as they are stored."""

    @abstractmethod
    def summaries(self) -> Iterator[tuple[tuple[str, ...] | None, str]]:
        """An array's plain fields, or just `()`, with their types and shapes in words.

        None stands for what no path selects, such as the records as a whole.
        """

    def axis_names(self) -> tuple[str, ...]:
        return ()

    def coordinate(self, axis: int) -> "Member | None":
        """The vector that is named after an axis, in its own group or in one above."""
        name, group = self.axis_names()[axis], self.parent
        while name and group:
            if (found := group.find(name)) and not found.is_group:
                return found
            group = group.parent
        return None

    def referent(self, attribute: str) -> "Member | None":
        """What an attribute points to, by a path from the member's group."""
        path = self.text(attribute)
        return self.parent.descend(path.split("/")) if path and self.parent else None

    def has_default_fill(self) -> bool:
        """Whether it is a NetCDF variable, in which a fixed value marks what was never written."""
        return False

    def follows_cf(self) -> bool:
        """Whether its attributes mean what the CF conventions say."""
        if self.has_default_fill():
            return True
        names = (name for name in self.attributes if name.lower() == "conventions")
        if any(re.search(r"\bCF\b|COARDS", self.text(name), re.IGNORECASE) for name in names):
            return True
        return bool(self.parent and self.parent.follows_cf())

    @property
    def name(self) -> str:
        return self.origin.label.rpartition("/")[2]

    @property
    def top(self) -> "Member":
        return self.parent.top if self.parent else self

    def address(self) -> Hashable:
        """Equal for two members that are the same object in the file."""
        return self.origin

    def cache_bytes(self, least: int = 0) -> int:
        """The size of the format's cache of names, which grows with listings or to `least`."""
        return 0

    def child(self, name: str) -> "Member":
        if found := self.find(name):
            return found
        if not self.is_group:
            raise self.origin.error(
                f"is an array, with no field {name!r}. Leave that out of `path`."
            )
        raise self.origin.missing("dataset or group", name, self.names())

    def descend(self, names: list[str]) -> "Member":
        return self.child(names[0]).descend(names[1:]) if names else self

    def part(self, name: str) -> Array:
        """One of the arrays that this group is made of."""
        child = self.child(name)
        if child.is_group or (selection := child.stored()).many:
            raise child.origin.error("is not a plain array. Save its group anew.")
        return selection[0]

    def text(self, attribute: str) -> str:
        """An attribute that is a text, or else the empty one. Bytes beyond UTF-8 are escaped."""
        value = self.attributes.get(attribute)
        value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        value = encode_name(value) if isinstance(value, str) else value
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else ""
