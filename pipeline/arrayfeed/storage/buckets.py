"""gs:// and s3:// as file systems, set up by the options that Beam's FileSystems hold.

The bytes go through the clients beneath Beam's streams. Those streams fetch 16 MiB for any read,
publish what they have when closed after an error, and make a new client for every call.
"""

import functools
import importlib
import io
import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar, cast

from arrayfeed.beam_internals import beam, file_system_options
from arrayfeed.errors import UsageError
from arrayfeed.storage.base import ByteRange, FileInfo, FileSystem, ObjectStore, split
from arrayfeed.storage.ranges import plan_requests
from arrayfeed.storage.remote_file import MAX_FETCH_BYTES, RemoteFile

T = TypeVar("T")

CONCURRENT_REQUESTS = 16
MAX_GAP_BYTES = 32 * 2**10
"""Ranges closer than this share a request: the bytes between cost less than another one."""
IN_MEMORY_BYTES = 4 * 2**20
"""A larger file waits for its upload in the temporary folder."""

_STORES = {"gs": ("gcs", "GcsStore"), "s3": ("s3", "S3Store")}
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST")
_LOCK = threading.Lock()


def bucket_system(scheme: str) -> FileSystem:
    if scheme not in _STORES:
        raise UsageError(
            f"{scheme}:// paths are not supported. Use a local path, gs:// or s3://; "
            "other storage works once it is mounted as a folder."
        )
    module, name = _STORES[scheme]
    try:
        store = getattr(importlib.import_module(f"arrayfeed.storage.{module}"), name)
    except ImportError as error:
        raise UsageError(
            f"{scheme}:// paths need the package {error.name}. "
            f"Install arrayfeed with its `{module}` extra: pip install '.[{module}]'"
        ) from error
    return BucketFileSystem(store)


class BucketFileSystem:
    def __init__(self, connect: Callable[[Any], ObjectStore]) -> None:
        self._connect = connect

    @property
    def _store(self) -> ObjectStore:
        """A client for the options and credentials as they are now, which a new run may change."""
        settings = tuple(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
        with _LOCK:
            return _client(self._connect, file_system_options(), settings, os.getpid())

    def stat(self, path: str) -> FileInfo | None:
        if path.endswith("/") or not split(path)[1]:
            return None
        try:
            return self._store.head(path)
        except FileNotFoundError:
            return None

    def is_folder(self, path: str) -> bool:
        try:
            first = next(self._store.list(_prefix(path), deep=True, page=1), None)
        except FileNotFoundError:
            return False
        return first is not None or not split(path)[1]

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        for entry in self._list(folder, deep=depth is None):
            if isinstance(entry, FileInfo):
                if not entry.path.endswith("/"):  # Consoles and TensorFlow mark folders so.
                    yield entry
            elif depth:
                yield from self.walk(entry, depth - 1)

    def _list(self, folder: str, deep: bool) -> Iterator[FileInfo | str]:
        with suppress(FileNotFoundError):
            yield from self._store.list(_prefix(folder), deep=deep)

    def open(self, path: str) -> BinaryIO:
        store = self._store
        return cast(BinaryIO, RemoteFile(store, store.head(path)))

    def read_ranges(self, path: str, ranges: Sequence[ByteRange]) -> None:
        store, requests = self._store, plan_requests(ranges, MAX_GAP_BYTES, MAX_FETCH_BYTES)
        _concurrently(lambda one: one.fill(store.get(path, one.start, one.stop)), requests)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            yield cast(BinaryIO, file)
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            self._store.put(path, file, size)

    def move(self, source: str, target: str) -> None:
        if source != target:
            self._store.copy(source, target)
            self.remove(source)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._store.delete(path)

    def remove_tree(self, folder: str) -> None:
        entries = self._list(folder, deep=True)
        _concurrently(self.remove, (entry.path for entry in entries if isinstance(entry, FileInfo)))


@functools.lru_cache(maxsize=4)
def _client(connect: Callable[[Any], ObjectStore], options: Any, *_key: object) -> ObjectStore:
    return connect(options or beam.options.pipeline_options.PipelineOptions([]))


def _prefix(folder: str) -> str:
    return folder if folder.endswith("/") else f"{folder}/"


def _concurrently(call: Callable[[T], None], items: Iterable[T]) -> None:
    """No call is still running when this returns or raises."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, 16 * CONCURRENT_REQUESTS)):
        calls = [_threads(os.getpid()).submit(call, item) for item in batch]
        try:
            for one in calls:
                one.result()
        finally:
            wait([one for one in calls if not one.cancel()])


@functools.cache
def _threads(_pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CONCURRENT_REQUESTS, thread_name_prefix="bucket")
