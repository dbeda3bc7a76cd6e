"""Hide the libraries that Beam and TensorFlow import only if they can: a fifth of their start."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

SWITCH = "_ARRAYFEED_LEAN"
"""An environment variable, so that it reaches a child's own children."""

_HIDDEN = ("apitools.", "boto3.", "google.auth.", "google.cloud.", "pymongo.", "scipy.")


class _LeanFinder(PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if f"{fullname}.".startswith(_HIDDEN):
            return None
        return super().find_spec(fullname, path, target)


def apply() -> None:
    """If switched on, this process behaves from here on as if they were not installed."""
    if os.environ.get(SWITCH):
        sys.meta_path[:] = [_LeanFinder if one is PathFinder else one for one in sys.meta_path]
