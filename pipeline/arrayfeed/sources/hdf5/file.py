"""An open HDF5 file, and the other files that it may point to.

This package uses h5py's low-level calls: its high-level objects cost four times as much per cell.
"""

import functools
import os
import posixpath
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, TypeAlias

import h5py
from h5py import h5a, h5g, h5l, h5o, h5r

from arrayfeed import storage, watchdog
from arrayfeed.schema import MAX_NESTING
from arrayfeed.sources.base import OpenOptions
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.garbage import collecting_apart
from arrayfeed.sources.hdf5.headers import Headers
from arrayfeed.sources.hdf5.heaps import CheckedHeaps
from arrayfeed.sources.hdf5.prefetch import Prefetcher
from arrayfeed.sources.names import decode_name, encode_name
from arrayfeed.sources.streams import Bytes, FileBytes

Handle: TypeAlias = Any
"""One of h5py's identifiers, such as a GroupID or a DatasetID."""

METADATA_CACHE_BYTES = 2**20
"""Counted as on disk. Left to grow to its default 32 MB, the cache takes hundreds in memory."""
_LINKED_KEPT = 4


def member_names(group: Handle) -> list[str]:
    names: list[str] = []
    group.links.iterate(lambda name: names.append(decode_name(name)))
    return names


class Hdf5File:
    @classmethod
    def watched(cls, content: FileBytes, options: OpenOptions) -> "Hdf5File":
        """An input itself. The watchdog covers the files that it points to as well."""
        with ExitStack() as stack:
            stack.enter_context(watchdog.reading(content.path, timed_bytes=content.size))
            if storage.is_remote(content.path):
                stack.enter_context(collecting_apart())
            file = cls(content, options)
            file._watch = stack.pop_all()
        return file

    def __init__(self, content: FileBytes, options: OpenOptions) -> None:
        self.content, self._options = content, options
        self._linked: dict[str, Hdf5File] = {}
        self._checked: Any = None
        self._watch = ExitStack()
        if storage.is_remote(content.path):
            self._file = h5py.File(content.file, "r")
        else:
            self._file = _open_local(content.path)
        self.id: Handle = self._file.id
        self.top: Handle = h5g.open(self.id, b"/")
        self.user_block: int = self._file.userblock_size
        self.headers = Headers(content, self.user_block)
        self.has_wide_addresses: bool = self.id.get_create_plist().get_sizes() == (8, 8)
        self.prefetch: Prefetcher | None = None
        if storage.is_remote(content.path) and self.has_wide_addresses:
            self.prefetch = Prefetcher(content, self.headers, self.user_block)
        self.cache_bytes = 0
        self.enlarge_cache(METADATA_CACHE_BYTES)
        self.names_of_scales: dict[Handle, str] = {}

    @functools.cached_property
    def is_netcdf(self) -> bool:
        return any(h5a.exists(self.top, name) for name in (b"_NCProperties", b"_nc3_strict"))

    def make_room_for(self, names: list[str]) -> None:
        """A group's names are cached as one; if they do not fit, each look-up reads them all."""
        wanted = METADATA_CACHE_BYTES + 2 * sum(len(name) + 8 for name in names)
        self.enlarge_cache(min(wanted, 2**27))

    def enlarge_cache(self, wanted: int) -> None:
        if wanted > 1.25 * self.cache_bytes:
            cache = self.id.get_mdc_config()
            cache.set_initial_size = True
            cache.min_size = cache.initial_size = cache.max_size = self.cache_bytes = wanted
            self.id.set_mdc_config(cache)

    def close(self) -> None:
        for linked in self._linked.values():
            linked.close()
        for file in filter(None, (self._checked, self._file)):
            file.close()
        self.content.close()
        self._watch.close()

    def member(
        self, group: Handle, name: str, origin: ArrayOrigin, hops: int = 0
    ) -> "tuple[Hdf5File, Handle] | None":
        """What a group has under `name`, and the file that it is in.

        Links are followed here because the library would follow them to any file on the machine.
        """
        encoded = encode_name(name)
        if not group.links.exists(encoded):
            return None
        link = group.links.get_info(encoded)
        if link.type == h5l.TYPE_HARD:
            if self.prefetch:
                self.prefetch.header(link.u)
            return self, h5o.open(group, encoded)
        if hops > MAX_NESTING:
            raise origin.error("is a link that leads back to itself. Name the data it stands for.")
        file, target = self, group.links.get_val(encoded)
        if link.type == h5l.TYPE_EXTERNAL:
            file, target = self.linked(os.fsdecode(target[0]), origin), b"/" + target[1]
        return file.follow(group, decode_name(target), origin, hops)

    def follow(
        self, group: Handle, path: str, origin: ArrayOrigin, hops: int
    ) -> "tuple[Hdf5File, Handle]":
        file, node = self, self.top if path.startswith("/") else group
        names = [name for name in path.split("/") if name not in ("", ".")]
        hops += len(names)  # Each name counts, or links to paths of links would multiply the work.
        for name in names:
            found = file.member(node, name, origin, hops) if isinstance(node, h5g.GroupID) else None
            if found is None:
                raise origin.error(
                    f"points to {path!r} in {file.content.path}, which does not exist. "
                    "Restore it, or save the data in the file itself."
                )
            file, node = found
        return file, node

    def linked(self, name: str, origin: ArrayOrigin) -> "Hdf5File":
        path = self.neighbour(name, origin)
        file = self._linked.pop(path, None) or Hdf5File(FileBytes(path), self._options)
        self._linked[path] = file
        if len(self._linked) > _LINKED_KEPT:  # It closes once none of its datasets is in use.
            del self._linked[next(iter(self._linked))]
        return file

    def with_checked_heaps(self, dataset: Handle) -> Handle:
        """The same dataset, in a second opening of the file that checks each heap as it is read."""
        if not self.has_wide_addresses:
            return dataset
        self._checked = self._checked or h5py.File(CheckedHeaps(self.content), "r")
        return h5r.dereference(h5r.create(dataset, b".", h5r.OBJECT), self._checked.id)

    def neighbour(self, name: str, origin: ArrayOrigin) -> str:
        """The path of a file that this one names, which must exist within the input's folder."""
        path = posixpath.join(posixpath.dirname(self.content.path), name)
        if not _resolve(path).startswith(_resolve(self._options.root).rstrip("/") + "/"):
            raise origin.error(
                f"points to {name!r}, outside the input's folder {self._options.root}. "
                "Move that file into the folder and link to it there, or copy the data in."
            )
        if (info := storage.stat(_resolve(path))) is None:
            raise origin.error(f"points to the file {name!r}, which is missing. Restore {path}.")
        self._options.linked.add(info)
        return info.path


