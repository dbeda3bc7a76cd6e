"""What a dataset is made from, so that a rerun can tell whether anything changed, and what."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

from arrayfeed import storage
from arrayfeed.config.locations import input_patterns, with_locations
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.sources import SkippedEntry, SourceFile
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.sources import FORBIDDEN
from arrayfeed.storage import FileInfo
from arrayfeed.text import some_of
from arrayfeed_transforms import UserFunction

_WITHOUT_EFFECT = ("output", "work_dir", "accept", "reuse_fit")
"""On what a dataset holds. A reused fit is compared by its content."""
_WITH_OLD_DEFAULTS = ("cover", "decode", "order", "steps", "time")
_SHOWN = 3


def digest(value: object) -> str:
    return _hash(json.dumps(value).encode())


def _hash(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()


def source_files(*file_sets: FileSet) -> list[SourceFile]:
    return [SourceFile(str(f), f.size, f.version) for file_set in file_sets for f in file_set.files]


def identity(file_set: FileSet) -> tuple[object, ...]:
    """Equal to that of its SourceEntry, as long as its files are unchanged."""
    return file_set.split, *source_files(file_set)


def take_fingerprint(
    config: Config,
    file_sets: Sequence[FileSet],
    *,
    function: UserFunction | None,
    reader: UserFunction | None,
    sample: float | None,
    reused: str | None,
) -> dict[str, str]:
    """`reused` is a digest of the graph that `reuse_fit` names."""
    return {
        "config": digest(settings(config.resolved())),
        "inputs": digest(
            [
                [file_set.split, *((str(f), f.size, f.version) for f in file_set.files)]
                for file_set in file_sets
            ]
        ),
        "tables": ",".join(map(table_digest, config.tables)),
        "preprocessing_fn": digest(function and function.source),
        "sample": str(sample or 1),
        **({"reader": digest(reader.source)} if reader else {}),
        **({"reuse_fit": reused} if reused else {}),
    }


def table_digest(path: str) -> str:
    try:
        return digest([_hash(storage.read_bytes(path))])
    except OSError as error:
        raise UsageError(f"Cannot read the table {path}: {error.strerror or error}.") from error


def settings(resolved: Mapping[str, Any]) -> dict[str, Any]:
    """With its keys in one order. That of the features and of the splits has a meaning.

    The files of tables and functions are left out, since their contents are compared.
    """
    inputs = set(input_patterns(resolved))
    resolved = with_locations(resolved, lambda p: p if p in inputs else p.partition(".py:")[2])
    features = {
        name: dict(sorted(feature.items())) for name, feature in resolved["features"].items()
    }
    ordered = sorted({**resolved, "features": features}.items())
    return {key: value for key, value in ordered if key not in _WITHOUT_EFFECT}


def changes(
    old: Mapping[str, str],
    new: Mapping[str, str],
    configs: tuple[Mapping[str, Any], Mapping[str, Any]],
    files: tuple[Sequence[SourceFile], Sequence[SourceFile]] | None,
) -> list[str]:
    """The differences between two fingerprints, in words. Each pair is (old, new)."""
    found = []
    differs = {key for key in {*old, *new} if old.get(key) != new.get(key)}
    if "config" in differs:
        changed = dict(_changed_keys(settings(configs[0]), settings(configs[1])))
        keys = [f"`{key}`" for key in changed]
        found.append(f"the config changed ({some_of(keys, _SHOWN) or 'the order of its entries'})")
        found += [
            f"it was built with `{key}: {json.dumps(value)}`"
            for key, value in list(changed.items())[:_SHOWN]
            if value is not None and key.rpartition(".")[2] in _WITH_OLD_DEFAULTS
        ]
    if "inputs" in differs:
        found += (files and changed_files(*files)) or ["the input files changed"]
    if "tables" in differs:
        found.append("a label table changed")
    found += [f"the {key} changed" for key in ("reader", "preprocessing_fn") if key in differs]
    if "reuse_fit" in differs:
        found.append("the fit that is reused changed")
    if "sample" in differs:
        found.append(f"--sample changed from {old.get('sample')} to {new['sample']}")
    return found


def changed_descriptions(configs: tuple[Mapping[str, Any], Mapping[str, Any]]) -> list[str]:
    keys = (key for key, _ in _changed_keys(*configs))
    return [f"`{key}` changed" for key in keys if key.rpartition(".")[2] == "description"]


def changed_files(old: Sequence[SourceFile], new: Sequence[SourceFile]) -> list[str]:
    before, after = ({file.path: file for file in files} for files in (old, new))
    kinds = {
        "changed": [path for path, file in after.items() if before.get(path, file) != file],
        "added": [path for path in after if path not in before],
        "removed": [path for path in before if path not in after],
    }
    return [f"input {kind}: {some_of(paths, _SHOWN)}" for kind, paths in kinds.items() if paths]


def changed_links(linked: Sequence[FileInfo | SourceFile]) -> list[str]:
    """Only reading an input shows what it points to, so those files are not in the fingerprint."""
    now = storage.each(storage.stat, (f.path for f in linked), linked[0].path if linked else "")
    paths = [f.path for f, info in zip(linked, now, strict=True) if info != FileInfo(*astuple(f))]
    return [f"linked input changed: {some_of(paths, _SHOWN)}"] if paths else []


def no_longer_forbidden(skipped: Sequence[SkippedEntry]) -> list[str]:
    """Mending a file's permissions changes nothing that the fingerprint holds."""
    paths = (
        e.reason.removesuffix(f" {FORBIDDEN}") for e in skipped if e.reason.endswith(FORBIDDEN)
    )
    readable = [path for path in paths if os.access(path, os.R_OK)]
    return [f"{path}, which was skipped, can be read now" for path in readable[:_SHOWN]]


def _changed_keys(old: Any, new: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Each with its old value."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _changed_keys(old.get(key), new.get(key), f"{place}.{key}" if place else key)
    elif old != new:
        yield place, old
