"""Finding a dataset's input files again, after they or the dataset were moved or copied."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from posixpath import basename, dirname

from arrayfeed import storage
from arrayfeed.config.locations import input_patterns
from arrayfeed.dataset.format.manifest import LINKED
from arrayfeed.dataset.format.relocation import Relocation
from arrayfeed.dataset.format.sources import SourceEntry, SourceFile
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import ArrayfeedError, to_accept
from arrayfeed.job.fingerprint import identity, source_files
from arrayfeed.job.request import Request


def found_again(dataset: Contents, request: Request) -> Contents:
    """If the dataset's paths lead nowhere, and the config's `input` does, they follow that."""
    old, new = input_patterns(dataset.manifest.config), input_patterns(request.config.resolved())
    if set(old) <= set(new):
        return dataset
    with suppress(ArrayfeedError):  # What is wrong with its list of sources is told later.
        first = dataset.sources.entries[0].files[0].path
        if storage.is_remote(first) or storage.stat(first) or storage.is_folder(first):
            return dataset
        present = {file.path for file in source_files(*request.file_sets)}
        if any(feature.from_ == "folder" for feature in request.config.features.values()):
            # The label must be the same for old and new files.
            present = {path for path in present if path.split("/")[-2:] == first.split("/")[-2:]}
        for relocation in (_between(*pair) for pair in product(old, new)):
            if relocation.path(first) in present:
                return dataset.with_inputs_moved(relocation)
    return dataset


def _between(old: str, new: str) -> Relocation:
    while old != new and (name := basename(old)) and name == basename(new):
        old, new = dirname(old), dirname(new)
    return Relocation.of({old: new})


def sources_now(dataset: Contents, request: Request) -> list[SourceEntry]:
    """If `file_times` is accepted, a file that has its old size counts as unchanged."""
    entries = dataset.sources.entries
    if "file_times" not in request.config.accept:
        return entries
    now = {(file.path, file.bytes): file for file in source_files(*request.file_sets)}
    return [
        replace(entry, files=[now.get((file.path, file.bytes), file) for file in entry.files])
        for entry in entries
    ]


def has_same_inputs(dataset: Contents, request: Request) -> bool:
    """The digest is of absolute paths, so after a move only the files themselves can tell."""
    if dataset.manifest.fingerprint.get("inputs") == request.fingerprint["inputs"]:
        return True
    before = {entry.identity for entry in sources_now(dataset, request)}
    return before == set(map(identity, request.file_sets))


def linked_now(dataset: Contents, request: Request) -> list[SourceFile]:
    """The modules beside a function are looked for where the config has that function now."""
    configs = dataset.manifest.config, request.config.resolved()
    pairs = ([c.get(key, "") for c in configs] for key in ("reader", "preprocessing_fn"))
    moved = Relocation.of(
        {dirname(old): dirname(new) for old, new in pairs if "/" in old and "/" in new}
    )
    linked: list[SourceFile] = [
        file.relocated(moved) if file.path.endswith(".py") else file
        for file in dataset.listed(LINKED, SourceFile)
    ]
    if "file_times" not in request.config.accept:
        return linked
    return [
        replace(file, version=info.version) if (info := storage.stat(file.path)) else file
        for file in linked
    ]


def looks_copied(before: Iterable[SourceFile], now: Iterable[SourceFile]) -> list[str]:
    """A reason to add to the changed files, if every one has its old size and another time."""
    versions = {(file.path, file.bytes): file.version for file in now}
    if any(versions.get((file.path, file.bytes), file.version) == file.version for file in before):
        return []
    return [
        "every old file has its old size and a new time, as it would after a copy without `cp -p` "
        f"or `rsync -a`. Their contents are not compared. {to_accept('file_times')}"
    ]
