"""The files that an `input` means, in input order."""

import hashlib
import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from natsort import natsort_keygen

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import IN_EVERY_DATASET, JOURNAL, MANIFEST, STATE
from arrayfeed.errors import UsageError
from arrayfeed.sources import NAMES, folder_of, has_data_extension, is_input, is_table
from arrayfeed.sources.base import FolderFormat
from arrayfeed.sources.readings import Reading

ARRAYS = "arrays="
"""How messages and the list of sources name the arrays that were given in memory."""

_MAGIC = re.compile(r"[*?\[]")
_EXTENSION = re.compile(r"\.\w+$")
_natural = natsort_keygen()

Accepts = Callable[[str], bool]
"""Whether a file that a folder holds is input."""


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file, or a folder that acts as one."""

    path: str
    root: str
    """The folder before the input's first wildcard; empty for arrays in memory."""
    size: int
    version: str
    varying: str
    """What the wildcards matched; without any, the name less its extension."""
    reading: Reading | None = None
    """What the config's reader made of it."""
    header: bool | None = None
    """Whether its first row names its columns, if it is a table and that is stated."""

    @property
    def name(self) -> str:
        return storage.relative(self.path, self.root) if self.root else ARRAYS

    def __str__(self) -> str:
        return self.path if self.root else ARRAYS


def list_inputs(
    patterns: Iterable[str], excluded: Sequence[str] = (), accepts: Accepts = is_input
) -> list[InputFile]:
    """The files of all patterns, each once."""
    return in_one_order([list_input(pattern, excluded, accepts) for pattern in patterns])


def in_one_order(lists: Sequence[list[InputFile]]) -> list[InputFile]:
    """Of lists that are each in order. Sorting is most of the cost of a listing."""
    if len(lists) == 1:
        return lists[0]
    return in_natural_order({file.path: file for listed in lists for file in listed}.values())


def list_input(
    pattern: str, excluded: Sequence[str] = (), accepts: Accepts = is_input
) -> list[InputFile]:
    """The data files of one file, folder or glob, leaving out the folders in `excluded`."""
    try:
        if info := storage.stat(pattern):
            return [_named(info, posixpath.dirname(pattern))]
        root, glob = _split_at_wildcard(pattern)
        files = list(_search(root, glob, tuple(folder + "/" for folder in excluded), accepts))
    except OSError as error:
        raise UsageError(f"Cannot list the input {pattern}: {error}") from error
    if not files:
        raise UsageError(_nothing_found(pattern, root, glob))
    return in_natural_order(files)


def in_natural_order(files: Iterable[InputFile]) -> list[InputFile]:
    """The folder that all are in has no say, and would be half of the work."""
    listed = list(files)
    shared = posixpath.commonprefix([file.path for file in listed]).rfind("/") + 1
    return sorted(listed, key=lambda file: order_key(file.path[shared:]))


def order_key(path: str) -> tuple[object, str]:
    return _natural(path), path


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def endings(path: str) -> Iterator[str]:
    """What people may call a file: its path from ever later folders on, with extension or not."""
    parts = path.split("/")
    for name in ("/".join(parts[start:]) for start in range(len(parts))):
        yield name
        yield without_extension(name)


def _named(info: storage.FileInfo, root: str) -> InputFile:
    name = storage.relative(info.path, root)
    return InputFile(info.path, root, info.size, info.version, without_extension(name))


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The fixed folder and the glob below it. A folder that exists is taken literally."""
    parts = pattern.split("/")
    for depth, part in enumerate(parts):
        if _MAGIC.search(part) and not storage.is_folder("/".join(parts[: depth + 1])):
            return "/".join(parts[:depth]) or "/", "/".join(parts[depth:])
    return pattern, ""


def root_for(pattern: str, path: str) -> str | None:
    """The fixed folder of a pattern, if a path lies in that. No file is looked at."""
    ours, theirs = pattern.split("/"), path.split("/")
    if ours == theirs:
        return posixpath.dirname(path)
    depth = next((n for n, part in enumerate(ours) if [part] != theirs[n : n + 1]), len(ours))
    is_within = depth == len(ours) or _MAGIC.search(ours[depth])
    return "/".join(ours[:depth]) or "/" if is_within else None


def _search(root: str, glob: str, excluded: tuple[str, ...], accepts: Accepts) -> list[InputFile]:
    shallow = []
    if "**" not in glob and _EXTENSION.search(glob):
        # Such a glob nearly always means files, so the folders below it need no listing.
        shallow = _matches(root, glob, storage.walk(root, glob.count("/")), excluded, accepts)
    return shallow or _matches(root, glob, storage.walk(root), excluded, accepts)


def _matches(
    root: str,
    glob: str,
    listing: Iterable[storage.FileInfo],
    excluded: tuple[str, ...],
    accepts: Accepts,
) -> list[InputFile]:
    regex, found, undecided = _translate(glob), list[InputFile](), list[InputFile]()
    kept = _without_datasets([info for info in listing if not info.path.startswith(excluded)])
    for info, is_folder in _fold(root, kept, regex, bool(glob)):
        if info.path == root and is_folder:
            found.append(_named(info, posixpath.dirname(root)))
        elif match := regex.fullmatch(storage.relative(info.path, root)):
            *wildcards, below = match.groups("")
            file = _named(info, root)
            if not below and _EXTENSION.search(glob):
                found.append(replace(file, varying="/".join(wildcards)))
            else:
                (found if is_folder else undecided).append(file)
    accepted = storage.each(accepts, (file.path for file in undecided), root)
    return [*found, *itertools.compress(undecided, accepted)]


def _without_datasets(listing: list[storage.FileInfo]) -> list[storage.FileInfo]:
    """Other people's data may have files of some of these names too, but not of all."""

    def folders_with(name: str) -> set[str]:
        return {info.path.removesuffix(name) for info in listing if info.path.endswith(f"/{name}")}

    finished = set.intersection(*map(folders_with, IN_EVERY_DATASET))
    # During a commit there is no manifest, but there is the commit's journal.
    prefixes = tuple(finished | folders_with(f"{STATE}/{JOURNAL}"))
    return [info for info in listing if not info.path.startswith(prefixes)]


