"""Finding the samples none of whose arrays was ever written, which would read as fill values."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from arrayfeed.errors import to_accept
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.recordings import covered
from arrayfeed.samples.spans import is_within
from arrayfeed.schema import Values
from arrayfeed.sources.coverage import Coverage

_AT_ONCE = 2**16


class Unwritten:
    """For one task's samples of one file set, which are counted from that set's first."""

    def __init__(self, catalog: Catalog, file_set: int) -> None:
        self._catalog, self._file_set = catalog, file_set
        infos = catalog.infos[file_set]
        cut = {n: c for n, c in enumerate(catalog.columns) if not (c.each or c.from_)}
        # A label is often written, or allocated, ahead of its array. So it counts only alone.
        arrays = [
            number
            for number, column in cut.items()
            if (type_ := infos[number].type)
            and math.prod(column.sample_shape(tuple(n or 0 for n in type_.shape))) != 1
        ]
        self._judged = {number: infos[number] for number in arrays or cut}
        self._whole: dict[int, list[int]] = {number: [] for number in self._judged}
        self._example: Coverage | None = None

    def note(self, column: int, sample: int, coverages: tuple[Coverage, ...]) -> None:
        """For a sample that is a whole array."""
        if coverages and column in self._whole and all(coverage.is_blank for coverage in coverages):
            self._whole[column].append(sample)
            self._example = self._example or coverages[0]

    def among(
        self, ranges: Values, event_starts: Mapping[int, Values]
    ) -> Iterator[tuple[int, int]]:
        """Runs of such samples, as (start, stop)."""
        if "unwritten" in self._catalog.accept or not all(
            info.coverages or self._whole[number] for number, info in self._judged.items()
        ):
            return
        blocks: list[tuple[int, int, Values | None]]
        blocks = [
            (first, first + len(starts), starts) for first, starts in event_starts.items()
        ] or [
            (at, min(at + _AT_ONCE, stop), None)
            for start, stop in ranges.tolist()
            for at in range(start, stop, _AT_ONCE)
        ]
        for start, stop, starts in blocks:
            samples = np.arange(start, stop)
            found = np.all([self._in(number, samples, starts) for number in self._judged], axis=0)
            edges = start + np.flatnonzero(np.diff(found, prepend=False, append=False))
            yield from zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)

    def _in(self, number: int, samples: Values, event_starts: "Values | None") -> Values:
        """Which samples have nothing written in one column."""
        catalog, info = self._catalog, self._judged[number]
        if info.sizes is None:
            return np.isin(samples, self._whole[number])
        places, window = samples, catalog.columns[number].window
        if window:
            first = catalog.first(self._file_set, "sample")
            located = catalog.recordings.locate(first + samples, event_starts)
            places = located.first_places - catalog.first(self._file_set, "place")
            low, high = covered(window, located)
        firsts, found = np.cumsum(np.r_[0, info.sizes]), np.zeros(len(samples), bool)
        for position, coverages in (info.coverages or {}).items():
            if not (rows := is_within(firsts[position : position + 2], places)).any():
                continue
            starts = np.stack(
                np.unravel_index(places[rows] - firsts[position], coverages[0].shape), 1
            )
            stops = starts + 1
            if window:
                stops[:, -window.rank :] += high[rows] - 1
                starts[:, -window.rank :] += low[rows].clip(0)
            found[rows] = ~np.any(
                [coverage.touches(starts, stops) for coverage in coverages], axis=0
            )
            self._example = self._example or coverages[0]
        return found

    def fault(self, start: int, stop: int) -> str:
        assert self._example
        which = f"samples {start:,} to {stop - 1:,} (from 0) were" if stop - start > 1 else None
        omits = ""
        if self._example.omits_fill:
            omits = " Zarr also leaves out chunks that hold nothing else."
        return (
            f"{self._example.origin}: {which or f'sample {start:,} (from 0) was'} never written, "
            f"and would read as {self._example.fill_in_words}.{omits} Finish or repeat the write, "
            f"or leave such samples out with `on_error: skip`. {to_accept('unwritten')}"
        )
