"""File sets: the files that hold the same samples, one from each of the config's inputs."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from arrayfeed import storage
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.model import Config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import Accepts, InputFile, list_inputs, order_key, without_extension
from arrayfeed.sources import is_input, is_table
from arrayfeed.text import counted

_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_NEVER_DATA = (".py", ".pyc", ".ipynb", ".yaml", ".yml", "/Thumbs.db", "/desktop.ini")


@dataclass(frozen=True, slots=True)
class FileSet:
    files: tuple[InputFile, ...]
    """In the order of `distinct_inputs`. The first one names the set."""
    split: str | None = None
    """The given split that its samples belong to."""
    spelling: str | None = None
    """What fills {split} for it."""
    aliases: tuple[str, ...] = field(default=(), compare=False)
    """Other names that the input has for its first file, which are not read."""

    def fill(self, path: str | None) -> str | None:
        return path and _fill(path, self.spelling)


def distinct_inputs(config: Config) -> list[tuple[str, ...]]:
    features = config.features
    names = sorted(features, key=lambda name: bool(features[name].from_ or features[name].indices))
    return list(dict.fromkeys(map(config.inputs_of, names)))


def list_file_sets(config: Config, arrays: InputFile | None = None) -> list[FileSet]:
    """Every file set, in input order. `arrays` stands in for the top-level `input`."""
    inputs = distinct_inputs(config)
    if arrays is None and () in inputs:
        raise UsageError("The config has no `input`. Give a file, a folder or a glob.")
    excluded, accepts = [config.output, config.reuse_fit or config.output], _accepts(config)
    paired = {config.inputs_of(name) for name, f in config.features.items() if not f.from_}
    shared = [patterns not in paired for patterns in inputs]
    file_sets: list[FileSet] = []
    for split in config.split.names or [None]:
        spelling = split and config.split.spelling(split)
        filled = [[_fill(pattern, spelling) for pattern in patterns] for patterns in inputs]
        sides = [
            list_inputs(patterns, excluded, accepts) if patterns or arrays is None else [arrays]
            for patterns in filled
        ]
        if config.header is not None:
            sides = [[replace(file, header=config.header) for file in side] for side in sides]
        file_sets += _each_once(
            [FileSet(files, split, spelling) for files in _pair(sides, filled, shared)]
        )
    if config.split.names:
        _check_not_shared(file_sets, config)
        file_sets.sort(key=lambda file_set: order_key(file_set.files[0].path))
    return file_sets


def _each_once(file_sets: list[FileSet]) -> list[FileSet]:
    """Of those that name the same files, the first that is no symbolic link, or else the first."""
    stamps = [(file_set.files[0].size, file_set.files[0].version) for file_set in file_sets]
    counts, alike = Counter(stamps), defaultdict(list)
    for number, (file_set, stamp) in enumerate(zip(file_sets, stamps, strict=True)):
        if counts[stamp] > 1:
            alike[tuple(storage.identity(file.path) for file in file_set.files)].append(number)
    kept = dict(enumerate(file_sets))
    for numbers in (numbers for numbers in alike.values() if numbers[1:]):
        paths = {number: file_sets[number].files[0].path for number in numbers}
        best = min(numbers, key=lambda number: _links_within(file_sets[number].files[0]))
        del paths[best]
        kept[best] = replace(kept[best], aliases=tuple(paths.values()))
        for number in paths:
            del kept[number]
    return list(kept.values())


def _links_within(file: InputFile) -> bool:
    """Whether it, or a folder between it and the input's own, is a symbolic link."""
    return storage.real(file.path) != storage.join(storage.real(file.root), file.name)


def describe_aliases(file_sets: Sequence[FileSet]) -> Iterator[str]:
    """A name may carry a label, so its user should know which one counted."""
    if named := [file_set for file_set in file_sets if file_set.aliases]:
        yield (
            f"The input has several names for {counted(len(named), 'file')}, and each was read "
            f"once: {named[0].aliases[0]} is {named[0].files[0]}."
        )


def _accepts(config: Config) -> Accepts:
    """Which files of a folder are input. A reader takes any, but the config's own."""
    if not config.reader:
        return is_input
    named = set[str | None](config.tables)
    for function in (config.reader, config.preprocessing_fn):
        named.add(function.rpartition(":")[0] if isinstance(function, str) else None)
    return lambda path: not (path in named or path.endswith(_NEVER_DATA))


def _fill(text: str, spelling: str | None) -> str:
    return text if spelling is None else text.replace(SPLIT_PLACEHOLDER, spelling)


def _check_not_shared(file_sets: list[FileSet], config: Config) -> None:
    inputs = distinct_inputs(config)
    for name, feature in config.features.items():
        number = inputs.index(config.inputs_of(name))
        seen: dict[object, str | None] = {}
        for file_set in () if feature.from_ else file_sets:
            file = file_set.files[number]
            array = storage.identity(file.path), *map(file_set.fill, feature.paths)
            if seen.setdefault(array, file_set.split) != file_set.split:
                raise UsageError(
                    f"{file} gives feature {name!r} to both {seen[array]!r} and "
                    f"{file_set.split!r}, by its name or through a link, so its samples would "
                    "leak. Make the input's pattern tell the splits apart."
                )


