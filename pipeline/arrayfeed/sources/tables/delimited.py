"""Rows from CSV, TSV and the like. chardet names the encoding, and CleverCSV the separator."""

import csv
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, cast

import clevercsv

from arrayfeed import storage
from arrayfeed.sources.base import OpenOptions
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.tables.heading import Row
from arrayfeed.sources.tables.sheet import Sheet, SheetSource
from arrayfeed.text import encoding_of

_PIECE_BYTES, _HEAD_BYTES = 2**17, 2**15


def open_table(file: FileBytes, options: OpenOptions) -> SheetSource:
    file.close()  # Each pass over the rows opens it anew.
    text = _TextFile.of(file.path)
    sheet = partial(
        Sheet,
        text.rows,
        ArrayOrigin(file.path),
        options,
        separator=text.separator,
        file_bytes=file.size,
    )
    return SheetSource("table as text", ArrayOrigin(file.path), {"": sheet})


@dataclass(frozen=True)
class _TextFile:
    path: str
    encoding: str
    separator: str
    """Empty if there is one column."""

    @classmethod
    def of(cls, path: str) -> "_TextFile":
        with _opened(path) as file:  # The first accent may come after a million plain rows.
            pieces = iter(lambda: file.read(_PIECE_BYTES) + file.readline(_PIECE_BYTES), b"")
            encoding = encoding_of(next((one for one in pieces if not one.isascii()), b""))
        if not encoding:
            raise ArrayOrigin(path).error("is not text. If it is a table, save it as CSV UTF-8.")
        with _opened(path) as file:
            head = "".join(io.TextIOWrapper(file, encoding, "replace").readlines(_HEAD_BYTES))
        # In a CSV file, spaces lie within the cells, as between a date and its time.
        spaces = "" if path.lower().removesuffix(".gz").endswith((".csv", ".tsv")) else " "
        dialect = head.strip() and clevercsv.Detector().detect(
            head.replace("\0", ""), [*",;\t|", *spaces]
        )
        return cls(path, encoding, dialect.delimiter if dialect else "")

    def rows(self) -> Iterator[Row]:
        """Without the empty ones. pandas writes a missing value in a lone column as two quotes."""
        with _opened(self.path) as file:
            lines: Iterator[str] = io.TextIOWrapper(file, self.encoding, newline="")
            if self.separator == " ":  # np.savetxt pads its numbers, and marks its header.
                lines = (line.strip().removeprefix("# ") for line in lines)
            reader = csv.reader(
                lines,
                delimiter=self.separator or "\x1f",
                skipinitialspace=bool(self.separator),
                strict=True,  # Otherwise a stray quote would swallow the rows after it.
            )
            line, missing = 1, None if self.separator else [""]
            try:
                for cells in reader:
                    if "".join(cells).strip(" \t\xa0\0\x1a") or cells == missing:
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise ArrayOrigin(self.path).error(
                    f"has a row on line {line} that is not valid CSV: {error}. Check its quotes."
                ) from None
            except UnicodeError:
                raise ArrayOrigin(self.path).error(
                    f"begins as {self.encoding}, and has another encoding after line {line}. "
                    "Save it as CSV UTF-8."
                ) from None


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    with ArrayOrigin(path), io.BufferedReader(cast(io.RawIOBase, storage.open_read(path))) as file:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file)
