"""The interface between file formats and the pipeline.

A `Source` is an open file. A feature's `path` picks a `Selection` of arrays from it: one, or one
per cell, group or element. An `Array` describes itself from metadata and reads on demand.

A source is used by one thread. Whatever is wrong with a file surfaces as an `InputError` that
names the file, the variable, the cause and the remedy; a failing disk or network stays an OSError.
`faults.ArrayOrigin` tells the two apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.streams import FileBytes
from arrayfeed.storage import FileInfo

SLAB_BYTES = 8 * 2**20
"""About how much of an array is in memory at once, unless one sample or chunk is larger."""

Wanted = Literal["numbers", "floats", "text", "labels", "either"]
"""What a feature needs of a table's texts. Labels are numbers only if that loses nothing."""


@dataclass(frozen=True, slots=True)
class Flat:
    """Where an array lies in a file as plain consecutive values, for any worker to read from."""

    path: str
    offset: int
    dtype: str
    """NumPy's string for the stored values, with their byte order: `>f8`."""
    order: Literal["C", "F"]
    checksummed: bool = False
    """The format has a checksum of the whole array, which only `slabs` and `read` can check."""


@dataclass(frozen=True, slots=True)
class Axis:
    name: str
    labels: "Callable[[], Array | None]" = lambda: None
    """Finds the vector that has a label for each place, such as a level or a gene."""


@dataclass(frozen=True, slots=True)
class Description:
    """What a file says that an array's values stand for."""

    units: str = ""
    calendar: str = ""
    axes: tuple[Axis, ...] = ()
    role: str = ""
    """For a coordinate, what else it is called: its `standard_name` and its `axis`."""
    classes: tuple[str, ...] = ()
    """For codes, the names that they stand for."""


class Array(ABC):
    """One array, oriented as MATLAB or NumPy shows it."""

    dtype: str
    """A name from `schema.NUMERIC_DTYPES`, or `schema.TEXT`."""
    shape: tuple[int, ...]
    """Characters are no axis: a MATLAB char row is `()`, and a char matrix is `(rows,)`."""
    label: str
    """How a message names it within its file: `data{17}.channel`. Empty for a plain .npy."""
    untyped: bool = False
    """MATLAB's `[]`, which stands for an empty value of whatever type its neighbours have."""
    text_row: bool = False
    """A single MATLAB char row: one sample, also with `sample_axis: 0`."""
    added_axes: int = 0
    """Last axes that the file does not have, so that `sample_axis` does not count them."""
    compressed_axis: int | None = None
    """The axis along which a sparse matrix is stored: 0 for CSR, and 1 for CSC."""
    packings: tuple["Packing", ...] = ()
    """What `decode` would apply: one at most, unless the array is stacked from several."""
    is_decoded: bool = False
    """Its attributes have changed its values."""
    is_inferred: bool = False
    """Its type follows from its values, so that another file's may be wider."""
    descriptions: tuple[Callable[[], Description], ...] = ()
    """One at most, unless the array is stacked from several."""
    records: Hashable = None
    """Equal for the fields of one array of records, which are decoded once if read in step."""

    @abstractmethod
    def read(self) -> Values:
        """The whole array. The caller has checked that it is small enough."""

    @abstractmethod
    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        """Places `start` to `stop` of `axis`, moved to the front, in consecutive bounded runs.

        Memory stays bounded and nothing is decoded twice, whichever axis it is.
        """

    def typed(self, wanted: Wanted) -> "Array":
        """What its values stand for, if the file has only written them as texts."""
        return self

    def flat(self) -> Flat | None:
        """Its place in the file, if it is stored whole, uncompressed and in its own type."""
        return None

    def warnings(self, axis: int | None) -> Iterable[str]:
        """What its user should know, as whole sentences. `axis` is the one that counts samples."""
        return ()

    def coverages(self) -> tuple[Coverage, ...]:
        """Which of its values were written. There is none if all were."""
        return ()

    def grain(self, axis: int) -> int:
        """Workers can share `axis` at multiples of this many places without repeating work."""
        return max(1, self.shape[axis])


class Packing(ABC):
    """How an array's stored values differ from those that its author meant."""

    changes_values = True
    is_ambiguous = False
    """Its file follows no convention that says how to apply it."""
    numbers_labels = False

    @property
    def coding(self) -> str:
        """Equal for arrays whose stored values mean the same."""
        return ""

    @abstractmethod
    def decoded(self, stored: Array, missing: Sequence[float] = ()) -> Array:
        """`missing` has further stored values that become NaN."""


