"""Checking a whole dataset against its manifest."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from arrayfeed.dataset.format.manifest import (
    MANIFEST,
    NAMING_INPUTS,
    FileEntry,
    Manifest,
    window_counts_path,
)
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.files import content_problem
from arrayfeed.dataset.read.folder import Folder, MissingFileError, folder_at
from arrayfeed.dataset.read.shards import SplitReader
from arrayfeed.errors import DamagedDatasetError


def verify(
    path: str | os.PathLike[str], progress: Callable[[int, int], None] | None = None
) -> list[str]:
    """A line for each problem, which starts with the file's path in the folder; none if sound.

    `progress` is called with the bytes checked so far, and in all. A folder that does not open as
    a dataset raises, as it does for `open`.
    """
    contents = Contents.of(folder_at(path))  # A fold stands for its whole dataset.
    folder, manifest = contents.folder, contents.manifest
    total = sum(entry.bytes for entry in manifest.entries())
    problems, done = [], 0
    for entry in manifest.entries():
        if problem := _file_problem(folder, entry):
            problems.append(f"{entry.path} {problem}")
        done += entry.bytes
        if progress:
            progress(done, total)
    for split in manifest.splits:
        reader = SplitReader(folder, manifest, split)
        problems += [f"{MANIFEST} {problem}" for problem in reader.count_problems()]
    if not problems:
        problems += _layout_problems(contents)
    return [*problems, *_stray_shards(folder, manifest)]


def _file_problem(folder: Folder, entry: FileEntry) -> str | None:
    try:
        return content_problem(entry, folder.chunks(entry.path))
    except MissingFileError:
        return None if entry.path in NAMING_INPUTS else "is missing"


def _layout_problems(contents: Contents) -> Iterator[str]:
    """The files are sound by now, so if a record cannot be read, the manifest is wrong."""
    folder, manifest = contents.folder, contents.manifest
    for name, split in manifest.splits.items():
        try:
            if manifest.stretches:
                contents.window_counts(name)
        except DamagedDatasetError:
            yield f"{MANIFEST} is altered: its counts are not those of {window_counts_path(name)}"
        reader, stop = SplitReader(folder, manifest, name), 0
        for shard in split.shards:
            stop += shard.count
            try:
                if shard.count:
                    next(reader.read(np.array([stop - 1]), ()))
            except DamagedDatasetError:
                yield f"{MANIFEST} is altered: it does not describe the records in {shard.path}"
                break


def _stray_shards(folder: Folder, manifest: Manifest) -> Iterator[str]:
    listed = {entry.path for entry in manifest.entries()}
    for split in manifest.splits:
        for path in sorted(folder.sizes(split).keys() - listed):
            if path.endswith(".tfrecord"):
                yield f"{path} is not in the manifest, but a glob of {split}/ would read it"
