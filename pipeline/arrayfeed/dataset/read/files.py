"""Whole files of a dataset, each checked against the manifest as it is read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import MANIFEST, STATE, FileEntry, Manifest, describe_file
from arrayfeed.dataset.read.folder import Folder, MissingFileError, damage
from arrayfeed.errors import ArrayfeedError, DamagedDatasetError, UsageError


def read_manifest(folder: Folder) -> Manifest:
    try:
        content = b"".join(folder.chunks(MANIFEST))
    except MissingFileError:
        raise UsageError(_not_a_dataset(folder)) from None
    return Manifest.parse(content, folder.path)


def _not_a_dataset(folder: Folder) -> str:
    if folder.exists(STATE):
        return (
            f"{folder.path} is not a dataset yet: it has no {MANIFEST}, because a run is "
            "unfinished. If that run has stopped, the same command finishes it."
        )
    exists = folder.exists("") or os.path.isfile(folder.path)
    found = f"is not a dataset: it has no {MANIFEST}" if exists else "does not exist"
    return f"{folder.path} {found}. Give the `output` folder of a finished `arrayfeed run`."


def size_problem(entry: FileEntry, size: int | None) -> str | None:
    """What is wrong with a file of this size, as the end of a sentence. None stands for no file."""
    if size is None:
        return "is missing"
    if size != entry.bytes:
        fault = "is cut short" if size < entry.bytes else "is altered"
        return f"{fault}: it has {size:,} bytes, and the manifest says {entry.bytes:,}"
    return None


def content_problem(entry: FileEntry, chunks: Iterable[bytes]) -> str | None:
    found = describe_file(entry.path, chunks)
    if found.bytes == entry.bytes and found.checksum != entry.checksum:
        return (
            f"is altered: its checksum is {found.checksum}, and the manifest says {entry.checksum}"
        )
    return size_problem(entry, found.bytes)


@contextmanager
def unless_rebuilt(folder: Folder, opened: Manifest) -> Iterator[None]:
    """Files that contradict the manifest in hand are not damaged if a run has replaced them."""
    try:
        yield
    except DamagedDatasetError as error:
        try:
            rebuilt = read_manifest(folder) != opened
        except ArrayfeedError:  # A commit removes the manifest first.
            rebuilt = folder.exists(STATE)
        if rebuilt:
            raise DamagedDatasetError(
                f"{folder.path} has been rebuilt since it was opened. Open it again with "
                "`arrayfeed.open`, once that run has ended."
            ) from error
        raise


def read_listed(folder: Folder, manifest: Manifest, path: str) -> bytes:
    entry = next((entry for entry in manifest.files if entry.path == path), None)
    if entry is None:
        raise DamagedDatasetError(
            f"{folder.path}/{MANIFEST} does not list {path}. Build the dataset again."
        )
    with unless_rebuilt(folder, manifest):
        content = b"".join(folder.chunks(path))
        if problem := content_problem(entry, [content]):
            raise damage(folder, path, problem)
    return content


def local_copy(folder: Folder, manifest: Manifest, subfolder: str) -> str:
    """A local folder that holds this subfolder, checked, and nothing that is not listed.

    TensorFlow cannot read every bucket, and would follow an unlisted link to any file.
    """
    names = [entry.path for entry in manifest.files if entry.path.startswith(f"{subfolder}/")]
    contents = {name: read_listed(folder, manifest, name) for name in names}
    if not storage.is_remote(folder.path):
        present = storage.walk(storage.join(folder.path, subfolder))
        if all(storage.relative(info.path, folder.path) in contents for info in present):
            return folder.path
    copy = storage.folder_until_exit("arrayfeed-graph-")  # A layer may outlive its dataset.
    for name, content in contents.items():
        storage.write_bytes(storage.join(copy, name), content)
    return copy
