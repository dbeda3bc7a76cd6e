"""Whether new files can be appended to a dataset, and the prior of the run that does so."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from arrayfeed.config.feature import From
from arrayfeed.config.locations import input_patterns
from arrayfeed.config.model import Config
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.sources import SkippedEntry, SourceEntry
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.inputs.columns import columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.file_values import table_cells
from arrayfeed.inputs.files import root_for
from arrayfeed.inputs.names import find_in_name
from arrayfeed.job import fingerprint
from arrayfeed.job.as_built import fingerprint_of
from arrayfeed.job.moved_inputs import linked_now, looks_copied, sources_now
from arrayfeed.job.prior import Prior
from arrayfeed.job.request import Request
from arrayfeed.splits.ledger import Ledger
from arrayfeed.splits.subjects import subject_pattern
from arrayfeed.text import counted


class CannotAppendError(UsageError):
    def __init__(self, reasons: Sequence[str], *, only_added: bool = False) -> None:
        """`only_added` says that the input is as before, apart from the new files."""
        super().__init__(reasons)
        self.reasons, self.only_added = reasons, only_added


def appending(request: Request, dataset: Contents) -> Request:
    """The request with the dataset as its prior. Raises CannotAppendError."""
    config, manifest = request.config, dataset.manifest
    present = {fingerprint.identity(file_set): file_set for file_set in request.file_sets}
    skipped = dataset.listed(names.SKIPPED, SkippedEntry)
    linked = linked_now(dataset, request)
    sources = list(_sources_to_keep(sources_now(dataset, request), skipped, present))
    old = [present[entry.identity] for entry in sources if entry.identity in present]
    reasons = _other_changes(request, dataset) or _lost(sources, request.file_sets, len(old))
    if reasons := reasons + fingerprint.changed_links(linked):
        raise CannotAppendError(reasons)
    if not manifest.lists(names.LEDGER):
        reason = f"it has no {names.LEDGER}, which says how its samples were divided"
        raise CannotAppendError([reason], only_added=True)
    ledger = Ledger.parse(dataset.read(names.LEDGER))
    known = {entry.files[0].path for entry in dataset.sources.entries}
    with_skipped = [file_set for file_set in request.file_sets if str(file_set.files[0]) in known]
    _check_labels(ledger, config, without_skipped(old, skipped), with_skipped)
    _check_names(manifest.config, config, ledger, old)
    obstacle = "it is a trial" if manifest.sample else ledger.obstacle(config.split)
    if obstacle and len(old) < len(request.file_sets):
        raise CannotAppendError([obstacle], only_added=True)
    remembered, last = {entry.files[0].path for entry in sources}, dataset.sources.entries[-1]
    prior = replace(
        Prior.with_fit_of(dataset),
        reused=request.prior.reused,
        file_sets=frozenset(old),
        sources=sources,
        skipped=[entry for entry in skipped if entry.file in remembered],
        linked=linked,
        next_index=last.first_index + last.count,
        ledger=ledger,
        shards={name: split.shards for name, split in manifest.splits.items()},
        counts=manifest.counts,
        fields=manifest.features,
        encodings=manifest.encodings,
        gaps=manifest.gaps,
        left_over=manifest.left_over,
        input_warnings=manifest.input_warnings,
    )
    return replace(request, prior=prior)


def _sources_to_keep(
    sources: Sequence[SourceEntry], skipped: Sequence[SkippedEntry], present: Container[object]
) -> Iterator[SourceEntry]:
    """Drops the skipped files that have changed, gone or become readable, so they count as new."""
    used = _used_paths((entry.files[0].path for entry in sources), skipped)
    readable = {entry.file for entry in skipped if fingerprint.no_longer_forbidden([entry])}
    for entry in sources:
        path = entry.files[0].path
        if path in used or (entry.identity in present and path not in readable):
            yield entry


def _used_paths(paths: Iterable[str], skipped: Sequence[SkippedEntry]) -> Container[str]:
    """`paths` has one for each file set. Under {split}, only some of a file's may be skipped."""
    return Counter(paths) - Counter(entry.file for entry in skipped if entry.place is None)


def without_skipped(file_sets: Sequence[FileSet], skipped: Sequence[SkippedEntry]) -> list[FileSet]:
    used = _used_paths((str(file_set.files[0]) for file_set in file_sets), skipped)
    return [file_set for file_set in file_sets if str(file_set.files[0]) in used]


def labels_digest(config: Config, file_sets: Sequence[FileSet]) -> str:
    return fingerprint.digest(table_cells(config, file_sets))


def _other_changes(request: Request, dataset: Contents) -> list[str]:
    """Descriptions may change, and so may `input`, as long as it still has every old file."""
    configs = _without_inputs(dataset.manifest.config), _without_inputs(request.config.resolved())
    old, new = (
        {**digests, "config": json.dumps(config), "inputs": "", "tables": ""}
        for digests, config in zip(
            (fingerprint_of(dataset), request.fingerprint), configs, strict=True
        )
    )
    return fingerprint.changes(old, new, configs, None)


def _without_inputs(config: Mapping[str, Any]) -> dict[str, Any]:
    def without(section: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if key not in ("input", "description")}

    features = {name: without(feature) for name, feature in config["features"].items()}
    return without(fingerprint.settings({**config, "features": features}))


def _lost(entries: Sequence[SourceEntry], file_sets: Sequence[FileSet], found: int) -> list[str]:
    if found == len(entries):
        return []
    before = [file for entry in entries for file in entry.files]
    paths = {file.path for file in before}
    now = [file for file in fingerprint.source_files(*file_sets) if file.path in paths]
    regrouped = f"{counted(len(entries) - found, 'old file')} would have another partner or split"
    return fingerprint.changed_files(before, now) + looks_copied(before, now) or [regrouped]


def _check_labels(ledger: Ledger, config: Config, *choices: Sequence[FileSet]) -> None:
    """A table may gain rows. Format 2's digest covers skipped files too, so either may match."""
    if not any(labels_digest(config, file_sets) == ledger.labels for file_sets in choices):
        raise CannotAppendError(["a label table changed what it says about an old file"])


def _check_names(
    built: Mapping[str, Any], config: Config, ledger: Ledger, old: Sequence[FileSet]
) -> None:
    """A pattern may see the path below the input's folder, and another `input` changes that."""
    inputs = input_patterns(built)
    for what, pattern, number in _name_patterns(config, ledger):
        for file_set in old:
            file = file_set.files[number]
            roots = {root_for(file_set.fill(one) or "", file.path) for one in inputs}
            found = (find_in_name(pattern, replace(file, root=root)) for root in roots if root)
            before, now = set(filter(None, found)), find_in_name(pattern, file)
            if before and now not in before:
                reason = (
                    f"{what} would now be {'/'.join(now)!r} for {file}, where it was "
                    f"{'/'.join(min(before))!r}, since its pattern sees the path below `input`. "
                    "List the old and the new folders in `input`"
                )
                raise CannotAppendError([reason])


def _name_patterns(config: Config, ledger: Ledger) -> Iterator[tuple[str, str, int]]:
    """What each one finds, the pattern, and which of a file set's files it searches."""
    for column in columns_of(config):
        if isinstance(rule := column.from_, From) and rule.name:
            yield f"feature {column.name!r}", rule.name, column.input
    if ledger.has_subjects_of_paths:
        yield "the subject", subject_pattern(config), 0
