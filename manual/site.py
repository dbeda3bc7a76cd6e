"""The site, which Zensical builds from a copy of the pages.

The copy is laid out like the repository, so that the same relative links work in both.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
_PUBLISHED = ("README.md", "CHANGELOG.md", "LICENSE", "docs/**/*.*", "examples/*.py", "configs/*")
_ZENSICAL = (sys.executable, "-m", "zensical")


def gather(folder: Path) -> Path:
    """Fills the folder anew, and returns the settings file in it."""
    shutil.rmtree(folder, ignore_errors=True)
    for pattern in _PUBLISHED:
        for file in ROOT.glob(pattern):
            copy = folder / "pages" / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    return Path(shutil.copy(Path(__file__).with_name("zensical.toml"), folder))


def build(settings: Path) -> int:
    """Writes `site` beside the settings. A link to a missing page or heading is a failure."""
    return subprocess.call([*_ZENSICAL, "build", "--strict", "--config-file", settings])


def serve(settings: Path) -> int:
    return subprocess.call([*_ZENSICAL, "serve", "--config-file", settings])
