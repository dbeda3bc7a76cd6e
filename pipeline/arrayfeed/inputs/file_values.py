"""`from`: one value for all of a file's samples."""

import copy
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config
from arrayfeed.config.spelling import parse_numbers
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.errors import InputError, UsageError, to_accept
from arrayfeed.inputs.axes import array_name
from arrayfeed.inputs.column_info import ColumnInfo, warnings_of
from arrayfeed.inputs.columns import Column, columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.files import InputFile
from arrayfeed.inputs.label_table import LabelTable
from arrayfeed.inputs.meanings import meanings_of
from arrayfeed.inputs.names import search_name
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection, Source, Wanted
from arrayfeed.sources.decoding import DecodedSelection
from arrayfeed.sources.extents import Constant
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.objects import LoadedArray

_MAX_VALUES = 2**16
"""Each file's value is held in the plan, which every worker loads."""


class FileValues:
    """The values of one `from` feature."""

    def __init__(self, column: Column, config: Config, file_sets: Sequence[FileSet]) -> None:
        self._column, self._refuses_unwritten = column, "unwritten" not in config.accept
        self._by_file: dict[str, Values] = {}
        if not column.opens_file:
            listed = (file_set.files[column.input] for file_set in file_sets)
            files = list({file.path: file for file in listed}.values())
            if not files[0].root:
                raise UsageError(
                    f"Feature {column.name!r} takes its value from a file's name, and arrays= has "
                    "no files. Give it an array of its own, with a value for each sample."
                )
            if tables := label_tables(column, config, file_sets):
                files = [file for _, some in tables for file in some]
                values = _looked_up(tables, column.decodings[0].wanted)
            else:
                values = _values_by_name(column, config, files)
            if (expected := column.expected.get(column.name)) and expected.dtype == "float64":
                values = values.astype(np.float64)  # A few new values may all be whole.
            self._by_file = {file.path: values[i, ...] for i, file in enumerate(files)}

    def only(self, file_sets: Sequence[FileSet]) -> "FileValues":
        """A copy for a worker that surveys these, without the values of all other files."""
        paths = (file_set.files[self._column.input].path for file_set in file_sets)
        part = copy.copy(self)
        part._by_file = {path: self._by_file[path] for path in paths if path in self._by_file}
        return part

    def describe(
        self, file_set: FileSet, source: Callable[[int], Source]
    ) -> tuple[ColumnInfo, tuple[Meaning, ...]]:
        path = file_set.files[self._column.input].path
        if not self._column.opens_file:
            value = self._by_file[path]
            if (decoding := self._column.decodings[0]).missing:
                value = decoding.apply(LoadedArray(ArrayOrigin(path), value), path).read()
            return ColumnInfo(FeatureType.of(value), "", Constant(value)), ()
        array = self._array(file := source(self._column.input), file_set, path)
        if math.prod(array.shape) > _MAX_VALUES:
            raise InputError(
                f"{array_name(path, array.label)} has shape {list(array.shape)}, and `from` "
                f"repeats at most {_MAX_VALUES:,} values for each sample. Use `path` and "
                "`sample_axis`."
            )
        if self._refuses_unwritten and (gaps := [c for c in array.coverages() if c.is_blank]):
            raise InputError(
                f"{gaps[0].origin} was never written, and would read as {gaps[0].fill_in_words}. "
                f"Write it, or leave the file out with `on_error: skip`. {to_accept('unwritten')}"
            )
        value = array.read()
        info = ColumnInfo(
            FeatureType.of(value),
            array.label,
            Constant(value),
            warnings=tuple(warnings_of(array, None)),
            is_column_major=file.is_column_major,
            is_decoded=array.is_decoded,
        )
        return info, meanings_of(array, self._column, ())

    def _array(self, source: Source, file_set: FileSet, path: str) -> Array:
        rule, name = self._column.from_, str(self._column.path)
        if isinstance(rule, From) and rule.attribute:
            stored = source.attribute(name := rule.attribute, file_set.fill(rule.of) or "/")
            selection: Selection = DecodedSelection(stored, self._column.decodings[0], path)
        else:
            selection = self._column.select(source, file_set)
        if len(selection) != 1:
            raise InputError(
                f"{array_name(path, name)} is {len(selection):,} arrays, and "
                "`from` needs one. For a value per sample, use `path` in place of `from`, and "
                "for one per recording add `each: recording`."
            )
        return selection[0]


def _values_by_name(column: Column, config: Config, files: list[InputFile]) -> Values:
    """Names give text, unless a `dtype` without steps asks for numbers."""
    rule, feature = column.from_, config.features[column.name]
    wanted, expected = column.decodings[0].wanted, column.expected.get(column.name)
    if isinstance(rule, From) and rule.name:
        texts = [search_name(rule.name, file, f"Feature {column.name!r}") for file in files]
    else:
        texts = [posixpath.basename(posixpath.dirname(file.path)) for file in files]
    if wanted not in ("numbers", "floats") or (feature.steps and not expected):
        return np.array(texts, object)
    need = f"the type {expected.dtype}" if expected else f"`dtype: {feature.dtype}`"
    for text, file in zip(texts, files, strict=True):
        if parse_numbers([text]) is None:
            raise UsageError(
                f"Feature {column.name!r} has {need}, but {file.path} gives it "
                f"{text!r}, which is no number. For class ids, use the step `vocabulary`."
            )
    return np.asarray(parse_numbers(texts))


def label_tables(
    column: Column, config: Config, file_sets: Sequence[FileSet]
) -> list[tuple[LabelTable, list[InputFile]]]:
    """Its table, if it has one, with the files to look up. With {split}, each split has its own."""
    if not (isinstance(rule := column.from_, From) and rule.table):
        return []
    files: dict[str | None, dict[str, InputFile]] = defaultdict(dict)
    for file_set in file_sets:
        file = file_set.files[column.input]
        files[file_set.fill(rule.table)][file.path] = file
    rules = (rule.model_copy(update={"table": path}) for path in files)
    tables = (LabelTable(one, any_folder="table_rows" in config.accept) for one in rules)
    return [(table, [*some.values()]) for table, some in zip(tables, files.values(), strict=True)]


def table_cells(config: Config, file_sets: Sequence[FileSet]) -> list[list[str]]:
    """What each label table says about these files, as it is written there."""
    tables = (pair for one in columns_of(config) for pair in label_tables(one, config, file_sets))
    return [texts for table, files in tables for texts in table.texts_for(files)]


def _looked_up(tables: list[tuple[LabelTable, list[InputFile]]], wanted: Wanted) -> Values:
    parts = [table.values_for(files, wanted) for table, files in tables]
    is_mixed = len({part.dtype == object for part in parts}) > 1
    return _looked_up(tables, "text") if is_mixed else np.concatenate(parts)
