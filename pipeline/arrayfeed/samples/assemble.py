"""Join what the catalog and the scan found into the table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import add_warnings
from arrayfeed.inputs.columns import merge_types
from arrayfeed.samples.decode import Decoded
from arrayfeed.samples.spans import Span, by_file_set
from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType
from arrayfeed.sources.extents import Extent
from arrayfeed.storage import FileInfo


class Assembled(NamedTuple):
    table: Table
    skipped: list[Skipped]
    warnings: list[str]


def assemble_table(
    catalog: Catalog,
    spans: Sequence[Span],
    decoded: Iterable[Decoded],
    features: Iterable[str],
    linked: Iterable[FileInfo] = (),
) -> Assembled:
    """`decoded` has the scan's results for `spans`, in input order."""
    found = defaultdict(list)
    for result in decoded:
        found[result.file_set].append(result)
    skipped, rows = list(catalog.skipped), list[tuple[Span, tuple[Extent, ...]]]()
    raw, warnings = dict[str, FeatureType](), list[str]()
    for number, planned in by_file_set(spans):
        results = found.pop(number, [])
        lost = [entry for result in results for entry in result.skipped]
        if whole := [entry for entry in lost if entry.place is None]:
            skipped.append(whole[0])
            continue
        own = list(_rows(catalog, planned, results))
        missing = sum(span.count for span in planned) - sum(span.count for span, _ in own)
        if missing != len(lost):
            raise ArrayfeedError(
                f"{catalog.file_sets[number].files[0]}: {missing:,} planned samples were not "
                f"decoded, but {len(lost):,} are listed as skipped, so nothing is committed. This "
                "is a defect of arrayfeed; please report it."
            )
        skipped += lost
        rows += own
        add_warnings(warnings, (text for info in catalog.infos[number] for text in info.warnings))
        add_warnings(warnings, (text for result in results for text in result.warnings))
        if own:
            raw = merge_types([raw, *_types_in_place(catalog, number), *(r.raw for r in results)])
    skipped.sort(key=lambda entry: entry.file_set)
    if not rows:
        raise catalog.nothing_left(skipped)
    raw = {name: raw[name] for name in features}
    _check_text(raw)
    kept, extents = zip(*rows, strict=True)
    sets, firsts = catalog.file_sets, catalog.first_indexes
    table = Table(catalog.columns, raw, kept, extents, sets, firsts, {*linked})
    return Assembled(table, skipped, warnings)


def _types_in_place(catalog: Catalog, file_set: int) -> Iterator[dict[str, FeatureType]]:
    for info, column in zip(catalog.infos[file_set], catalog.columns, strict=True):
        if info.type and info.extent:
            yield column.raw_types(info.type.dtype, info.extent.shape, "")


def _rows(
    catalog: Catalog, planned: list[Span], results: list[Decoded]
) -> Iterator[tuple[Span, tuple[Extent, ...]]]:
    """The planned samples that every column has, cut wherever an extent of any column ends."""
    number = planned[0].file_set
    # Each column's spans, in reverse, so that the one in use is at the end.
    columns: list[list[tuple[Span, Extent]]] = [
        [(Span(number, 0, info.count), info.extent)]
        if info.extent
        else [entry for result in results[::-1] for entry in result.spooled[column][::-1]]
        for column, info in enumerate(catalog.infos[number])
    ]
    for wanted in planned:
        start = wanted.start
        while start < wanted.stop:
            for entries in columns:
                while entries and entries[-1][0].stop <= start:
                    entries.pop()
            if not all(columns):
                return
            current = [entries[-1] for entries in columns]
            start = max(start, *(span.start for span, _ in current))
            stop = min(wanted.stop, *(span.stop for span, _ in current))
            if start < stop:
                extents = (
                    extent.advance((start - span.start) * column.window_step)
                    for (span, extent), column in zip(current, catalog.columns, strict=True)
                )
                yield Span(number, start, stop), tuple(extents)
                start = stop


def _check_text(raw: dict[str, FeatureType]) -> None:
    for name, type_ in raw.items():
        if type_.is_text and type_.varies:
            raise UsageError(
                f"Feature {name!r} has a different number of strings in different samples "
                f"({type_}), and text needs one shape. Choose one string with `take`, or make "
                "each string a sample with `sample_axis`."
            )
