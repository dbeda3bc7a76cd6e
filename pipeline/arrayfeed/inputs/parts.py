"""Cutting one file set's recordings into parts: at stated ends, changes of an id, and gaps."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.alignment import arrays_of
from arrayfeed.inputs.axes import axes_in
from arrayfeed.inputs.column_info import Measured
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.listed import values_of
from arrayfeed.inputs.recordings import in_parts
from arrayfeed.inputs.times import GAP_ADVICE, TimeAxis, TimeRole, time_axes
from arrayfeed.inputs.vectors import Vectors, in_runs, with_previous
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Selection, Source
from arrayfeed.sources.decoding import is_number
from arrayfeed.sources.extents import Held
from arrayfeed.sources.places import ArrayPlaces


class Parts:
    """`lead` is the first column, and `selection` has its arrays."""

    def __init__(
        self,
        config: Config,
        file_set: FileSet,
        source: Callable[[int], Source],
        lead: Measured,
        selection: Selection,
    ) -> None:
        self._config, self._file_set, self._source = config, file_set, source
        self._lead, self._selection = lead, selection
        self._rank = config.window.rank if config.window else 1
        self._starts: dict[int, Values] = {}
        """Where the parts of each array begin, by its position."""
        self.time_role: TimeRole | None = None
        self.gaps = 0
        self.share_labels = False

    def cut(self, rows: Values) -> Values:
        """The rows, with one for each part in place of those that are cut."""
        dims = self._lead.dims
        filled = [] if dims is None else np.flatnonzero(dims.all(axis=1)).tolist()
        self._find_stated(filled)
        self._find_gaps(filled)
        if not any(len(starts) > 1 for starts in self._starts.values()):
            return rows
        window, cut = self._config.window, []
        for row, array in zip(rows, arrays_of(self._lead, rows).tolist(), strict=True):
            is_cut = row["count"] and array in self._starts
            cut.append(in_parts(window, row, self._starts[array]) if is_cut else row[np.newaxis])
        return np.concatenate(cut)

    def _add(self, position: int, starts: Values) -> None:
        """Only `ends`, which comes first, can give a start twice: for a recording that is empty."""
        known = self._starts.get(position, np.zeros(1, np.int64))
        self._starts[position] = np.sort(np.r_[known, np.setdiff1d(starts, known)])

    def _find_stated(self, positions: list[int]) -> None:
        stated, dims = self._config.recordings, self._lead.dims
        if not (stated and stated.paths):
            return
        if dims is None:
            raise UsageError(
                f"`recordings` cuts an array along its sample axis, and {self._lead} has none. "
                "Give it a `sample_axis`."
            )
        ends = self._vectors("recordings.ends", stated.ends) if stated.ends else None
        all_ids = [self._vectors("recordings.by", path) for path in stated.by]
        for position in positions:
            length = int(dims[position, -self._rank])
            if ends:
                self._starts[position] = _starts_before(ends, position, length)
            for ids in all_ids:
                self._add(position, _changes(ids, position, length))

    def _find_gaps(self, positions: list[int]) -> None:
        config, lead = self._config, self._lead
        selected = lead.column, self._selection
        found = time_axes(config, self._file_set, self._source, selected, lead.info.axes, positions)
        for position, time in zip(positions or [0], found, strict=False):
            is_within = bool(lead.info.axes) and time.axis >= len(time.dims) - self._rank
            self.time_role = "within" if is_within else "across"
            if is_within and len(gaps := self._gaps(time)):
                self.gaps += len(np.setdiff1d(gaps, self._starts.get(position, ())))
                self._add(position, gaps)

    def _gaps(self, time: TimeAxis) -> Values:
        stated = self._config.recordings
        if (
            self._config.window
            and self._config.time_path
            and "coordinates" not in self._config.accept
        ):
            time.check_forwards()
        gaps = time.gaps(stated.gap if stated else None, is_windowed=bool(self._config.window))
        if len(gaps) and time.axis != len(time.dims) - self._rank:
            raise UsageError(
                f"{time.where} has a gap before place {gaps[0]:,}, and patches can be kept from "
                "crossing one only along their first axis. List the time axis before their other "
                f"axes in `sample_axis`. {GAP_ADVICE}"
            )
        return gaps

    def _vectors(self, key: str, path: str) -> Vectors:
        return Vectors(key, path, self._file_set, self._source(0), len(self._selection))

    def fit_label(self, label: Measured, rows: Values) -> Measured:
        """With a value for each part, if it has `each: recording` and those follow from its own.

        It may be an id that cuts the parts, or have a value for each recording before the cut.
        """
        column, stated = label.column, self._config.recordings
        if column.each != "recording" or not label.info.type or label.unwanted:
            return label
        is_first = np.repeat(rows["part"] == 0, rows["count"]) if self._starts else np.ones(0, bool)
        if stated and column.input == 0 and column.path in stated.by:
            values = self._ids(label)
        elif label.count == is_first.sum() < len(is_first):
            values, self.share_labels = self._values(label)[np.cumsum(is_first) - 1], True
        else:
            return label
        type_ = FeatureType(label.info.type.dtype, values.shape[1:])
        info = replace(label.info, type=type_, extent=Held(values), axes=None, many=False)
        return replace(label, arrays=len(values), info=info, dims=None)

    def _select(self, label: Measured) -> Selection:
        return label.column.select(self._source(label.column.input), self._file_set)

    def _ids(self, label: Measured) -> Values:
        """The id at the first place of each part. An empty array has none, and no sample."""
        assert label.info.type and self._lead.dims is not None
        selection, found = self._select(label), []
        for position, count in enumerate(self._lead.dims[:, : -self._rank].prod(axis=1).tolist()):
            ids: Values = np.zeros(1, label.info.type.numpy_dtype)
            if position in self._starts:
                vector = selection[position if len(selection) > 1 else 0]
                starts = np.minimum(self._starts[position], math.prod(vector.shape) - 1)
                ids = np.concatenate(list(_values_at(in_runs([vector]), starts)))
            found.append(np.tile(ids, count))
        return np.concatenate(found)

    def _values(self, label: Measured) -> Values:
        selection, found = self._select(label), list[Values]()
        for position in range(len(selection)):
            array = selection[position]
            places = ArrayPlaces(array, axes_in(array, label.info.axes, label.column, label.path))
            found += places.slabs(0, places.count) if places.count else ()
        if len({(values.dtype, values.shape[1:]) for values in found}) > 1:
            raise InputError(
                f"The values of {label} differ in type or shape, so they cannot be repeated for "
                "each part of a recording. Give it a value for each part."
            )
        return np.concatenate(found)


def _values_at(runs: Iterator[Values], places: Values) -> Iterator[Values]:
    first = 0
    for run in runs:
        yield run[places[(places >= first) & (places < first + len(run))] - first]
        first += len(run)


def _changes(ids: Vectors, position: int, length: int) -> Values:
    """The places whose id is not that of the one before. All NaNs are one id."""
    vector = ids[position]
    if (count := math.prod(vector.shape)) != length:
        raise ids.error(vector, f"has {count:,} ids, and needs one for each of {length:,} places.")
    found = []
    for first, run in with_previous(in_runs([vector])):
        is_known = run == run
        differs = (run[1:] != run[:-1]) & (is_known[1:] | is_known[:-1])
        found.append(first + 1 + np.flatnonzero(differs))
    return np.concatenate(found)


def _starts_before(ends: Vectors, position: int, length: int) -> Values:
    vector = ends[position]
    if not is_number(vector.dtype) or 0 in vector.shape:
        raise ends.error(
            vector,
            "has no numbers, and needs the place after each recording. From "
            "flags at their last places, np.flatnonzero(done) + 1 gives those.",
        )
    places = np.concatenate(list(values_of(vector))).astype(np.float64)
    steps = np.diff(places, prepend=0)
    if (steps >= 0).all() and (places == np.rint(places)).all() and places[-1] == length:
        return np.append(0, places[:-1]).astype(np.int64)
    if places.sum() == length:
        advice = "These are their lengths: np.cumsum gives the ends."
    elif places[-1] == length - 1:
        advice = "If these are their last places, counted from 0, add 1."
    else:
        advice = "If these are their starts, drop the first and add the array's length."
    shown = np.array2string(places, threshold=8, formatter={"all": "{:.15g}".format})
    raise ends.error(
        vector,
        f"is {shown}, and needs the place after each recording: whole numbers that rise to "
        f"{length:,}. {advice}",
    )
