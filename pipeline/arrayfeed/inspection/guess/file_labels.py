"""What has an entry for each file: a row of a table, its folder, or part of its name."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from arrayfeed.config.feature import From
from arrayfeed.config.spelling import SUBJECT
from arrayfeed.errors import UsageError
from arrayfeed.inputs.label_table import LabelTable
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.inputs import GuessedInput

MOST_COLUMNS, MOST_NAMED_CLASSES = 24, 100


class LabelRule(NamedTuple):
    name: str
    from_: Any
    values: list[Any]
    reason: str


def from_tables(lead: GuessedInput, inputs: Sequence[GuessedInput]) -> Iterator[LabelRule]:
    """The other columns of a table in which one column names all the files."""
    for table in (
        one for one in inputs if one.is_table and len(one.files) < min(4, len(lead.files))
    ):
        names = [entry.path for entry in table.outline if entry.path][:MOST_COLUMNS]
        pairs = itertools.product((file.path for file in table.files), names)
        path, key = next((p for p in pairs if _column(*p, p[1], lead)), ("", ""))
        for name in names if key else ():
            if name != key and (values := _column(path, key, name, lead)):
                rule = {"table": table.first_path if lead.splits else path, "key": key}
                feature = "label" if name.isdecimal() else name
                yield LabelRule(feature, rule | {"value": name}, values, "a row for each file")


def _column(table: str, key: str, value: str, lead: GuessedInput) -> list[Any]:
    with suppress(UsageError):
        rows = LabelTable(From(table=table, key=key, value=value))
        return [*rows.values_for([*lead.files], "text" if key == value else "either").tolist()]
    return []


def subjects(lead: GuessedInput) -> Iterator[LabelRule]:
    found = [match[1] for file in lead.files if (match := re.search(SUBJECT, file.name))]
    if len(found) == len(lead.files) > len(set(found)) >= 3:
        yield LabelRule("subject", {"name": SUBJECT}, found, "the files' names have subjects")


def class_folders(lead: GuessedInput) -> list[LabelRule]:
    """The innermost folders that have names of their own, or else numbered ones with several files.

    Numbered folders within those hold what belongs together, such as the frames of one clip.
    """
    folders = [file.path.split("/")[-3:-1] for file in lead.files]
    outer, inner = ([pair[level] for pair in folders] for level in (0, -1))
    if _are_named(outer) and not _are_named(inner) and len(set(map(tuple, folders))) < len(folders):
        patterns = {"class": "([^/]+)/[^/]+/[^/]+$", "groups": "([^/]+/[^/]+)/[^/]+$"}
        return [LabelRule(n, {"name": p}, outer, "from the folders") for n, p in patterns.items()]
    counts = any(re.search(SUBJECT, one) or words.says(one, words.RECORDING) for one in {*inner})
    is_class = _are_named(inner) or 2 < 2 * len(set(inner)) < len(inner)
    label = LabelRule("class", "folder", inner, "each folder is a class")
    return [label] if is_class and not counts else []


def from_names(lead: GuessedInput, *, are_cut: bool) -> list[LabelRule]:
    """Each word that several files share, or a name that is a word itself."""
    names, shared = [posixpath.basename(file.path) for file in lead.files], []
    has_others = class_folders(lead) or list(subjects(lead))
    # A number is a class only where each file is a sample, as in 7_jackson_32.npy.
    parts = ["([A-Za-z]+)", r"[A-Za-z]*(\d+)[_.-]"][: 1 if are_cut or has_others else 2]
    for place, part in itertools.product(range(6), parts):
        pattern = "^" + (f"(?:[^_-]*[_-]){{{place}}}" if place else "") + part
        found = [match[1] for name in names if (match := re.search(pattern, name))]
        sizes = Counter(found).values()
        if len(found) == len(names) and 1 < len(sizes) <= MOST_NAMED_CLASSES and min(sizes) > 1:
            shared.append(LabelRule("class", {"name": pattern}, found, f"such as {found[0]}"))
    is_in_split = lead.splits and names[1:] and "{split}/" in lead.first_path  # As train/1.npy is.
    if are_cut and (is_in_split or _are_named(names)) and not (shared or class_folders(lead)):
        return [LabelRule("class", {"name": r"^(.+)\.\w+$"}, names, "each file is a class")]
    return shared


def _are_named(names: Sequence[str]) -> bool:
    """They differ in more than their numbers."""
    return len({re.sub(r"\d+", "", name) for name in names}) > 1