class Selection(ABC):
    """The arrays that a path picks from one file, in input order."""

    many: bool = False
    """The path has a range of cells or an HDF5 `*`, or the file is a series of elements."""
    listed: bool = False
    """The arrays are the rows of one list whose items vary in shape, and `many` is set too.

    HDF5 variable-length data, an object array and a list in `arrays=` are such lists. Their axis 0
    is the list's own, so `sample_axis: 0` means what `none` does: each array is one sample.
    """
    needs_axis: bool = False
    """Even with `many`, it takes `sample_axis: none` to make each array one sample."""
    divisible: bool = True
    """Reaching an array does not mean decoding those before it."""
    memo: Any = None
    """What was slow to find out, for `Source.select_again`. It is kept in the scan's plan."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, position: int) -> Array:
        """One array. An InputError from here or from reading it concerns that array alone.

        Callers go upwards, through all selections of a source in step, and use each array before
        they move on. Going back is allowed, and may be slow.
        """

    def plain_values(self, position: int) -> "Values | None":
        """What reading that array would give, if there is a quicker way and nothing to decode.

        It is asked only after an earlier array has been read, and so has passed any checksum.
        """
        return None

    def identity(self, position: int) -> str | None:
        """What `*` matched, or a cell's subscripts, so that features can be checked to line up."""
        return None


@dataclass
class SimpleSelection(Selection):
    """A selection that needs no more than a count, and a function that gives each array."""

    count: int
    array: Callable[[int], Array]
    many: bool = False
    listed: bool = False
    divisible: bool = True

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, position: int) -> Array:
        return self.array(range(self.count)[position])


def single(array: Array) -> Selection:
    return SimpleSelection(1, lambda _: array)


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the tree that `inspect` shows."""

    name: str
    summary: str
    """Its class and shape in the words of the program that wrote it, or why it cannot be read."""
    depth: int = 0
    path: str | None = None
    """What selects it; None for a container or an unreadable value, and empty if none is needed."""
    axes: tuple[str, ...] = ()
    """The names of its dimensions."""
    attributes: tuple[tuple[str, str], ...] = ()
    """Those that say what its values mean, as text."""
    partial: bool = False
    """Only some of the elements that the line above stands for have it."""
    is_index: bool = False
    """It has the row numbers that pandas saves with a table."""
    is_unread: bool = False
    """It is neither an array that can be read nor a container, and `summary` says why."""

    @classmethod
    def unread(cls, name: str, why: str, depth: int = 0) -> Self:
        return cls(name, why, depth, is_unread=True)


class Source(ABC):
    """An open file, or a folder that acts as one."""

    format: str
    """As people call it: `MATLAB v7.3`."""
    is_column_major = False
    """The program that wrote it fills a new shape by columns, as MATLAB does."""

    @abstractmethod
    def outline(self) -> Iterator[Entry]:
        """What it holds, parents first. Of many like cells or groups, a few stand for all."""

    @abstractmethod
    def select(self, path: str | None) -> Selection: ...

    def select_again(self, path: str | None, memo: Any) -> Selection:
        """`select`, given the `memo` of an earlier selection of the path in the same file."""
        return self.select(path)

    def attribute(self, name: str, owner: str) -> Selection:
        """An attribute of each group or dataset that the path `owner` picks."""
        raise UsageError(
            f"`from: {{attribute: {name}}}` needs HDF5, NetCDF or Zarr, and the input is "
            f"{self.format}. For a variable, write `from: {{path: NAME}}`."
        )

    def warnings(self) -> Iterable[str]:
        """What only reading its arrays has shown, as whole sentences."""
        return ()

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True, slots=True)
class OpenOptions:
    root: str
    """The input's folder, within which a file may point to others."""
    allow_pickle: bool
    linked: set[FileInfo]
    """Receives the other files that the source turns to."""
    header: bool | None = None
    """Whether a table's first row names its columns, if the config says so."""
    columns: tuple[str, ...] = ()
    """Some that a table is known to have, which tell its header from a title."""


@dataclass(frozen=True, slots=True)
class Format:
    extensions: tuple[str, ...]
    """Lower case. They decide only whether a file that nothing recognises is worth an error."""
    recognises: Callable[[FileBytes], bool]
    open: Callable[[FileBytes, OpenOptions], Source]
    """The source takes over the open file."""


@dataclass(frozen=True, slots=True)
class FolderFormat:
    """A folder that acts as one file."""

    markers: tuple[str, ...]
    """A file of any of these names marks its folder."""
    open: Callable[[str], Source]
    nests: bool = False
    """Its parts are marked folders too, and the outermost one is the input."""
