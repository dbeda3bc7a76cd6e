"""Join what the catalog and the scan found into the table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import add_warnings
from arrayfeed.inputs.columns import Reference, merge_types
from arrayfeed.samples.copier import Decoded
from arrayfeed.samples.sealed import Sealed
from arrayfeed.samples.spans import Span, by_file_set, is_within
from arrayfeed.samples.store import Store
from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.extents import Extent
from arrayfeed.storage import FileInfo

_Entry = tuple[int, int, Extent]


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
    skipped, kept, lost = list(catalog.skipped), list[Span](), list[Span]()
    stored: list[list[_Entry]] = [[] for _ in catalog.columns]
    raw, warnings = dict[str, FeatureType](), list[str]()
    for number, planned in by_file_set(spans):
        results = found.pop(number, [])
        faults = [entry for result in results for entry in result.skipped]
        if whole := [entry for entry in faults if entry.sample is None]:
            skipped.append(whole[0])
            continue
        done = [span for result in results for span in result.spans]
        done = done if catalog.needs_scan(number) else planned
        _check_complete(catalog, planned, done)
        gaps = [span for result in results for span in result.lost]
        skipped += faults
        kept += done
        lost += gaps
        for column, entries in enumerate(stored):
            entries += _stored(catalog, number, column, results)
        add_warnings(warnings, (text for info in catalog.infos[number] for text in info.warnings))
        add_warnings(warnings, (text for result in results for text in result.warnings))
        if sum(span.count for span in gaps) < sum(span.count for span in done):
            raw = merge_types([raw, *_types_in_place(catalog, number), *(r.raw for r in results)])
    skipped.sort(key=lambda entry: entry.file_set)
    stores = list(map(_store, catalog.references, stored))
    ranges = _spans(catalog, stores, _ranges(catalog, kept), _ranges(catalog, lost))
    if not len(ranges):
        raise catalog.nothing_left(skipped)
    raw = {name: raw[name] for name in features}
    _check_text(raw)
    sets, firsts = Sealed(catalog.file_sets), catalog.first_rows
    table = Table(catalog.columns, stores, raw, ranges, catalog.recordings, sets, firsts, {*linked})
    return Assembled(table, skipped, warnings)


def _check_complete(catalog: Catalog, planned: list[Span], done: list[Span]) -> None:
    if (missing := sum(span.count for span in planned) - sum(span.count for span in done)) > 0:
        raise ArrayfeedError(
            f"{catalog.file_sets[planned[0].file_set].files[0]}: {missing:,} planned samples were "
            "not decoded, so nothing is committed. This is a defect of arrayfeed; please report it."
        )


def _types_in_place(catalog: Catalog, file_set: int) -> Iterator[dict[str, FeatureType]]:
    for info, column in zip(catalog.infos[file_set], catalog.columns, strict=True):
        if info.type and info.extent:
            yield column.raw_types(info.type.dtype, info.extent.shape, "")


def _stored(catalog: Catalog, file_set: int, column: int, results: list[Decoded]) -> list[_Entry]:
    if extent := catalog.infos[file_set][column].extent:
        unit = catalog.columns[column].unit
        return [(catalog.first(file_set, unit), catalog.first(file_set + 1, unit), extent)]
    return [entry for result in results for entry in result.spooled[column]]


def _store(reference: Reference, entries: list[_Entry]) -> Store:
    bounds = np.array([entry[:2] for entry in entries], np.int64).reshape(-1, 2)
    typical = tuple(length or 0 for length in reference.type.shape)
    return Store(reference.type.numpy_dtype, [entry[2] for entry in entries], bounds, typical)


def _ranges(catalog: Catalog, spans: list[Span]) -> Values:
    rows = np.array([(s.file_set, s.start, s.stop) for s in spans], np.int64).reshape(-1, 3)
    ranges: Values = catalog.first_indexes[rows[:, :1]] + rows[:, 1:]
    return ranges


def _spans(catalog: Catalog, stores: list[Store], kept: Values, lost: Values) -> Values:
    """The samples that every column has, cut wherever an extent of any column starts."""
    recordings, edges = catalog.recordings, list[Values]([kept.reshape(-1), lost.reshape(-1)])
    for column, store in zip(catalog.columns, stores, strict=True):
        firsts, unit = store.bounds[:, 0], column.unit
        edges.append(firsts if unit == "sample" else recordings.convert(firsts, unit, "sample"))
    cuts = np.unique(np.concatenate(edges))
    wanted = is_within(kept, cuts[:-1]) & ~is_within(lost, cuts[:-1])
    ranges: Values = np.stack([cuts[:-1], cuts[1:]], axis=1)[wanted]
    return ranges


def _check_text(raw: dict[str, FeatureType]) -> None:
    for name, type_ in raw.items():
        if type_.is_text and type_.varies:
            raise UsageError(
                f"Feature {name!r} has a different number of strings in different samples "
                f"({type_}), and text needs one shape. Choose one string with `take`, or make "
                "each string a sample with `sample_axis`."
            )
