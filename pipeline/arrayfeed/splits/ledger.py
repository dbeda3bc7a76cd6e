"""The ledger: what an append must know about how a dataset's samples were divided."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from arrayfeed.config.split import Split


@dataclass(frozen=True)
class Placed:
    """The samples that are in a dataset's splits, or in its folds."""

    choice: dict[str, str] = field(default_factory=dict)
    """The keys of `split` that a run chose itself, because windows overlap."""
    groups: dict[Any, str] = field(default_factory=dict)
    """The split of each group that a feature names. A new file or recording is a new group."""
    classes: dict[str, Counter[Any]] = field(default_factory=dict)
    """By split, the samples of each class. Without `stratify_by`, the one class is None."""
    left_over: int = 0
    methods: tuple[str, ...] = ()
    """In words. A second one follows if the windows first overlap in an append."""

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
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        classes = {
            name: Counter({tuple(k) if isinstance(k, list) else k: n for k, n in pairs})
            for name, pairs in fields["classes"].items()
        }
        groups, methods = dict(fields["groups"]), tuple(fields["methods"])
        return cls(fields["choice"], groups, classes, fields["left_over"], methods)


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
        choices = [placed.choice for placed in (self.splits, self.folds) if placed]
        is_divided = len(split.shares) > 1 or split.folds
        if split.counts and not split.within:
            return "`counts` fixes the size of each split"
        if split.folds == "groups":
            return "under `folds: groups`, a new group would need a new fold with a fit of its own"
        if split.method == "ordered" and is_divided and not split.within:
            return "`method: ordered` makes consecutive stretches, whose borders would have to move"
        if any("method" in choice for choice in choices):
            return (
                "its windows overlap, so it was divided into consecutive stretches, whose borders "
                "would have to move"
            )
        return None