class ExternalBytes(Bytes):
    """Values kept in raw files. The library would look for them in the working directory."""

    def __init__(
        self, file: Hdf5File, parts: Iterable[tuple[bytes, int, int]], origin: ArrayOrigin
    ) -> None:
        self._parts: list[tuple[str, int, range]] = []
        self.size = 0
        for name, offset, size in parts:
            path = file.neighbour(os.fsdecode(name), origin)
            info = storage.stat(path)
            held = max(0, min(size, (info.size if info else 0) - offset))
            self._parts.append((path, offset, range(self.size, self.size + held)))
            self.size += held
            if held < size:
                break

    def read_into(self, offset: int, buffer: memoryview) -> None:
        for path, start, run in self._parts:
            low, high = max(offset, run.start), min(offset + len(buffer), run.stop)
            if low < high:
                part = buffer[low - offset : high - offset]
                storage.fill({path: [(start + low - run.start, part)]})


def require_filters(properties: Handle, origin: ArrayOrigin) -> None:
    for number in range(properties.get_nfilters()):
        code, _, _, name = properties.get_filter(number)
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # Importing it registers its filters, and takes a while.

            hdf5plugin.register(force=False)
            if not h5py.h5z.filter_avail(code):
                raise origin.error(
                    f"is compressed with filter {code} ({name.decode(errors='replace')!r}), which "
                    "is not installed. Where it is, convert it: h5repack -f GZIP=4 FILE NEW.h5"
                )


def _open_local(path: str) -> Any:
    """Without locks, which many shared file systems lack."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")  # This process has it open already, and the flags must agree.


def _resolve(path: str) -> str:
    if not storage.is_remote(path):
        return os.path.realpath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"
