"""Paths of files outside a dataset, such as its inputs and label tables.

In the dataset's files they start at its folder, so that they still hold when the whole project
moves, and do not spell out its author's home folder. In memory they are absolute.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from arrayfeed import storage


@dataclass(frozen=True)
class Relocation:
    """Replaces the folders that paths begin with."""

    beginning: str
    """A regular expression that matches up to a slash."""
    replace: Callable[[re.Match[str]], str]

    @classmethod
    def of(cls, folders: Mapping[str, str]) -> Self:
        """Each folder becomes its value. Of those that hold a path, the innermost counts."""
        table = {old.rstrip("/") + "/": new.rstrip("/") + "/" for old, new in folders.items()}
        choices = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
        return cls(choices or "(?!)", lambda match: table[match[0]])

    @classmethod
    def to_relative(cls, dataset: str, paths: Iterable[str]) -> Self:
        """For the dataset's neighbours, and for all that shares a top folder with one of `paths`.

        Other text that starts with a slash may be the name of an array within a file.
        """
        if storage.is_remote(dataset):
            return cls.of({})
        *folders, _ = _upwards(dataset)
        tops = {path.split("/")[1] for path in paths if path.startswith("/")} - {""}
        table = {f"/{top}": "../" * len(folders) + top for top in tops}
        for levels, folder in enumerate(folders):
            table[folder] = table[storage.real(folder)] = "../" * levels or "."
        return cls.of(table)

    @classmethod
    def to_absolute(cls, dataset: str) -> Self:
        folders = _upwards(dataset)

        def replace(match: re.Match[str]) -> str:
            return folders[min(match[0].count(".."), len(folders) - 1)].rstrip("/") + "/"

        return cls(r"\./|(?:\.\./)+", replace)

    def path(self, path: str) -> str:
        return re.sub(f"^(?:{self.beginning})", self.replace, path + "/")[:-1] or "/"

    def text(self, text: str) -> str:
        """With the paths that a message holds."""
        return re.sub(rf"""(?<![^\s'"(])(?:{self.beginning})""", self.replace, text)


def _upwards(folder: str) -> list[str]:
    """The folder and those that `..` leads to, by the caller's names wherever links allow that."""
    named, real, found = folder, storage.real(folder), []
    while True:
        found.append(named if storage.real(named) == real else real)
        if real == "/" or re.fullmatch(r"[^/]+://[^/]*", real):
            return found
        named, real = posixpath.dirname(named), posixpath.dirname(real)
