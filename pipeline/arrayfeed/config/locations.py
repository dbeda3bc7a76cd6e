"""Paths and patterns as a config or a command line gives them."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

LOCATION_KEYS = ("input", "output", "work_dir", "reuse_fit", "reader", "preprocessing_fn")
"""At the top of a config. A feature's locations are its `input` and the `table` of its `from`."""


def shared_folder(patterns: Sequence[str]) -> str:
    """The deepest folder, without a wildcard, that all the patterns lie in."""
    folder = posixpath.dirname(re.split(r"[*?{]", patterns[0])[0])
    while folder and not all(pattern.startswith(folder + "/") for pattern in patterns):
        folder = folder.rpartition("/")[0]
    return folder


def with_locations(resolved: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A config as the manifest holds it, with each of its paths and patterns changed."""

    def changed(section: Mapping[str, Any]) -> dict[str, Any]:
        fields = dict(section)
        for key in fields.keys() & {*LOCATION_KEYS, "table"}:
            value = fields[key]
            fields[key] = list(map(change, value)) if isinstance(value, list) else change(value)
        if isinstance(fields.get("from"), dict):
            fields["from"] = changed(fields["from"])
        if "features" in fields:
            fields["features"] = {name: changed(one) for name, one in fields["features"].items()}
        return fields

    return changed(resolved)


def input_patterns(resolved: Mapping[str, Any]) -> list[str]:
    sections = (resolved, *resolved["features"].values())
    return list(dict.fromkeys(p for section in sections for p in section.get("input", ())))


def locations_in(resolved: Mapping[str, Any]) -> list[str]:
    found: list[str] = []

    def note(location: str) -> str:
        found.append(location)
        return location

    with_locations(resolved, note)
    return found


def absolute(location: str, folder: str = ".") -> str:
    if location.startswith("file://"):
        location = location.removeprefix("file://")
    if "://" in location:
        return location.rstrip("/")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))
