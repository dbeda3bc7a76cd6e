"""Whether new files can be appended to a dataset, and what the run must know of that dataset."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.sources import SourceEntry, SourceFile, from_lines
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.inputs.columns import columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.file_values import search_name, table_cells
from arrayfeed.inputs.files import root_for
from arrayfeed.job import fingerprint
from arrayfeed.schema import TEXT
from arrayfeed.splits.ledger import Ledger, Placed
from arrayfeed.text import counted

Fingerprints = tuple[Mapping[str, str], Mapping[str, str]]
"""The dataset's, and the run's."""

_UNRECORDED = "the release that built the dataset did not record"


class CannotAppendError(UsageError):
    def __init__(self, reasons: Sequence[str], *, only_added: bool = False) -> None:
        """`only_added` says that the input is as before, apart from the new files."""
        super().__init__(reasons)
        self.reasons, self.only_added = reasons, only_added


@dataclass(frozen=True)
class Extension:
    """A dataset, and the file sets that it lacks."""

    contents: Contents
    ledger: Ledger
    file_sets: Sequence[FileSet]
    first_index: int

    @classmethod
    def of(
        cls,
        contents: Contents,
        config: Config,
        file_sets: Sequence[FileSet],
        digests: Fingerprints,
    ) -> Self:
        """Raises CannotAppendError."""
        entries, manifest = contents.sources.entries, contents.manifest
        known = {(entry.split, *entry.files) for entry in entries}
        is_old = [(own.split, *fingerprint.source_files(own)) in known for own in file_sets]
        old = [own for own, found in zip(file_sets, is_old, strict=True) if found]
        reasons = _other_changes(contents, config, digests) or _lost(entries, file_sets, len(old))
        if manifest.lists(names.LINKED):
            linked = from_lines(contents.read(names.LINKED), SourceFile)
            reasons += fingerprint.changed_links(linked)
        if reasons:
            raise CannotAppendError(reasons)
        ledger = _ledger(contents, config)
        if ledger.labels or digests[0]["tables"] != digests[1]["tables"]:
            _check_labels(ledger, config, old)
        _check_names(manifest.config, config, old)
        new = [own for own, found in zip(file_sets, is_old, strict=True) if not found]
        obstacle = "it is a trial" if manifest.sample else ledger.obstacle(config.split)
        if new and obstacle:
            raise CannotAppendError([obstacle], only_added=True)
        return cls(contents, ledger, new, entries[-1].first_index + entries[-1].count)

    def earlier(self, name: str) -> bytes:
        """One of the dataset's files, which it need not have."""
        return self.contents.read(name) if self.contents.manifest.lists(name) else b""


def labels_digest(config: Config, file_sets: Sequence[FileSet]) -> str:
    return fingerprint.digest(table_cells(config, file_sets))


def _other_changes(contents: Contents, config: Config, digests: Fingerprints) -> list[str]:
    """`input` may change, as long as it still has every old file."""
    configs = _without_inputs(contents.manifest.config), _without_inputs(config.resolved())
    old, new = (
        {**own, "config": json.dumps(settings), "inputs": "", "tables": ""}
        for own, settings in zip(digests, configs, strict=True)
    )
    return fingerprint.changes(old, new, configs, None)


def _without_inputs(config: Mapping[str, Any]) -> dict[str, Any]:
    def without(section: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if key != "input"}

    features = {name: without(own) for name, own in config["features"].items()}
    return without(fingerprint.settings({**config, "features": features}))


def _lost(entries: Sequence[SourceEntry], file_sets: Sequence[FileSet], found: int) -> list[str]:
    if found == len(entries):
        return []
    before = [file for entry in entries for file in entry.files]
    paths = {file.path for file in before}
    now = [file for file in fingerprint.source_files(*file_sets) if file.path in paths]
    regrouped = f"{counted(len(entries) - found, 'old file')} would have another partner or split"
    return fingerprint.changed_files(before, now) or [regrouped]


def _check_labels(ledger: Ledger, config: Config, old: Sequence[FileSet]) -> None:
    """A table may gain rows for the new files."""
    if ledger.labels is None:
        raise CannotAppendError([f"a label table changed, and {_UNRECORDED} its old rows"])
    if ledger.labels != labels_digest(config, old):
        raise CannotAppendError(["a label table changed what it says about an old file"])


def _check_names(built: Mapping[str, Any], config: Config, old: Sequence[FileSet]) -> None:
    """A pattern may see the path below the input's folder, and a wider `input` changes that."""
    features = built["features"].values()
    patterns = {p for section in (built, *features) for p in section.get("input", ())}
    for column in columns_of(config):
        if not (isinstance(rule := column.from_, From) and rule.name):
            continue
        for file_set in old:
            file = file_set.files[column.input]
            roots = {root_for(file_set.fill(pattern) or "", file.path) for pattern in patterns}
            before = set()
            for root in filter(None, roots):
                with suppress(UsageError):
                    before.add(search_name(rule.name, replace(file, root=root), column.name))
            if before and (now := search_name(rule.name, file, column.name)) not in before:
                reason = (
                    f"feature {column.name!r} would now be {now!r} for {file}, where it was "
                    f"{min(before)!r}, since its pattern sees the path below `input`. List the old "
                    "and the new folders in `input`"
                )
                raise CannotAppendError([reason])


def _ledger(contents: Contents, config: Config) -> Ledger:
    """A dataset without one has its groups and classes in its statistics, unless they are many."""
    if contents.manifest.lists(names.LEDGER):
        return Ledger.parse(contents.read(names.LEDGER))
    method, splits = contents.manifest.split_method, contents.statistics["splits"]

    def counts(split: str, feature: str) -> Counter[Any]:
        entry = splits[split][feature]["raw"]
        if "class_counts" not in entry:
            reason = f"{_UNRECORDED} which values of {feature!r} each split has"
            raise CannotAppendError([reason], only_added=True)
        label = str if entry["dtype"] == TEXT else int
        return Counter({label(value): n for value, n in entry["class_counts"].items()})

    choice = {}
    if "chosen because" in method:
        choice = {"method": "ordered"} if "in input order" in method else {"group_by": "file"}
    feature, label = config.group_feature, next(iter(config.split.label_features), None)
    groups = {group: split for split in splits if feature for group in counts(split, feature)}
    classes = {
        split: counts(split, label) if label else Counter({None: total})
        for split, total in contents.counts.items()
    }
    met = frozenset((name, v) for name, own in config.where.items() for v in own.in_ or ())
    return Ledger(Placed(choice, groups, classes, 0, (method,)), None, None, met)
