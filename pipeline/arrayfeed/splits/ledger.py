"""The ledger: what an append must know about how a dataset's samples were divided."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from arrayfeed.config.split import Split
from arrayfeed.splits.division import BY_SUBJECT


class Reach(NamedTuple):
    """The dates, times or places that an ordered split covers."""

    noun: str
    first: Any
    last: Any

    def joined(self, other: "Reach") -> "Reach":
        if (self.noun, type(self.first)) != (other.noun, type(other.first)):
            return other
        return Reach(self.noun, min(self.first, other.first), max(self.last, other.last))

    def __str__(self) -> str:
        ends = (f"{end:,}" if isinstance(end, int) else end for end in (self.first, self.last))
        return self.noun + " to ".join(
            end if isinstance(end, str) else f"{end:.15g}" for end in ends
        )


@dataclass(frozen=True)
class LedgerEntry:
    """How the samples were divided into splits, or into folds. It is empty before the first run."""

    choice: dict[str, Any] = field(default_factory=dict)
    """The keys of `split` that a run chose itself."""
    groups: dict[Any, str] = field(default_factory=dict)
    """The split of each group that can grow. A new file or recording is a new group."""
    subjects_by: str | None = None
    """What names the `groups`, if they are subjects that lie whole without the choice asking so."""
    classes: dict[str, Counter[Any]] = field(default_factory=dict)
    """By split, the samples of each class. Without `stratify_by`, the one class is None."""
    left_over: int = 0
    methods: tuple[str, ...] = ()
    """In words. A second one follows if the windows first overlap in an append."""
    straddlers: int = 0
    reaches: dict[str, Reach] = field(default_factory=dict)

    @property
    def has_samples(self) -> bool:
        return bool(self.methods)

    def held(self, split: Split) -> list[Counter[Any]]:
        """For each of the splits that have a share."""
        return [Counter(self.classes.get(name, ())) for name in split.shares]

    def to_json(self) -> dict[str, Any]:
        """In pairs, since the keys of JSON are text."""
        return {
            "choice": self.choice,
            "groups": list(self.groups.items()),
            "subjects_by": self.subjects_by,
            "classes": {name: list(counts.items()) for name, counts in self.classes.items()},
            "left_over": self.left_over,
            "methods": self.methods,
            "straddlers": self.straddlers,
            "reaches": self.reaches,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        classes = {
            name: Counter({tuple(k) if isinstance(k, list) else k: n for k, n in pairs})
            for name, pairs in fields["classes"].items()
        }
        return cls(
            choice={k: tuple(v) if isinstance(v, list) else v for k, v in fields["choice"].items()},
            groups=dict(fields["groups"]),
            subjects_by=fields.get("subjects_by"),
            classes=classes,
            left_over=fields["left_over"],
            methods=tuple(fields["methods"]),
            straddlers=fields["straddlers"],
            reaches={name: Reach(*reach) for name, reach in fields["reaches"].items()},
        )


@dataclass(frozen=True, kw_only=True)
class Ledger:
    splits: LedgerEntry = field(default_factory=LedgerEntry)
    folds: LedgerEntry = field(default_factory=LedgerEntry)
    labels: str = ""
    """A digest of what the label tables say about the dataset's files."""
    met: frozenset[tuple[str, Any]] = frozenset()
    """The values that `where` lists and some sample has, each with its feature."""

    @property
    def has_subjects_of_paths(self) -> bool:
        entries = self.splits, self.folds
        return any(BY_SUBJECT in (one.subjects_by, one.choice.get("group_by")) for one in entries)

    def serialize(self) -> bytes:
        fields = {
            "splits": self.splits.to_json(),
            "folds": self.folds.to_json() if self.folds.has_samples else None,
            "labels": self.labels,
            "met": sorted(self.met, key=repr),
        }
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def parse(cls, content: bytes) -> Self:
        fields = json.loads(content)
        return cls(
            splits=LedgerEntry.from_json(fields["splits"]),
            folds=LedgerEntry.from_json(fields["folds"]) if fields["folds"] else LedgerEntry(),
            labels=fields["labels"],
            met=frozenset(map(tuple, fields["met"])),
        )

    def obstacle(self, split: Split) -> str | None:
        """Why the split's rule cannot place more samples and keep its promise, if so."""
        if split.counts and not split.within:
            return "`counts` fixes the size of each split"
        if split.folds == "groups":
            return "under `folds: groups`, a new group would need a new fold with a fit of its own"
        for stated, entry in ((split, self.splits), (split.into_folds(2), self.folds)):
            used = stated.model_copy(update=entry.choice)
            has_borders = used.method == "ordered" and len(used.shares) > 1
            if entry.has_samples and has_borders and not (used.within or used.until):
                return (
                    f"its {'splits' if stated is split else 'folds'} are consecutive stretches, "
                    "whose borders would have to move (`until` fixes those of splits)"
                )
        return None
