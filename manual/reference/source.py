"""What the source says about itself. Griffe reads it, since attributes keep no docstrings."""

from functools import cache

import griffe

from manual.site import ROOT


@cache
def _packages() -> griffe.ModulesCollection:
    loader = griffe.GriffeLoader(search_paths=[ROOT / "pipeline", ROOT / "transforms"])
    for package in ("arrayfeed", "arrayfeed_transforms"):
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def find(path: str) -> griffe.Object:
    """The definition, also where `path` only imports it."""
    found: griffe.Object | griffe.Alias = _packages()[path]
    return found.final_target if isinstance(found, griffe.Alias) else found


def docstring(found: griffe.Object) -> str:
    if not found.docstring:
        raise ValueError(f"{found.path} is in the reference, so it needs a docstring.")
    return found.docstring.value


def about(kind: type, member: str | None = None) -> str:
    """The docstring of a class, or of a member that it has or inherits."""
    found = find(f"{kind.__module__}.{kind.__name__}")
    return docstring(found[member] if member else found)
