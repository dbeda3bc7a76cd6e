"""The files that `inspect` is pointed at, with those that a run would pass over."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from arrayfeed import storage
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, in_one_order, list_input, order_key
from arrayfeed.sources import is_input, is_table
from arrayfeed.sources.impostors import diagnose
from arrayfeed.sources.streams import FileBytes
from arrayfeed.text import counted

KINDS_SHOWN = 8


@dataclass(frozen=True, slots=True)
class Listing:
    files: list[InputFile]
    unread: list[str]


def list_all(patterns: Sequence[str]) -> Listing:
    unread: set[str] = set()

    def note(path: str) -> bool:
        # A config may lie beside the data, even the one that is being printed.
        if not (is_read := is_input(path) or _looks_like_a_table(path)) and not path.endswith(
            (".yaml", ".yml")
        ):
            unread.add(path)
        return is_read

    try:
        lists = [list_input(pattern, accepts=note) for pattern in patterns]
    except UsageError as error:
        raise UsageError("\n".join([str(error), *describe_unread(sorted(unread))])) from None
    files = {file.path: file for file in in_one_order(lists)}
    for path in files:
        if path.lower().endswith(".set") and storage.stat(signal := path[:-4] + ".fdt"):
            unread.add(signal)
    return Listing(list(files.values()), sorted(unread - files.keys(), key=order_key))


def _looks_like_a_table(path: str) -> bool:
    """A README.txt is none."""
    name = path.rpartition("/")[2].lower()
    return is_table(path) and not name.startswith(("readme", "licen", "requirements", "~$"))


def describe_unread(paths: Sequence[str]) -> Iterator[str]:
    """A line for each extension, which says what the first such file is."""
    kinds: dict[str, list[str]] = {}
    for path in paths:
        name = path.rpartition("/")[2]
        kinds.setdefault(name.rpartition(".")[2].lower() if "." in name else "", []).append(path)
    by_count = sorted(kinds.values(), key=len, reverse=True)
    for first, *others in by_count[:KINDS_SHOWN]:
        try:
            with closing(FileBytes(first)) as file:
                problem = diagnose(first, file.head(512))
        except OSError as error:
            problem = f"cannot be opened: {error.strerror}."
        alike = f" (and {len(others):,} like it)" if others else ""
        yield f"{first}{alike} {problem}"
    if rest := sum(map(len, by_count[KINDS_SHOWN:])):
        yield f"{counted(rest, 'file')} of other kinds."
