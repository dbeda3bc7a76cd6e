"""The ledger: what an append must know about how a dataset's samples were divided."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from arrayfeed.config.split import Split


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
        ends = (f"{own:,}" if isinstance(own, int) else own for own in (self.first, self.last))
        return self.noun + " to ".join(
            own if isinstance(own, str) else f"{own:.15g}" for own in ends
        )


@dataclass(frozen=True)
class Placed:
    """The samples that are in a dataset's splits, or in its folds."""

    choice: dict[str, Any] = field(default_factory=dict)
    """The keys of `split` that a run chose itself."""
    groups: dict[Any, str] = field(default_factory=dict)
    """The split of each group that a feature names. A new file or recording is a new group."""
    classes: dict[str, Counter[Any]] = field(default_factory=dict)
    """By split, the samples of each class. Without `stratify_by`, the one class is None."""
    left_over: int = 0
    methods: tuple[str, ...] = ()
    """In words. A second one follows if the windows first overlap in an append."""
    straddlers: int = 0
    reaches: dict[str, Reach] = field(default_factory=dict)

    def held(self, split: Split) -> list[Counter[Any]]:
        """For each of the splits that have a share."""
        return [Counter(self.classes.get(name, ())) for name in split.shares]

    def to_json(self) -> dict[str, Any]:
        """In pairs, since the keys of JSON are text."""
        return {
            "choice": self.choice,
            "groups": list(self.groups.items()),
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
            classes=classes,
            left_over=fields["left_over"],
            methods=tuple(fields["methods"]),
            straddlers=fields.get("straddlers", 0),
            reaches={name: Reach(*own) for name, own in fields.get("reaches", {}).items()},
        )


@dataclass(frozen=True)
class Ledger:
    splits: Placed
    folds: Placed | None
    labels: str | None
    """A digest of what the label tables say about the dataset's files."""
    met: frozenset[tuple[str, Any]]
    """The values that `where` lists and some sample has, each with its feature."""

    def serialize(self) -> bytes:
        fields = {
            "splits": self.splits.to_json(),
            "folds": self.folds and self.folds.to_json(),
            "labels": self.labels,
            "met": sorted(self.met, key=repr),
        }
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def parse(cls, content: bytes) -> Self:
        fields = json.loads(content)
        folds = fields["folds"] and Placed.from_json(fields["folds"])
        met = frozenset(map(tuple, fields["met"]))
        return cls(Placed.from_json(fields["splits"]), folds, fields["labels"], met)

    def obstacle(self, split: Split) -> str | None:
        """Why the split's rule cannot place more samples and keep its promise, if so."""
        if split.counts and not split.within:
            return "`counts` fixes the size of each split"
        if split.folds == "groups":
            return "under `folds: groups`, a new group would need a new fold with a fit of its own"
        for stated, placed in ((split, self.splits), (split.into_folds(2), self.folds)):
            own = stated.model_copy(update=placed.choice) if placed else None
            if (
                own
                and own.method == "ordered"
                and len(own.shares) > 1
                and not (own.within or own.until)
            ):
                return (
                    f"its {'splits' if stated is split else 'folds'} are consecutive stretches, "
                    "whose borders would have to move (`until` fixes those of splits)"
                )
        return None
