"""The config with which `apply` and `read` cut new files as a dataset's own were cut."""

import json
import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any

from arrayfeed import storage
from arrayfeed.config.base import SPLIT_PLACEHOLDER, listed, plain
from arrayfeed.config.feature import From
from arrayfeed.config.load import load_config
from arrayfeed.config.locations import absolute, shared_folder
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import describe_file
from arrayfeed.dataset.format.sources import SourceFile
from arrayfeed.dataset.read import selection
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.options import whole_number
from arrayfeed.errors import UsageError, to_accept
from arrayfeed.inputs.columns import columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.file_values import label_tables
from arrayfeed.inputs.files import InputFile, endings, list_input
from arrayfeed.job.fingerprint import table_digest

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_TAKEN = (
    "header",
    "sample_axis",
    "decode",
    "same",
    "window",
    "time",
    "recordings",
    "seed",
    "shuffle",
    "on_error",
    "store",
    "shard_mb",
)
"""Not among these are the keys that can run code: functions, pickles, and the work folder."""
_STILL_ACCEPTED = (
    "units",
    "axes",
    "coordinates",
    "packing",
    "pairs",
    "unwritten",
    "padding",
    "rounding",
)
"""What a dataset's own files needed, more of their kind will need too."""


def config_for(
    contents: Contents,
    inputs: Inputs,
    output: str | os.PathLike[str],
    *,
    split: str,
    features: selection.Names | None,
    table: Inputs | None,
    reader: Any,
    allow_pickle: bool,
    accept: Sequence[str],
    stride: object = None,
) -> Config:
    stored, patterns = contents.manifest.config, _patterns(inputs)
    if stored.get("reader") and reader is None:
        raise UsageError(
            f"{contents.path} was built with the reader {stored['reader']}. A dataset cannot make "
            "you run code, so give it again: --reader FILE.py:FUNCTION, or reader= in Python."
        )
    if not isinstance(split, str):
        raise UsageError(f"`split` is the name of the one split for all samples, not {split!r}.")
    known = contents.manifest.raw
    names = selection.choose(
        "features", known if features is None else features, known, "raw feature"
    )
    kept = {
        name: {key: value for key, value in feature.items() if key != "input"}
        for name, feature in stored["features"].items()
        if name in names
    }
    spelling = stored["split"].get("spelled", {}).get(split, split)
    kept = _with_tables(kept, table, spelling)
    fields = {key: stored[key] for key in _TAKEN if key in stored}
    if stride is not None:
        if "window" not in fields:
            raise UsageError(f"`stride` is for windows, and {contents.path} has no `window`.")
        for step in listed(stride := plain(stride)):
            whole_number("stride", step, 1)
        of_grid = {k: v for k, v in fields["window"].items() if k in ("size", "pad")}
        fields["window"] = of_grid | {"stride": stride}
    if sides := _paired(contents, list(kept), patterns, spelling):
        kept = {name: feature | {"input": sides[name]} for name, feature in kept.items()}
    else:
        fields["input"] = patterns
    is_named = SPLIT_PLACEHOLDER in json.dumps([kept, fields])
    given = {"names": [split], "spelled": {split: spelling} if spelling != split else None}
    fields |= {
        "output": output,
        "features": kept,
        "where": {
            name: condition for name, condition in stored.get("where", {}).items() if name in kept
        },
        "split": given if is_named else {"fractions": {split: 1}},
        "reuse_fit": contents.path,
        "accept": [check for check in stored.get("accept", ()) if check in _STILL_ACCEPTED],
        "reader": reader,
        "allow_pickle": allow_pickle,
    }
    return load_config(fields, accept=accept)


def _patterns(inputs: Any) -> list[str]:
    is_list = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    items: list[Any] = list(inputs) if is_list else [inputs]
    if not items or not all(isinstance(item, str | os.PathLike) and item for item in items):
        raise UsageError(
            f"The input is a file, a folder or a glob, or a list of them, not {inputs!r:.80}. "
            "For arrays in memory, pass a config with `reuse_fit` and arrays= to `arrayfeed.run`."
        )
    return [absolute(os.fspath(item)) for item in items]


def _table_rules(features: dict[str, Any]) -> dict[str, Any]:
    """The `from` of each stored feature that has a table."""
    rules = {name: feature.get("from") for name, feature in features.items()}
    return {name: r for name, r in rules.items() if isinstance(r, dict) and "table" in r}


