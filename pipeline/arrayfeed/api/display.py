"""A dataset in a few lines, for a prompt and for a notebook."""

import html
from collections.abc import Iterable

from arrayfeed.dataset.read.contents import Contents
from arrayfeed.text import printable_name

_MAX_ROWS = 20


def as_text(contents: Contents) -> str:
    counts = ", ".join(f"{name} {count:,}" for name, count in contents.counts.items())
    features = ", ".join(f"{name} {kind}" for name, kind in contents.manifest.transformed.items())
    title, counts, features = map(printable_name, (_title(contents), counts, features))
    return f"<arrayfeed.Dataset {title}\n  splits: {counts}\n  features: {features}>"


def as_html(contents: Contents) -> str:
    manifest = contents.manifest
    features = [(n, kind, manifest.raw.get(n, "")) for n, kind in manifest.transformed.items()]
    rows = [
        _row("th", ["Split", "Samples", ""]),
        *(_row("td", [name, f"{count:,}", ""]) for name, count in contents.counts.items()),
        _row("th", ["Feature", "Loaded as", "Raw"]),
        *(_row("td", feature) for feature in features[:_MAX_ROWS]),
    ]
    if more := features[_MAX_ROWS:]:
        rows.append(_row("td", [f"and {len(more):,} more", "", ""]))
    return f"<table>{_cell('caption', _title(contents))}{''.join(rows)}</table>"


def _title(contents: Contents) -> str:
    share = contents.manifest.sample
    trial = f", a trial on {share:g} of the input" if share else ""
    folds = f", with {contents.folds} folds" if contents.folds else ""
    return contents.path + trial + folds


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(_cell(tag, cell) for cell in cells)}</tr>"


def _cell(tag: str, content: object) -> str:
    # Without the class, Jupyter would typeset what stands between two $ in a name.
    opening = f'<{tag} class="mathjax_ignore tex2jax_ignore" style="text-align: left">'
    return f"{opening}{html.escape(printable_name(str(content)))}</{tag}>"
