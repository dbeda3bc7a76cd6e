"""What arrays and virtual datasets need of an open dataset. `Hdf5Dataset` makes both of them."""

from dataclasses import dataclass
from typing import Protocol

from arrayfeed.schema import Values
from arrayfeed.sources.boxes import Box
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.file import Handle, Hdf5File


@dataclass(frozen=True, slots=True)
class StoredType:
    record: DType
    """As h5py reads it."""
    whole: DType
    """The same, except that a pair of real and imaginary parts is one complex number."""
    memory: Handle
    verbatim: bool
    """The bytes in the file are those of `record`, so reading needs no conversion."""
    in_heaps: bool = False
    """Each value is a pointer to a string or a row."""


class OpenDataset(Protocol):
    file: Hdf5File
    handle: Handle
    type: StoredType
    shape: tuple[int, ...]

    def prepare(self, origin: ArrayOrigin) -> tuple[int, ...] | None: ...

    def read_box(self, box: Box) -> Values: ...

    def coverages(
        self, origin: ArrayOrigin, field: tuple[str, ...] = ()
    ) -> tuple[Coverage, ...]: ...

    def open_source(
        self, name: str, path: str, origin: ArrayOrigin
    ) -> tuple["OpenDataset", ArrayOrigin]: ...
