"""The files that `inspect` is pointed at, with those that a run would pass over."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from arrayfeed import storage
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, in_natural_order, list_input, order_key
from arrayfeed.sources import Standing, standing_of
from arrayfeed.sources.impostors import diagnose
from arrayfeed.sources.streams import FileBytes
from arrayfeed.text import counted

KINDS_SHOWN = 8


@dataclass(frozen=True, slots=True)
class Listing:
    files: list[InputFile]
    """Of every format that is read, also those that yield to the others in a run."""
    unread: list[str]


def list_all(patterns: Sequence[str]) -> Listing:
    unread: set[str] = set()

    def note(path: str) -> Standing:
        if not (standing := standing_of(path)):
            unread.add(path)
        return standing

    try:
        found = [file for pattern in patterns for file in list_input(pattern, accepts=note)]
    except UsageError as error:
        raise UsageError("\n".join([str(error), *describe_unread(sorted(unread))])) from None
    found += [own for file in found for path in file.displaced for own in list_input(path)]
    files = {file.path: file for file in found}
    for path in files:
        if path.lower().endswith(".set") and storage.stat(signal := path[:-4] + ".fdt"):
            unread.add(signal)
    return Listing(in_natural_order(files.values()), sorted(unread - files.keys(), key=order_key))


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
        yield f"{first}{f' (and {len(others):,} like it)' * bool(others)} {problem}"
    if rest := sum(map(len, by_count[KINDS_SHOWN:])):
        yield f"{counted(rest, 'file')} of other kinds."
