"""The README.md of a dataset's folder, for someone who gets a copy of it."""

import re
from pathlib import Path

import jinja2

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.stats.report.snippet import loading_code, tensorflow_code
from arrayfeed.text import printable, printable_name

_MARKUP = re.compile(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])")


def render_readme(manifest: Manifest, name: str) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "text": lambda text: _plain(printable(text.strip())),
        "cell": lambda text: _plain(printable_name(" ".join(text.split()))),
    }
    return (
        environment.get_template("README.md.jinja")
        .render(
            name=name,
            manifest=manifest,
            arrayfeed_code=loading_code(manifest, "."),
            tensorflow_code=tensorflow_code(manifest),
        )
        .encode()
    )


def _plain(text: str) -> str:
    """So that Markdown shows it as it was written."""
    return _MARKUP.sub(r"\\\g<0>", text)
