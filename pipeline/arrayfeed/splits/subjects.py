"""The files' subjects: those of a `from` feature, or those in paths like `P07/trial1.mat`."""

from collections.abc import Iterator

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config
from arrayfeed.config.spelling import SUBJECT, as_written, loose_id, names_a_subject
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.names import find_in_name
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.sources.extents import Constant
from arrayfeed.splits.division import BY_SUBJECT


def subject_pattern(config: Config) -> str:
    """That by which a table's column of subjects is looked up, or else the usual spellings."""
    for feature in config.features.values():
        rule = feature.from_
        if isinstance(rule, From) and rule.name and rule.table and _is_by_subject(rule):
            return rule.name
    return SUBJECT


def _is_by_subject(rule: From) -> bool:
    return names_a_subject(rule.key_columns[0])


def subject_of(pattern: str, file_set: FileSet) -> str | None:
    found = find_in_name(pattern, file_set.files[0])
    return loose_id(found[0]) if found else None


def subjects_of(table: Table, file_sets: Values, group_by: str, pattern: str) -> list[object]:
    """The group of each of these file sets, which are given by number and have samples."""
    if group_by == BY_SUBJECT:
        return [subject_of(pattern, table.file_sets[number]) for number in file_sets.tolist()]
    return [as_written(value[0]) for value in file_values(table, file_sets, group_by)]


def file_values(table: Table, file_sets: Values, name: str) -> Iterator[Values]:
    """Those of a feature with `from`, flattened."""
    [(column, store)] = table.columns_of([name])
    for number in store.extents_of(table.first_indexes[file_sets]).tolist():
        extent = store.extents[number]
        assert isinstance(extent, Constant)
        yield column.views[name].apply(extent.value[None]).ravel()