def _pair(
    sides: list[list[InputFile]], inputs: list[list[str]], may_share: list[bool]
) -> list[tuple[InputFile, ...]]:
    """Where only `from` reads an input, one file that is named outright goes with all others."""
    are_named = [
        len(side) == 1 and patterns in ([], [side[0].path])
        for side, patterns in zip(sides, inputs, strict=True)
    ]
    partners = [
        sides[n] * len(sides[0])
        if are_named[n] and (are_named[0] or may_share[n])
        else _partners(sides[0], sides[n], inputs[0], inputs[n])
        for n in range(1, len(sides))
    ]
    return list(zip(sides[0], *partners, strict=True))


def _partners(
    left: list[InputFile], right: list[InputFile], *inputs: Sequence[str]
) -> list[InputFile]:
    """For each file on the left, the one on the right whose name varies in the same way."""
    readings = [
        [[file.varying for file in side] for side in (left, right)],
        [varying_parts([file.varying for file in side]) for side in (left, right)],
        [varying_parts([without_extension(file.path) for file in side]) for side in (left, right)],
    ]
    left_keys, right_keys = max(readings, key=lambda keys: len(set(keys[0]) & set(keys[1])))
    for one, many in ((left, right), (right, left)):
        if len(one) == 1 < len(many) and not set(left_keys) & set(right_keys):
            raise UsageError(_one_beside_many(one[0], many))
    for files, keys, others, patterns in (
        (left, left_keys, set(right_keys), inputs[1]),
        (right, right_keys, set(left_keys), inputs[0]),
    ):
        _check_partnered(files, keys, others, ", ".join(patterns) or "arrays=")
    by_key = dict(zip(right_keys, right, strict=True))
    partners = [by_key[key] for key in left_keys]
    _check_counters(left, partners, *inputs)
    return partners


def _one_beside_many(one: InputFile, many: list[InputFile]) -> str:
    if is_table(one.path):
        advice = "If it has a row for each, write `from: {table: FILE, key: NAMES, value: COLUMN}`"
        advice += " in place of its `input`."
    else:
        advice = (
            "If it holds what is the same for all, such as a map, name the file in full and write "
            "`from: {path: NAME}` in place of `path`, which repeats it for each sample. A .npy "
            "file's array has the NAME '*'."
        )
    return f"{one} is one file, and cannot be paired with {len(many):,} such as {many[0]}. {advice}"


def _check_counters(left: list[InputFile], right: list[InputFile], *inputs: Sequence[str]) -> None:
    """sub1_run2 and run1_sub2 vary alike, but each word goes with another number."""
    sides = [_words(files, patterns) for files, patterns in zip((left, right), inputs, strict=True)]
    fixed = {w for names in sides for w in set(names[0]).intersection(*names) if w.isalpha()}
    for ours, theirs, *files in zip(*sides, left, right, strict=True):
        other = _labelled(theirs, fixed)
        for label, value in _labelled(ours, fixed).items():
            abbreviated = (other[k] for k in other if k.startswith(label) or label.startswith(k))
            found = other.get(label) or next(abbreviated, value)
            if found != value and value in theirs and found in ours:
                raise UsageError(
                    f"{files[0]} would be paired with {files[1]}, where `{label}` goes with "
                    f"{found} and not {value}. Files are paired by the parts that vary, in their "
                    "order. Rename or link one side's files, so that both have the same order."
                )


def _words(files: list[InputFile], patterns: Sequence[str]) -> list[list[str]]:
    """A word that stands before a wildcard ends there, also if letters follow, as in subA."""
    stems = re.findall(r"([^\W\d_]+)[*?\[]", " ".join(patterns).lower())
    word = re.compile("|".join([*sorted(stems, reverse=True), _WORD.pattern]), re.DOTALL)
    return [word.findall(file.name.lower()) for file in files]


def _labelled(words: list[str], fixed: set[str]) -> dict[str, str]:
    """What each fixed word goes with: the number before it as in 10hz, or else what follows it."""
    found = {}
    for at, (before, word, after) in enumerate(
        zip(["", *words], words, [*words[1:], ""], strict=False)
    ):
        following = next((later for later in words[at + 1 :] if later.isalnum()), word)
        value = before if before.isdigit() and not after.isalnum() else following
        if word in fixed and value not in fixed:
            found[word] = value
    return found


def _check_partnered(files: list[InputFile], keys: list[str], others: set[str], where: str) -> None:
    [(key, count)] = Counter(keys).most_common(1)
    if count > 1:
        twins = [file.path for file, file_key in zip(files, keys, strict=True) if file_key == key]
        raise UsageError(
            f"{twins[0]} and {twins[1]} would both be paired with the same file of {where}. "
            "Narrow the input to one of them."
        )
    alone = [
        file.path for file, file_key in zip(files, keys, strict=True) if file_key not in others
    ]
    if alone:
        more = f" (nor have {len(alone) - 1:,} more)" if alone[1:] else ""
        raise UsageError(
            f"{alone[0]} has no partner in {where}{more}. Files are paired by the part of the "
            "name that varies: add the missing file, or remove this one."
        )


def varying_parts(names: list[str]) -> list[str]:
    """Names without the words that all of them start and end with. Numbers stay whole."""
    if len(names) == 1:  # In a single name nothing varies, so the numbers in it are its key.
        return ["/".join(re.findall(r"\d+", os.path.basename(names[0]))) or names[0]]
    words = [_WORD.findall(name) for name in names]
    start = shared_length(words)
    end = shared_length([name[start:][::-1] for name in words])
    return ["".join(name[start : len(name) - end]) for name in words]


def shared_length(lists: list[list[str]] | list[str]) -> int:
    """How many items all of them start with."""
    low, high = min(map(list, lists)), max(map(list, lists))
    return next((n for n, word in enumerate(low) if word != high[n]), len(low))