def _with_tables(features: dict[str, Any], given: Inputs | None, spelling: str) -> dict[str, Any]:
    """A given table stands for the dataset's only one, or else for one whose path ends alike."""
    rules = _table_rules(features)
    tables = {rule["table"]: rule["table"] for rule in rules.values()}
    for path in _patterns(given) if given is not None else ():
        alike = {old: len(set(endings(old)).intersection(endings(path))) for old in tables}
        if len(choices := [old for old in tables if alike[old] == max(alike.values())]) != 1:
            raise UsageError(
                f"The end of the path {path} must tell which table it stands for, and these "
                f"features use {' and '.join(tables) or 'none'}."
            )
        tables[choices[0]] = path
    features = dict(features)
    for name, rule in rules.items():
        path = tables[rule["table"]]
        if path == rule["table"] and not storage.stat(path.replace(SPLIT_PLACEHOLDER, spelling)):
            raise UsageError(
                f"Feature {name!r} comes from the table {path}, which is not there. The dataset "
                "keeps its place relative to its own folder. Give it as --table FILE, or table= in "
                "Python, or leave the feature out with --features or features=."
            )
        features[name] = features[name] | {"from": rule | {"table": path}}
    return features


def _paired(
    contents: Contents, kept: list[str], patterns: list[str], spelling: str
) -> dict[str, list[str]] | None:
    """Each feature's files, if the input is a folder that is laid out like the dataset's pairs."""
    stored = contents.manifest.config
    features, default = stored["features"], stored.get("input", [])
    first = next(feature for feature in features.values() if not feature.get("from"))
    old = {
        name: tuple(
            feature.get("input") or default or (feature.get("from") and first.get("input")) or ()
        )
        for name, feature in features.items()
    }
    if len(set(old.values())) < 2:
        return None
    advice = f"add `reuse_fit: {contents.path}` to a config that names the new files."
    cut = [
        name
        for name, feature in features.items()
        if not (feature.get("from") or feature.get("each"))
    ]
    leader = next((name for name in cut if name in kept), cut[0])
    if stored.get("window", {}).get("at") and old[leader] != old[cut[0]]:
        raise UsageError(f"The events are in the files of feature {cut[0]!r}. Keep it, or {advice}")
    if all(old.values()) and len(patterns) == 1 and storage.is_folder(patterns[0]):
        top = shared_folder([pattern for side in old.values() for pattern in side])
        new = {name: [patterns[0] + p[len(top) :] for p in side] for name, side in old.items()}
        filled = (p.replace(SPLIT_PLACEHOLDER, spelling) for side in new.values() for p in side)
        if any(map(_finds_files, filled)):
            return new
    if len({old[name] for name in kept}) > 1:
        raise UsageError(
            f"The features {', '.join(kept)} come from paired files. Give one folder that is laid "
            f"out like the old one, or `features` that share their files. Or {advice}"
        )
    return None


def _finds_files(pattern: str) -> bool:
    try:
        return bool(list_input(pattern, accepts=lambda path: True))
    except UsageError:
        return False


def unapplied_conditions(contents: Contents, config: Config) -> list[str]:
    return [
        f"The dataset's `where` on {name!r} does not apply, since that feature is left out."
        for name in contents.manifest.config.get("where", {})
        if name not in config.features
    ]


def check_table_rows(contents: Contents, config: Config, file_sets: Sequence[FileSet]) -> None:
    """A new file must not get the row of the dataset's table that stands for another, old one."""
    tables = {rule["table"] for rule in _table_rules(contents.manifest.config["features"]).values()}
    digests = contents.manifest.fingerprint.get("tables", "").split(",")
    for column in columns_of(config) if "table_rows" not in config.accept else ():
        if not (isinstance(rule := column.from_, From) and rule.table):
            continue
        if (
            rule.table not in tables
            and table_digest(file_sets[0].fill(rule.table) or "") not in digests
        ):
            continue
        old = _old_files(contents)
        others = [InputFile(path, posixpath.dirname(path), 0, "", "") for path in old]
        [(table, files)] = label_tables(column, config, file_sets)
        for file, owners in table.shared_rows(files, others):
            if not any(_is_same_file(file, old[owner.path]) for owner in owners):
                raise UsageError(
                    f"Feature {column.name!r}: {file} would get the row of {rule.table} that "
                    f"stands for the dataset's own {owners[0]}, and is not that file. Rename it "
                    "and add a row, leave the feature out with `features`, or give another table "
                    f"with --table or table=. {to_accept('table_rows')}"
                )


def _old_files(contents: Contents) -> dict[str, SourceFile]:
    try:
        return {file.path: file for entry in contents.sources.entries for file in entry.files}
    except UsageError as error:
        raise UsageError(
            f"{error} Without it, a new file could get the label of an old one with its name. "
            f"{to_accept('table_rows')}"
        ) from None


def _is_same_file(new: InputFile, old: SourceFile) -> bool:
    """By content while the old one is still there. One that has moved keeps its size and time."""
    if new.size != old.bytes:
        return False
    if new.path != old.path and storage.stat(old.path) == storage.FileInfo(*astuple(old)):
        return describe_file("", storage.chunks(new.path)) == describe_file(
            "", storage.chunks(old.path)
        )
    return new.version == old.version
