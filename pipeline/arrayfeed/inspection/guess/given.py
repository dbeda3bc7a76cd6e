"""Finding train, validation and test in the names of files or variables."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.split import TRAIN, VAL

_SPELLINGS = {
    TRAIN: "training|train|trn|tr",
    VAL: "validation|validate|valid|val|dev|va",
    "test": "testing|publictest|privatetest|test|tst|te|ts|evaluation|eval|holdout",
}
Spellings = dict[str, str]
"""What stands for each split in some names. In the guess, the first split stands for all."""


class Mark(NamedTuple):
    name: str
    split: str
    spelt: str
    generic: str


def find_splits(
    names: Sequence[str], key: Callable[[str], str] = str
) -> dict[str, tuple[str, Spellings]]:
    """Each name with {split}, and the splits that have it. Only the first split's are kept.

    Two names are each other's counterparts if they have the same `key` with {split} in them.
    """
    marks, known = [mark for name in names for mark in _marks(name)], set(names)
    # In X and Xte, the training array has no mark at all.
    bare = {
        mark.generic.replace(SPLIT_PLACEHOLDER, ""): mark for mark in marks if mark.split != TRAIN
    }
    marks += [Mark(name, TRAIN, "", bare[name].generic) for name in sorted(known & bare.keys())]
    splits_of: dict[str, set[str]] = defaultdict(set)
    for mark in marks:
        splits_of[key(mark.generic)].add(mark.split)
    votes = Counter((m.split, m.spelt) for m in marks if len(splits_of[key(m.generic)]) > 1)
    best = dict(sorted(votes, key=lambda vote: (bool(vote[1]), votes[vote], -len(vote[1]))))
    chosen = [(split, best.get(split)) for split in _SPELLINGS]
    marks = [mark for pair in chosen for mark in marks if (mark.split, mark.spelt) == pair]
    spelt: dict[str, Spellings] = defaultdict(dict)
    for mark in marks:
        spelt[key(mark.generic)][mark.split] = mark.spelt
    first = marks[0].split if marks else None
    held_out = {m.name for m in marks if m.split != first and first in spelt[key(m.generic)]}
    # Two letters may occur by chance, as in `trace`.
    return {name: (name, {}) for name in names if name not in held_out} | {
        name: (generic, spelt[key(generic)])
        for name, split, mark, generic in marks
        if split == first and (len(spelt[key(generic)]) > 1 or mark[3:] or name.endswith(mark))
    }


def split_named(text: object) -> str | None:
    return next((s for s in _SPELLINGS if re.fullmatch(_SPELLINGS[s], str(text).lower())), None)


def _marks(name: str) -> Iterator[Mark]:
    for split, pattern in _SPELLINGS.items():
        matches = re.finditer(f"[_-]?({pattern})[_-]?", name, re.IGNORECASE)
        for spelt in dict.fromkeys(text for match in matches for text in (match[1], match[0])):
            parts = name.rsplit(spelt, -1 if spelt[2:] else 1)
            yield Mark(name, split, spelt, SPLIT_PLACEHOLDER.join(parts))
