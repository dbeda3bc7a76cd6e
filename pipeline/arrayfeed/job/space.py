"""Whether the disks have room for a run."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from arrayfeed import storage
from arrayfeed.config.window import WORTH_STORING_ONCE
from arrayfeed.errors import ArrayfeedError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.job.request import Request
from arrayfeed.samples.placewise import places_per_window
from arrayfeed.samples.sizes import nbytes, record_bytes
from arrayfeed.samples.spans import Span
from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType
from arrayfeed.splits.assignment import Assignment
from arrayfeed.text import format_bytes
from arrayfeed_transforms import Recipe


def _stored_types(request: Request, recipe: Recipe) -> dict[str, FeatureType]:
    if request.config.stores_raw:
        return {name: recipe.features[name].raw for name in request.config.features}
    types = {}
    for name, feature in request.config.features.items():
        result = recipe.result(name)
        types[name] = FeatureType(feature.dtype or result.dtype, result.shape)
    return types


def check_before_scan(
    request: Request, catalog: Catalog, spans: Sequence[Span], recipe: Recipe
) -> None:
    """Only the first array of each file is known by now, so the estimate errs on the low side."""
    spool = decoded = 0.0
    for span in spans:
        whole = span.count * catalog.sample_bytes(span.file_set)
        trust = 1.0
        if (
            any(info.sizes is None and not info.extent for info in catalog.infos[span.file_set])
            and catalog.counts[span.file_set] > 1
        ):
            # The first of many cells may be far larger than the rest.
            trust = min(
                1, sum(f.size for f in catalog.file_sets[span.file_set].files) / max(1, whole)
            )
        decoded += trust * whole
        spool += trust * span.count * catalog.sample_bytes(span.file_set, spooled_only=True)
    typical = sum(
        nbytes(reference.type) * info.step
        for info, reference in zip(
            next(filter(None, catalog.infos)), catalog.references, strict=True
        )
    )
    records = sum(map(nbytes, _stored_types(request, recipe).values()))
    samples = sum(span.count for span in spans)
    output = min(samples * records, decoded * records / max(1, typical))
    split = request.config.split
    known = not (request.config.where or split.counts or split.masks or request.has_function)
    known &= not request.config.stores_stretches
    _check({request.work_folder.work: spool, request.work_folder.staged: output * known})


def check_before_write(request: Request, assignment: Assignment, recipe: Recipe) -> None:
    table = assignment.table
    steps = None if request.config.stores_raw else recipe
    whole = np.diff(table.starts) @ record_bytes(table, _stored_types(request, recipe), steps)
    if request.config.stores_stretches:
        whole /= _repeats(table)
    if not request.has_function or request.config.stores_raw:  # A function may drop any feature.
        _check({request.work_folder.staged: whole * assignment.kept / len(table)})


def _repeats(table: Table) -> float:
    """How many times the values that they are cut from the windows hold."""
    counts = np.diff(table.starts)
    sizes = (
        table.typical_values(n) * replace(table.raw[n], shape=()).nbytes for n in table.excerpts
    )
    held = len(table) * sum(sizes)
    values = counts @ table.place_bytes(table.excerpts) * places_per_window(table)
    return max(1.0, float(held / max(1, values)))


def about_overlap(request: Request, table: Table) -> str | None:
    config = request.config
    if not config.window or config.stores_stretches or request.prior.has_samples:
        return None
    if (repeats := _repeats(table)) <= WORTH_STORING_ONCE:
        return None
    return (
        f"The windows overlap, and will take {repeats:,.0f} times the room of their values. "
        "`store: recordings` keeps each value once, and cuts the windows as they are read."
    )


def _check(needs: Mapping[str, float]) -> None:
    """`needs` has the size that each folder will reach. Folders on one disk share its space."""
    by_disk: Counter[int] = Counter()
    for folder, size in needs.items():
        if storage.is_remote(folder):
            continue
        os.makedirs(folder, exist_ok=True)
        disk = os.stat(folder).st_dev
        by_disk[disk] += max(0, int(size) - sum(info.size for info in storage.walk(folder)))
        if by_disk[disk] > (free := shutil.disk_usage(folder).free):
            raise ArrayfeedError(
                f"The run needs about {format_bytes(by_disk[disk])} on the disk of "
                f"{os.path.dirname(folder)}, and {format_bytes(free)} is free. Make room, put "
                "`output` or `work_dir` on another disk, or store less: with `store: raw`, or for "
                "windows that overlap with `store: recordings`."
            )
