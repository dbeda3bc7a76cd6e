"""Looking at each array in a few files: its shapes, and its values where that is quick."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import without_extension
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.candidates import Candidate, Place
from arrayfeed.inspection.guess.given import find_splits
from arrayfeed.inspection.guess.inputs import GuessedInput
from arrayfeed.inspection.outlines import open_file
from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources.base import Array, Entry, Selection
from arrayfeed.sources.decoding import Decoding
from arrayfeed.sources.outlines import FEW, MANY, SOME, size_in, spread

MAX_CANDIDATES, FILES_COMPARED, PEEK_BYTES, PLACES_PEEKED, SMALL_VALUES = 200, 6, 2**24, 512, 64


class Probe:
    def __init__(self, input_: GuessedInput, inputs: Sequence[GuessedInput]) -> None:
        # It compares a few files from all over, and the odd ones, at the places of any partner.
        places = set(spread(len(input_.files), FILES_COMPARED))
        places.update(*(one.odd_places for one in inputs if len(one.files) == len(input_.files)))
        files = [input_.files[place] for place in sorted(places)]
        self._files = [
            file for file in files if file in input_.outlines or not input_.has_bad_files
        ]
        self.input_, self.failures = input_, list[str]()
        entries = {e.path: e for e in input_.outline if e.path is not None and not e.is_index}
        are_named = not input_.is_table or all("!" in path for path in entries)  # As train!x is.
        given = find_splits(list(entries) if are_named and not input_.splits else [])
        self._paths = given or {path: (path, input_.splits) for path in entries}
        by_size = sorted(self._paths, key=lambda path: -size_in(entries[path].summary))
        largest = [entries[path] for path in self._paths if path in by_size[:MAX_CANDIDATES]]
        with ExitStack() as stack:
            self._sources = [stack.enter_context(open_file(file)) for file in self._files]
            found = [one for entry in largest for one in self._found(entry)]
            self.candidates = [each for one in found for each in self._columns(one, found) or [one]]
            self.same = list(dict.fromkeys(self._constants(by_size[0] if by_size else "")))

    def _found(self, entry: Entry) -> Iterator[Candidate]:
        """The entry's own, and those of its elements if it is a short cell, as of several views."""
        name, *rest = re.split(r"(?<=.)(?=[./({])", entry.path or "", maxsplit=1)
        names = [name, re.sub(r"\d+", "*", name)]  # It may have the file's number, or its name.
        stem = without_extension(self._files[0].path.rpartition("/")[2])
        if name.strip("/").lower() == stem.lower():
            names.insert(0 if self.input_.splits else 2, "/*" if name.startswith("/") else "*")
        looks = (self._look(entry, "".join([name, *rest])) for name in dict.fromkeys(names))
        if not (one := next(filter(None, looks), None)):
            return
        path = self._paths[one.path][0] if one.path in self._paths else one.path
        if len(spelt := next(iter(self.input_.splits.values()), "")) > 3:  # train.h5 has train_x.
            path = path.replace(spelt, SPLIT_PLACEHOLDER)
        yield replace(one, path=path)
        is_short_cell = path.count("{:}") == 1 and "(:)" not in path and max(one.counts) <= SOME
        for n in range(min(one.counts)) if is_short_cell and one.rank and not one.gaps else ():
            if element := self._look(entry, one.path.replace("{:}", index := f"{{{n + 1}}}")):
                yield replace(element, path=path.replace("{:}", index), is_element=True)

    def _columns(self, one: Candidate, found: Sequence[Candidate]) -> list[Candidate]:
        """`/f1`, `/f2` and so on are a table's columns, if another vector is as long as each."""
        vectors = [set(other.shapes) for other in found if other.rank == 1 and not other.many]
        is_family = one.many and "*" in one.name and set(one.shapes) in vectors
        if not is_family or max(one.counts) > min(MAX_CANDIDATES, max(one.shape) - 1):
            return []
        members = self._sources[0].select(one.entry.path)
        paths = (one.path.replace("*", members.identity(n) or "") for n in range(len(members)))
        return list(filter(None, (self._look(one.entry, path) for path in paths)))

    def _constants(self, largest: str) -> Iterator[str]:
        """Sampling rates and lists of channels, as `same` names them."""
        for one in (one for one in self.candidates if not (one.is_element or one.gaps)):
            is_list = one.first.dtype == TEXT and one.rank + one.many == 1 and not one.classes
            if one.is_rate or (is_list and one.is_side and one.says(words.CHANNELS)):
                yield one.path
        places = [(name, owner, name) for name in words.SAME_ATTRIBUTES for owner in (largest, "")]
        start = f"{largest.rpartition('/')[0]}/starting_time"  # Where NWB has the rate.
        for name, owner, written in [*places, ("rate", start, f"{start}/rate")]:
            with suppress(UsageError, IndexError):
                self._sources[0].attribute(name, owner)[0]
                yield written

    def _look(self, entry: Entry, path: str) -> Candidate | None:
        try:
            selections = [source.select(path or None) for source in self._sources]
            arrays, small, gaps = self._arrays(selections)
        except UsageError:
            return None
        typed, many = [array for array in arrays.values() if not array.untyped], selections[0].many
        kinds = {(array.is_inferred or array.dtype, len(array.shape)) for array in typed}
        is_prose = many and len({array.shape for array in typed if array.dtype == TEXT}) > 1
        first = next((array for array in typed if 0 not in array.shape), None)
        if not first or len(kinds) > 1 or is_prose:
            return None
        try:
            start = _start_of(first)
        except UsageError as error:
            self.failures.append(str(error))
            return None
        return Candidate(
            input_=self.input_,
            path=path,
            entry=entry,
            first=first,
            counts=tuple(map(len, selections)),
            seen={place: array.shape for place, array in arrays.items()},
            small=small,
            start=start,
            many=many,
            gaps=gaps,
            is_list=selections[0].listed or (many and "tf.data" in self.input_.format),
            splits=self._paths[entry.path or ""][1],
        )

    def _arrays(
        self, selections: list[Selection]
    ) -> tuple[dict[Place, Array], dict[Place, Values], int]:
        """Also gives the values of the small ones, and how many elements lack the path."""
        arrays, small, gaps = {}, {}, 0
        for number, (file, selection) in enumerate(zip(self._files, selections, strict=True)):
            is_slow = not selection.divisible and file.size > PEEK_BYTES
            count = min(len(selection), SOME) if is_slow else len(selection)
            for position in spread(count, MANY if not number or len(self._paths) <= SOME else FEW):
                try:
                    array = selection[position].typed("either")
                    if math.prod(array.shape) <= SMALL_VALUES:
                        small[number, position] = _written(array, file.path)
                    arrays[number, position] = array
                except UsageError:
                    if not selection.many:
                        raise
                    gaps += 1
        return arrays, small, gaps


def _written(array: Array, file: str) -> Values:
    """NetCDF files have variables that only carry attributes, as for a map's projection."""
    if array.packings:
        Decoding(decode=True).apply(array, file).read()
        if any(coverage.is_blank for coverage in array.coverages()):
            raise UsageError(f"{file}: {array.label} was never written.")
    return array.read()


def _start_of(array: Array) -> Values:
    """Reading part of a compressed array may mean decoding all of it, so large ones stay unread."""
    size, longest, flat = math.prod(array.shape), int(np.argmax(array.shape or 0)), array.flat()
    if array.is_inferred:
        return next(array.slabs(0, 0, array.shape[0]))
    if FeatureType(array.dtype, array.shape).nbytes <= PEEK_BYTES:
        return array.read()
    if flat and not flat.checksummed and size <= PLACES_PEEKED * max(array.shape):
        return np.moveaxis(next(array.slabs(longest, 0, PLACES_PEEKED)), 0, longest)
    return np.empty(0)
