"""The arguments of the loaders, checked before TensorFlow is imported."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.dataset.read.order import WorkerShare
from arrayfeed.dataset.read.selection import Names, choose
from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT, FeatureType

Group: TypeAlias = str | tuple[str, ...]
"""One name stands for a tensor, and a tuple of names for a dict."""

INDEX_TYPE = FeatureType("int64", ())
ORIGIN_KEYS = ("_file", "_recording", "_start")


def whole_number(name: str, value: object, minimum: int) -> int:
    """As a Python integer, since one of NumPy's could overflow."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f"`{name}` must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise UsageError(f"`{name}` must be at least {minimum}, not {value}.")
    return int(value)


@dataclass(frozen=True, slots=True)
class Schedule:
    """Which samples come in which batches."""

    batch_size: int | None
    shuffle: bool
    seed: int
    epoch: int | None
    step: int
    worker: int
    workers: int
    drop_remainder: bool
    buffer_mb: float

    def __post_init__(self) -> None:
        least = {"batch_size": 1, "seed": 0, "epoch": 0, "step": 0, "worker": 0, "workers": 1}
        for name, minimum in least.items():
            value = getattr(self, name)
            if value is None and name in ("batch_size", "epoch"):
                continue
            object.__setattr__(self, name, whole_number(name, value, minimum))
        if not isinstance(self.buffer_mb, numbers.Real) or not 0 < self.buffer_mb < math.inf:
            raise UsageError(f"`buffer_mb` must be a positive number, not {self.buffer_mb!r}.")
        if self.worker >= self.workers:
            raise UsageError(
                f"`worker` counts from 0, so with workers={self.workers} it cannot be "
                f"{self.worker}."
            )
        if self.step and self.shuffle and self.epoch is None:
            raise UsageError("`step` is a place in one epoch's order. Give `epoch` too.")

    @property
    def buffer_bytes(self) -> int:
        return math.ceil(self.buffer_mb * 2**20)

    def share(self, count: int) -> WorkerShare:
        if 0 < count < self.workers:
            raise UsageError(f"{count} samples cannot be divided among {self.workers} workers.")
        return WorkerShare(count, self.worker, self.workers)

    def batch_starts(self, share: WorkerShare) -> range:
        """The first sample of each batch that is left of an epoch; `stop` ends the last."""
        size = self.batch_size or 1
        whole = range(0, share.length - (share.length % size if self.drop_remainder else 0), size)
        if self.step > len(whole):
            raise UsageError(f"`step` is {self.step:,}, but an epoch has {len(whole):,} steps.")
        return range(self.step * size, whole.stop, size)


@dataclass(frozen=True)
class ElementSpec:
    """What the dataset yields: one group of features, or the pair `(x, y)`."""

    groups: tuple[Group, ...]
    types: Mapping[str, FeatureType]
    """The features that the groups draw on, with `_index` if they name it."""
    ragged: bool

    @cached_property
    def varying(self) -> dict[str, FeatureType]:
        return {name: kind for name, kind in self.types.items() if kind.varies}

    @cached_property
    def repeats(self) -> bool:
        """Whether `x` and `y` share a feature."""
        names = [name for group in self.groups for name in _members(group)]
        return bool(self.groups[1:]) and len(set(names)) < len(names)

    def arranged(self, features: Mapping[str, Any]) -> Any:
        first = _arranged(self.groups[0], features)
        return (first, _arranged(self.groups[1], features)) if self.groups[1:] else first


def _arranged(group: Group, features: Mapping[str, Any]) -> Any:
    return features[group] if isinstance(group, str) else {name: features[name] for name in group}


def shape_key(name: str) -> str:
    return f"{name}/shape"


def added_types(
    manifest: Manifest, *, with_index: bool, with_origin: bool
) -> dict[str, FeatureType]:
    added = {INDEX: INDEX_TYPE} if with_index else {}
    if not with_origin:
        return added
    for name in ORIGIN_KEYS:
        if name in manifest.raw or name in manifest.transformed:
            raise UsageError(f"`with_origin` adds {name!r}, and the dataset has such a feature.")
    size = manifest.config.get("window", {}).get("size")
    start = FeatureType("int64", (len(size),) if isinstance(size, list) and size[1:] else ())
    return added | dict(zip(ORIGIN_KEYS, (FeatureType(TEXT, ()), INDEX_TYPE, start), strict=True))


def describe_element(
    offered: Mapping[str, FeatureType],
    *,
    x: Names | None,
    y: Names | None,
    features: Names | None,
    added: Mapping[str, FeatureType],
    varying: str,
    batched: bool,
) -> ElementSpec:
    """`added` joins the dict, or `x`."""
    if varying not in ("pad", "ragged"):
        raise UsageError(f'`varying` must be "pad" or "ragged", not {varying!r}.')
    if x is None and y is not None:
        raise UsageError("`y` needs `x`. For the targets alone, name them in `x` or `features`.")
    if x is not None and features is not None:
        raise UsageError("Give either `features`, for a dict, or `x` and `y`, but not both.")
    types = {**offered, INDEX: INDEX_TYPE, **added}
    owners = {shape_key(name): name for name, kind in offered.items() if kind.varies}
    known = [*types, *owners]
    groups: list[Group] = []
    if x is None:
        names = choose("features", offered if features is None else features, known)
        padded = batched and varying == "pad"
        groups.append((*names, *(key for key in owners if padded and owners[key] in names)))
    for argument, given in (("x", x), ("y", y)):
        if given is not None:
            names = choose(argument, given, known)
            groups.append(given if isinstance(given, str) else names)
    if added:  # Not as a third member, which Keras would take for sample weights.
        groups[0] = tuple(dict.fromkeys([*_members(groups[0]), *added]))
    used = [owners.get(name, name) for group in groups for name in _members(group)]
    return ElementSpec(tuple(groups), {name: types[name] for name in used}, varying == "ragged")


def _members(group: Group) -> tuple[str, ...]:
    return (group,) if isinstance(group, str) else group
