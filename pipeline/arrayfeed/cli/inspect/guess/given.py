"""Finding train, validation and test in the names of files or variables."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.split import TRAIN, VAL

_SPELLINGS = {
    TRAIN: ("training", "train", "trn", "tr"),
    VAL: ("validation", "valid", "val", "dev", "va"),
    "test": ("testing", "test", "tst", "te", "ts", "eval"),
}
_HELD_OUT = {
    split: re.compile(f"[_-]?({'|'.join(_SPELLINGS[split])})[_-]?", re.IGNORECASE)
    for split in (VAL, "test")
}
_NAMES_COMPARED = 2000


@dataclass(frozen=True, slots=True)
class GivenSplits:
    spellings: dict[str, str] = field(default_factory=dict)
    """What stands for each split in the names, `train` first. Empty if there are no splits."""
    generic: dict[str, str] = field(default_factory=dict)
    """For each name that belongs to `train`, the same with {split}."""
    held_out: frozenset[str] = frozenset()
    """The names that belong to the other splits."""


def find_splits(names: Iterable[str], key: Callable[[str], str] = str) -> GivenSplits:
    """Two names are each other's counterparts if they have the same `key` with {split} in them."""
    names = list(names)
    some = names[:: 1 + len(names) // _NAMES_COMPARED]
    votes: Counter[tuple[str, str, str]] = Counter()
    known = {spelling: _keys(some, spelling, key) for spelling in _cased(_SPELLINGS[TRAIN])}
    for name in some:
        for split, spelling, open_ in _readings(name):
            found = [label for label, keys in known.items() if key(open_) in keys]
            # X and Xte: the training variable has no mark at all.
            if not found and key is str and open_.replace(SPLIT_PLACEHOLDER, "") in names:
                found = [""]
            votes.update((match, split, spelling) for match in found)
    if not votes:
        return GivenSplits()
    ranked = sorted(votes, key=lambda one: (bool(one[0]), votes[one]), reverse=True)
    train, others = ranked[0][0], dict[str, str]()
    for rank, split, spelling in ranked:
        if rank == train:
            others.setdefault(split, spelling)
    spellings = {TRAIN: train, **{split: others[split] for split in _HELD_OUT if split in others}}
    held = {
        name: _generic(name, option)
        for option in others.values()
        for name in names
        if option in name
    }
    held_keys = set(map(key, held.values()))
    if train:
        marked = {name: _generic(name, train) for name in names if train in name}
    else:
        marked = {group.replace(SPLIT_PLACEHOLDER, ""): group for group in held.values()}
    generic = {
        name: marked[name]
        for name in names
        if name in marked
        and (len(train) > 3 or name.endswith(train) or key(marked[name]) in held_keys)
    }
    keys = set(map(key, generic.values()))
    held_out = frozenset(name for name, group in held.items() if key(group) in keys)
    return GivenSplits(spellings, generic, held_out - generic.keys())


def says_held_out(name: str) -> bool:
    return bool(re.search(r"(?i)(?<![a-z])(test(ing)?|valid(ation)?)(?![a-z])", name))


def _generic(name: str, spelling: str) -> str:
    """Two letters may occur by chance, so only their last place counts."""
    return SPLIT_PLACEHOLDER.join(name.rsplit(spelling, 1 if len(spelling) < 3 else -1))


def _cased(spellings: Iterable[str]) -> list[str]:
    return [
        form for spelling in spellings for form in (spelling, spelling.title(), spelling.upper())
    ]


def _keys(names: list[str], spelling: str, key: Callable[[str], str]) -> set[str]:
    return {key(_generic(name, spelling)) for name in names if spelling in name}


def _readings(name: str) -> Iterator[tuple[str, str, str]]:
    """Each split that a name may belong to, how it spells that, and the name with {split}."""
    for split, pattern in _HELD_OUT.items():
        for match in pattern.finditer(name):
            for spelling in dict.fromkeys((match[1], match[0])):
                yield split, spelling, _generic(name, spelling)
