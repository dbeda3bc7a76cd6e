"""What a pattern finds in a file's name."""

import posixpath
import re

from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, without_extension


def _searched(pattern: str, file: InputFile) -> str:
    """The file's name or, for a pattern with a /, its path below the input's folder."""
    return file.name if "/" in pattern.replace("[^/]", "") else posixpath.basename(file.path)


def find_in_name(pattern: str, file: InputFile) -> tuple[str, ...]:
    """The pattern's groups, or its whole match. Nothing, unless each has some text."""
    match = re.search(pattern, name := _searched(pattern, file))
    if not match or match.start() > len(without_extension(name)):  # The 5 of .h5.
        return ()
    found = match.groups() or (match[0],)
    return found if all(found) else ()


def search_name(pattern: str, file: InputFile, asker: str) -> str:
    """Several groups are joined by a /."""
    if not (found := find_in_name(pattern, file)):
        raise UsageError(
            f"{asker}: the pattern '{pattern}' finds nothing in {_searched(pattern, file)!r} "
            f"({file.path}). Widen the pattern, or narrow `input` to the files that it covers."
        )
    return "/".join(found)
