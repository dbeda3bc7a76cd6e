"""The config with which `apply` and `read` cut new files as a dataset's own were cut."""

import json
import os
from collections.abc import Iterable
from typing import Any

from arrayfeed import storage
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.load import absolute, load_config
from arrayfeed.config.model import Config
from arrayfeed.dataset.read import selection
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_TAKEN = ("sample_axis", "window", "seed", "shuffle", "on_error", "store", "shard_mb")
"""Not among these are the keys that can run code: functions, pickles, and the work folder."""


def config_for(
    contents: Contents,
    inputs: Inputs,
    output: str | os.PathLike[str],
    split: str,
    features: selection.Names | None,
    reader: Any,
    allow_pickle: bool,
) -> Config:
    stored, patterns = contents.manifest.config, _patterns(inputs)
    if stored.get("reader") and reader is None:
        raise UsageError(
            f"{contents.path} was built with the reader {stored['reader']}. A dataset cannot make "
            "you run code, so give it again: --reader FILE.py:FUNCTION, or reader= in Python."
        )
    known = contents.manifest.raw
    names = selection.choose("features", known if features is None else features, known)
    kept = {name: dict(own) for name, own in stored["features"].items() if name in names}
    _check_unpaired(kept, stored.get("input"), patterns, contents.path)
    fields = {key: stored[key] for key in _TAKEN if key in stored}
    is_named = SPLIT_PLACEHOLDER in json.dumps([kept, fields, patterns])
    fields |= {
        "features": kept,
        "where": {name: own for name, own in stored.get("where", {}).items() if name in kept},
        "split": {"names": [split]} if is_named else {"fractions": {split: 1}},
        "reuse_fit": contents.path,
        "reader": reader,
        "allow_pickle": allow_pickle,
    }
    return load_config(fields, inputs=patterns, output=os.fspath(output))


def _patterns(inputs: Any) -> list[str]:
    is_list = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    items: list[Any] = list(inputs) if is_list else [inputs]
    if not items or not all(isinstance(item, str | os.PathLike) and item for item in items):
        raise UsageError(
            f"The input is a file, a folder or a glob, or a list of them, not {inputs!r:.80}. "
            "For arrays in memory, pass a config with `reuse_fit` and arrays= to `arrayfeed.run`."
        )
    return [absolute(os.fspath(item)) for item in items]


def _check_unpaired(
    features: dict[str, dict[str, Any]], default: Any, patterns: list[str], dataset: str
) -> None:
    """Features that all read the same files lose their own `input`, for the new one."""
    own = {n: f.get("input") for n, f in features.items() if f.get("input") or not f.get("from")}
    if len({json.dumps(files or default) for files in own.values()}) < 2:
        for feature in features.values():
            feature.pop("input", None)
    elif not (all(own.values()) and len(patterns) == 1 and storage.is_folder(patterns[0])):
        folder = " one folder that is laid out like the old one, or" * all(own.values())
        raise UsageError(
            f"The features {', '.join(own)} of {dataset} come from paired files. Give{folder} "
            f"`features` that share their files. For any other case, add `reuse_fit: {dataset}` "
            "to a config that names the new files."
        )


def where_left_out(contents: Contents, config: Config) -> list[str]:
    """Warnings about the dataset's conditions on features that the config lacks."""
    return [
        f"The dataset's `where` on {name!r} does not apply, since that feature is left out."
        for name in contents.manifest.config.get("where", {})
        if name not in config.features
    ]
