"""A saved dataset as a source: each component is a selection, with one array per element."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator

import numpy as np

from arrayfeed import storage
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array, Entry, FolderFormat, Selection, SimpleSelection, Source
from arrayfeed.sources.boxes import Box, BoxedArray, as_index
from arrayfeed.sources.dtypes import TEXT_BYTES
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.streams import MAX_DEFLATE_RATIO
from arrayfeed.sources.tfdata import messages
from arrayfeed.sources.tfdata.messages import METADATA_FILE, SPEC_FILE, Message, Metadata
from arrayfeed.sources.tfdata.records import read_records

_SHARD_FILE = re.compile(r"(\d+)\.shard/(\d+)\.snapshot")
_SAVE_AGAIN = "Save it again with tf.data.Dataset.save, and let that finish."


class _ElementCursor:
    """A cursor over the elements. The components share it, so that each is decoded once."""

    def __init__(self, shards: list[str], width: int, count: int) -> None:
        self._shards, self._width = shards, width
        self.count = count or sum(1 for _ in read_records(shards)) // width
        self._records = read_records(shards)
        self._position = -1
        self._current: list[bytes | Damage] = []
        self._failure: Damage | None = None

    def record(self, position: int, component: int) -> bytes:
        if position < self._position:
            self.close()
            self._records, self._position, self._failure = read_records(self._shards), -1, None
        while self._position < position and not self._failure:
            try:
                self._advance()
            except Damage as failure:  # Kept, or each later element would read up to here again.
                self._failure = failure
        record = self._failure or self._current[component]
        if isinstance(record, Damage):
            raise Damage(*record.args)
        return record

    def _advance(self) -> None:
        self._position += 1
        self._current = list(itertools.islice(self._records, self._width))
        if len(self._current) < self._width:
            raise Damage(f"the shards end after {self._position:,} of {self.count:,} elements")
        if self._position == self.count - 1 and next(self._records, None) is not None:
            raise Damage(f"the shards hold more than the {self.count:,} elements expected")

    def close(self) -> None:
        self._records.close()


class _Tensor(BoxedArray):
    """A tensor whose shape the spec gives, so that describing it decodes nothing."""

    def __init__(
        self, origin: ArrayOrigin, dtype: str, shape: tuple[int, ...], load: Callable[[], Values]
    ) -> None:
        itemsize = TEXT_BYTES if dtype == TEXT else np.dtype(dtype).itemsize
        super().__init__(origin, dtype, shape, itemsize, flipped=0)
        self._load = load

    def _read_box(self, box: Box) -> Values:
        return self._load()[as_index(box)]

    def grain(self, axis: int) -> int:
        return max(1, self.shape[axis])


class SavedDataset(Source):
    format = "saved tf.data"

    def __init__(self, folder: str) -> None:
        self._origin = ArrayOrigin(folder)
        self._metadata = Metadata.parse(self._read(METADATA_FILE))
        if not self._metadata.finalized:
            raise self._origin.error(f"is an unfinished save, so it lacks elements. {_SAVE_AGAIN}")
        if self._metadata.version != 2:
            version = self._metadata.version
            raise self._origin.error(f"is in snapshot format {version}, not 2. {_SAVE_AGAIN}")
        self._components = list(messages.components(Message(self._read(SPEC_FILE))))
        if not self._components or self._metadata.count < 0:
            raise Damage("it describes no tensors")

    def select(self, path: str | None) -> Selection:
        for number, component in enumerate(self._components):
            only = path is None and len(self._components) == 1
            if only or path in (component.name, "/".join(component.keys)):
                if component.dtype is None:
                    raise self._origin.at(f"component {component.name}").error(
                        f"is {component.kind}, which cannot be read. Map it to a plain tensor, "
                        "with to_tensor(), tf.sparse.to_dense or tf.cast, and save it again."
                    )
                tensor = functools.partial(self._tensor, number)
                return SimpleSelection(self._elements.count, tensor, many=True, divisible=False)
        raise self._origin.missing("component", path, (c.name for c in self._components))

    def outline(self) -> Iterator[Entry]:
        yield Entry("elements", f"{self._elements.count:,}")
        for component in self._components:
            if component.dtype is None:
                yield Entry.unread(component.name, f"{component.kind}; cannot be read", 1)
            else:
                shape = "of any shape" if component.shape is None else component.shape
                yield Entry(component.name, f"{component.dtype} {shape}", 1, component.name)

    def close(self) -> None:
        if "_elements" in vars(self):
            self._elements.close()

    def _tensor(self, number: int, position: int) -> Array:
        spec = self._components[number]
        origin = self._origin.at(f"component {spec.name} of element {position}")

        def load() -> Values:
            return messages.parse_tensor(self._elements.record(position, number), spec)

        if spec.dtype is None or spec.shape is None or None in spec.shape or 0 in spec.shape:
            with origin:
                return LoadedArray(origin, load())
        return _Tensor(origin, spec.dtype, tuple(filter(None, spec.shape)), load)

    def _read(self, name: str) -> bytes:
        try:
            return storage.read_bytes(storage.join(self._origin.file, name))
        except FileNotFoundError:
            raise self._origin.error(
                f"has no {name}: the save or a copy of it is unfinished. {_SAVE_AGAIN}"
            ) from None

    @functools.cached_property
    def _elements(self) -> _ElementCursor:
        """Shards follow one another by number. `load` interleaves them, by the CPU count."""
        with self._origin:
            run_id, count = self._metadata.run_id, self._metadata.count
            if not re.fullmatch(r"[\w-]+", run_id):
                raise Damage(f"{METADATA_FILE} names the run {run_id!r}")
            run = storage.join(self._origin.file, run_id)  # Earlier saves leave theirs beside it.
            shards = sorted(
                (int(match[1]), int(match[2]), info.path, info.size)
                for info in storage.walk(run, 1)
                if (match := _SHARD_FILE.fullmatch(storage.relative(info.path, run)))
            )
            # A record takes 16 bytes and more before it is compressed.
            if 16 * count > MAX_DEFLATE_RATIO * sum(size for *_, size in shards):
                raise Damage(
                    f"the shards in {run_id}/ are missing or cannot hold {count:,} elements"
                )
            return _ElementCursor([path for _, _, path, _ in shards], len(self._components), count)


FORMAT = FolderFormat((SPEC_FILE, METADATA_FILE), SavedDataset)
