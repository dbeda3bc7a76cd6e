"""What has an entry for each file: a row of a table, its folder, or part of its name."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from arrayfeed.config.feature import From
from arrayfeed.errors import UsageError
from arrayfeed.inputs.label_table import LabelTable
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.inputs import GuessedInput

MOST_COLUMNS, MOST_NAMED_CLASSES = 24, 100
_SUBJECT = r"(?i)(?:^|[/_-])(?:sub|subj|subject|patient|participant|donor|case)[_-]?([0-9]+)"


class FileLabel(NamedTuple):
    name: str
    rule: Any
    """Its `from`."""
    values: list[Any]
    reason: str


def from_tables(lead: GuessedInput, inputs: Sequence[GuessedInput]) -> Iterator[FileLabel]:
    """The other columns of each table in which one column names all the files."""
    for table in (one for one in inputs if one.is_table and len(one.files) == 1 < len(lead.files)):
        names = [entry.path for entry in table.outline if entry.path][:MOST_COLUMNS]
        key = next((name for name in names if _column(table, name, name, lead)), None)
        for name in names if key else ():
            if name != key and (values := _column(table, str(key), name, lead)):
                path = table.first_name if lead.splits else table.files[0].path
                rule = {"table": path, "key": key, "value": name}
                name = "label" if name.isdecimal() else name
                yield FileLabel(name, rule, values, "the table has a row for each file")


def _column(table: GuessedInput, key: str, value: str, lead: GuessedInput) -> list[Any]:
    with suppress(UsageError):
        rule = From.model_validate({"table": table.files[0].path, "key": key, "value": value})
        return [
            *LabelTable(rule)
            .values_for([*lead.files], "text" if key == value else "either")
            .tolist()
        ]
    return []


def subjects(lead: GuessedInput) -> Iterator[FileLabel]:
    found = [match[1] for file in lead.files if (match := re.search(_SUBJECT, file.name))]
    if len(found) == len(lead.files) > len(set(found)) >= 3:
        yield FileLabel("subject", {"name": _SUBJECT}, found, "the files' names have subjects")


def has_class_folders(lead: GuessedInput) -> bool:
    """Each has a name of its own, or several files. `run1` and `run2` only count."""
    folders = set(_folders(lead))
    counts = any(re.search(_SUBJECT, one) or words.says(one, words.RECORDING) for one in folders)
    are_named = len({re.sub(r"\d+", "", folder) for folder in folders}) > 1
    return len(folders) > 1 and not counts and (are_named or len(lead.files) > 2 * len(folders))


def from_names(lead: GuessedInput, *, are_cut: bool) -> Iterator[FileLabel]:
    """The folder, or each word that several files share, or a name that is a word itself."""
    if has_class_folders(lead):
        yield FileLabel("class", "folder", _folders(lead), "each folder is a class")
        return
    names, shared = [posixpath.basename(file.path) for file in lead.files], []
    # A number is a class only where each file is a sample, as in 7_jackson_32.npy.
    parts = ["([A-Za-z]+)"] if are_cut else ["([A-Za-z]+)", r"[A-Za-z]*(\d+)[_.-]"]
    for place, part in itertools.product(range(6), parts):
        pattern = "^" + (f"(?:[^_-]*[_-]){{{place}}}" if place else "") + part
        found = [match[1] for name in names if (match := re.search(pattern, name))]
        sizes = Counter(found).values()
        if len(found) == len(names) and 1 < len(sizes) <= MOST_NAMED_CLASSES and min(sizes) > 1:
            shared.append(FileLabel("class", {"name": pattern}, found, f"such as {found[0]}"))
    if are_cut and not shared and len({re.sub(r"\d+", "", name) for name in names}) > 1:
        shared.append(FileLabel("class", {"name": r"^(.+)\.\w+$"}, names, "each file is a class"))
    yield from shared


def _folders(lead: GuessedInput) -> list[str]:
    return [posixpath.basename(posixpath.dirname(file.path)) for file in lead.files]
