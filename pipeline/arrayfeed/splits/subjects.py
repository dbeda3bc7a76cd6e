"""The subjects that the files' paths name, as in `P07/trial1.mat`."""

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config
from arrayfeed.config.spelling import SUBJECT, loose_id, names_a_subject
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.names import find_in_name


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
