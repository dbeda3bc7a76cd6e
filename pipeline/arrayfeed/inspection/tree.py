"""The tree of variables, as plain text."""

from collections.abc import Iterator, Sequence

from arrayfeed.config.locations import absolute
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import InputFile
from arrayfeed.inspection.listing import describe_unread, list_all
from arrayfeed.inspection.outlines import Family, look_over
from arrayfeed.sources.base import Entry
from arrayfeed.sources.outlines import MAX_ENTRIES
from arrayfeed.text import counted, format_bytes, printable_name

FAMILIES_SHOWN, FAILURES_SHOWN, NAMES_SHOWN = 8, 5, 3
SECONDS = 0.6
"""For opening the files of one input: a few thousand small local ones."""
_WIDEST_COLUMN = 44


def describe(paths: list[str]) -> str:
    """What each file, folder or glob holds."""
    blocks = ("\n".join(map(printable_name, _describe(path))) for path in paths)
    return "\n\n".join(blocks) + "\n"


def _describe(path: str) -> Iterator[str]:
    listing = list_all([absolute(path)])
    yield from _describe_files(path, listing.files)
    if listing.unread:
        yield from ("", f"Not read, {counted(len(listing.unread), 'file')}:")
        yield from (f"  {line}" for line in describe_unread(listing.unread))


def _describe_files(path: str, files: Sequence[InputFile]) -> Iterator[str]:
    overview = look_over(files, SECONDS)
    if not overview.families:
        raise InputError(next(iter(overview.failures.values())))
    size = format_bytes(sum(file.size for file in files))
    if len(files) == 1:
        shown = path if files[0].path == absolute(path) else files[0].path
        yield f"{shown}: {overview.families[0].format}, {size}"
        yield from _tree(overview.families[0])
        return
    looked = f"; {overview.opened:,} were opened" if overview.opened < len(files) else ""
    differ = f", in {len(overview.families):,} layouts" if overview.families[1:] else ""
    yield f"{path}: {len(files):,} files, {size}{looked}{differ}"
    for family in overview.families[:FAMILIES_SHOWN]:
        yield from ("", f"{_names(family.files)}: {family.format}")
        yield from _tree(family)
    if others := overview.families[FAMILIES_SHOWN:]:
        yield from ("", f"In other layouts: {_names([f for one in others for f in one.files])}")
    if overview.failures:
        yield from ("", f"{len(overview.failures):,} cannot be read:")
        yield from (f"  {failure}" for failure in list(overview.failures.values())[:FAILURES_SHOWN])


def _tree(family: Family) -> Iterator[str]:
    entries = list(family.entries())
    rows = [
        (
            "  " * entry.depth + printable_name(entry.name),
            f"{entry.summary}, in some" if entry.partial else entry.summary,
        )
        for entry in entries
    ]
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(*rows, strict=True)]
    for (name, summary), entry in zip(rows, entries, strict=True):
        use = {None: "", "": "needs no path"}.get(entry.path, f"path: {entry.path}")
        yield f"  {name:{widths[0]}}  {summary:{widths[1]}}  {use}".rstrip()
        if details := "; ".join(_details(entry)):
            yield f"  {'':{widths[0]}}  {details}"
    if not entries:
        yield "  no variables"
    elif len(entries) == MAX_ENTRIES:
        yield f"  The tree stops after {MAX_ENTRIES} lines."


def _details(entry: Entry) -> Iterator[str]:
    if any(entry.axes):
        yield f"axes: {', '.join(name or '?' for name in entry.axes)}"
    yield from (f"{name}: {value[:_WIDEST_COLUMN]}" for name, value in entry.attributes)


def _names(files: Sequence[InputFile]) -> str:
    if len(files) <= NAMES_SHOWN:
        return ", ".join(file.name for file in files)
    return f"{len(files):,} files, {files[0].name} to {files[-1].name}"
