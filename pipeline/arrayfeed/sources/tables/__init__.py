"""Tables: a column is a path, and the rows are axis 0.

`delimited` and `workbook` give rows of texts, in which `sheet` finds the header and the columns.
`written` decides what a column's texts stand for. `parquet` has types of its own.
"""

from collections.abc import Callable
from importlib import import_module
from typing import cast

from arrayfeed.sources.base import Format, OpenOptions, Source
from arrayfeed.sources.impostors import by_start
from arrayfeed.sources.streams import FileBytes

_TEXTS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NAMES = (*_TEXTS, *_WORKBOOKS)
_ZIP, _OLD_EXCEL, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"


def _opener(module: str) -> Callable[[FileBytes, OpenOptions], Source]:
    """pyarrow is slow to import, and most runs read no table."""

    def open_(file: FileBytes, options: OpenOptions) -> Source:
        return cast(Source, import_module(f"{__name__}.{module}").open_table(file, options))

    return open_


def _is_workbook(file: FileBytes) -> bool:
    """Other programs use the same two containers."""
    return file.path.lower().endswith(_NAMES) and file.head(4) in (_ZIP, _OLD_EXCEL)


def _is_text(file: FileBytes) -> bool:
    """Text has no signature, so its name must say that it is a table. Some exports end in .xls."""
    name, head = file.path.lower(), file.head(512)
    if head.startswith(_GZIP):
        return name.removesuffix(".gz").endswith(_TEXTS)
    return name.endswith(_NAMES) and not by_start(head)


PARQUET = Format((".parquet",), lambda file: file.head(4) == b"PAR1", _opener("parquet"))
WORKBOOK = Format(_WORKBOOKS, _is_workbook, _opener("workbook"))
TEXT = Format((*_TEXTS, *(f"{end}.gz" for end in _TEXTS)), _is_text, _opener("delimited"))
