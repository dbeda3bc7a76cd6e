"""The manual's pages, and the folder that their examples start from."""

import re

import arrayfeed
from examples import grip_data
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "CHANGELOG.md"]
TUTORIAL = ROOT / "docs/tutorial.md"
GUIDES = ROOT / "docs/guides"


def fences(page):
    """The language and the text of each block of code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for kind, text in fences(page) if kind == language]


def write_script(page, folder):
    """As a file, since TensorFlow and PyTorch read the source of what they trace."""
    script = folder / f"{page.stem}_page.py"
    script.write_text("\n".join(blocks(page, "python")))
    return script


def build_tutorial(folder):
    """What the tutorial leaves a reader with."""
    grip_data.main(folder)
    (folder / "config.yaml").write_text(*blocks(TUTORIAL, "yaml"))
    arrayfeed.run(folder / "config.yaml", quiet=True)