def _fold(
    root: str, listing: list[storage.FileInfo], regex: re.Pattern[str], is_glob: bool
) -> Iterator[tuple[storage.FileInfo, bool]]:
    """Without hidden files. A folder that acts as a file has one entry, which comes with True."""
    formats = dict(filter(None, (folder_of(info.path) for info in listing)))
    for folder, known in list(formats.items()):
        # A glob may name the groups or arrays within a store.
        is_meant = (
            regex.fullmatch(storage.relative(folder, root)) if folder != root else not is_glob
        )
        if _is_hidden(folder, root) or (known.nests and not is_meant):
            del formats[folder]
    members: dict[str, list[storage.FileInfo]] = {}
    for info in listing:
        holder = _holder(info.path, formats) if formats else None
        if holder and formats[holder].nests:
            if not has_data_extension(info.path):  # A store has hidden files, but no .npy.
                members.setdefault(holder, []).append(info)
                continue
            holder = None
        if _is_hidden(info.path, root):
            continue
        if holder:
            members.setdefault(holder, []).append(info)
        else:
            yield info, False
    for folder, files in members.items():
        version = ",".join(sorted(file.version for file in files))
        if formats[folder].nests:  # It may have millions of chunks.
            version = hashlib.blake2b(version.encode(), digest_size=16).hexdigest()
        yield storage.FileInfo(folder, sum(file.size for file in files), version), True


def _is_hidden(path: str, root: str) -> bool:
    return bool(re.search(r"(^|/)(\.|__MACOSX/)", storage.relative(path, root)))


def _holder(path: str, formats: dict[str, FolderFormat]) -> str | None:
    """The innermost saved dataset that has a file, or else the outermost store."""
    holder = None
    while "/" in path:
        path = path.rpartition("/")[0]
        if path in formats and not formats[path].nests:
            return path
        holder = path if path in formats else holder
    return holder


def _translate(glob: str) -> re.Pattern[str]:
    """A regex with a group for each wildcard, and a last one for the path below a folder."""
    if not glob:
        return re.compile("(.+)", re.DOTALL)
    stem = without_extension(glob)
    pieces = []
    for token in re.findall(r"\*\*/?|\[!?[^\]/]+\]|.", stem, re.DOTALL):
        if token.startswith("**"):
            pieces.append("(.*/)?" if token.endswith("/") else "(.*)")
        elif token in ("*", "?"):
            pieces.append("([^/]*)" if token == "*" else "([^/])")
        elif len(token) > 1:  # Brackets are a set of characters, or part of the name.
            pieces.append(f"({_character_set(token)}|{re.escape(token)})")
        else:
            pieces.append(re.escape(token))
    extension = f"(?i:{re.escape(glob[len(stem) :])})"
    return re.compile("".join(pieces) + extension + "(/.+)?", re.DOTALL)


def _character_set(token: str) -> str:
    negated = token[1] == "!"
    ranges = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.DOTALL)
    body = "".join(f"{re.escape(a)}-{re.escape(max(a, b))}" for a, b in ranges)
    return f"[{'^/' if negated else ''}{body}]"


def _nothing_found(pattern: str, root: str, glob: str) -> str:
    if not storage.is_folder(root):
        hint = " Write / between folders, not \\." if "\\" in pattern else ""
        return (
            f"The input {pattern} does not exist. Check `input`: a relative path starts at the "
            f"config's folder.{hint}"
        )
    names = sorted(storage.relative(info.path, root) for info in storage.walk(root, 1))
    holds = ", ".join(names[:5]) + (", ..." if names[5:] else "") if names else "no files"
    if MANIFEST in names:
        return f"{root} is a finished dataset, not an input. `arrayfeed info` shows what it holds."
    if glob:
        return f"No file matches the input {pattern}. {root} holds: {holds}"
    advice = "For other formats, give the config a `reader`."
    if table := next(filter(is_table, names), None):
        glob = f"{root}/{'*/' * table.count('/')}*{posixpath.splitext(table)[1]}"
        advice = f"Tables are read only where `input` names them, as {glob} does. {advice}"
    return f"The input folder {root} has no {NAMES} files. It holds: {holds}. {advice}"
