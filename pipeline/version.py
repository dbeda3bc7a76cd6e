"""Which arrayfeed this is."""

import functools
import hashlib
import importlib.util
from pathlib import Path

__version__ = "0.1.0"


@functools.cache
def code_digest() -> str:
    """Of the source itself: two checkouts of one version number may not share unfinished work."""
    state = hashlib.blake2b(digest_size=8)
    root = Path(__file__).parent
    steps = importlib.util.find_spec("arrayfeed.transforms")
    assert steps and steps.origin
    steps_root = Path(steps.origin).parent  # Within `root`, except in an editable install.
    files = {path.relative_to(root): path for path in root.rglob("*.py")}
    files |= {
        "transforms" / path.relative_to(steps_root): path for path in steps_root.rglob("*.py")
    }
    for name in sorted(files):
        state.update(name.as_posix().encode() + b"\0" + files[name].read_bytes())
    return state.hexdigest()
