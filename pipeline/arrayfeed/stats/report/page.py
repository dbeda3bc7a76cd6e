"""Renders report.html: one file, with no script and nothing to fetch."""

from pathlib import Path

import jinja2

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.stats.document import Fitted
from arrayfeed.stats.report import wording
from arrayfeed.stats.report.sections import sections
from arrayfeed.stats.report.snippet import loading_code
from arrayfeed.stats.statistics import Statistics
from arrayfeed.text import format_bytes, printable


def render_report(statistics: Statistics, manifest: Manifest, fitted: Fitted, folder: str) -> bytes:
    """The page holds only the last part of `folder`, since a dataset may be moved."""
    name = folder.rstrip("/").rpartition("/")[2]
    page = _templates().get_template("report.html.jinja")
    return page.render(
        name=name,
        manifest=manifest,
        total=sum(split.count for split in manifest.splits.values()),
        sizes={n: sum(shard.bytes for shard in s.shards) for n, s in manifest.splits.items()},
        sections=sections(statistics, manifest, fitted),
        code=loading_code(manifest, f"path/to/{name}"),
    ).encode()


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "size": format_bytes,
        "setting": wording.setting,
    }
    return environment


def _printable(value: object) -> object:
    # A macro's output is Markup, a subclass of str, whose values have been through here already.
    return printable(value) if type(value) is str else value
