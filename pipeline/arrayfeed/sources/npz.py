"""NumPy's .npz archives. np.load reads a member whole; here it is streamed."""

from collections.abc import Iterator

from arrayfeed.errors import InputError
from arrayfeed.sources import scipy_sparse
from arrayfeed.sources.base import Array, Entry, Format, OpenOptions, Selection, Source, single
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.npy import Npy, split_key
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.zips import LOCAL_HEADER, MEMBER, list_members, open_member

_EMPTY_ARCHIVE = b"PK\x05\x06"


class NpzSource(Source):
    format = "NumPy .npz"

    def __init__(self, file: FileBytes, options: OpenOptions) -> None:
        self._file, self._options, self._origin = file, options, ArrayOrigin(file.path)
        self._members = {
            info.filename.removesuffix(".npy"): info
            for info in list_members(file)
            if info.filename.endswith(".npy")
        }
        self._matrices = scipy_sparse.find_matrices(self._members)
        self._tables: dict[str, Npy] = {}

    def select(self, path: str | None) -> Selection:
        if (path or "") in self._matrices:
            return single(self._matrix(path or ""))
        key, field = split_key(path, self._members, self._origin)
        if field and key not in self._tables:  # The fields of its records share one stream.
            self._tables[key] = self._open(key)
        return (self._tables[key] if field else self._open(key)).select(field)

    def outline(self) -> Iterator[Entry]:
        for path in self._matrices:
            try:
                matrix = self._matrix(path)
                yield Entry(path or "matrix", f"sparse {matrix.dtype} {matrix.shape}", path=path)
            except InputError as error:
                yield Entry.unread(path or "matrix", f"cannot be read: {error}")
        parts = {prefix + key for prefix in self._matrices.values() for key in scipy_sparse.KEYS}
        for key in self._members:
            if key not in parts:
                yield from self._open(key).outline()

    def close(self) -> None:
        self._file.close()

    def _matrix(self, path: str) -> Array:
        prefix, origin = self._matrices[path], self._origin.at(path)
        keys = {key for key in scipy_sparse.KEYS if prefix + key in self._members}
        with origin:
            return scipy_sparse.open_sparse(lambda key: self.select(prefix + key)[0], keys, origin)

    def _open(self, key: str) -> Npy:
        origin = self._origin.at(key)
        content = open_member(self._file, self._members[key], origin)
        return Npy(origin, content, self._options.allow_pickle)


def _recognises(file: FileBytes) -> bool:
    """Other programs write zip archives too, so the first member must be an array."""
    head = file.head(1024)
    if not head.startswith(MEMBER) or len(head) < LOCAL_HEADER.size:
        return head.startswith(_EMPTY_ARCHIVE)
    _, length, _ = LOCAL_HEADER.unpack_from(head)
    first = head[LOCAL_HEADER.size :][:length]
    return first.endswith(b".npy") or file.path.lower().endswith(".npz")


FORMAT = Format((".npz",), _recognises, NpzSource)
