"""Which arrayfeed this is."""

import functools
import hashlib
from importlib import resources
from pathlib import Path

__version__ = "0.1.0"


@functools.cache
def code_digest() -> str:
    """Of the source itself: two checkouts of one version number may not share unfinished work."""
    state = hashlib.blake2b(digest_size=8)
    for package in ("arrayfeed", "arrayfeed_transforms"):
        root = Path(str(resources.files(package)))
        for path in sorted(root.rglob("*.py")):
            state.update(bytes(path.relative_to(root.parent)) + b"\0" + path.read_bytes())
    return state.hexdigest()
