"""Paths and patterns as a config or a command line gives them."""

import os
import posixpath
import re
from collections.abc import Sequence


def shared_folder(patterns: Sequence[str]) -> str:
    """The deepest folder, without a wildcard, that all the patterns lie in."""
    folder = posixpath.dirname(re.split(r"[*?{]", patterns[0])[0])
    while folder and not all(pattern.startswith(folder + "/") for pattern in patterns):
        folder = folder.rpartition("/")[0]
    return folder


def absolute(location: str, folder: str = ".") -> str:
    if location.startswith("file://"):
        location = location.removeprefix("file://")
    if "://" in location:
        return location.rstrip("/")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))
