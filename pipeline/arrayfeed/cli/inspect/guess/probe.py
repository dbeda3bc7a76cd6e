"""Looking at each array in a few files: its shapes, and its values where that is quick."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from arrayfeed.cli.inspect.guess.candidates import Candidate, Seen
from arrayfeed.cli.inspect.guess.inputs import GuessedInput
from arrayfeed.cli.inspect.outlines import open_file
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, without_extension
from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources.base import Array, Entry, Selection, Source
from arrayfeed.sources.decoding import Decoding
from arrayfeed.sources.outlines import FEW, MANY, SOME, size_in, spread
from arrayfeed.sources.packing import CfPacking

FILES_COMPARED, MAX_CANDIDATES = 6, 200
PEEK_BYTES, SMALL_VALUES = 4 * 2**20, 64
"""A file's first array is read up to that size, and each of the others up to that many values."""
_PLACES_PEEKED, _SMALL_FILE_BYTES = 512, 16 * 2**20


def find_candidates(
    input_: GuessedInput,
    files: Sequence[InputFile],
    generic: dict[str, str],
    omitted: frozenset[str],
    failures: list[str],
) -> list[Candidate]:
    """The arrays that all of `files` have. `generic` gives the paths that have {split} in them.

    `failures` receives the reason for each array whose values cannot be read.
    """
    entries = [e for e in input_.outline if e.path is not None and e.path not in omitted]
    largest = set(sorted(entries, key=lambda entry: -size_in(entry.summary))[:MAX_CANDIDATES])
    found: list[Candidate] = []
    with ExitStack() as stack:
        sources = [stack.enter_context(open_file(file)) for file in files]
        looker = _Looker(input_, files, sources, len(entries) <= SOME, failures)
        for entry in filter(largest.__contains__, entries):
            found += looker.candidates(entry, generic.get(entry.path or ""))
        vectors = {one.shape for one in found if one.rank == 1 and not one.many}
        return [column for one in found for column in looker.as_columns(one, vectors) or [one]]


@dataclass(frozen=True)
class _Looker:
    input_: GuessedInput
    files: Sequence[InputFile]
    sources: Sequence[Source]
    is_small: bool
    """The files have so few paths that many elements of each can be looked at."""
    failures: list[str]

    def candidates(self, entry: Entry, generic: str | None) -> Iterator[Candidate]:
        """The entry's own, and those of its elements if it is a short cell, as of several views."""
        found = next(filter(None, (self._look(entry, path) for path in self._paths(entry))), None)
        if not found:
            return
        path = generic if generic and found.path == entry.path else found.path
        yield replace(found, path=path)
        if (
            found.rank
            and not found.has_blanks
            and path.count("{:}") == 1
            and "(:)" not in path
            and max(found.counts) <= SOME
        ):
            for index in (f"{{{n + 1}}}" for n in range(min(found.counts))):
                if element := self._look(entry, found.path.replace("{:}", index)):
                    yield replace(element, path=path.replace("{:}", index), is_element=True)

    def as_columns(self, one: Candidate, vectors: set[tuple[int, ...]]) -> list[Candidate]:
        """`/f1`, `/f2` and so on are a table's columns, if another vector is as long as each."""
        is_family = one.many and one.path == one.entry.path and "*" in one.name
        if not (is_family and set(one.shapes) <= vectors and not one.varying_axes):
            return []
        if max(one.counts) > min(MAX_CANDIDATES, max(one.shape) - 1):
            return []
        members = self.sources[0].select(one.path)
        paths = (one.path.replace("*", members.identity(n) or "") for n in range(len(members)))
        columns = [self._look(one.entry, path) for path in paths]
        return list(filter(None, columns)) if all(columns) else []

    def _paths(self, entry: Entry) -> list[str]:
        """A variable's name may have the file's number in it, or be the file's name."""
        path = entry.path or ""
        name, *rest = re.split(r"(?<=.)(?=[./({])", path, maxsplit=1)
        options = [name, re.sub(r"\d+", "*", name)]
        stem = without_extension(next(iter(self.input_.outlines)).path.rpartition("/")[2])
        if name.strip("/").lower() == stem.lower():
            options.append("/*" if name.startswith("/") else "*")
        return ["".join([option, *rest]) for option in dict.fromkeys(options)]

    def _look(self, entry: Entry, path: str) -> Candidate | None:
        try:
            selections = [source.select(path or None) for source in self.sources]
            arrays, gaps = self._arrays(selections)
        except UsageError:
            return None
        typed = [(array, seen) for array, seen in arrays.values() if not array.untyped]
        filled = [array for array in typed if 0 not in array[1].shape]
        if not filled or len({(array.dtype, len(array.shape)) for array, _ in typed}) > 1:
            return None
        first = filled[0][0]
        if (
            first.dtype == TEXT
            and len({seen.shape for _, seen in typed}) > 1
            and selections[0].many
        ):
            return None
        try:
            start = _start_of(first) if filled[0][1].values is None else filled[0][1].values
        except UsageError as error:
            self.failures.append(str(error))
            return None
        packings = [packing for array, _ in typed for packing in array.packings]
        return Candidate(
            self.input_,
            path,
            entry,
            first.dtype,
            tuple(map(len, selections)),
            {place: seen for place, (_, seen) in arrays.items()},
            selections[0].many,
            gaps,
            selections[0].listed or (selections[0].many and "tf.data" in self.input_.format),
            any(isinstance(packing, CfPacking) and packing.changes_values for packing in packings),
            next((packing.coding for packing in packings if packing.is_ambiguous), ""),
            None if self.input_.is_matlab else first.compressed_axis,
            start,
        )

    def _arrays(
        self, selections: Sequence[Selection]
    ) -> tuple[dict[tuple[int, int], tuple[Array, Seen]], int]:
        """Also gives the number of elements that lack the path."""
        found, gaps = {}, 0
        for number, (file, selection) in enumerate(zip(self.files, selections, strict=True)):
            count, most = len(selection), MANY if not number or self.is_small else FEW
            if not selection.divisible and file.size > _SMALL_FILE_BYTES:
                count = min(count, SOME)
            for position in spread(count, most):
                try:
                    array = selection[position]
                    values = array.read() if math.prod(array.shape) <= SMALL_VALUES else None
                    if values is not None and array.packings:
                        _check_written(array, file.path)
                except UsageError:
                    if not selection.many:
                        raise
                    gaps += 1
                    continue
                found[number, position] = array, Seen(array.shape, values)
        return found, gaps


def _check_written(array: Array, file: str) -> None:
    """NetCDF files have variables that only carry attributes, as for a map's projection."""
    Decoding(decode=True).apply(array, file).read()
    if any(coverage.is_blank for coverage in array.coverages()):
        raise UsageError(f"{file}: {array.label} was never written.")


def _start_of(array: Array) -> "Values | None":
    """Reading part of a compressed array may mean decoding all of it, so large ones stay unread."""
    size, flat = FeatureType(array.dtype, array.shape).nbytes, array.flat()
    if size <= PEEK_BYTES * (4 if max(array.shape) == math.prod(array.shape) else 1):
        return array.read()
    longest = int(np.argmax(array.shape))
    is_thin = math.prod(array.shape) // array.shape[longest] <= _PLACES_PEEKED
    if is_thin and ((flat and not flat.checksummed) or size <= 4 * PEEK_BYTES):
        slab = next(array.slabs(longest, 0, min(array.shape[longest], _PLACES_PEEKED)))
        return np.moveaxis(slab, 0, longest)
    return None
