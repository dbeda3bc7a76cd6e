"""Turning whatever is wrong with a file into one message that says where."""

import difflib
import errno
import struct
import traceback
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from types import TracebackType

from arrayfeed.errors import InputError
from arrayfeed.text import printable_name

NAMES_SHOWN = 30

# What parsers raise on bytes that make no sense: h5py alone uses the first five.
_PARSE_ERRORS = (
    *(ValueError, LookupError, RuntimeError, TypeError, OverflowError),
    *(EOFError, struct.error, zlib.error, zipfile.BadZipFile),
)


class Damage(ValueError):
    """The bytes contradict their format. An enclosing `ArrayOrigin` says in which file."""


@dataclass(frozen=True, slots=True)
class ArrayOrigin:
    """A file and a variable in it. Within `with origin:`, damage is an InputError."""

    file: str
    label: str = ""

    def at(self, label: str) -> "ArrayOrigin":
        return ArrayOrigin(self.file, label)

    def error(self, problem: str) -> InputError:
        """`problem` goes on from the name: "is a function handle. ..."."""
        subject = f"{self.file}: {printable_name(self.label)}" if self.label else self.file
        return InputError(f"{subject} {problem}")

    def missing(self, kind: str, name: str | None, names: Iterable[str]) -> InputError:
        """The error for a name that is wrong or left out, with those that exist."""
        known = [printable_name(known) for known in names]
        listing = ", ".join(known[:NAMES_SHOWN]) or "nothing"
        if len(known) > NAMES_SHOWN:
            listing += f" and {len(known) - NAMES_SHOWN:,} more"
        if name is None:
            return self.error(f"needs a `path` that names the {kind} to read. It has: {listing}.")
        close = difflib.get_close_matches(name, known[:1000], n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Name one of these in `path`."
        return self.error(f"has no {kind} {name!r}. It has: {listing}. {remedy}")

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None and (isinstance(error, _PARSE_ERRORS) or _from_hdf5(error, trace)):
            detail = printable_name(str(error).strip("'\" .")[:300]) or type(error).__name__
            raise self.error(
                f"is damaged or truncated: {detail}. Copy the file again, or save it anew."
            ) from error


def _from_hdf5(error: BaseException, trace: TracebackType | None) -> bool:
    """h5py reports bad content as an OSError too, but without a failing disk's errno."""
    if not isinstance(error, OSError) or error.errno not in (None, errno.EINVAL, errno.EOVERFLOW):
        return False
    *_, (frame, _) = traceback.walk_tb(trace)
    return str(frame.f_globals.get("__name__")).startswith("h5py")
